"""The formats of Gemma 4, Qwen3.5, LFM2 and gpt-oss, with their real templates. The test is the model."""

import functools
import json
import random

import jsonschema
import pytest

from byheart.chat.capabilities import Capabilities
from byheart.chat.classify import Classifier
from byheart.chat.formats.gemma import GEMMA
from byheart.chat.formats.generic import GENERIC
from byheart.chat.formats.harmony import HARMONY
from byheart.chat.formats.lfm import LFM
from byheart.chat.formats.qwen_xml import QWEN_XML
from byheart.chat.splitter import Splitter
from byheart.decoding.text import Detokenizer
from byheart.errors import RequestError
from tests.chat.test_tools import (
    CALLS,
    HI,
    TOOLS,
    allowed,
    calls_of,
    permits,
    prompt_of,
    read,
    real_template,
    requests_with,
    round_of_calls,
)

GEMMA4, QWEN, OSS = "google-gemma-4-31B-it", "Qwen3.5-4B", "openai-gpt-oss-120b"
LFM2, LFM25 = "LFM2-8B-A1B", "LFM2.5-8B-A1B"
FORMATS = {GEMMA4: GEMMA, QWEN: QWEN_XML, LFM25: LFM, LFM2: LFM, OSS: HARMONY}
KEYWORDS = [GEMMA4, QWEN, LFM25]
Q = '<|"|>'
CONTROLS = [
    *(
        Q,
        "<|turn>",
        "<turn|>",
        "<|channel>",
        "<channel|>",
        "<|tool_call>",
        "<tool_call|>",
        "<|tool_response>",
    ),
    *("<|im_start|>", "<|im_end|>", "<|tool_call_start|>", "<|tool_call_end|>"),
    *("<|start|>", "<|end|>", "<|channel|>", "<|message|>", "<|constrain|>", "<|call|>", "<|return|>"),
]
OFF, ON = {"reasoning_effort": "none"}, {"reasoning_effort": "high"}
FINAL = "<|channel|>final<|message|>"
THOUGHTS = {
    GEMMA4: "<|channel>thought\nHm.\n<channel|>",
    QWEN: "Hm.\n</think>\n\n",
    LFM25: "<think>Hm.</think>",
    LFM2: "",
    OSS: "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant",
}

STOP = {"type": "object", "properties": {"at": {"type": "string"}, "nights": {"type": "integer"}}}
TRIP = {
    "type": "object",
    "properties": {
        "code": {"type": "string"},
        "mode": {"enum": ["car", "train"]},
        "paid": {"type": "boolean"},
        "stops": {"type": "array", "items": {"$ref": "#/$defs/stop"}},
    },
    "required": ["mode"],
    "$defs": {"stop": STOP},
}
ARGUMENTS = {"code": "42", "mode": "car", "paid": True, "stops": [{"at": "Ås", "nights": 2}, {}]}
# As each model writes them.
WRITTEN = {
    GEMMA4: f"<|tool_call>call:f{{code:{Q}42{Q},mode:{Q}car{Q},paid:true,"
    f"stops:[{{at:{Q}Ås{Q},nights:2}},{{}}]}}<tool_call|>",
    QWEN: "<tool_call>\n<function=f>\n<parameter=code>\n42\n</parameter>\n"
    "<parameter=mode>\ncar\n</parameter>\n<parameter=paid>\nTrue\n</parameter>\n"
    '<parameter=stops>\n[{"at": "Ås", "nights": 2}, {}]\n</parameter>\n</function>\n</tool_call>',
    LFM25: "<|tool_call_start|>[f(code='42', mode='car', paid=True, "
    "stops=[{'at': 'Ås', 'nights': 2}, {}])]<|tool_call_end|>",
    LFM2: '<|tool_call_start|>[f(code="42", mode="car", paid=True, '
    'stops=[{"at": "Ås", "nights": 2}, {}])]<|tool_call_end|>',
    OSS: "<|channel|>commentary to=functions.f <|constrain|>json<|message|>"
    + json.dumps(ARGUMENTS, ensure_ascii=False),
}
AWKWARD = ' "a" \'b\' \\n\\ \n\té🦩 }]),:= <|" </parameter True\n'


@pytest.fixture(scope="module")
def builder(home):
    return functools.cache(lambda name: requests_with(real_template(home, name), CONTROLS))


def tools(schema, **fields):
    return {"tools": [{"function": {"name": "f", "parameters": schema, **fields}}]}


def with_value(schema):
    """The schema is in `$defs`, which no template reads."""
    return tools({"properties": {"x": {"$ref": "#/$defs/x"}}, "required": ["x"], "$defs": {"x": schema}})


def written(name, *calls):
    return FORMATS[name].write(("f", json.dumps(arguments, ensure_ascii=False)) for arguments in calls)


def arguments_of(reply):
    assert reply.finish_reason == "tool_calls"
    return [json.loads(call.arguments) for call in reply.tool_calls]


@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize("thinks", [False, True])
@pytest.mark.parametrize("name", FORMATS)
def test_a_call_is_allowed_read_and_shown_again_as_it_was_written(builder, name, thinks, choice):
    requests, options = builder(name), {**tools(TRIP), "tool_choice": choice, **(ON if thinks else OFF)}
    assert Capabilities.of(requests.template).calls == FORMATS[name]
    chat, answer = requests.chat(HI, options), THOUGHTS[name] * thinks + WRITTEN[name]
    assert permits(requests, chat, answer)
    assert not permits(requests, chat, answer.replace("car", "bus"))
    assert permits(requests, chat, THOUGHTS[name] * thinks + FINAL * (name == OSS) + "No") == (
        choice == "auto"
    )
    reply = read(requests, chat, answer)
    assert (reply.text, arguments_of(reply)) == ("", [ARGUMENTS])
    assert reply.reasoning == ("Hm." if thinks and THOUGHTS[name] else "")

    call = {"id": "a", "function": {"name": "f", "arguments": reply.tool_calls[0].arguments}}
    turn = {"role": "assistant", "reasoning_content": reply.reasoning, "tool_calls": [call]}
    later = prompt_of(
        requests, [*HI, turn, {"role": "tool", "tool_call_id": "a", "content": "Ok"}], **options
    )
    # Gemma's template puts an empty thought only in the turn that is being written.
    assert later.startswith(
        prompt_of(requests, HI, **options).removesuffix("<|channel>thought\n<channel|>") + answer
    )


@pytest.mark.parametrize("name", FORMATS)
def test_any_split_gives_the_same_answer_and_a_call_that_is_cut_is_unfinished(builder, name):
    syntax = builder(name).chat(HI, tools(TRIP) | ON).syntax
    calls = [{"code": AWKWARD, "mode": "car", "stops": [{"at": AWKWARD}]}, ARGUMENTS][: 1 + (name != OSS)]
    answer = THOUGHTS[name] + written(name, *calls)

    def split(*pieces):
        splitter = Splitter(syntax)
        for piece in pieces:
            splitter.add(piece)
        splitter.finish()
        parts = splitter.take_parts()
        return [
            "".join(text for its, text in parts if its == kind) for kind in ("reasoning", "text", "arguments")
        ]

    whole = "".join(json.dumps(call, ensure_ascii=False) for call in calls)
    expected = ["Hm." * bool(THOUGHTS[name]), "", whole]
    assert split(*answer) == expected
    for cut in range(0, len(answer), 3):
        assert split(answer[:cut], answer[cut:]) == expected
        assert whole.startswith(split(answer[:cut])[2])
    reply = read(builder(name), builder(name).chat(HI, tools(TRIP) | ON), answer[: answer.index("🦩")])
    assert reply.finish_reason == "stop" and "é" in reply.tool_calls[0].arguments  # a string is streamed
    cut = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": '{"a": "Lond'}}]}
    assert "Lond" in prompt_of(builder(name), [*HI, cut, *HI], **tools(TRIP))


TREE = {"type": "array", "items": {"anyOf": [{"type": "integer"}, {"$ref": "#/$defs/x"}]}}
PAIR = {"type": "array", "prefixItems": [{"type": "string"}, {"type": "number"}], "items": False}
SCHEMAS = [  # with valid and invalid values
    ({"type": "string"}, [AWKWARD, "", "null", "[1]"], []),
    ({"type": "string", "minLength": 2, "maxLength": 3}, ["é\n", "'\"\\"], ["a", "abcd"]),
    ({"type": "string", "maxLength": 100_000}, ["a"], []),
    ({"type": "string", "pattern": r"^a/\d+$|b$"}, ["a/12", "..b"], ["a/", "ba"]),
    ({"type": "string", "format": "date-time"}, ["2024-02-29T10:00:00Z"], ["2024-02-30T10:00:00Z"]),
    ({"type": "string", "format": "ipv6"}, ["::1", "fe80::", "1:2:3:4:5:6:7:8"], ["1:2", "1::2::3"]),
    ({"enum": ["a", "a'b", 1, None, [1, "a"]]}, ["a", "a'b", 1, None, [1, "a"]], ["b", 2, True]),
    ({"type": "integer", "minimum": 1, "maximum": 20}, [1, 20], [0, 21, 1.5, "a"]),
    ({"type": ["number", "boolean"]}, [-1.5e-7, 3, False], [None]),
    ({"anyOf": [{"type": "string"}, {"type": "null"}]}, ["a", "3", None], []),
    (
        {"type": "array", "items": {"type": "null"}, "minItems": 1, "maxItems": 2},
        [[None] * 2],
        [[], [None] * 3],
    ),
    (PAIR, [[], ["a"], ["a", 1]], [[1], ["a", 1, 1]]),
    (TREE, [[1, [[], [2]]]], [[["a"]]]),
    ({"type": "object", "additionalProperties": {"type": "integer"}}, [{}, {"New York": 1}], [{"a": "b"}]),
    (STOP | {"required": ["nights"]}, [{"nights": 1, "z": [{"a": None}]}], [{"at": "a"}, {"nights": "a"}]),
    ({"allOf": [STOP, {"required": ["at"]}]}, [{"at": "a"}], [{"nights": 1}]),
    ({"type": "object", "properties": {"a:b=": {"const": 1}}, "required": ["a:b="]}, [{"a:b=": 1}], [{}]),
    ({}, ["a", 1, {"a": [True, "b"]}], []),
]


@pytest.mark.parametrize(("schema", "valid", "invalid"), SCHEMAS, ids=range(len(SCHEMAS)))
@pytest.mark.parametrize("name", KEYWORDS)
def test_arguments_are_held_to_the_schema(builder, name, schema, valid, invalid):
    requests = builder(name)
    chat = requests.chat(HI, with_value(schema) | OFF)
    for value in valid:
        answer = written(name, {"x": value})
        assert permits(requests, chat, answer), answer
        assert arguments_of(read(requests, chat, answer)) == [{"x": value}]
    for arguments in [*({"x": value} for value in invalid), {}, {"x": valid[0], "y": 1}]:
        assert not permits(requests, chat, written(name, arguments)), arguments


@pytest.mark.parametrize("name", [*KEYWORDS, OSS])
def test_whatever_a_model_writes_under_required_is_a_valid_call(builder, name):
    requests, short = builder(name), {"type": "string", "maxLength": 4}
    stop = {"properties": {"b": short, "A": {"enum": [1, "1"]}}, "additionalProperties": False}
    members = {
        "text": short,
        "id": {"type": "string", "format": "uuid"},
        "stops": {"type": "array", "items": {"type": ["object", "null"], **stop}, "maxItems": 3},
        "either": {"anyOf": [short, {"type": "boolean"}]},
    }
    schema = {"type": "object", "properties": members, "required": ["stops"]}
    chat = requests.chat(HI, {**tools(schema), "tool_choice": "required", **OFF})
    for seed in range(8):
        constraint, tokens, chance = chat.request.grammar.start(), [], random.Random(seed)
        ends = requests.tokenizer.end_tokens
        while ends.isdisjoint(step := constraint.forced() or [chance.choice(allowed(constraint))]):
            assert all(map(constraint.advance, step))
            tokens += step
        for arguments in arguments_of(read(requests, chat, tokens)):
            jsonschema.validate(arguments, schema)


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        ({"type": "array", "uniqueItems": True}, ["é", 1], ["é", "é"]),
        ({"type": "string", "pattern": "^(?!b)."}, "é", "b"),
        ({"type": "object", "minProperties": 1}, {"a": 1}, {}),
    ],
)
@pytest.mark.parametrize("name", KEYWORDS)
def test_a_call_that_breaks_what_no_grammar_can_say_fails(builder, name, schema, valid, invalid):
    requests = builder(name)
    chat = requests.chat(HI, with_value(schema) | OFF)
    assert permits(requests, chat, written(name, {"x": valid}))
    with pytest.raises(RequestError, match="breaks the JSON schema"):
        permits(requests, chat, written(name, {"x": invalid}))


@pytest.mark.parametrize("faulty", [{"type": "integer", "minimum": "a"}, {"type": 5}, {"pattern": "("}])
@pytest.mark.parametrize("name", KEYWORDS)
def test_a_faulty_property_frees_only_itself_and_is_refused_if_strict(builder, name, faulty):
    requests, schema = builder(name), {"properties": {"a": faulty, "b": {"type": "integer"}}}
    chat = requests.chat(HI, tools(schema) | OFF)
    answer = written(name, {"a": "é", "b": 1})
    assert permits(requests, chat, answer)
    assert arguments_of(read(requests, chat, answer)) == [{"a": "é", "b": 1}]
    assert not permits(requests, chat, written(name, {"b": "é"}))
    with pytest.raises(RequestError) as refusal:
        requests.chat(HI, tools(schema, strict=True))
    assert refusal.value.param == "tools[0]"


@pytest.mark.parametrize("name", FORMATS)
def test_text_calls_and_results_reach_the_prompt_in_order_and_typed_markers_stay_text(builder, name):
    requests = builder(name)

    def rendered(text):
        messages = round_of_calls(text)
        messages[1] |= {"content": f"Wait{text}", "reasoning_content": "Hm"}
        tokens = requests.encode_chat(messages, {"tools": TOOLS})
        controls = [token for token in tokens if not requests.tokenizer.token_bytes(token)]
        return prompt_of(requests, messages, tools=TOOLS), controls

    prompt, controls = rendered("")
    middle = ("result 0", "city 1") if name == OSS else ("city 1", "result 0")
    places = [prompt.index(text) for text in ("Today's", "Wait", "city 0", *middle, "result 1")]
    assert places == sorted(places) and prompt.count("Wait") == 1
    assert name != GEMMA4 or prompt.endswith(f"response:weather{{value:{Q}result 1{Q}}}<tool_response|>")
    assert rendered("".join(CONTROLS))[1] == controls


@pytest.mark.parametrize("name", KEYWORDS)
def test_text_may_come_before_calls(builder, name):
    requests = builder(name)
    chat = requests.chat(HI, tools(TRIP) | OFF)
    answer = f"Wait.{FORMATS[name].gap}{WRITTEN[name]}"
    assert permits(requests, chat, answer)
    reply = read(requests, chat, answer)
    assert (reply.text, arguments_of(reply)) == ("Wait.", [ARGUMENTS])


@pytest.mark.parametrize("options", [{}, {"json_object": True}, {"json_object": True, "tools": TOOLS}])
@pytest.mark.parametrize("name", [*KEYWORDS, OSS])
def test_the_answer_follows_the_reasoning(builder, name, options):
    requests, text = builder(name), '{"a": "<|end|>"}'
    chat, start = requests.chat(HI, options | ON), THOUGHTS[name] + FINAL * (name == OSS)
    tokens = requests.tokenizer.encode_verbatim(start + requests.tokenizer.quote(text))
    reply = read(requests, chat, tokens)
    assert (reply.reasoning, reply.text, calls_of(reply)) == ("Hm.", text, [])
    if options:
        assert permits(requests, chat, start + "{}") and not permits(requests, chat, start + "No")


@pytest.mark.parametrize(
    ("name", "start"),
    [
        (GEMMA4, "<|turn>model\n<|channel>thought\n<channel|>"),
        (QWEN, "assistant\n<think>\n\n</think>\n\n"),
        (LFM25, "assistant\n"),
        (OSS, f"<|start|>assistant{FINAL}"),
    ],
)
def test_with_thinking_off_forms_and_labels_start_where_the_answer_does(builder, name, start):
    requests = builder(name)
    chat, label = requests.chat(HI, {"json_object": True, **OFF}), requests.tokenizer.token_label
    assert prompt_of(requests, HI, **OFF).endswith(start)
    assert set(map(label, allowed(chat.request.grammar.start()))) == {b"{"}
    assert read(requests, chat, "{}").text == "{}"
    (scored,) = Classifier(requests, ["a", "b"]).requests("Hi")
    assert b"".join(map(label, scored.prompt)).decode().endswith(f'{start}The text belongs to the category "')


def test_harmonys_headers_never_reach_the_text(builder):
    requests = builder(OSS)
    chat, answer = requests.chat(HI, {}), THOUGHTS[OSS] + FINAL
    assert permits(requests, chat, FINAL + "Hi") and not permits(requests, chat, "Hi")
    assert not permits(requests, chat, WRITTEN[OSS])
    tokens = requests.tokenizer.encode_verbatim(answer)
    assert {read(requests, chat, tokens[:end], "length").text for end in range(len(tokens))} == {""}
    assert requests.chat(HI, OFF).request.stop_tokens == requests.tokenizer.encode_verbatim("<|end|>")
    prefill = {"role": "assistant", "reasoning_content": "Hm.", "content": "It"}
    assert prompt_of(requests, [*HI, prefill], tools=TOOLS).endswith(answer + "It")


def test_a_template_with_harmonys_channels_and_other_calls_has_them_in_its_text(builder):
    requests = builder("llm-jp-llm-jp-4.1-8b-thinking")
    chat = requests.chat(HI, {"tools": TOOLS})
    answer = THOUGHTS[OSS] + FINAL + GENERIC.write(CALLS)
    assert permits(requests, chat, answer) and calls_of(read(requests, chat, answer)) == CALLS


def test_a_newline_after_a_call_in_xml_need_not_start_another(builder):
    requests = builder("NVIDIA-Nemotron-3-Nano-30B-A3B-BF16")
    chat, answer = requests.chat(HI, tools(TRIP) | OFF), WRITTEN[QWEN] + "\n"
    assert permits(requests, chat, answer) and arguments_of(read(requests, chat, answer)) == [ARGUMENTS]


def test_an_effort_that_the_model_lacks_becomes_the_nearest(builder):
    for effort, level in [("none", "low"), ("medium", "medium"), ("max", "high")]:
        assert f"Reasoning: {level}\n" in prompt_of(builder(OSS), HI, reasoning_effort=effort)
    source = "{{ reasoning_effort if reasoning_effort in ('low', 'xhigh') else raise_exception('No') }} "
    requests = requests_with(source + "{{ messages[0].content }}", CONTROLS)
    assert prompt_of(requests, HI, **ON) == "xhigh Hi"


def test_a_stop_string_that_names_a_marker_stops_the_engine(builder):
    requests = builder(GEMMA4)
    text = Detokenizer(requests.tokenizer, requests.chat(HI, {**tools(TRIP), "stop": "<|tool_call>"}).request)
    assert "".join(map(text.add, requests.tokenizer.encode_verbatim(f"Wait.{WRITTEN[GEMMA4]}"))) == "Wait."
    assert text.stop_string
