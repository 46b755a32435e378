"""Runs a request's candidates, and stops them as soon as the vote is decided."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial

from byheart.chat.voting.tally import Ballot, Winner, tally
from byheart.chat.voting.texts import BallotReader, merged_delta
from byheart.decoding.constraint import SCHEMA_VIOLATION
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
)
from byheart.engine.stats import add_drafts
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


class TicketGroup:
    """The requests that were passed on for one caller, who may cancel before or after they are."""

    def __init__(self) -> None:
        self._wanted: Future[None] = Future()  # runs each callback once, on whichever side it is added

    @property
    def is_cancelled(self) -> bool:
        return self._wanted.cancelled()

    def add(self, ticket: Ticket) -> None:
        self._wanted.add_done_callback(lambda _: ticket.cancel())

    def cancel(self) -> None:
        self._wanted.cancel()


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
                vote.tickets.add(self._inner.submit(candidate, partial(vote.hear, index)))
        except BaseException:
            vote.tickets.cancel()
            raise
        return Ticket(vote.tickets.cancel)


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
        self._reader = BallotReader(request, tokenizer)
        self._candidates = [_Candidate(index) for index in range(request.best_of)]
        self._uncounted = list(self._candidates)
        self._ballots: list[Ballot] = []
        self._ends: dict[int, Finished] = {}  # of the counted, by index
        self._lock = threading.RLock()  # a candidate may send its last event as it is cancelled
        self.tickets = TicketGroup()

    def hear(self, index: int, event: Event) -> None:
        with self._lock:
            if self.tickets.is_cancelled:
                return
            candidate = self._candidates[index]
            if isinstance(event, Delta):
                candidate.deltas.append(event)
                candidate.length += len(event.tokens)
            else:
                candidate.end = event
            if reply := self._count():
                self.tickets.cancel()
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
                text = self._reader.answer_in(candidate.deltas)
                self._ballots.append(Ballot(candidate.index, text, cut_off=candidate.end.reason == "length"))
            elif not (_only_breaks_its_schema(candidate.end) and (self._uncounted or self._ballots)):
                return [candidate.end]  # in its turn, like a vote, so a majority may precede it
            whole = sum(not ballot.cut_off for ballot in self._ballots)
            if self._is_majority(whole) or not self._uncounted:
                winner = tally(self._ballots)
                if self._is_majority(winner.votes) or not self._uncounted:
                    return [*self._answer(winner), self._finished(winner, candidate.length)]

    def _is_majority(self, votes: int) -> bool:
        return 2 * votes > len(self._candidates)

    def _answer(self, winner: Winner) -> list[Delta]:
        # No candidate's reasoning leads to a merged answer.
        merged = None if self._reader.has_seen_reasoning else winner.merged
        if merged is not None and (delta := merged_delta(merged, self._request, self._tokenizer)):
            return [delta]
        return self._candidates[winner.candidate].deltas

    def _finished(self, winner: Winner, decided_at: int) -> Finished:
        """Usage covers every candidate. One that was stopped counts up to the length that decided."""
        ends = self._ends.values()
        # The others find the prompt that the first computed, which is no cache hit for the request.
        # So only the first knows what was cached, and if it was stopped, nothing is claimed.
        first = self._ends.get(0)
        drafts: dict[str, Drafted] = {}
        for end in ends:
            add_drafts(drafts, end.drafts)
        return replace(
            self._ends[winner.candidate],
            completion_tokens=sum(end.completion_tokens for end in ends) + decided_at * len(self._uncounted),
            cached_tokens=first.cached_tokens if first else 0,
            disk_tokens=first.disk_tokens if first else 0,
            drafts=drafts,
            consensus=(winner.votes, len(self._candidates)),
        )


def _only_breaks_its_schema(failure: Failed) -> bool:
    """Then the others may still be valid."""
    return isinstance(failure.error, RequestError) and failure.error.code == SCHEMA_VIOLATION
