from hypothesis import given, settings
from hypothesis import strategies as st

from byheart.backends.protocol import Sample
from byheart.decoding.request import Failed
from tests.engine.test_scheduler import Rig, text
from tests.engine.toy import answer_alone, logprob

endings = st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=6), min_size=1, max_size=20)


def score(rig, prompt, endings, **more):
    return rig.add(prompt, 0, endings=endings, top_logprobs=0, family=object(), **more)


def alone(prompt, endings):
    return [logprob(prompt + ending[:at], token) for ending in endings for at, token in enumerate(ending)]


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(
            st.integers(1, 30),
            endings,
            st.integers(0, 3),
            st.sampled_from(["plain", "plain", "hangs up", "background", "other tenant"]),
        ),
        max_size=4,
    ),
    st.integers(14, 60),
    st.booleans(),
    st.integers(1, 6),
    st.integers(1, 40),
)
def test_each_ending_gets_what_it_gets_alone_and_blocks_add_up(requests, blocks, cache, parallel, budget):
    rig, expected = Rig(blocks, cache=cache, drafts=True, parallel=parallel, step_tokens=budget), {}
    answer = rig.add(text(9), 20)
    for length, endings, pause, kind in requests:
        tenant = "b" if kind == "other tenant" else ""
        sequence = score(rig, text(length), endings, background=kind == "background", tenant=tenant)
        for _ in range(pause):
            rig.step()
        if kind == "hangs up":
            rig.stepper.remove(sequence)
        else:
            expected[sequence] = alone(text(length), endings)
    rig.finish()

    assert {sequence: rig.logprobs[sequence] for sequence in expected} == expected
    assert rig.tokens[answer] == answer_alone(text(9), 20)
    while cache and rig.prefixes.evict():
        pass
    assert rig.backend.used_tokens == 0


@given(endings, st.booleans())
def test_with_one_place_each_token_that_another_follows_is_computed_once(endings, cache):
    rig = Rig(cache=cache, parallel=1)
    sequence = score(rig, text(20), endings)
    rig.finish()
    followed = {tuple(ending[:end]) for ending in endings for end in range(1, len(ending))}
    assert rig.computed == rig.stepper.totals.prompt_tokens == 20 + len(followed)
    assert rig.ends[sequence].prompt_tokens == 20 + sum(map(len, endings))


def test_free_places_share_the_endings_and_only_the_prompt_stays_cached():
    rig = Rig()
    score(rig, text(20), [[label, 50, 51] for label in range(1, 18)])
    rig.finish()
    assert rig.backend.widths == [20 + 2, 8 * 2, 8 * 2]
    assert rig.backend.used_tokens == 20


def test_logits_that_are_not_finite_fail_the_request_and_free_its_lanes():
    rig = Rig(cache=False)
    sequence = score(rig, text(20), [[label, 50] for label in range(1, 30)])
    rig.step()
    rig.backend.sample = lambda draws: [Sample(None, 0.0, ())] * len(draws)
    rig.finish()
    assert isinstance(rig.ends[sequence], Failed)
    assert rig.backend.used_tokens == 0
