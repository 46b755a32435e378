"""The engine's side of drafting: it shows answers to the controller, and reports what came of a draft."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from byheart.backends.protocol import Handle
from byheart.decoding.request import Drafted
from byheart.decoding.sequence import Sequence
from byheart.drafting.controller import Controller, DraftInput, DraftState
from byheart.drafting.source import DraftRequest, as_string
from byheart.engine.answer import RunningAnswer


@dataclass
class _Entry:
    state: DraftState
    context: str  # the answer's tokens, with any forced ones, as the last step began
    outcomes: dict[str, Drafted] = field(default_factory=dict)


def add_drafts(totals: dict[str, Drafted], more: Mapping[str, Drafted]) -> None:
    for source, (accepted, rejected) in more.items():
        before = totals.get(source, Drafted(0, 0))
        totals[source] = Drafted(before.accepted + accepted, before.rejected + rejected)


class Drafts:
    def __init__(self, controller: Controller, most: int | None, running: Mapping[Sequence, Handle]) -> None:
        """`running` is the scheduler's, for a source that looks into the backend."""
        self._running = running
        self.controller = controller
        self._most = most
        self._entries: dict[RunningAnswer, _Entry] = {}

    def propose(
        self, rooms: Mapping[RunningAnswer, int], width: int, widest: int
    ) -> dict[RunningAnswer, list[int]]:
        """Tokens to follow each answer's known ones, up to its room, in a step of `width` so far."""
        inputs = {}
        for answer, room in rooms.items():
            entry = self._entries.get(answer) or self._open(answer)
            tokens = answer.sequence.tokens
            known = min(len(entry.context), len(tokens))
            entry.context = entry.context[:known] + as_string((*tokens[known:], *answer.forced))
            most = room if self._most is None else min(room, self._most)
            inputs[entry.state] = DraftInput(entry.context, answer.constraint, most)
        drafts = self.controller.draft(inputs, width, widest)
        return {answer: drafts.get(self._entries[answer].state, []) for answer in rooms}

    def learn(self, answer: RunningAnswer) -> dict[str, Drafted]:
        """Says how each source did in the step that has just ended."""
        outcomes: dict[str, Drafted] = {}
        if entry := self._entries.get(answer):
            tokens = answer.sequence.tokens[len(entry.context) :]
            for source, was_right in self.controller.learn(entry.state, tokens):
                add_drafts(outcomes, {source: Drafted(int(was_right), int(not was_right))})
            add_drafts(entry.outcomes, outcomes)
        return outcomes

    def close(self, answer: RunningAnswer, *, is_whole: bool) -> dict[str, Drafted]:
        """Forgets an answer, and says how each source did on it."""
        if (entry := self._entries.pop(answer, None)) is None:
            return {}
        sequence = answer.sequence
        text = as_string(sequence.tokens[sequence.prompt_length :]) if is_whole else None
        self.controller.close(entry.state, text)
        return entry.outcomes

    def _open(self, answer: RunningAnswer) -> _Entry:
        sequence, request = answer.sequence, answer.sequence.request
        prompt = as_string(
            [max(0, token) for token in request.prompt] if request.pictures else request.prompt
        )
        draft_request = DraftRequest(
            request.tenant,
            prompt,
            as_string(request.prediction),
            answer.noise,
            request.store,
            has_pictures=bool(request.pictures),
            locate=lambda: (self._running[sequence], sequence.computed),
        )
        entry = self._entries[answer] = _Entry(self.controller.open(draft_request), prompt)
        return entry
