import io
import struct
import wave

import pytest
from PIL import Image

from byheart.media import videos
from byheart.media.videos import read_video
from tests.pictures import clip, saved, shown


def greys(count, size=(32, 16)):
    return [Image.new("RGB", size, (5 * second,) * 3) for second in range(count)]


def seconds_shown(frames):
    """Each frame's own claim, checked against what it shows."""
    seconds = [round(shown(frame.picture).getpixel((4, 4))[1] / 5) for frame in frames]
    assert seconds == [int(frame.seconds) for frame in frames]
    return seconds


@pytest.mark.parametrize(
    "how",
    [
        {"format": "mp4", "codec": "libx264", "g": "7"},
        {"format": "mov", "codec": "mpeg4"},
        {"format": "avi", "codec": "mpeg4"},
        {"format": "webm", "codec": "libvpx", "options": {"live": "1"}},  # no duration and no index
    ],
    ids=lambda how: how["format"],
)
def test_a_frame_is_taken_from_each_second(how):
    assert seconds_shown(read_video(clip(greys(4), **how), 16)) == [0, 1, 2, 3]


@pytest.mark.parametrize(("rate", "keys_every"), [(5, "12"), (5, "600"), (25, "25"), (25, "600")])
def test_a_longer_video_is_sampled_evenly(rate, keys_every):
    seconds = seconds_shown(read_video(clip(greys(44), rate=rate, codec="libx264", g=keys_every), 4))
    assert [second // 11 for second in seconds] == [0, 1, 2, 3]


def test_one_frame_is_a_video():
    assert seconds_shown(read_video(clip(greys(1), rate=1), 16)) == [0]


def test_an_animation_is_a_video():
    first, *rest = greys(3)
    data = saved(first, "GIF", save_all=True, append_images=rest, duration=1000)
    assert seconds_shown(read_video(data, 16)) == [0, 1, 2]


def test_frames_are_scaled_down():
    (frame,) = read_video(clip(greys(1, (1280, 720)), rate=1), 16)
    assert shown(frame.picture).size == (512, 288)


def test_a_video_from_a_phone_held_upright_is_turned():
    image = Image.new("RGB", (64, 32))
    image.paste("white", (0, 0, 32, 32))
    data = clip([image], rate=1)
    upright, clockwise = (
        struct.pack(">5i", *(cell << 16 for cell in matrix)) for matrix in [(1, 0, 0, 0, 1), (0, 1, 0, -1, 0)]
    )
    at = data.index(upright, data.index(b"tkhd"))
    (frame,) = read_video(data[:at] + clockwise + data[at + len(clockwise) :], 16)
    turned = shown(frame.picture).convert("1", dither=None)
    assert (turned.size, turned.getpixel((16, 8)), turned.getpixel((16, 56))) == ((32, 64), 255, 0)


def sound():
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(1600))
    return file.getvalue()


@pytest.mark.parametrize("data", [b"", b"hello", sound(), clip(greys(2))[:300]], ids=len)
def test_what_is_no_video_is_refused(data):
    with pytest.raises(ValueError, match=r"not an MP4|no video in it"):
        read_video(data, 16)


def test_a_playlist_opens_no_file(tmp_path, monkeypatch):
    (tmp_path / "private.mp4").write_bytes(clip(greys(1)))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="not an MP4"):
        read_video(b"ffconcat version 1.0\nfile private.mp4\n", 16)


@pytest.mark.parametrize(
    ("limit", "reason"), [("MAX_FRAMES", "more frames"), ("MAX_DECODED_PIXELS", "key frames")]
)
def test_limits(monkeypatch, limit, reason):
    monkeypatch.setattr(videos, limit, 9)
    with pytest.raises(ValueError, match=reason):
        read_video(clip(greys(2)), 16)
