"""Every text of a request reaches the prompt, on real templates, or the request is refused."""

import copy
import datetime
import json
from dataclasses import replace

import pytest

from byheart.chat.capabilities import Capabilities, revised
from byheart.chat.history import adapt_history
from byheart.chat.messages import parse_messages
from byheart.chat.options import Defaults
from byheart.chat.requests import RequestBuilder
from byheart.chat.template import ChatTemplate
from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.models.tokenizers import Tokenizer
from byheart.models.tokenizers.from_gguf import describe_gguf
from tests.chat.test_tools import GEMMA, LLAMA, MINISTRAL, NEMO, QWEN3, TOOLS, prompt_of
from tests.vocabularies import (
    GRANITE,
    SMOLLM2,
    hub_tokenizer,
    llama_cpp_models,
    llama_cpp_tokenizer,
    sentencepiece_fields,
)

# As in the first files of Mistral 7B: no role but these two, in turns.
TWO_ROLES = """\
{% for message in messages %}
{% if message.role != ['user', 'assistant'][loop.index0 % 2] %}{{ raise_exception('roles must alternate') }}{% endif %}
[{{ message.role }}]{{ message.content }}{% endfor %}"""  # noqa: E501
CATALOG = [
    *(SMOLLM2, GRANITE, "Qwen-Qwen2.5-7B-Instruct", QWEN3, GEMMA, LLAMA, "meta-llama-Llama-3.1-8B-Instruct"),
    *("phi-3", "microsoft-Phi-3.5-mini-instruct", NEMO, "two roles"),
]
OTHERS = [MINISTRAL, "NousResearch-Hermes-3-Llama-3.1-8B-tool_use", "Qwen3.5-4B", "HuggingFaceTB-SmolLM3-3B"]
# System, user, assistant, tool; c is a call, C a call after a text, and D two calls after a text.
USUAL = [
    "u",
    "su",
    "s",
    "ssu",
    "sua",
    "suau",
    "sus",
    "susau",
    "suasu",
    "suct",
    "suCt",
    "suDtt",
    "sucts",
    "suCtau",
]
IN_A_ROW = ["suu", "suctu", "suusCtsu"]


@pytest.fixture(scope="module")
def sources(home):
    files = (llama_cpp_models(home) / "templates").glob("*.jinja")
    return {
        **{file.stem: file.read_text(encoding="utf-8-sig") for file in files},
        **{name: hub_tokenizer(home, name).chat_template for name in (SMOLLM2, GRANITE)},
        "phi-3": llama_cpp_tokenizer(home, "phi-3").chat_template,
        "two roles": TWO_ROLES,
    }


BYTES = Tokenizer(describe_gguf(sentencepiece_fields(("[TOOL_CALLS]", 3), add_space_prefix=False)))


def builder(source):
    tokenizer = copy.copy(BYTES)
    tokenizer.chat_template = source
    template = ChatTemplate(tokenizer, datetime.date(2025, 3, 14))
    return RequestBuilder(tokenizer, template, None, 10**6, Defaults.from_settings(Settings()))


def conversation(shape):
    """Its messages, and the texts in them."""
    messages, texts, ids = [], [], []

    def text():
        texts.append(f"text {len(texts)}.")
        return texts[-1]

    for letter in shape:
        if letter in "cCD":
            ids = [f"{len(messages)}-{number}" for number in range(1 + (letter == "D"))]
            content = None if letter == "c" else text()
            functions = [{"name": "weather", "arguments": json.dumps({"city": text()})} for _ in ids]
            calls = [{"id": id, "function": function} for id, function in zip(ids, functions, strict=True)]
            messages.append({"role": "assistant", "content": content, "tool_calls": calls})
        elif letter == "t":
            messages.append({"role": "tool", "tool_call_id": ids.pop(0), "content": text()})
        else:
            role = {"s": "system", "u": "user", "a": "assistant"}[letter]
            messages.append({"role": role, "content": text()})
    return messages, texts


def lost_texts(requests, shape, tools):
    messages, texts = conversation(shape)
    prompt = prompt_of(requests, messages, tools=tools)
    return [text for text in [*texts, *["Today's", "weather_map"] * bool(tools)] if text not in prompt]


@pytest.mark.parametrize("name", CATALOG)
def test_the_catalogs_templates_serve_what_clients_send_and_lose_nothing(sources, name):
    requests = builder(sources[name])
    for tools in (None, TOOLS):
        assert not any(lost_texts(requests, shape, tools) for shape in USUAL)
        assert not any(lost_texts(replace(requests, joins_turns=True), shape, tools) for shape in IN_A_ROW)


@pytest.mark.parametrize("name", OTHERS)
def test_other_templates_lose_nothing_either(sources, name):
    requests = builder(sources[name])
    assert not any(lost_texts(requests, shape, TOOLS) for shape in ("ssusau", "suDtts"))


@pytest.mark.parametrize("name", CATALOG)
def test_what_a_template_takes_whole_is_rendered_as_it_is(sources, name):
    requests = builder(sources[name])
    template = requests.template
    for shape in ("u", "su", "suau", "susau", "suasu", "suct", "suCt", "suDtt", "suCtau"):
        messages, texts = conversation(shape)
        turns = adapt_history(
            parse_messages(messages), (), replace(Capabilities.of(template), writes_text_with_calls=True), str
        )
        try:
            plain = template.render(turns)
        except RequestError:
            continue
        if all(text in plain for text in texts):
            assert requests.encode_chat(messages) == requests.tokenizer.encode_verbatim(plain)


def test_without_a_system_role_the_message_opens_the_first_turn(sources):
    prompt = prompt_of(builder(sources["two roles"]), conversation("suau")[0])
    assert prompt == "[user]text 0.\n\ntext 1.[assistant]text 2.[user]text 3."


def test_a_later_system_message_gets_no_role_that_the_model_lacks(sources):
    assert "system" not in prompt_of(builder(sources[GEMMA]), conversation("us")[0])


def test_nemos_system_message_stays_where_it_was_before_the_call(sources):
    requests, (messages, _) = builder(sources[NEMO]), conversation("suauCt")
    before, after = (prompt_of(requests, part, tools=TOOLS) for part in (messages[:4], messages))
    assert after.startswith(before + 'text 4.[TOOL_CALLS][{"name": "weather", ')


def test_a_text_that_is_put_back_stays_text(sources):
    messages, _ = conversation("uCt")
    messages[1]["content"] = r"[TOOL_CALLS] \1"
    tokens = builder(sources[NEMO]).encode_chat(messages)
    assert tokens.count(*BYTES.encode_verbatim("[TOOL_CALLS]")) == 1
    assert r"[TOOL_CALLS] \1" in BYTES.decode(tokens)


@pytest.mark.parametrize("name", [GEMMA, NEMO])
def test_a_chat_whose_roles_do_not_alternate_gets_the_templates_reason(sources, name):
    with pytest.raises(RequestError, match="roles must alternate"):
        builder(sources[name]).encode_chat(conversation("suu")[0])


def test_what_no_layout_keeps_is_refused():
    requests = builder("{{ messages[-1].content }}")
    with pytest.raises(RequestError, match="leaves out a message with the role user"):
        requests.encode_chat(conversation("uau")[0])
    with pytest.raises(RequestError, match="documents"):
        requests.encode_chat(conversation("u")[0], {"chat_template_kwargs": {"documents": ["a"]}})


def test_only_models_whose_stored_answers_may_be_wrong_get_another_identity(sources):
    names = [*CATALOG, MINISTRAL]
    changed = {name for name in names if revised(b"model", builder(sources[name]).template) != b"model"}
    assert changed == {"phi-3", MINISTRAL}
