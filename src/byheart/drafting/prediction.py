"""Drafts from the text that the request says its answer will resemble."""

from byheart.drafting.lookup import match_length
from byheart.drafting.source import LONGEST_MATCH, DraftRequest, Guess, Proposer


class Prediction(Proposer):
    @classmethod
    def open(cls, request: DraftRequest) -> "Prediction | None":
        return cls(request) if request.prediction else None

    def __init__(self, request: DraftRequest) -> None:
        # With the prompt's end before it, the prediction's start matches an answer that is still empty.
        self._text = request.prompt[-LONGEST_MATCH:] + request.prediction
        self._place = 0

    def guess(self, context: str) -> list[Guess]:
        """What follows the longest match: of equal ones, the first from about where the last was."""
        text, length = self._text, 0
        while length < LONGEST_MATCH and length < len(context):
            wanted = context[-length - 1 :]
            start = text.find(wanted, max(0, self._place - 2 * LONGEST_MATCH), -1)
            if start < 0 and (start := text.find(wanted, 0, -1)) < 0:
                break
            end = start + len(wanted)
            length = match_length(text, end, context)
        if not length:
            return []
        self._place = end
        return [Guess(ord(text[end]), length)]
