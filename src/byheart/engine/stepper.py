"""One step: plan, forward, sample, commit."""

import time
from array import array
from itertools import islice
from typing import NamedTuple

from byheart.backends.protocol import Backend
from byheart.decoding.request import Event
from byheart.decoding.sequence import Sequence
from byheart.engine.answer import RunningAnswer
from byheart.engine.drafts import Drafts
from byheart.engine.scheduler import ScheduledChunk, Scheduler
from byheart.engine.stats import Stats
from byheart.models.tokenizers import Tokenizer

_MOST_ROWS = 64  # of logits in a step, which take up to a megabyte each


class _Check(NamedTuple):
    """An answer with logits in this step: for its last known token, and for each token ahead of it."""

    answer: RunningAnswer
    first_row: int
    known: int
    ahead: "array[int]"

    @property
    def new_tokens(self) -> "array[int]":
        return self.answer.sequence.tokens[self.known :]


class Stepper:
    """Used from the engine's thread alone."""

    def __init__(
        self, backend: Backend, scheduler: Scheduler, tokenizer: Tokenizer, drafts: Drafts | None = None
    ) -> None:
        self.backend = backend
        self.scheduler = scheduler
        self._tokenizer = tokenizer
        self._drafts = drafts
        self._answers: dict[Sequence, RunningAnswer] = {}
        self.width = 0  # the tokens that the last step computed
        self.totals = Stats()

    def add(self, sequence: Sequence) -> None:
        self._answers[sequence] = RunningAnswer(sequence, self._tokenizer, self.backend.context, self.totals)
        self.scheduler.add(sequence)

    def remove(self, sequence: Sequence) -> None:
        """Frees its memory, or hands it to the prefix cache. An unknown sequence is ignored."""
        if (answer := self._answers.pop(sequence, None)) is not None:
            self.scheduler.remove(sequence)
            if self._drafts:
                self._drafts.close(answer)

    def step(self) -> list[tuple[Sequence, Event]] | None:
        """What each sequence's listener should hear, or None if there was nothing to do.

        A sequence whose last event is no Delta has been removed.
        """
        plan = self.scheduler.plan()
        if not plan:
            return None
        plan = self._look_ahead(plan)
        self.width = sum(len(work.chunk.tokens) for work in plan)
        start = time.perf_counter()
        self.backend.forward([work.chunk for work in plan])
        answers = self._sample(plan)
        seconds = time.perf_counter() - start
        if self._drafts:
            self._drafts.controller.observe_step(self.width, seconds)
        self._count_step(plan, seconds)
        self.scheduler.commit(plan)
        return [(answer.sequence, event) for answer in answers for event in self._events_of(answer)]

    def _look_ahead(self, plan: list[ScheduledChunk]) -> list[ScheduledChunk]:
        """Adds the tokens that are not yet part of an answer: forced ones that need logprobs, then drafts."""
        works = {self._answers[work.sequence]: work for work in plan}
        width = sum(len(work.chunk.tokens) for work in plan)
        widest = min(self.scheduler.step_tokens, width + _MOST_ROWS)
        rooms = {}
        for answer, work in works.items():
            if not work.chunk.outputs or answer.has_ended:
                continue
            room = answer.room - 1  # an answer's last token is never computed
            forced = list(islice(answer.forced, min(room, widest - width)))
            works[answer] = work = self.scheduler.extend(work, forced)
            width += work.chunk.outputs - 1
            if not work.sequence.request.scored:
                rooms[answer] = room - len(forced) if work.chunk.outputs > len(answer.forced) else 0
        if self._drafts:
            for answer, draft in self._drafts.propose(rooms, width, widest).items():
                works[answer] = self.scheduler.extend(works[answer], draft)
        return list(works.values())

    def _sample(self, plan: list[ScheduledChunk]) -> list[RunningAnswer]:
        """Draws tokens just as one step each would, for as long as they are the ones computed ahead."""
        checks, row = [], 0
        for sequence, chunk in plan:
            if chunk.outputs:
                ahead = array("i", chunk.tokens[sequence.pending :])
                checks.append(_Check(self._answers[sequence], row, len(sequence.tokens), ahead))
                row += chunk.outputs
        answers = [check.answer for check in checks]
        while checks:
            draws = [check.answer.draw(check.first_row + len(check.new_tokens)) for check in checks]
            for check, sample in zip(checks, self.backend.sample(draws), strict=True):
                check.answer.accept(sample)
            checks = [
                check
                for check in checks
                if not check.answer.has_ended and check.new_tokens == check.ahead[: len(check.new_tokens)]
            ]
        return answers

    def _count_step(self, plan: list[ScheduledChunk], seconds: float) -> None:
        self.totals.steps += 1
        self.totals.step_seconds += seconds
        for sequence, chunk in plan:
            unread = sequence.prompt_length + len(sequence.request.scored) - sequence.computed
            self.totals.prompt_tokens += max(0, min(unread, len(chunk.tokens)))

    def _events_of(self, answer: RunningAnswer) -> list[Event]:
        if self._drafts:
            self._drafts.learn(answer)
        if answer.has_ended:
            self.remove(answer.sequence)
        return answer.take_events()
