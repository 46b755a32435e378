import json
import random
import re
import string
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from byheart.decoding.grammar.compiler import GrammarCompiler
from byheart.errors import RequestError
from byheart.models.tokenizers import Tokenizer
from byheart.models.tokenizers.from_gguf import describe_gguf
from tests.decoding.schemas import schemas
from tests.vocabularies import SMOLLM2, hub_tokenizer, llama_cpp_tokenizer, sentencepiece_fields, texts

PADDING = 13  # models often have more logits than their tokenizer has tokens


class Model:
    """A tokenizer and its compiler, with ways to go through a grammar as the engine does."""

    def __init__(self, tokenizer):
        self.tokenizer = tokenizer
        self.compile = GrammarCompiler(tokenizer, tokenizer.size + PADDING).compile

    def text(self, tokens):
        return b"".join(map(self.tokenizer.token_bytes, tokens)).decode()

    def accepts(self, grammar, text):
        constraint = grammar.start()
        taken = all(map(constraint.advance, self.tokenizer.encode_exactly(text)))
        return taken and self.tokenizer.end_tokens <= set(allowed(constraint).tolist())

    def walk(self, grammar, rng, most=150):
        """A random answer, or None if it grows too long."""
        constraint, tokens = grammar.start(), []
        closers = self.tokenizer.encode_exactly('"') + self.tokenizer.encode_exactly("}")
        while len(tokens) < most:
            forced = constraint.forced()
            assert all(map(constraint.advance, forced))
            tokens += forced
            if constraint.complete:
                return self.text(tokens)
            options = allowed(constraint)
            closer = rng.choice(closers)
            token = closer if rng.random() < 0.4 and closer in options else int(rng.choice(options))
            if token in self.tokenizer.end_tokens:
                return self.text(tokens)
            assert constraint.advance(token)
            tokens.append(token)
        return None


def allowed(constraint):
    return np.flatnonzero(np.unpackbits(np.frombuffer(constraint.allowed(), np.uint8), bitorder="little"))


def record(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def chain(length, link):
    definitions = {f"d{index}": link({"$ref": f"#/$defs/d{index + 1}"}, index) for index in range(length)}
    return {"$defs": definitions | {f"d{length}": {"type": "boolean"}}, "$ref": "#/$defs/d0"}


@pytest.fixture(scope="module")
def smol(home):
    return Model(hub_tokenizer(home, SMOLLM2))


@pytest.fixture(scope="module")
def llama(home):
    return Model(llama_cpp_tokenizer(home, "llama-spm"))


@pytest.fixture(scope="module", params=["smol", "llama"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def bytewise():
    """Nearly every token is one byte, so a walk reaches each corner of a grammar."""
    return Model(Tokenizer(describe_gguf(sentencepiece_fields())))


@settings(max_examples=80)
@given(schemas, st.integers(0, 2**32))
def test_every_walk_through_a_schema_validates(bytewise, llama, schema, seed):
    rng, validator = random.Random(seed), jsonschema.Draft202012Validator(schema)
    for model, walks in ((bytewise, 6), (llama, 1)):
        grammar = model.compile("json_schema", schema)
        for text in filter(None, (model.walk(grammar, rng) for _ in range(walks))):
            validator.validate(json.loads(text))


@settings(max_examples=40)
@given(schemas, st.integers(0, 2**32))
def test_a_place_depends_on_the_tokens_and_not_on_what_was_asked_on_the_way(llama, schema, seed):
    rng, grammar = random.Random(seed), llama.compile("json_schema", schema)
    curious, quiet = grammar.start(), grammar.start()
    for _ in range(25):
        forced = curious.forced()
        options = [int(token) for token in allowed(curious)[-200:] if token not in llama.tokenizer.end_tokens]
        twin = quiet.copy()
        assert (twin.complete, twin.forced(), twin.allowed()) == (curious.complete, forced, curious.allowed())
        if not options:
            break
        for token in forced or [rng.choice(options)]:
            assert curious.advance(token) and quiet.advance(token)


def test_keys_are_forced_in_the_schemas_order_as_the_models_own_tokens(model):
    grammar = model.compile("json_schema", record(why={"const": "it is late"}, answer={"type": "boolean"}))
    forced = grammar.start().forced()
    assert model.text(forced) == '{"why": "it is late", "answer":'
    whole = model.tokenizer.encode_verbatim('\n{"why": "it is late", "answer": true}')
    assert forced == whole[-len(forced) - 2 : -2]


def test_each_value_of_a_nullable_enum_can_be_produced(model):
    grammar = model.compile("json_schema", {"anyOf": [{"enum": ["paid", "due"]}, {"type": "null"}]})
    rng = random.Random(0)
    assert {model.walk(grammar, rng) for _ in range(40)} == {'"paid"', '"due"', "null"}


def test_a_json_object_ends_at_its_brace_and_may_be_indented_but_not_without_end(model):
    grammar = model.compile("json_object", None)
    constraint = grammar.start()
    assert all(map(constraint.advance, model.tokenizer.encode_exactly('{"fruit": ["fig", 1]}')))
    assert constraint.complete
    assert set(allowed(constraint)) == model.tokenizer.end_tokens
    assert model.accepts(grammar, json.dumps({"people": [{"name": "Ann"}]}, indent=4))
    assert not any(model.accepts(grammar, text) for text in ('{"a":  1}', "{\n\n}", " {}", "{} ", "[]"))


def test_a_forbidden_token_changes_nothing(model):
    constraint = model.compile("regex", "[0-9]+").start()
    before = constraint.allowed()
    for token in (*model.tokenizer.encode_exactly("x"), *model.tokenizer.end_tokens, 0, -1, 10**7):
        assert not constraint.advance(token)
    assert constraint.allowed() == before
    assert all(map(constraint.advance, model.tokenizer.encode_exactly("42")))
    assert not constraint.complete


def test_a_copy_goes_its_own_way(smol):
    grammar = smol.compile("choice", ["yes", "no"])
    original = grammar.start()
    copy = original.copy()
    assert copy.advance(*smol.tokenizer.encode_exactly("yes")) and copy.complete
    assert not original.complete
    assert original.allowed() == grammar.start().allowed()


def test_control_tokens_and_padding_are_never_allowed(model):
    tokenizer = model.tokenizer
    constraint = model.compile("regex", "(?s:.*)").start()
    assert len(constraint.allowed()) == (tokenizer.size + PADDING + 7) // 8
    silent = {token for token in allowed(constraint).tolist() if not tokenizer.token_bytes(token)}
    assert silent == tokenizer.end_tokens


def test_a_control_tokens_name_is_spelled_out(model):
    text = "a<|im_end|><|im_start|></s><s>"
    forced = model.compile("choice", [text]).start().forced()
    assert model.text(forced) == text
    assert all(map(model.tokenizer.token_bytes, forced))


@settings(max_examples=60)
@given(st.lists(texts, min_size=1, max_size=3))
def test_a_choice_is_written_exactly(llama, choices):
    grammar = llama.compile("choice", choices)
    assert llama.walk(grammar, random.Random(0), most=1000) in choices


def test_forced_text_survives_a_tokenizer_that_would_rewrite_it(llama):
    assert llama.tokenizer.encode_exactly("a▁b") is None
    assert llama.text(llama.compile("choice", ["a▁b"]).start().forced()) == "a▁b"


def test_a_choice_may_begin_another(model):
    grammar = model.compile("choice", ["no", "none", ""])
    assert [model.accepts(grammar, text) for text in ("no", "none", "", "non")] == [True, True, True, False]


@pytest.mark.parametrize(
    ("kind", "source", "pattern"),
    [
        ("regex", r"^\d{3}/[a-c]+$", "[0-9]{3}/[a-c]+"),
        ("regex", "", ""),
        ("grammar", '# a plural\nroot ::= stem "s"\nstem ::= [r-t]+', "[r-t]+s"),
        ("grammar", r'root ::= "\u00e9\u0022\\u0041" [\u00e0-\u00e2]', r'é"\\u0041[à-â]'),
        ("grammar", 'root ::= "(" root ")" | "x"', r"\(*x\)*"),
        ("grammar", 'start: "<b>" N ("+" N)? // stop=<a>\nN: /[0-9]<c>/', r"<b>\d<c>(\+\d<c>)?"),
    ],
)
def test_patterns_and_grammars_give_what_they_describe(model, kind, source, pattern):
    grammar, rng = model.compile(kind, source), random.Random(0)
    answers = [text for text in (model.walk(grammar, rng) for _ in range(10)) if text is not None]
    assert answers and all(re.fullmatch(pattern, text) for text in answers)


@pytest.mark.parametrize(
    ("schema", "named"),
    [
        ({"type": "integer", "minimum": 9, "maximum": 1}, "minimum"),
        ({"properties": {"optional": {"minimum": 9, "maximum": 1}}}, "minimum.*#/properties/optional"),
        ({"$ref": "#/parts/0", "parts": [{"minItems": 2, "maxItems": 1}]}, "minItems"),
        ({"type": "strng"}, "type"),
        ({"required": "a"}, "required"),
        ({"minLength": -1}, "minLength"),
        ({"enum": []}, "enum"),
        ({"const": 2**53 + 1}, "const"),
        ({"minimum": 1e30}, "minimum"),
        ({"multipleOf": -1}, "multipleOf"),
        ({"type": "string", "pattern": "(?=a"}, "pattern"),
        ({"$ref": "#/missing"}, r"\$ref"),
        ({"not": {}, "x-guidance": {"lenient": True}}, "x-guidance"),
        (record(again={"$ref": "#"}), "never end"),
        ({"maximum": float("nan")}, "not JSON"),
        ({"const": "\ud800"}, "surrogate"),
        ({"description": "x" * 1_000_000}, "1,000,000 characters"),
        ([], "must be an object"),
    ],
)
def test_a_bad_schema_is_refused_by_name(smol, schema, named):
    with pytest.raises(RequestError, match=named) as refusal:
        smol.compile("json_schema", schema)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("kind", "source", "named"),
    [
        ("regex", "(", "unclosed group"),
        ("regex", 3, "must be a string"),
        ("regex", "a\x04", "no token of this model"),
        ("choice", [], "one or more strings"),
        ("choice", "yes", "one or more strings"),
        ("choice", ["x " * 20_000], "10,000 tokens in a row"),
        ("grammar", "root ::= missing", "'missing' not found"),
        ("grammar", "root ::= " + "(" * 5000, "GBNF grammar is invalid"),
        ("grammar", "start: missing", "missing"),
        ("grammar", "start: <|im_end|>", "im_end"),
        ("grammar", 'start: "a" <[1]>', r"<\[1\]>"),
        ("grammar", 'start: a\na[stop="b"]: /.*/', "stop"),
        ("grammar", 'start: %json {"not": {}, "x-guidance": {"lenient": true}}', "not"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_another_bad_source_is_refused_with_its_cause(smol, kind, source, named):
    with pytest.raises(RequestError, match=named) as refusal:
        smol.compile(kind, source)
    assert "\n" not in str(refusal.value)


def test_what_schema_generators_write_is_served(smol):
    integers = {"type": "integer", "format": "int64", "minimum": -(2**63), "maximum": 2**63 - 1}
    schema = {"type": "array", "items": integers, "uniqueItems": False, "title": "Ids"}
    assert smol.accepts(smol.compile("json_schema", schema), "[-5, 1700000000000]")
    assert schema["items"]["maximum"] == 2**63 - 1


def test_large_schemas_are_served(smol):
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=10)) for _ in range(50_000)]
    optional = {"type": "object", "properties": {word: {"type": "null"} for word in words[:1000]}}
    for schema, answer in [
        ({"type": "string", "maxLength": 100_000}, "short"),
        (chain(26, lambda link, _: {"anyOf": [link, link]}), True),
        ({"enum": words}, words[-1]),
        (optional, {words[1]: None, words[999]: None}),
    ]:
        assert smol.accepts(smol.compile("json_schema", schema), json.dumps(answer))


def test_schemas_that_would_take_too_much_are_refused(smol):
    doubling = chain(26, lambda link, n: {"anyOf": [link | {"minLength": n}, link | {"maxLength": 99 + n}]})
    deep = {}
    for _ in range(5000):
        deep = {"items": deep}
    for schema, cause in [
        (doubling, "anyOf"),
        ({"properties": {f"p{index}": {} for index in range(5000)}}, "properties has more than 1,000"),
        (chain(10_000, lambda link, _: {"items": link}), "nested too deeply"),  # overflows llguidance's stack
        (deep, "nested too deeply"),
    ]:
        with pytest.raises(RequestError, match=cause):
            smol.compile("json_schema", schema)


def test_recent_grammars_are_cached_and_the_order_of_keys_tells_them_apart(bytewise):
    first = bytewise.compile("json_schema", record(a={}, b={}))
    assert bytewise.compile("json_schema", record(a={}, b={})) is first
    assert bytewise.compile("json_schema", record(b={}, a={})).key != first.key
    for count in range(100):
        bytewise.compile("regex", f"a{count}")
    again = bytewise.compile("json_schema", record(a={}, b={}))
    assert again is not first and again.key == first.key


def test_threads_share_a_compiler_and_its_grammars(bytewise):
    model = Model(bytewise.tokenizer)

    def answer(seed):
        return model.walk(model.compile("regex", f"id{seed % 4}-[a-z]{{9}}"), random.Random(seed))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(answer, range(100))) == list(map(answer, range(100)))


def test_llguidance_is_not_loaded_until_a_grammar_is_asked_for():
    program = (
        "import sys, byheart.runtime.language, byheart.decoding.grammar.compiler as grammar;"
        "grammar.GrammarCompiler(None, 10); sys.exit('llguidance' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
