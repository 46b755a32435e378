"""SmolVLM reads what is drawn for it. A tile takes seconds to encode, so the tests share a few."""

import csv
import os
import subprocess
import sys
from contextlib import closing

import anthropic
import ollama
import openai
import pytest
import typesafe_sdk

import byheart
from byheart.config.settings import Settings
from byheart.runtime.language import Runtime
from byheart.tasks.worker import Worker
from tests.conftest import share_models
from tests.converted import SMOLVLM, converted
from tests.pictures import asking, clip, data_url, image_part, saved, sign, video_part

pytestmark = [pytest.mark.needs("llama_cpp", "torch", "transformers"), pytest.mark.slow]

TIGER, PIANO = sign("TIGER", "red"), sign("PIANO", "blue")
WORD = "What word is written in the image?"
COLOUR = "What color is the text?"
BRIEF = {"temperature": 0, "max_tokens": 24}


@pytest.fixture(scope="module")
def model(home):
    return str(converted(home, SMOLVLM))


@pytest.fixture(scope="module")
def mmproj(home):
    return converted(home, SMOLVLM, projector=True)


@pytest.fixture(scope="module")
def settings(home, mmproj, tmp_path_factory):
    return Settings(home=share_models(home, tmp_path_factory.mktemp("vision")), mmproj=mmproj, ctx_size=2048)


@pytest.fixture(scope="module")
def runtime(model, settings):
    with closing(Runtime(model, settings)) as runtime:
        yield runtime


@pytest.fixture(scope="module")
def http(start_server, runtime):
    with start_server(runtime) as http:
        yield http


@pytest.fixture(scope="module")
def client(http):
    with openai.OpenAI(base_url=str(http.base_url.join("/v1")), api_key="none", max_retries=0) as client:
        yield client


def ask(client, *parts, **options):
    completion = client.chat.completions.create(model="any", messages=asking(*parts), **BRIEF, **options)
    return completion.choices[0].message.content.lower(), completion.usage


def test_it_reads_an_image_and_a_second_question_skips_the_encoder_and_the_prefix(client, runtime):
    assert "tiger" in ask(client, image_part(TIGER), WORD)[0]
    encoded = runtime.projector.encoded_tiles
    text, usage = ask(client, image_part(TIGER), COLOUR)
    assert "red" in text
    assert usage.prompt_tokens_details.cached_tokens > 64
    text, usage = ask(client, WORD, image_part(TIGER))
    assert "tiger" in text
    assert usage.prompt_tokens_details.cached_tokens < 64
    assert runtime.projector.encoded_tiles == encoded


def test_another_image_gets_another_answer(client):
    assert "piano" in ask(client, image_part(PIANO), WORD)[0]


def test_it_reads_a_clip_in_order(client):
    video = video_part(clip([TIGER, PIANO], codec="libx264"))
    text, _ = ask(client, video, "Which two words appear in the video?")
    assert 0 <= text.find("tiger") < text.find("piano")


def test_ollamas_chat_and_generate(http):
    images, options = [saved(TIGER)], {"temperature": 0, "num_predict": 16}
    with ollama.Client(str(http.base_url), trust_env=False) as sdk:
        text = sdk.chat("any", [{"role": "user", "content": WORD, "images": images}], options=options)
        reply = sdk.generate("any", WORD, images=images, options=options)
        assert "vision" in sdk.show("any").capabilities
    assert "tiger" in reply.response.lower()
    assert (reply.response, reply.context) == (text.message.content, None)


def test_responses_and_anthropics_messages(client, http):
    url = data_url(saved(TIGER))
    content = [{"type": "input_image", "image_url": url}, {"type": "input_text", "text": WORD}]
    response = client.responses.create(
        model="any", input=[{"role": "user", "content": content}], temperature=0, max_output_tokens=16
    )
    assert "tiger" in response.output_text.lower()

    source = {"type": "base64", "media_type": "image/png", "data": url.partition(",")[2]}
    chat = {"model": "any", "messages": asking({"type": "image", "source": source}, WORD)}
    with anthropic.Anthropic(base_url=str(http.base_url), api_key="none", max_retries=0) as other:
        message = other.messages.create(**chat, max_tokens=16, extra_body={"temperature": 0})
        assert message.content[0].text == response.output_text
        assert other.messages.count_tokens(**chat).input_tokens == response.usage.input_tokens


def test_a_session_remembers_its_image(client, http):
    http.post("/v1/sessions", json={"id": "sign"}).raise_for_status()
    ask(client, image_part(TIGER), WORD, extra_body={"session": "sign"})
    assert "red" in ask(client, COLOUR, extra_body={"session": "sign"})[0]


def test_a_tenant_gets_nothing_of_anothers_image(runtime, settings):
    worker = Worker(runtime, settings)
    request = worker.builder.chat(asking(image_part(TIGER), WORD), BRIEF).request
    (ours,) = worker.replies([request])
    encoded = runtime.projector.encoded_tiles
    (theirs,) = Worker(runtime, settings.for_tenant("other")).replies([request])
    assert (theirs.text, theirs.cached_tokens) == (ours.text, 0)
    assert runtime.projector.encoded_tiles == encoded + 1


@pytest.mark.parametrize(
    ("size", "detail", "tiles"), [((1, 1), "auto", 1), ((4000, 20), "low", 1), ((600, 600), "auto", 17)]
)
def test_detail_decides_the_tiles(http, size, detail, tiles):
    messages = asking(image_part(TIGER.resize(size), detail=detail))
    tokens = http.post("/tokenize", json={"messages": messages}).json()["tokens"]
    assert sum(token < 0 for token in tokens) == 64 * tiles


def test_a_bad_image_is_a_400_and_ids_of_tiles_are_no_prompt(client, http):
    with pytest.raises(openai.BadRequestError, match="damaged or cut short"):
        ask(client, {"type": "image_url", "image_url": {"url": data_url(saved(TIGER)[:900])}})
    tokens = http.post("/tokenize", json={"messages": asking(image_part(TIGER))}).json()["tokens"]
    assert http.post("/v1/completions", json={"prompt": tokens}).status_code == 400


def test_the_commands_and_the_python_api_share_an_image_through_the_disk(model, mmproj, fresh_home, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    TIGER.save(path := photos / "sign.png")
    (photos / "broken.jpg").write_text("no image")

    def command(*arguments):
        flags = ["--mmproj", mmproj, "-c", "2048", "--temp", "0", "-n", "16"]
        line = [sys.executable, "-m", "byheart", *arguments, *flags]
        environment = os.environ | {"BYHEART_HOME": str(fresh_home)}
        return subprocess.run(line, env=environment, input="", capture_output=True, text=True)

    assert "tiger" in command("run", model, "--image", path, WORD).stdout.lower()

    result = command("batch", model, photos, "--labels", "blue,green,red", "--format", "csv")
    broken, good = csv.DictReader(result.stdout.lstrip("\ufeff").splitlines())
    assert (good["file"], good["label"]) == ("sign.png", "red")
    assert "broken.jpg: it is not a JPEG" in broken["error"]

    with byheart.load(model, mmproj=mmproj, home=fresh_home, ctx_size=2048) as loaded:
        reply = loaded.chat(asking({"type": "image_url", "image_url": {"url": path}}, COLOUR), **BRIEF)
        assert "red" in reply.text.lower()
        assert reply.disk_tokens > 64
        (row,) = loaded.batch([{"photo": path}], WORD, images="photo", max_tokens=16)
        assert "tiger" in row["answer"].lower()
        assert loaded._runtime.projector.encoded_tiles == 0


def test_typed_questions_see_an_image_from_typesafes_client_or_in_a_list(http):
    asked = {"colour": {"type": "choice", "instructions": COLOUR, "criteria": {"red": None, "blue": None}}}
    with typesafe_sdk.TypeSafeClient(api_key="none", base_url=str(http.base_url), timeout=600) as client:
        reply = client.system_one({"photo": typesafe_sdk.Image(saved(TIGER))}, asked)
    assert reply.choices["colour"].choice == "red"
    body = {"state": None, "images": [data_url(saved(PIANO))], "questions": asked}
    assert http.post("/v1/systemone", json=body).json()["answers"]["colour"]["choice"] == "blue"
