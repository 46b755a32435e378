"""The engine's side of drafting: it shows answers to the controller, and reports what came of a draft."""

from collections.abc import Mapping

from byheart.backends.protocol import Handle
from byheart.decoding.sequence import Sequence
from byheart.drafting.controller import Controller, DraftInput, DraftState, Link
from byheart.drafting.source import DraftRequest, as_string
from byheart.engine.answer import RunningAnswer


class Drafts:
    def __init__(self, controller: Controller, most: int | None, running: Mapping[Sequence, Handle]) -> None:
        """`running` is the scheduler's, for a source that looks into the backend."""
        self._running = running
        self.controller = controller
        self._most = most
        self._states: dict[RunningAnswer, DraftState] = {}

    def propose(
        self, rooms: Mapping[RunningAnswer, int], width: int, widest: int
    ) -> dict[Sequence, list[Link]]:
        """What is to follow each answer's known ones, up to its room, in a step of `width` so far."""
        inputs = {}
        for answer, room in rooms.items():
            state = self._states.get(answer) or self._open(answer)
            tokens = answer.sequence.tokens
            known = min(len(state.context), len(tokens))
            state.context = state.context[:known] + as_string((*tokens[known:], *answer.forced))
            most = room if self._most is None else min(room, self._most)
            inputs[state] = DraftInput(answer.constraint, most)
        self.controller.draft(inputs, width, widest)
        pairs = zip(rooms, inputs, strict=True)
        return {answer.sequence: state.chain[: state.sent] for answer, state in pairs}

    def learn(self, answer: RunningAnswer) -> None:
        """Counts how each source did in the step that has just ended."""
        if state := self._states.get(answer):
            tokens = answer.sequence.tokens[len(state.context) :]
            for source, was_right in self.controller.learn(state, tokens):
                answer.count_draft(source, was_right)

    def close(self, answer: RunningAnswer) -> None:
        if state := self._states.pop(answer, None):
            tokens = answer.sequence.tokens[answer.sequence.prompt_length :]
            self.controller.close(state, as_string(tokens) if answer.is_whole else None)

    def _open(self, answer: RunningAnswer) -> DraftState:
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
            shared=sequence.cached or 0,
            locate=lambda: (self._running[sequence], sequence.computed),
        )
        state = self._states[answer] = self.controller.open(draft_request)
        return state
