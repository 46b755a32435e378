"""Best-of: several candidates answer one request, and vote."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from byheart.chat.formats import control_tokens
from byheart.chat.formats.reasoning import REASONING_ENDS
from byheart.chat.voting.tally import Ballot, Verdict, tally
from byheart.decoding.constraint import SCHEMA_VIOLATION, Grammar
from byheart.decoding.request import (
    Answerer,
    Delta,
    Drafted,
    Event,
    Failed,
    Finished,
    Listener,
    Request,
    Ticket,
    Token,
)
from byheart.decoding.text import AnswerText
from byheart.errors import RequestError
from byheart.models.tokenizers import Tokenizer

_MIN_TEMPERATURE = 0.7  # colder candidates mostly repeat the first


def candidates(request: Request, count: int) -> list[Request]:
    """`count` requests that share one computed prompt. The first gives the plain answer."""
    plain = replace(request, best_of=1, family=object())
    sampling = request.sampling
    # A greedy request gets the same reply every time, and so must its vote.
    seed = 0 if sampling.seed is None and sampling.temperature == 0 else sampling.seed
    varied = replace(sampling, temperature=max(sampling.temperature, _MIN_TEMPERATURE), seed=seed)
    return [plain, *(replace(plain, sampling=varied, candidate=index) for index in range(1, count))]


class Voting:
    """An Answerer that serves `best_of`. Its listener hears nothing until the vote is decided."""

    def __init__(self, inner: Answerer, tokenizer: Tokenizer) -> None:
        self._inner = inner
        self._tokenizer = tokenizer

    def submit(self, request: Request, listener: Listener) -> Ticket:
        if request.best_of == 1:
            return self._inner.submit(request, listener)
        vote = _Vote(request, listener, self._tokenizer)
        try:
            for index, candidate in enumerate(candidates(request, request.best_of)):
                vote.hold(self._inner.submit(candidate, partial(vote.hear, index)))
        except BaseException:
            vote.close()
            raise
        return Ticket(vote.close)


@dataclass
class _Candidate:
    index: int
    deltas: list[Delta] = field(default_factory=list)
    length: int = 0  # in tokens, so far
    end: Finished | Failed | None = None


class _Vote:
    """One request's candidates. Any thread may call it, also from inside `submit`.

    Votes are counted by length and then index, whatever the order in which they arrive: the
    candidate that is shortest so far is the next to count, and if it is still writing, all wait.
    """

    def __init__(self, request: Request, listener: Listener, tokenizer: Tokenizer) -> None:
        self._request = request
        self._listener = listener
        self._tokenizer = tokenizer
        self._markers = frozenset(control_tokens(REASONING_ENDS, tokenizer).values())
        self._candidates = [_Candidate(index) for index in range(request.best_of)]
        self._uncounted = list(self._candidates)
        self._ballots: list[Ballot] = []
        self._ends: dict[int, Finished] = {}  # of the counted, by index
        self._tickets: list[Ticket] = []
        self._has_reasoning = False
        self._closed = False
        self._lock = threading.Lock()

    def hold(self, ticket: Ticket) -> None:
        with self._lock:
            if not self._closed:
                self._tickets.append(ticket)
                return
        ticket.cancel()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            tickets, self._tickets = self._tickets, []
        for ticket in tickets:
            ticket.cancel()

    def hear(self, index: int, event: Event) -> None:
        with self._lock:
            if self._closed:
                return
            candidate = self._candidates[index]
            if isinstance(event, Delta):
                candidate.deltas.append(event)
                candidate.length += len(event.tokens)
            else:
                candidate.end = event
            reply = self._count()
            self._closed = bool(reply)
        if reply:
            self.close()
            for part in reply:
                self._listener(part)

    def _count(self) -> Sequence[Event]:
        """Count every vote whose turn has come. The reply, once there is one."""
        while True:
            candidate = min(self._uncounted, key=lambda each: (each.length, each.index))
            if candidate.end is None:
                return ()
            self._uncounted.remove(candidate)
            if isinstance(candidate.end, Finished):
                self._ends[candidate.index] = candidate.end
                text = self._without_reasoning(candidate.deltas)
                self._ballots.append(Ballot(candidate.index, text, cut_off=candidate.end.reason == "length"))
            elif not (_only_breaks_its_schema(candidate.end) and (self._uncounted or self._ballots)):
                return [candidate.end]  # in its turn, like a vote, so a majority may precede it
            whole = sum(not ballot.cut_off for ballot in self._ballots)
            if self._is_majority(whole) or not self._uncounted:
                verdict = tally(self._ballots)
                if self._is_majority(verdict.votes) or not self._uncounted:
                    return [*self._answer(verdict), self._finished(verdict, candidate.length)]

    def _without_reasoning(self, deltas: Sequence[Delta]) -> str:
        """Candidates that reason in other words may still agree."""
        text = marked = "".join(delta.text for delta in deltas)
        tokens = [token.id for delta in deltas for token in delta.tokens]
        if not self._markers.isdisjoint(tokens):  # the engine's text lacks them
            spelling = AnswerText(self._tokenizer, self._request.stop, False, named=self._markers)
            marked = "".join(map(spelling.add, tokens)) + spelling.finish()
        if not (ends := [marked.index(end) + len(end) for end in REASONING_ENDS if end in marked]):
            return text
        self._has_reasoning = True
        return marked[min(ends) :].lstrip()

    def _is_majority(self, votes: int) -> bool:
        return 2 * votes > len(self._candidates)

    def _answer(self, verdict: Verdict) -> list[Delta]:
        merged = None if self._has_reasoning else verdict.merged  # no candidate's reasoning leads to it
        if merged is not None and (tokens := self._tokens_if_allowed(merged)):
            return [Delta(merged, tuple(map(Token, tokens)))]
        return self._candidates[verdict.candidate].deltas

    def _tokens_if_allowed(self, text: str) -> list[int] | None:
        """The tokens of a text that no candidate wrote, if the request could have got it."""
        request = self._request
        if request.top_logprobs is not None or any(stop in text for stop in request.stop):
            return None
        try:
            tokens = self._tokenizer.encode_exactly(text)
            if tokens is None or (request.max_tokens is not None and len(tokens) > request.max_tokens):
                return None
            return tokens if request.grammar is None or self._satisfies(request.grammar, tokens) else None
        except RequestError:  # half a surrogate pair, or too much for the grammar's limits
            return None

    def _satisfies(self, grammar: Grammar, tokens: list[int]) -> bool:
        constraint = grammar.start()
        if not all(map(constraint.advance, tokens)):
            return False
        if constraint.complete:
            return True
        allowed = int.from_bytes(constraint.allowed(), "little")
        return any(allowed >> token & 1 for token in self._tokenizer.end_tokens)

    def _finished(self, verdict: Verdict, decided_at: int) -> Finished:
        """Usage covers every candidate. One that was stopped counts up to the length that decided."""
        ends = self._ends.values()
        from_memo = all(end.from_memo for end in ends)
        # The others find the prompt that the first computed, which is no cache hit for the request.
        # So only the first knows what was cached, and if it was stopped, nothing is claimed.
        first = self._ends.get(verdict.candidate if from_memo else 0)
        drafts: dict[str, Drafted] = {}
        for source, drafted in (entry for end in ends for entry in end.drafts.items()):
            accepted, rejected = drafts.get(source, (0, 0))
            drafts[source] = Drafted(accepted + drafted.accepted, rejected + drafted.rejected)
        return replace(
            self._ends[verdict.candidate],
            completion_tokens=sum(end.completion_tokens for end in ends) + decided_at * len(self._uncounted),
            cached_tokens=first.cached_tokens if first else 0,
            disk_tokens=first.disk_tokens if first else 0,
            from_memo=from_memo,
            drafts=drafts,
            consensus=(verdict.votes, len(self._candidates)),
        )


def _only_breaks_its_schema(failure: Failed) -> bool:
    """Then the others may still be valid."""
    return isinstance(failure.error, RequestError) and failure.error.code == SCHEMA_VIOLATION
