"""Real templates, grammars and the reader together, on a vocabulary of bytes. The test is the model."""

import functools
import json
import random

import jsonschema
import pytest

from byheart.chat.capabilities import Capabilities
from byheart.chat.formats import granite, llama, mistral
from byheart.chat.formats.generic import GENERIC
from byheart.chat.formats.hermes import HERMES
from byheart.chat.formats.qwen_xml import QWEN_XML
from byheart.chat.options import Defaults
from byheart.chat.reply import ReplyBuilder
from byheart.chat.requests import RequestBuilder
from byheart.chat.template import ChatTemplate
from byheart.config.settings import Settings
from byheart.decoding.grammar.compiler import GrammarCompiler
from byheart.decoding.request import Delta, Finished, Token
from byheart.decoding.text import Detokenizer
from byheart.errors import RequestError
from byheart.models.tokenizers import Tokenizer
from byheart.models.tokenizers.from_gguf import describe_gguf
from tests.vocabularies import labels, llama_cpp_models, sentencepiece_fields

QWEN3, LLAMA, GRANITE = (
    "Qwen-Qwen3-0.6B",
    "meta-llama-Llama-3.2-3B-Instruct",
    "ibm-granite-granite-3.3-2B-Instruct",
)
NEMO, MINISTRAL = "mistralai-Mistral-Nemo-Instruct-2407", "mistralai-Ministral-3-14B-Reasoning-2512"
QWQ, GEMMA, PHI = "Qwen-QwQ-32B", "google-gemma-2-2b-it", "microsoft-Phi-3.5-mini-instruct"
SEED = "ByteDance-Seed-OSS"
FORMATS = {
    SEED: GENERIC,
    QWEN3: HERMES,
    "Qwen-Qwen2.5-7B-Instruct": HERMES,
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": HERMES,
    "ibm-granite-granite-4.0": HERMES,
    LLAMA: llama.LLAMA,
    NEMO: mistral.MISTRAL_NEMO,
    MINISTRAL: mistral.MINISTRAL,
    GRANITE: granite.GRANITE,
    GEMMA: GENERIC,
    PHI: GENERIC,
    "Qwen3-Coder": QWEN_XML,
}
CONTROLS = [
    "<|im_end|>",
    "<|im_start|>",
    "<|tool_call|>",
    "<|python_tag|>",
    "[TOOL_CALLS]",
    "[ARGS]",
    "[THINK]",
    "[/THINK]",
]
END = 2

CITY = {"type": "object", "properties": {"city": {"type": "string", "maxLength": 12}}, "required": ["city"]}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "description": "Today's", "parameters": CITY}},
    {"type": "function", "function": {"name": "weather_map"}},
]
CALLS = [("weather", r'{"city": "}\"é\\"}'), ("weather_map", "{}")]
HI = [{"role": "user", "content": "Hi"}]


def real_template(home, name):
    return (llama_cpp_models(home) / "templates" / f"{name}.jinja").read_text(encoding="utf-8-sig")


def requests_with(template, controls):
    fields = sentencepiece_fields(*((name, 3) for name in controls), add_space_prefix=False)
    tokenizer = Tokenizer(describe_gguf(fields | {"tokenizer.chat_template": template}))
    grammars, defaults = GrammarCompiler(tokenizer, tokenizer.size), Defaults.from_settings(Settings())
    return RequestBuilder(tokenizer, ChatTemplate(tokenizer), grammars, 10**6, defaults)


@pytest.fixture(scope="module")
def builder(home):
    return functools.cache(lambda name: requests_with(real_template(home, name), CONTROLS))


def allowed(constraint):
    mask = int.from_bytes(constraint.allowed(), "little")
    return [token for token in range(mask.bit_length()) if mask >> token & 1]


def permits(requests, chat, text):
    constraint = chat.request.grammar.start()
    for token in requests.tokenizer.encode_verbatim(text):
        if token not in allowed(constraint) or not constraint.advance(token):
            return False
    return END in allowed(constraint)


def read(requests, chat, answer, reason="stop"):
    tokens = requests.tokenizer.encode_verbatim(answer) if isinstance(answer, str) else answer
    text, builder = Detokenizer(requests.tokenizer, chat.request), ReplyBuilder(requests.tokenizer, *chat)
    deltas = [Delta(text.add(token), (Token(token),)) for token in tokens]
    for event in [*deltas, Delta(text.finish(), ()), Finished(reason, 0, 0, 0)]:
        builder.add(event)
    return builder.reply


def calls_of(reply):
    return [(call.name, call.arguments) for call in reply.tool_calls]


def prompt_of(requests, messages, **options):
    return b"".join(map(requests.tokenizer.token_label, requests.encode_chat(messages, options))).decode()


def round_of_calls(text="", ids=("a", "b")):
    calls = [
        {"id": id, "function": {"name": "weather", "arguments": json.dumps({"city": f"city {n}{text}"})}}
        for n, id in enumerate(ids)
    ]
    results = [
        {"role": "tool", "tool_call_id": id, "content": f"result {n}{text}"} for n, id in enumerate(ids)
    ]
    return [*HI, {"role": "assistant", "content": None, "tool_calls": calls}, *reversed(results)]


@pytest.mark.parametrize("name", FORMATS)
def test_each_templates_calls_are_allowed_and_read(builder, name):
    requests, format = builder(name), FORMATS[name]
    assert Capabilities.of(requests.template).calls == format
    calls = CALLS if format.is_parallel else CALLS[:1]
    answer = format.write(calls)
    for choice in ("auto", "required"):
        chat = requests.chat(HI, {"tools": TOOLS, "tool_choice": choice})
        assert permits(requests, chat, answer)
        assert permits(requests, chat, "No call.") == (choice == "auto")
        reply = read(requests, chat, answer)
        assert (reply.text, calls_of(reply), reply.finish_reason) == ("", calls, "tool_calls")
        # Once a call has begun, it must be a whole and valid one.
        for wrong in ([("other", "{}")], [("weather", "{}")], [("weather", '{"city": "a", "b": 1}')]):
            assert not permits(requests, chat, format.write(wrong))
        assert not permits(requests, chat, format.openers[0])


@pytest.mark.parametrize("name", FORMATS)
def test_tools_calls_and_results_reach_the_prompt_in_order(builder, name):
    prompt = prompt_of(builder(name), round_of_calls(), tools=TOOLS)
    places = [prompt.index(text) for text in ("Today's", "city 0", "city 1", "result 0", "result 1")]
    assert places == sorted(places)
    assert "None" not in prompt
    assert prompt == prompt_of(builder(name), round_of_calls(ids=("call_x", "toolu_y")), tools=TOOLS)


@pytest.mark.parametrize("name", [QWEN3, LLAMA, NEMO, GRANITE, PHI])
def test_typed_control_tokens_stay_text_in_tools_arguments_and_results(builder, name):
    requests = builder(name)

    def controls(text):
        schema = {"type": "object", "properties": {f"a{text}": {"type": "string", "description": text}}}
        tools = [{"function": {"name": "weather", "description": text, "parameters": schema}}]
        tokens = requests.encode_chat(
            round_of_calls(text), {"tools": tools, "chat_template_kwargs": {"date_string": text}}
        )
        return labels(
            requests.tokenizer, [token for token in tokens if not requests.tokenizer.token_bytes(token)]
        )

    assert controls("".join(CONTROLS)) == controls("plain")
    assert ("<|tool_call|>" in controls("plain")[1:]) == (name == GRANITE)


@pytest.mark.parametrize("name", [QWEN3, LLAMA, NEMO, MINISTRAL, GRANITE, PHI])
def test_whatever_a_model_writes_under_required_is_a_valid_call(builder, name):
    requests = builder(name)
    chat = requests.chat(HI, {"tools": TOOLS, "tool_choice": "required", "reasoning_effort": "none"})
    for seed in range(10):
        constraint, tokens, chance = chat.request.grammar.start(), [], random.Random(seed)
        ends = requests.tokenizer.end_tokens
        while ends.isdisjoint(step := constraint.forced() or [chance.choice(allowed(constraint))]):
            assert all(map(constraint.advance, step))
            tokens += step
        reply = read(requests, chat, tokens)
        assert (reply.finish_reason, reply.text) == ("tool_calls", "")
        for called, arguments in calls_of(reply):
            jsonschema.validate(
                json.loads(arguments), {"weather": CITY, "weather_map": {"const": {}}}[called]
            )


@pytest.mark.parametrize(
    ("options", "permitted"),
    [
        ({}, {"text", "first", "second", "both"}),
        ({"tool_choice": "none"}, {"text"}),
        ({"parallel_tool_calls": False}, {"text", "first", "second"}),
        ({"tool_choice": TOOLS[0]}, {"first"}),
        (
            {"tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": TOOLS[1:]}}},
            {"text", "second"},
        ),
        ({"choice": ["Hello"]}, {"text", "first", "second", "both"}),
        ({"choice": ["Bye"]}, {"first", "second", "both"}),
    ],
)
@pytest.mark.parametrize("name", [QWEN3, GRANITE, PHI])
def test_tool_choice_decides_what_can_be_written(builder, name, options, permitted):
    requests, write = builder(name), FORMATS[name].write
    answers = {"text": "Hello", "first": write(CALLS[:1]), "second": write(CALLS[1:]), "both": write(CALLS)}
    chat = requests.chat(HI, {"tools": TOOLS, **options})
    assert {label for label, answer in answers.items() if permits(requests, chat, answer)} == permitted


@pytest.mark.parametrize("opener", granite.GRANITE.openers)
def test_text_may_come_before_calls(builder, opener):
    requests = builder(GRANITE)
    chat = requests.chat(HI, {"tools": TOOLS})
    answer = f'a <tool < b \n\n{opener}[{{"name": "weather_map", "arguments": {{}}}}]'
    assert permits(requests, chat, answer)
    reply = read(requests, chat, answer)
    assert (reply.text, calls_of(reply)) == ("a <tool < b", CALLS[1:])
    assert read(requests, chat, "a \n<tool").text == "a \n<tool"


def test_a_marker_inside_a_form_or_bare_json_inside_text_is_no_call(builder):
    for name, options, answer in [
        (PHI, {"json_object": True}, '{"a": "<tool_call>"}'),
        (LLAMA, {"json_object": True}, '{"name": "Ann"}'),
        (LLAMA, {}, 'Like {"name": "Ann"}'),
    ]:
        chat = builder(name).chat(HI, {"tools": TOOLS, **options})
        assert permits(builder(name), chat, answer)
        assert read(builder(name), chat, answer).text == answer


def test_a_call_that_is_cut_short_is_not_reported_as_finished(builder):
    requests = builder(PHI)
    chat = requests.chat(HI, {"tools": TOOLS})
    for reason in ("length", "stop"):
        reply = read(requests, chat, '<tool_call>[{"name": "weather", "arguments": {"ci', reason)
        assert (reply.finish_reason, calls_of(reply)) == (reason, [("weather", '{"ci')])
    cut = [
        *HI,
        {"role": "assistant", "tool_calls": [{"function": {"name": "weather", "arguments": '{"ci'}}]},
        *HI,
    ]
    assert "ci" in prompt_of(requests, cut).split("arguments")[-1]


def call_with(format, odd, count="1"):
    return format.write([("weather_map", "{}"), ("odd", f'{{"odd": {odd}, "count": {count}}}')])


@pytest.mark.parametrize(
    ("odd", "valid", "invalid"),
    [
        ({"type": "array", "uniqueItems": True}, '["é", 1]', '["é", "é"]'),
        ({"type": "string", "pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"}, '"1.5"', '"+."'),
    ],
)
@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("name", [QWEN3, MINISTRAL, PHI])
def test_what_no_grammar_can_say_is_enforced_in_calls_and_forms(builder, name, strict, odd, valid, invalid):
    requests, format = builder(name), FORMATS[name]
    schema = {"properties": {"odd": odd, "count": {"type": "integer"}}}
    tools = [*TOOLS, {"function": {"name": "odd", "parameters": schema, "strict": strict}}]
    chat = requests.chat(HI, {"tools": tools, "json_schema": schema})
    thought = {QWEN3: '<think>{"odd": ""</think>\n\n', MINISTRAL: "[THINK][[/THINK]", PHI: ""}[name]
    for value in (valid, invalid):
        assert permits(requests, chat, thought + call_with(format, value)) == (value == valid)
        assert permits(requests, chat, f'{thought}{{"odd": {value}}}') == (value == valid)
    assert not permits(requests, chat, call_with(format, valid, count='"1"'))


@pytest.mark.parametrize("faulty", [{"minimum": 9, "maximum": 1}, {"$ref": "#/missing"}, {"pattern": "("}])
def test_a_faulty_property_frees_only_itself_and_is_refused_if_strict(builder, faulty, caplog):
    requests = builder(PHI)
    function = {"name": "odd", "parameters": {"properties": {"odd": faulty, "count": {"type": "integer"}}}}
    chat = requests.chat(HI, {"tools": [*TOOLS, {"function": function}]})
    assert "the tool odd may get any value" in caplog.text
    assert permits(requests, chat, call_with(GENERIC, "[]"))
    assert not permits(requests, chat, call_with(GENERIC, "[]", count='"1"'))
    assert not permits(requests, chat, GENERIC.write([("weather", "{}")]))
    with pytest.raises(RequestError) as refusal:
        requests.chat(HI, {"tools": [*TOOLS, {"function": function | {"strict": True}}]})
    assert refusal.value.param == "tools[2]"


@pytest.mark.parametrize(
    ("name", "thought"),
    [
        (QWEN3, "<think>\nUse <tool_call>.\n</think>\n\n"),
        (MINISTRAL, "[THINK]Use <tool_call>.[/THINK]"),
        (SEED, "<seed:think>Use <tool_call>.</seed:think>"),
    ],
)
@pytest.mark.parametrize(
    "options", [{}, {"json_object": True}, {"grammar": 'root ::= "{" root? "}"'}, {"tools": TOOLS}]
)
def test_reasoning_is_free_and_kept_apart(builder, name, thought, options):
    requests = builder(name)
    chat = requests.chat(HI, options)
    answer = FORMATS[name].write(CALLS) if "tools" in options else "{}"
    for written, reasoning in [(thought + answer, "Use <tool_call>."), (answer, "")]:
        assert not options or permits(requests, chat, written)
        reply = read(requests, chat, written)
        assert (reply.reasoning, reply.reasoning_tokens > 0) == (reasoning, bool(reasoning))
        assert (reply.text, calls_of(reply)) == (("", CALLS) if "tools" in options else ("{}", []))
    assert not options or not permits(requests, chat, thought + answer[:-1])


@pytest.mark.parametrize(
    "off", [{"reasoning_effort": "none"}, {"chat_template_kwargs": {"enable_thinking": False}}]
)
@pytest.mark.parametrize("name", [QWEN3, QWQ, "deepseek-ai-DeepSeek-R1-Distill-Llama-8B", MINISTRAL])
def test_with_thinking_off_a_form_starts_at_once(builder, name, off):
    requests = builder(name)
    chat = requests.chat(HI, {"json_object": True, **off})
    assert set(labels(requests.tokenizer, allowed(chat.request.grammar.start()))) == {"{"}
    assert name == MINISTRAL or prompt_of(requests, HI, **off).rstrip().endswith("</think>")


def test_a_thought_that_the_prompt_opens_must_be_closed(builder):
    requests = builder(QWQ)
    chat = requests.chat(HI, {"json_object": True, "reasoning_effort": "high"})
    assert not permits(requests, chat, "{}")
    assert permits(requests, chat, "Hm.\n</think>\n\n{}")
    reply = read(requests, chat, "Hm.\n</think>\n\n{}")
    assert (reply.reasoning, reply.text) == ("Hm.", "{}")
    assert read(requests, chat, "Hm, </thi", "length").reasoning == "Hm, </thi"


@pytest.mark.parametrize(
    ("name", "prefill", "ending"),
    [
        (PHI, {"content": "It is"}, "<|assistant|>\nIt is"),
        (QWEN3, {"content": "It is"}, "assistant\n<think>\n\n</think>\n\nIt is"),
        (QWEN3, {"reasoning_content": "Hm"}, "assistant\n<think>\nHm"),
        (QWQ, {"reasoning_content": "Hm", "content": "It is"}, "assistant\n<think>\nHm\n</think>\n\nIt is"),
    ],
)
def test_a_last_assistant_message_is_left_open(builder, name, prefill, ending):
    messages = [*HI, {"role": "assistant", **prefill}]
    assert prompt_of(builder(name), messages).endswith(ending)
    assert not prompt_of(builder(name), messages, continue_final_message=False).endswith(ending)
    reply = read(builder(name), builder(name).chat(messages, {}), " so")
    assert (reply.reasoning, reply.text) == (("", " so") if "content" in prefill else (" so", ""))
