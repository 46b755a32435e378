"""From parts to a prompt, with a projector that has no model behind it."""

import json
from types import SimpleNamespace

import pytest

from byheart.backends import media
from byheart.chat.classify import Classifier
from byheart.chat.decisions import Decider, noul
from byheart.chat.messages import parse_messages
from byheart.chat.options import Defaults
from byheart.chat.requests import RequestBuilder
from byheart.chat.template import ChatTemplate
from byheart.chat.warming import warm_request
from byheart.config.settings import Settings
from byheart.decoding.grammar.compiler import GrammarCompiler
from byheart.errors import RequestError
from byheart.media import images
from byheart.media.parts import MediaPart
from byheart.media.vision import Vision
from tests.pictures import asking, clip, data_url, image_part, saved, sign, video_part
from tests.vocabularies import SMOLLM2, hub_tokenizer

EXIT, OPEN = (sign(text, size=(64, 32)) for text in ("EXIT", "OPEN"))
URL = data_url(saved(EXIT))


class TileCounter:
    """Gives a coarse picture one tile of four ids, and any other two."""

    def place(self, picture):
        tiles = [media.tile_ids(picture.key + bytes([n]), 4) for n in range(1 if picture.is_coarse else 2)]
        return SimpleNamespace(tokens=[token for tile in tiles for token in tile])


@pytest.fixture
def build(home):
    def build(projector=TileCounter(), context=2000, **given):  # noqa: B008
        tokenizer, settings = hub_tokenizer(home, SMOLLM2), Settings(system="S", **given)
        defaults, vision = Defaults.from_settings(settings), projector and Vision(projector, settings)
        return RequestBuilder(
            tokenizer,
            ChatTemplate(tokenizer),
            GrammarCompiler(tokenizer, tokenizer.size),
            context,
            defaults,
            vision,
        )

    return build


def spelt(builder, tokens):
    """The user's turn and what follows it, with a # for each tile."""
    labels = [b"#" * (token % 2) if token < 0 else builder.tokenizer.token_label(token) for token in tokens]
    return (
        b"".join(labels).decode().partition("user\n")[2].removesuffix("<|im_end|>\n<|im_start|>assistant\n")
    )


def test_pictures_keep_their_places_among_the_texts(build):
    builder = build()
    messages = asking("a", "b", image_part(EXIT), "c", image_part(OPEN, detail="high"))
    request = builder.chat(messages, {}).request
    assert spelt(builder, request.prompt) == "a\nb#c##"
    assert len(request.pictures) == 2
    assert builder.count_chat(messages, {}) == len(request.prompt)


def test_typed_questions_decode_their_images_once(build, monkeypatch):
    shown = [MediaPart("image", URL), MediaPart("image", URL, "high")]
    questions = [noul("Is it a sign?"), noul("Is it red?")]
    alone = [Decider(build(), "", shown).decision(each, "q").requests[0].prompt for each in questions]
    decoded, read = [], images.read_image
    monkeypatch.setattr(images, "read_image", lambda data, how: decoded.append(how) or read(data, how))
    decider = Decider(builder := build(), "", shown)
    requests = [decider.decision(each, "q").requests[0] for each in questions]
    assert [request.prompt for request in requests] == alone
    assert spelt(builder, requests[1].prompt).startswith("###Question: Is it red?")
    assert decoded == ["auto", "high"] and len(requests[1].pictures) == 2


def test_a_video_is_its_frames_with_their_times(build):
    builder = build(video_frames=2)
    tokens = builder.encode_chat(asking(video_part(clip([EXIT, EXIT, OPEN, OPEN])), "What?"))
    assert spelt(builder, tokens) == "\nFrame at 00:01:#\nFrame at 00:03:#\n\nWhat?"


def test_every_spelling_of_an_image_gives_one_prompt(build, tmp_path):
    (path := tmp_path / "exit.bmp").write_bytes(saved(EXIT, "BMP"))
    parts = [
        {"type": "image_url", "image_url": URL},
        {"type": "image_url", "image_url": {"url": path}},
        {"type": "input_image", "image_url": URL, "detail": "auto"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": URL.split(",")[1]}},
        {"type": "image", "source": {"type": "url", "url": URL}},
    ]
    encode = build().encode_chat
    prompt = encode(asking(image_part(EXIT)))
    assert [encode(asking(part)) for part in parts] == [prompt] * len(parts)
    assert encode(json.loads(json.dumps(parse_messages(asking(parts[1]))))) == prompt  # as a session keeps it
    assert encode(asking(image_part(OPEN))) != prompt


def test_a_tools_result_can_be_an_image(build):
    builder = build()
    messages = [
        *asking("Look."),
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "screenshot"}}]},
        {"role": "tool", "tool_call_id": "1", "content": [image_part(EXIT)]},
    ]
    assert "Result of screenshot: #" in spelt(builder, builder.encode_chat(messages))


def test_warming_and_labels_hold_their_pictures(build):
    builder = build()
    warming = warm_request(builder, messages=asking(image_part(EXIT)))
    assert spelt(builder, warming.prompt[:-1]) == "#"
    labelling = Classifier(builder, ["a", "b"], subject="image").requests("", media=[image_part(EXIT)])
    assert spelt(builder, labelling[0].prompt).startswith("#Which of these")
    assert [len(request.pictures) for request in (warming, *labelling)] == [1, 1]


@pytest.mark.parametrize(
    ("messages", "options", "reason"),
    [
        (asking(image_part(EXIT)), {"projector": None}, "cannot read images.*--mmproj"),
        (asking(video_part(b"")), {"projector": None}, "cannot read videos"),
        (asking(video_part(saved(EXIT))), {}, "not an MP4"),
        (asking({"type": "image_url", "image_url": {"url": "exit.png"}}), {}, "must start with data:"),
        (asking({"type": "image_url", "image_url": {"url": 5}}), {}, "must be a string"),
        (asking({"type": "input_image", "file_id": "file-1"}), {}, "ids of files"),
        (asking({"type": "input_audio"}), {}, "'input_audio' is not supported"),
        (asking(image_part(EXIT, detail="huge")), {}, "detail"),
        (asking(*[image_part(EXIT)] * 257), {}, "at most 256"),
        (asking(*[image_part(EXIT)] * 20), {"context": 50}, "more than the context.*--image-detail low"),
    ],
)
def test_a_fault_names_its_field(build, messages, options, reason):
    with pytest.raises(RequestError, match=reason) as caught:
        build(**options).chat(messages, {})
    assert caught.value.param == "messages[0].content"


def test_only_users_and_tools_show_pictures():
    with pytest.raises(RequestError, match="only the user's"):
        parse_messages([{"role": "system", "content": [image_part(EXIT)]}])
