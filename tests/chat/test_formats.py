"""A tool-call format need not be JSON. This one is NAME(KEY=VALUE;...), after an opener."""

import json
from dataclasses import dataclass

import pytest

from byheart.chat.formats.base import CallFormat
from byheart.chat.options import Defaults
from byheart.chat.requests import RequestBuilder
from byheart.chat.template import ChatTemplate
from byheart.config.settings import Settings
from byheart.decoding.grammar.compiler import GrammarCompiler
from byheart.decoding.text import Detokenizer
from byheart.models.tokenizers import Tokenizer
from byheart.models.tokenizers.from_gguf import describe_gguf
from tests.chat.test_tools import HI, calls_of, permits, prompt_of, read
from tests.vocabularies import sentencepiece_fields

TEMPLATE = """{{ tools | tojson }}{% for message in messages %}{{ message.role }}: {{ message.content }}
{%- for call in message.tool_calls %}<|call|>{{ call.function.name }}(
{%- for key, value in call.function.arguments.items() %}{{ key }}={{ value | tojson }};{% endfor %})
{%- endfor %}{% endfor %}"""
SCHEMA = {"properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}
TOOLS = {"tools": [{"function": {"name": "weather", "parameters": SCHEMA}}]}
CALL = '<|call|>weather(city="Oslo";days=3;)'


@dataclass(frozen=True, kw_only=True)
class Keywords(CallFormat):
    fixed_texts = ("<|call|>",)

    def write(self, calls):
        ((name, arguments),) = calls
        pairs = "".join(f"{key}={json.dumps(value)};" for key, value in json.loads(arguments).items())
        return f"<|call|>{name}({pairs})"

    def grammar(self, lark, schemas, most_calls):
        ((name, (kind, schema)),) = schemas.items()
        lark.parts |= {key: (kind, member) for key, member in schema["properties"].items()}
        pairs = " ".join(f'{lark.fixed(key + "=")} @{key} ";"' for key in schema["properties"])
        return f'{lark.fixed(name + "(")} {pairs} ")"'

    def parse(self, scanner):
        scanner.emit("call", (yield from scanner.take_until("(")))
        before = "{"
        while not (yield from scanner.skip([")"])):
            key = yield from scanner.take_until("=")
            scanner.emit("arguments", f'{before}"{key}": ' + (yield from scanner.take_until(";")))
            before = ", "
        scanner.emit("arguments", "}")
        scanner.has_whole_calls = True


@pytest.fixture
def requests(monkeypatch):
    format = Keywords(openers=("<|call|>",), lead="", is_parallel=False)
    monkeypatch.setattr("byheart.chat.capabilities.NATIVE_FORMATS", [format])
    fields = sentencepiece_fields(("<|call|>", 3), add_space_prefix=False)
    tokenizer = Tokenizer(describe_gguf(fields | {"tokenizer.chat_template": TEMPLATE}))
    grammars, defaults = GrammarCompiler(tokenizer, tokenizer.size), Defaults.from_settings(Settings())
    return RequestBuilder(tokenizer, ChatTemplate(tokenizer), grammars, 10**6, defaults)


def test_its_calls_are_held_to_the_schema_read_as_json_and_shown_again(requests):
    chat = requests.chat(HI, TOOLS)
    assert permits(requests, chat, f"Wait.{CALL}")
    assert not permits(requests, chat, CALL.replace("3", '"3"'))
    reply = read(requests, chat, f"Wait.{CALL}")
    assert (reply.text, reply.finish_reason) == ("Wait.", "tool_calls")
    assert calls_of(reply) == [("weather", '{"city": "Oslo", "days": 3}')]

    call = {"id": "a", "function": {"name": "weather", "arguments": reply.tool_calls[0].arguments}}
    history = [*HI, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "Rain"}]
    assert CALL in prompt_of(requests, history, **TOOLS)


def test_a_stop_string_that_names_a_marker_stops_the_engine(requests):
    text = Detokenizer(requests.tokenizer, requests.chat(HI, {**TOOLS, "stop": "<|call|>"}).request)
    assert "".join(map(text.add, requests.tokenizer.encode_verbatim(f"Wait.{CALL}"))) == "Wait."
    assert text.stop_string
