"""The output head computes only the logits that are read, and that changes no token."""

from random import Random

import numpy as np
import pytest

from byheart.backends.native import _core
from byheart.backends.protocol import Draw
from tests.backends.helpers import INSTRUCTION_SETS, matrix, run_on

VOCABULARY, WIDTH, ROWS = 1003, 64, 6


def head(cap=0.0, instruction_set=INSTRUCTION_SETS[0]):
    """A program that has run a step, and its buffer of logits."""
    values = np.random.RandomState(0).standard_normal((VOCABULARY + ROWS, WIDTH)).astype(np.float32)
    weights = matrix("F16", values[ROWS:].astype(np.float16) / 4, WIDTH)
    weights = weights.with_bias(values[ROWS:, 0].tolist())
    hidden, logits = _core.Buffer(WIDTH), _core.Buffer(VOCABULARY)
    return run_on(
        values[:ROWS], hidden, [_core.output_head(hidden, weights, cap, logits)], instruction_set
    ), logits


def mask(tokens):
    return sum(1 << token for token in set(tokens)).to_bytes(-(-VOCABULARY // 8), "little")


def some_draw(random):
    def tokens(count):
        return random.sample(range(VOCABULARY), count)

    return Draw(
        random.randrange(ROWS),
        temperature=random.choice([0, 0.7, 3]),
        top_k=random.choice([0, 3]),
        top_p=random.choice([1, 0.8]),
        min_p=random.choice([0, 0.1]),
        repeat_penalty=1.3,
        frequency_penalty=0.5,
        recent=tokens(200),
        answer=tokens(200),
        bias=[(token, 2.0) for token in tokens(50)],
        seed=random.getrandbits(32),
        allowed=random.choice([None, mask(tokens(500)), *[mask([*tokens(5), 0, VOCABULARY - 1])] * 6]),
        top_logprobs=random.choice([None] * 7 + [2]),
        later_rows=random.sample(range(ROWS), random.randrange(3)),
    )


@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
@pytest.mark.parametrize("cap", [0.0, 5.0])
def test_draws_get_what_they_get_from_all_the_logits(cap, instruction_set):
    random = Random(0)
    whole, all_logits = head(cap, instruction_set)
    whole.finish_logits()
    for _ in range(20):
        program, logits = head(cap, instruction_set)
        for _ in range(4):
            draws = [some_draw(random) for _ in range(random.randint(1, 3))]
            assert program.sample(logits, draws) == whole.sample(all_logits, draws)
        program.finish_logits()
        assert np.array_equal(logits.read(), all_logits.read())


def test_a_narrow_grammar_needs_only_the_panels_of_its_tokens():
    program, logits = head()
    program.sample(logits, [Draw(4, allowed=mask([5, 500]), later_rows=[5])])
    assert np.count_nonzero(logits.read()) == 2 * _core.PANEL_ROWS


def test_only_the_rows_that_may_be_drawn_from_are_computed():
    program, logits = head()
    program.sample(logits, [Draw(1, later_rows=[4])])
    program.sample(logits, [Draw(4)])
    assert len(logits.read()) == 2


def test_rivals_have_the_logprobs_that_they_have_when_forced():
    program, logits = head()
    forced = program.sample(logits, [Draw(2, forced=token, top_logprobs=0) for token in (7, 900)])
    ((_, _, rivals),) = program.sample(logits, [Draw(2, top_logprobs=0, rivals=[7, 900])])
    assert rivals == [(token, logprob) for token, logprob, _ in forced]


@pytest.mark.parametrize(
    "draw", [Draw(ROWS), Draw(-1), Draw(0, later_rows=[ROWS]), Draw(ROWS, allowed=mask([1]))]
)
def test_a_row_that_the_step_lacks_is_refused(draw):
    program, logits = head()
    with pytest.raises(ValueError, match="no such row"):
        program.sample(logits, [draw])
