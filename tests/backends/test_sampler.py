"""The core's sampler against NumPy."""

import numpy as np
import pytest

from byheart.backends.native import _core
from byheart.backends.protocol import Draw, Sample
from tests.backends.helpers import run_on

# Several of the runs of 128 that the sampler searches in, and a part of one.
LOGITS = np.random.default_rng(0).normal(0, 2.5, 405).astype(np.float32)
PENALTIES = {
    "bias": {"bias": [(3, 9.0), (int(LOGITS.argmax()), -100.0)]},
    "repeat": {"repeat_penalty": 1.7, "recent": [*range(0, 405, 2), 4, 4]},
    "presence": {"presence_penalty": 1.5, "answer": [*range(0, 405, 2)] * 3},
    "frequency": {"frequency_penalty": -0.6, "answer": [*range(200), *range(100), *range(50)]},
}
PENALTIES["all"] = {key: value for fields in PENALTIES.values() for key, value in fields.items()}


def sample(logits, draws):
    buffer = _core.Buffer(len(logits))
    return [Sample(*result) for result in run_on([logits], buffer).sample(buffer, draws)]


def picks(logits, draw, count, varying="position"):
    draws = [draw._replace(**{varying: value}) for value in range(count)]
    return [result.token for result in sample(logits, draws)]


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits, dtype=np.float64)


def probabilities(logits, draw):
    """What `Sampling` documents: bias, penalties, top-k, top-p, min-p, temperature."""
    scores = logits.astype(np.float64)
    for token, bias in draw.bias:
        scores[token] += bias
    for token in set(draw.recent):
        scores[token] *= draw.repeat_penalty ** -np.sign(scores[token])
    uses = np.bincount(np.array(draw.answer, int), minlength=len(scores))
    scores -= uses * draw.frequency_penalty + (uses > 0) * draw.presence_penalty

    kept = np.argsort(-scores, kind="stable")[: draw.top_k or None]
    kept = kept[: np.searchsorted(np.exp(log_softmax(scores[kept])).cumsum(), draw.top_p) + 1]
    kept = kept[np.exp(scores[kept] - scores.max()) >= draw.min_p]
    result = np.zeros(len(scores))
    result[kept] = np.exp(log_softmax(scores[kept] / draw.temperature))
    return result


@pytest.mark.parametrize("tied", [[5, 6], [130, 404], [127, 128, 300]])
@pytest.mark.parametrize("draw", [Draw(0), Draw(0, temperature=1, top_k=1), Draw(0, temperature=1, top_p=0)])
def test_a_tie_goes_to_the_lowest_id(tied, draw):
    logits = LOGITS.copy()
    logits[tied] = 20
    assert set(picks(logits, draw, 20)) == {tied[0]}


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"top_k": 7},
        {"top_k": 10_000},
        {"top_p": 0.5},
        {"top_p": 0.99},
        {"min_p": 0.05},
        {"min_p": 1},
        {"top_k": 20, "top_p": 0.8},
        {"top_p": 0.8, "min_p": 0.01},
        {"top_k": 40, "top_p": 0.95, "min_p": 0.05},
        *(pytest.param({"top_k": 30, **fields}, id=name) for name, fields in PENALTIES.items()),
    ],
    ids=str,
)
def test_the_right_tokens_are_kept(fields):
    draw = Draw(0, temperature=100, **fields)  # so hot that every token left turns up
    assert set(picks(LOGITS, draw, 6000)) == set(np.flatnonzero(probabilities(LOGITS, draw)))


@pytest.mark.parametrize(
    ("varying", "fields"),
    [
        ("position", {"temperature": 0.6}),
        ("seed", {"temperature": 1}),
        ("candidate", {"temperature": 2}),
        ("position", {"temperature": 0.8, "top_k": 40, "top_p": 0.95, **PENALTIES["all"]}),
    ],
)
def test_frequencies_follow_the_softmax(varying, fields):
    count, draw = 20_000, Draw(0, **fields)
    found = np.bincount(picks(LOGITS, draw, count, varying), minlength=len(LOGITS))
    expected = count * probabilities(LOGITS, draw)
    # A count's standard deviation is at most the root of its mean.
    np.testing.assert_array_less(abs(found - expected), 4 * np.sqrt(expected) + 2)


def test_a_draw_does_not_depend_on_those_around_it():
    draws = [Draw(0, temperature=2, seed=2**64 - 1, position=position) for position in range(20)]
    together = sample(LOGITS, draws)
    assert together == [sample(LOGITS, [draw])[0] for draw in draws] == sample(LOGITS, draws[::-1])[::-1]
    assert len({result.token for result in together}) > 10


@pytest.mark.parametrize("fields", [{}, {"temperature": 3, "top_k": 9, "min_p": 0.1, **PENALTIES["all"]}])
@pytest.mark.parametrize("count", [0, 5, 1000])
def test_logprobs_are_those_of_the_untouched_logits(fields, count):
    (result,) = sample(LOGITS, [Draw(0, top_logprobs=count, **fields)])
    expected = log_softmax(LOGITS)
    assert result.logprob == pytest.approx(expected[result.token], abs=1e-5)
    assert result.top == [
        (token, pytest.approx(expected[token], abs=1e-5)) for token in np.argsort(-LOGITS)[:count]
    ]


def test_a_mask_or_a_forced_token_changes_the_pick_but_not_its_logprob():
    allowed = np.isin(np.arange(len(LOGITS)), [0, 13, 404])
    masked = Draw(0, temperature=100, allowed=np.packbits(allowed, bitorder="little").tobytes())
    assert set(picks(LOGITS, masked, 100)) == {0, 13, 404}
    assert picks(LOGITS, Draw(0, forced=7), 1) == [7]
    for result in sample(LOGITS, [masked._replace(top_logprobs=0), Draw(0, forced=7, top_logprobs=0)]):
        assert result.logprob == pytest.approx(log_softmax(LOGITS)[result.token], abs=1e-5)


@pytest.mark.parametrize("logits", [[np.nan] * 3, [-np.inf] * 3, [0, np.inf, 0]], ids=str)
@pytest.mark.parametrize("temperature", [0, 1])
def test_no_token_is_picked_unless_the_best_logit_is_finite(logits, temperature):
    assert picks(logits, Draw(0, temperature=temperature, top_logprobs=2), 1) == [-1]


@pytest.mark.parametrize("fields", [{}, {"top_k": 3}, {"top_p": 0.99}])
def test_a_token_without_a_finite_logit_is_never_picked(fields):
    assert set(picks([np.nan, 1, -np.inf, 0], Draw(0, temperature=100, **fields), 100)) == {1, 3}


@pytest.mark.parametrize(
    "draw", [Draw(1), Draw(0, recent=[405]), Draw(0, answer=[-1]), Draw(0, bias=[(405, 1)])]
)
def test_an_index_outside_the_logits_is_refused(draw):
    with pytest.raises(ValueError, match=r"no such row|outside the vocabulary"):
        sample(LOGITS, [draw])
