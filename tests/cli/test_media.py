from typer.testing import CliRunner

from byheart.cli import _application, run
from byheart.errors import RequestError


def test_a_gif_is_a_video_only_after_that_flag(tmp_path, monkeypatch):
    kinds, read_media = [], run._read_media

    def stop_before_the_model(*arguments):
        kinds.extend(part.kind for part in read_media(*arguments))
        raise RequestError("enough")

    monkeypatch.setattr(run, "_read_media", stop_before_the_model)
    monkeypatch.setattr("byheart.cli.run.gather", lambda prompt, *_: prompt)
    monkeypatch.chdir(tmp_path)
    for name in ("a.gif", "b.mp4"):
        (tmp_path / name).write_bytes(b"data")
    line = "run model Hi --mmproj mmproj.gguf --image a.gif --image b.mp4 --video a.gif"
    CliRunner().invoke(_application(["run"]), line.split())
    assert kinds == ["image", "video", "video"]
