"""One step: plan, forward, sample, commit."""

import time
from array import array
from bisect import bisect
from itertools import islice
from typing import NamedTuple

from byheart.backends.protocol import Backend, Draw
from byheart.decoding.request import Event
from byheart.decoding.sequence import Sequence
from byheart.drafting.controller import Link
from byheart.engine.answer import RunningAnswer
from byheart.engine.drafts import Drafts
from byheart.engine.endings import EndingScorer, Lane
from byheart.engine.scheduler import Plan, Scheduler
from byheart.engine.stats import Stats
from byheart.models.tokenizers import Tokenizer

_MOST_ROWS = 64  # of logits in a step, which take up to a megabyte each


class _Check(NamedTuple):
    """An answer with logits in this step: for its last known token, and for each token ahead of it."""

    answer: RunningAnswer | Lane
    first_row: int
    known: int
    ahead: "array[int]"
    rows: list[int]  # those that may be drawn from; a grammar fills the other places without logits

    def draw(self) -> Draw:
        place = len(self.answer.sequence.tokens) - self.known
        return self.answer.draw(
            self.first_row + place, self.rows[bisect(self.rows, self.first_row + place) :]
        )

    def can_go_on(self) -> bool:
        new_tokens = self.answer.sequence.tokens[self.known :]
        return new_tokens == self.ahead[: len(new_tokens)] and not self.answer.has_ended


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
        self._scorer = EndingScorer(scheduler)
        self.width = 0  # the tokens that the last step computed
        self.totals = Stats()

    def add(self, sequence: Sequence) -> None:
        if sequence.request.endings:
            self._scorer.add(sequence)
            return
        self._answers[sequence] = RunningAnswer(sequence, self._tokenizer, self.backend.context, self.totals)
        self.scheduler.add(sequence)

    def remove(self, sequence: Sequence) -> None:
        """Frees its memory, or hands it to the prefix cache. An unknown sequence is ignored."""
        self._scorer.remove(sequence)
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
        checks = self._look_ahead(plan)
        chunks = list(plan.values())
        start = time.perf_counter()
        self.backend.forward(chunks)
        self._sample(checks)
        seconds = time.perf_counter() - start
        self._count_step(plan, seconds)
        if self._drafts:
            self._drafts.controller.observe_step(self.width, seconds)
        self.scheduler.commit(plan)
        return [event for check in checks for event in self._events_of(check.answer)]

    def _look_ahead(self, plan: Plan) -> list[_Check]:
        """Adds the tokens that are not yet part of an answer: forced ones that need logprobs, then drafts."""
        width, answers = 0, []
        for sequence, chunk in plan.items():
            width += len(chunk.tokens)
            if chunk.outputs:
                answers.append(self._answers.get(sequence) or self._scorer.lanes[sequence])
        widest = min(self.scheduler.step_tokens, width + _MOST_ROWS)
        rooms = {}
        for answer in answers:
            if answer.has_ended:
                continue
            room, ahead = answer.room - 1, 0  # an answer's last token is never computed
            if answer.forced:
                forced = list(islice(answer.forced, min(room, widest - width)))
                width += (ahead := self.scheduler.extend(plan, answer.sequence, forced))
            if isinstance(answer, RunningAnswer) and not answer.sequence.request.scored:
                rooms[answer] = room - ahead if ahead == len(answer.forced) else 0
        drafts = self._drafts.propose(rooms, width, widest) if self._drafts and rooms else {}
        checks, row = [], 0
        for answer in answers:
            checks.append(self._add_draft(plan, answer, drafts.get(answer.sequence, []), row))
            row += plan[answer.sequence].outputs
        return checks

    def _add_draft(
        self, plan: Plan, answer: RunningAnswer | Lane, links: list[Link], first_row: int
    ) -> _Check:
        sequence, draft, rows = answer.sequence, list[int](), []
        for link in links:
            draft += link.tokens
            rows.append(first_row + len(draft))
        if draft and not self.scheduler.extend(plan, sequence, draft):
            rows = []
        _, tokens, outputs = plan[sequence]
        if sequence.request.top_logprobs is not None:
            rows = list(range(first_row, first_row + outputs))
        return _Check(answer, first_row, len(sequence.tokens), array("i", tokens[sequence.pending :]), rows)

    def _sample(self, checks: list[_Check]) -> None:
        """Draws tokens just as one step each would, for as long as they are the ones computed ahead."""
        while checks:
            samples = self.backend.sample([check.draw() for check in checks])
            for check, sample in zip(checks, samples, strict=True):
                check.answer.accept(sample)
            checks = [check for check in checks if check.can_go_on()]

    def _count_step(self, plan: Plan, seconds: float) -> None:
        totals, self.width = self.totals, 0
        totals.steps += 1
        totals.step_seconds += seconds
        for sequence, chunk in plan.items():
            request, count = sequence.request, len(chunk.tokens)
            self.width += count
            unread = (
                count if request.endings else sequence.prompt_length + len(request.scored) - sequence.computed
            )
            if unread > 0:
                totals.prompt_tokens += min(unread, count)

    def _events_of(self, answer: RunningAnswer | Lane) -> list[tuple[Sequence, Event]]:
        if isinstance(answer, Lane):
            return self._scorer.move_on(answer)
        if self._drafts:
            self._drafts.learn(answer)
        if answer.has_ended:
            self.remove(answer.sequence)
        return [(answer.sequence, event) for event in answer.take_events()]
