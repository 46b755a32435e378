import json
import queue

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from byheart.config.settings import Settings
from byheart.decoding.grammar.compiler import GrammarCompiler
from byheart.decoding.request import Delta, Request
from byheart.decoding.sampling import Sampling
from byheart.runtime.language import Runtime
from tests.decoding.schemas import schemas
from tests.decoding.test_schema_checks import STEERED
from tests.tiny_models import make_tiny_model


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    """A random model knows no JSON, so whatever is valid in its answers is the grammar's doing."""
    folder = tmp_path_factory.mktemp("tiny")
    make_tiny_model("llama", folder)
    runtime = Runtime(str(folder), Settings(home=tmp_path_factory.mktemp("home"), threads=1))
    yield runtime
    runtime.close()


def test_every_reply_that_stops_validates(runtime):
    compiler = GrammarCompiler(runtime.tokenizer, runtime.tokenizer.size)
    closers = dict.fromkeys(runtime.tokenizer.encode_exactly('"]}'), 3.0)
    reasons = []

    @settings(max_examples=100)
    @given(schemas, st.integers(0, 2**32), st.sampled_from([None, 0]))
    def check(schema, seed, top_logprobs):
        request = Request(
            prompt=runtime.tokenizer.encode("JSON:"),
            max_tokens=200,
            sampling=Sampling(temperature=1.5, top_k=0, top_p=1, min_p=0, logit_bias=closers, seed=seed),
            top_logprobs=top_logprobs,
            grammar=compiler.compile("json_schema", schema),
        )
        events, text = queue.SimpleQueue(), ""
        runtime.engine.submit(request, events.put)
        while isinstance(event := events.get(), Delta):
            text += event.text
        reasons.append(event.reason)
        if event.reason == "stop":
            jsonschema.Draft202012Validator(schema).validate(json.loads(text))

    check()
    assert reasons.count("stop") > len(reasons) / 2  # or the test would check little


@pytest.mark.parametrize("name", ["decimal", "email", "set of choices", "set of pairs", "not, alone"])
def test_refused_tokens_are_drawn_again_alike_with_drafts_and_logprobs(runtime, name):
    grammar = runtime.grammars.compile("json_schema", STEERED[name])
    closers = dict.fromkeys(runtime.tokenizer.encode_exactly('"]}'), 3.0)

    def answer(seed, **more):
        sampling = Sampling(temperature=1.5, top_k=0, top_p=1, min_p=0, logit_bias=closers, seed=seed)
        request = Request(runtime.tokenizer.encode("JSON:"), 300, sampling, grammar=grammar, **more)
        events, tokens = queue.SimpleQueue(), []
        runtime.engine.submit(request, events.put)
        while isinstance(event := events.get(), Delta):
            tokens += [token.id for token in event.tokens]
        assert event.reason == "stop"
        return tokens

    for seed in range(4):
        tokens = answer(seed)
        jsonschema.validate(json.loads(runtime.tokenizer.decode(tokens)), STEERED[name])
        assert answer(seed, top_logprobs=0) == answer(seed, prediction=tokens) == tokens
