import queue
import random
from dataclasses import replace

import pytest

from byheart.chat.formats.lark import MARKER
from byheart.chat.voting.answerer import Voting, candidates
from byheart.config.settings import Settings
from byheart.decoding.grammar.compiler import GrammarCompiler
from byheart.decoding.request import Delta, Drafted, Failed, Finished, Request, Ticket, Token
from byheart.decoding.sampling import Sampling
from byheart.errors import EngineError, RequestError
from byheart.models.tokenizers import Tokenizer
from byheart.models.tokenizers.from_gguf import describe_gguf
from byheart.runtime.language import Runtime
from tests.prompts import chat_tokens
from tests.vocabularies import SMOLLM2, hub_tokenizer, sentencepiece_fields

GREEDY = Request(prompt=[1, 2, 3], sampling=Sampling(temperature=0))


def script(text, end="stop", **usage):
    """A candidate's events, at one token a character."""
    last = Finished(
        end, **{"prompt_tokens": 3, "cached_tokens": 2, "completion_tokens": len(text) + 1} | usage
    )
    deltas = [Delta(character, (Token(ord(character)),)) for character in text]
    return [*deltas, end if isinstance(end, Failed) else last]


class Scripted:
    """An Answerer whose candidates speak when they are told to, or at once if they are `eager`."""

    def __init__(self, scripts, eager=()):
        self.scripts = [script(each) if isinstance(each, str) else list(each) for each in scripts]
        self.eager = eager
        self.listeners = []
        self.cancelled = set()

    def submit(self, request, listener):
        index = request.candidate
        if index == len(self.scripts):
            raise RequestError("no room")
        self.listeners.append(listener)
        while index in self.eager and self.scripts[index]:
            listener(self.scripts[index].pop(0))
        return Ticket(lambda: self.cancelled.add(index))

    def play(self, rng):
        """Cancelled candidates speak on, as they may for a step."""
        speeds = [rng.random() ** 4 + 0.001 for _ in self.scripts]
        while any(self.scripts):
            weights = [speed * bool(events) for speed, events in zip(speeds, self.scripts, strict=True)]
            (index,) = rng.choices(range(len(weights)), weights)
            self.listeners[index](self.scripts[index].pop(0))


@pytest.fixture(scope="module")
def tokenizer(home):
    return hub_tokenizer(home, SMOLLM2)


@pytest.fixture
def vote(tokenizer):
    def vote(scripts, seed=0, **fields):
        rng, events = random.Random(seed), []
        inner = Scripted(scripts, eager=[index for index in range(len(scripts)) if rng.random() < 0.2])
        Voting(inner, tokenizer).submit(replace(GREEDY, best_of=len(scripts), **fields), events.append)
        inner.play(rng)
        assert inner.cancelled == set(range(len(scripts)))
        return events

    return vote


def text_of(events):
    return "".join(event.text for event in events[:-1])


def test_the_first_candidate_is_plain_and_the_others_vary():
    first, *others = candidates(replace(GREEDY, best_of=3), 3)
    assert first == GREEDY
    varied = Sampling(temperature=0.7, seed=0)
    assert others == [replace(GREEDY, sampling=varied, candidate=index) for index in (1, 2)]
    assert first.family is not None and all(other.family is first.family for other in others)
    assert candidates(GREEDY, 3)[0].family is not first.family


@pytest.mark.parametrize("sampling", [Sampling(temperature=1.2), Sampling(temperature=0.9, seed=5)])
def test_candidates_keep_a_warm_requests_sampling(sampling):
    assert candidates(replace(GREEDY, sampling=sampling), 2)[1].sampling == sampling


def test_a_plain_request_passes_straight_through(tokenizer):
    inner = Scripted(["7"])
    Voting(inner, tokenizer).submit(GREEDY, print)
    assert inner.listeners == [print]


def test_a_majority_stops_the_rest_once_they_are_known_to_be_longer(tokenizer):
    inner, events = Scripted(["it is a 9", "7", "= 7"]), []
    Voting(inner, tokenizer).submit(replace(GREEDY, best_of=3), events.append)
    for index, count in ((1, 2), (2, 4), (0, 3)):
        for event in inner.scripts[index][:count]:
            inner.listeners[index](event)
    assert not events and not inner.cancelled  # candidate 0 could end now, and would count first
    inner.listeners[0](inner.scripts[0][3])
    assert 0 in inner.cancelled
    assert events == [*script("7")[:-1], Finished("stop", 3, 0, 2 + 4 + 3, consensus=(2, 3))]


def test_usage_adds_up_the_candidates_and_takes_the_cache_hits_of_the_first(vote):
    drafts = {"lookup": Drafted(2, 1)}
    scripts = [script("1", cached_tokens=1, disk_tokens=1, drafts=drafts), script("22", drafts=drafts), "22"]
    total = {"lookup": Drafted(4, 2)}
    assert vote(scripts)[-1] == Finished("stop", 3, 1, 8, disk_tokens=1, drafts=total, consensus=(2, 3))


@pytest.mark.parametrize("case", range(40))
def test_timing_changes_nothing_in_the_reply(vote, case):
    rng = random.Random(case)
    texts = rng.choice(
        [
            ["7", "8", "= 7", "So, 8.", "It is 7.", "Who knows", ""],
            ["red", "Red.", "a red fox", "a fox", "blue"],
            [f'{{"a": {a}, "b": {b}}}' for a in (1, 22) for b in (3, 444)] + ["{"],
        ]
    )
    ends = ["stop"] * 20 + ["length"] * 3 + [Failed(EngineError("stopped"))]
    scripts = [script(rng.choice(texts), rng.choice(ends)) for _ in range(rng.randint(2, 8))]
    first = vote(scripts)
    assert [isinstance(event, Delta) for event in first] == [True] * (len(first) - 1) + [False]
    assert all(vote(scripts, seed) == first for seed in range(1, 25))


SPLIT = ['{"a": 1, "b": 1, "c": 0}', '{"a": 1, "b": 0, "c": 1}', '{"a": 0, "b": 1, "c": 1}']


def test_merged_fields_come_with_their_tokens(vote, tokenizer):
    grammar = GrammarCompiler(tokenizer, tokenizer.size).compile("json_object", None)
    delta, finished = vote(SPLIT, grammar=grammar)
    assert delta.text == tokenizer.decode(token.id for token in delta.tokens) == '{"a": 1, "b": 1, "c": 1}'
    assert finished.consensus == (2, 3)


def test_a_merge_that_the_request_rules_out_gives_way_to_the_closest_candidate(vote, tokenizer):
    compiler = GrammarCompiler(tokenizer, tokenizer.size)
    for fields in (
        {"grammar": compiler.compile("choice", SPLIT)},
        {"grammar": compiler.compile("choice", [*SPLIT, '{"a": 1, "b": 1, "c": 1}!'])},
        {"top_logprobs": 0},
        {"stop": ['1, "b": 1, "c": 1']},
        {"max_tokens": 5},
    ):
        assert text_of(vote(SPLIT, **fields)) == SPLIT[0]


def test_a_failure_ends_the_vote(vote):
    failure = Failed(EngineError("stopped"))
    assert vote(["It is 7.", script("I", failure), "It is 7."]) == [failure]


def test_cancelling_reaches_every_candidate_and_nothing_more_is_heard(tokenizer):
    inner, events = Scripted(["7", "7", "7"]), []
    Voting(inner, tokenizer).submit(replace(GREEDY, best_of=3), events.append).cancel()
    inner.play(random.Random(0))
    assert (inner.cancelled, events) == ({0, 1, 2}, [])


def test_a_refused_candidate_cancels_those_before_it(tokenizer):
    inner = Scripted(["7", "7"])
    with pytest.raises(RequestError, match="no room"):
        Voting(inner, tokenizer).submit(replace(GREEDY, best_of=3), print)
    assert inner.cancelled == {0, 1}


def answer(answerer, request):
    heard = queue.SimpleQueue()
    answerer.submit(request, heard.put)
    events = [heard.get()]
    while isinstance(events[-1], Delta):
        events.append(heard.get())
    return events


def test_a_real_vote_is_the_same_in_one_batch_and_one_candidate_at_a_time(home):
    replies = []
    for parallel in (1, 8):
        runtime = Runtime("smollm2-135m", Settings(home=home, parallel=parallel, cache=False))
        try:
            question = [{"role": "user", "content": "What is 12 + 7? Answer briefly."}]
            plain = replace(GREEDY, prompt=chat_tokens(runtime, question), max_tokens=24)
            texts = [text_of(answer(runtime.engine, each)) for each in candidates(plain, 5)]
            assert texts[0] == text_of(answer(runtime.engine, plain))
            events = answer(Voting(runtime.engine, runtime.tokenizer), replace(plain, best_of=5))
        finally:
            runtime.close()
        assert len(set(texts)) > 1 and text_of(events) in texts
        replies.append((text_of(events), replace(events[-1], drafts={})))
    assert replies[0] == replies[1]
    assert "19" in replies[0][0] and replies[0][1].consensus[1] == 5


def test_candidates_vote_on_what_follows_their_reasoning(vote):
    answers = [
        "<think>I like pears</think>\n\nNo",
        "<think>I like pears</think>\n\nYes",
        "<think>Hm</think>\n\nYes",
    ]
    events = vote(answers)
    assert text_of(events) in answers[1:]
    assert events[-1].consensus == (2, 3)


@pytest.mark.parametrize("are_controls", [False, True])
@pytest.mark.parametrize(
    "layout",
    [
        "<think>{}</think>\n\n{}",
        "[THINK]{}[/THINK]{}",
        "<|channel>thought\n{}<channel|>{}",
        "<|channel|>analysis<|message|>{}<|channel|>final<|message|>{}",
    ],
)
def test_every_familys_reasoning_is_left_out_of_the_vote(layout, are_controls):
    markers = dict.fromkeys(MARKER.findall(layout) if are_controls else ())
    fields = sentencepiece_fields(*((marker, 3) for marker in markers), add_space_prefix=False)
    tokenizer, events = Tokenizer(describe_gguf(fields)), []
    alike = "The sky is big and the sea is wide"
    scripts = []
    for reasoning, answer in [(alike, "Rome"), (alike, "Oslo"), ("Hm, well", "Paris"), ("I know", "Paris")]:
        tokens = tokenizer.encode_verbatim(layout.format(reasoning, answer))
        scripts.append(
            [*(Delta(tokenizer.decode([token]), (Token(token),)) for token in tokens), *script("")]
        )
    inner = Scripted(scripts, eager=range(4))
    Voting(inner, tokenizer).submit(replace(GREEDY, best_of=4), events.append)
    assert (text_of(events)[-5:], events[-1].consensus) == ("Paris", (2, 4))


def test_a_candidate_that_breaks_its_schema_has_no_vote(vote):
    broken = Failed(RequestError("it breaks the schema", code="schema_violation"))
    events = vote([script("[", broken), "[1]", script("[1, 1", broken)])
    assert (text_of(events), events[-1].consensus) == ("[1]", (1, 3))
    assert vote([script("[", broken), script("[1", broken)]) == [broken]
