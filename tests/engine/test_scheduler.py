from collections import defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from byheart.cache.prefixes import PrefixCache
from byheart.decoding.request import Delta, Request
from byheart.decoding.sequence import Sequence
from byheart.drafting.controller import Controller
from byheart.drafting.lookup import Lookup
from byheart.drafting.prediction import Prediction
from byheart.engine.drafts import Drafts
from byheart.engine.scheduler import Scheduler
from byheart.engine.stepper import Stepper
from tests.engine.toy import END, ToyBackend, ToyTokenizer, answer_alone


class Rig:
    """The loop without its thread."""

    def __init__(self, blocks=400, *, cache=True, drafts=False, parallel=8, step_tokens=32):
        self.backend = ToyBackend(blocks)
        self.prefixes = PrefixCache(self.backend) if cache else None
        self.step_tokens = step_tokens
        scheduler = Scheduler(self.backend, self.prefixes, parallel=parallel, step_tokens=step_tokens)
        sources = {"lookup": Lookup, "prediction": Prediction.open}
        controller = Controller(sources, {}, vocabulary=256, end_tokens={END})
        self.stepper = Stepper(
            self.backend,
            scheduler,
            ToyTokenizer(),
            Drafts(controller, None, scheduler.running) if drafts else None,
        )
        self.tokens, self.logprobs, self.ends = defaultdict(list), defaultdict(list), {}

    def add(self, prompt, max_tokens=1, **more):
        sequence = Sequence(Request(prompt, max_tokens, **more))
        self.stepper.add(sequence)
        return sequence

    def step(self):
        events = self.stepper.step()
        for sequence, event in events or ():
            if isinstance(event, Delta):
                self.tokens[sequence] += [token.id for token in event.tokens]
                self.logprobs[sequence] += [token.logprob for token in event.tokens]
            else:
                self.ends[sequence] = event
        self.backend.check_blocks(self.stepper.scheduler.running.values())
        assert max(self.backend.widths, default=0) <= self.step_tokens
        return events is not None

    def finish(self):
        for _ in range(20_000):
            if not self.step():
                return
        raise AssertionError("it makes no progress")

    @property
    def computed(self):
        return sum(self.backend.widths)


def text(length, start=1):
    return [start + index % 100 for index in range(length)]


arrivals = st.tuples(
    st.sampled_from([text(0), text(22), text(41), text(25, start=7)]),  # a shared beginning
    st.lists(st.integers(1, 3), min_size=1, max_size=12),
    st.integers(0, 30),  # max_tokens
    st.integers(0, 3),  # steps until the next arrival
    st.sampled_from(["plain", "plain", "predicted", "hangs up", "background", "other tenant"]),
)


@settings(max_examples=300)
@given(
    st.lists(arrivals, max_size=12),
    st.integers(14, 60),
    st.booleans(),
    st.booleans(),
    st.integers(1, 6),
    st.integers(1, 40),
)
def test_every_request_gets_the_answer_it_gets_alone_and_blocks_add_up(
    requests, blocks, cache, drafts, parallel, budget
):
    rig = Rig(blocks, cache=cache, drafts=drafts, parallel=parallel, step_tokens=budget)
    expected = {}
    for start, rest, max_tokens, pause, kind in requests:
        prompt = start + rest
        answer = answer_alone(prompt, min(max_tokens, rig.backend.context - len(prompt)))
        sequence = rig.add(
            prompt,
            max_tokens,
            prediction=[*answer[:9], 99, *answer[10:]] if kind == "predicted" else (),
            background=kind == "background",
            tenant="b" if kind == "other tenant" else "a",
        )
        for _ in range(pause):
            rig.step()
        if kind == "hangs up":
            rig.stepper.remove(sequence)
        else:
            expected[sequence] = answer
    rig.finish()

    assert {sequence: rig.tokens[sequence] for sequence in expected} == expected
    assert set(expected) <= set(rig.ends)
    while cache and rig.prefixes.evict():
        pass
    assert rig.backend.used_tokens == 0


def test_a_prefix_is_reused_to_the_token():
    rig = Rig()
    rig.add([*text(37), 200, 201])
    rig.finish()
    second = rig.add([*text(37), 202, 203])
    rig.finish()
    assert rig.ends[second].cached_tokens == 37
    assert rig.computed == 39 + 2


def test_requests_that_arrive_together_compute_their_prefix_once():
    rig = Rig()
    sequences = [rig.add([*text(101), 200 + index]) for index in range(5)]
    rig.finish()
    assert rig.computed == 101 + 5
    assert [rig.ends[sequence].cached_tokens for sequence in sequences] == [0, 101, 101, 101, 101]


def test_requests_that_arrive_together_compute_even_a_short_prefix_once():
    rig = Rig(step_tokens=256)
    for index in range(8):
        rig.add([*text(6), 200 + index])
    rig.finish()
    assert rig.computed == 6 + 8


def test_a_follower_carries_on_where_its_leader_hung_up():
    rig = Rig()
    leader, follower = rig.add([*text(100), 200]), rig.add([*text(100), 201])
    rig.step()
    rig.stepper.remove(leader)
    rig.finish()
    assert rig.ends[follower].cached_tokens == 32
    assert rig.computed == 101


def test_tenants_share_nothing():
    rig = Rig()
    rig.add(text(50), tenant="a")
    together = rig.add(text(50), tenant="b")
    rig.finish()
    later = rig.add(text(50), tenant="c")
    rig.finish()
    assert rig.ends[together].cached_tokens == rig.ends[later].cached_tokens == 0


def test_without_the_cache_only_a_family_shares():
    rig, family = Rig(cache=False), object()
    sequences = [
        rig.add(text(50), 4, family=family),
        rig.add(text(50), 4, family=family),
        rig.add(text(50), 4),
    ]
    rig.finish()
    assert [rig.ends[sequence].cached_tokens for sequence in sequences] == [0, 49, 0]


def test_a_long_prompt_neither_pauses_an_answer_nor_holds_up_a_short_prompt():
    rig = Rig()
    stream = rig.add([5], 12)
    assert len(answer_alone([5], 12)) == 12
    rig.step()
    long, short = rig.add(text(900, start=7)), rig.add(text(10, start=9))
    for count in range(2, 12):
        rig.step()
        assert len(rig.tokens[stream]) == count
    assert short in rig.ends
    assert 0 < long.computed < 900


def test_background_work_yields_and_loses_nothing():
    rig = Rig()
    warming = rig.add(text(200), 0, background=True)
    rig.step()
    before = warming.computed
    live = rig.add(text(60, start=9), 3)
    while live not in rig.ends:
        rig.step()
        assert warming.computed == before > 0
    rig.finish()
    assert rig.ends[warming].completion_tokens == 0
    assert rig.computed == 200 + 60 + rig.ends[live].completion_tokens - 1


def test_a_short_request_takes_only_the_end_of_a_long_cached_chat():
    rig = Rig(blocks=100)
    rig.add(text(390))
    rig.finish()
    rig.add(text(20, start=9))
    rig.finish()
    again = rig.add(text(395))
    rig.finish()
    assert rig.ends[again].cached_tokens >= 390 - 32


def test_a_prefix_in_use_outlives_older_and_newer_tails():
    rig = Rig(blocks=60)
    for index in range(30):
        sequence = rig.add([*text(100), *text(40, start=101 + index)])
        rig.finish()
    assert rig.ends[sequence].cached_tokens == 100
    assert rig.computed == 100 + 30 * 40


def test_a_hang_up_frees_its_blocks_at_once():
    rig = Rig(cache=False)
    sequence = rig.add(text(100))
    rig.step()
    assert rig.backend.used_tokens == 25 * rig.backend._block_tokens
    rig.stepper.remove(sequence)
    assert rig.backend.used_tokens == 0
    assert not rig.step()


def test_a_tenant_with_a_long_queue_does_not_hold_up_another():
    rig = Rig(blocks=2000, parallel=4)
    flood = [rig.add([index, *text(150)], 20, tenant="a") for index in range(1, 30)]
    rig.step()
    quiet = rig.add(text(200, start=3), 1, tenant="b")
    while quiet not in rig.ends:
        rig.step()
    assert len(rig.ends) <= 5
    rig.finish()
    assert [rig.tokens[sequence] for sequence in flood] == [answer_alone(s.request.prompt, 20) for s in flood]


def test_the_totals_say_where_each_token_came_from():
    rig = Rig(drafts=True)
    prompt = next(text(20, start) for start in range(1, 99) if len(answer_alone(text(20, start), 30)) == 30)
    sequence = rig.add(prompt, 30, prediction=answer_alone(prompt, 30))
    rig.finish()
    totals = rig.stepper.totals
    assert (totals.prompt_tokens, totals.sampled_tokens) == (20, 30)
    assert totals.drafts == rig.ends[sequence].drafts
    assert totals.drawn_tokens == totals.steps < 30


def test_without_the_cache_a_family_shares_a_prompt_whose_reader_ends_with_it():
    rig, family = Rig(cache=False, parallel=3), object()
    sequences = [rig.add(text(50), 1, family=family) for _ in range(8)]
    rig.finish()
    assert set(rig.ends) == set(sequences)
    assert rig.computed == 50 + 7


def test_an_answer_says_which_stop_string_ended_it_and_honours_stop_tokens():
    rig = Rig()
    answer = answer_alone([5], 12)
    stop = bytes(96 + token for token in answer[3:6]).decode()
    by_string, by_token = rig.add([5], 12, stop=["never", stop]), rig.add([5], 12, stop_tokens=[answer[0]])
    rig.finish()
    assert (rig.ends[by_string].reason, rig.ends[by_string].stop_string) == ("stop", stop)
    assert (rig.ends[by_token].reason, rig.tokens[by_token]) == ("stop", [])
