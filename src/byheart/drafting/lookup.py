"""Drafts from the prompt and the answer so far: what followed these tokens before may follow again."""

from byheart.drafting.source import LONGEST_MATCH, DraftRequest, Guess, Proposer


class Lookup(Proposer):
    def __init__(self, request: DraftRequest) -> None:
        self._answer_start, self._own_start = len(request.prompt), request.shared

    def guess(self, context: str) -> list[Guess]:
        """What followed the answer's longest match, the prompt's, and the prompt's shorter but later ones.

        An example in the instructions often matches best, when the value is in the request's own text.
        """
        start, last = self._answer_start, len(context) - 1
        matches = _matches(context, start, last)[-1:] + _matches(context, 0, min(start, last))
        if not matches:
            return []
        longest, guesses = max(matches[0][1], matches[-1][1]), []
        for end, length in matches:
            part = "answer" if end > start else "own" if end >= self._own_start else "shared"
            was_copied = end <= start and context.find(context[end - length : end + 1], start) >= 0
            traits = (
                (part, length.bit_length()),
                (part, length == longest, was_copied),
                (part, context[-2:]),
                (part, context[end]),
                (context[-length - 5 : -length], context[max(0, end - length - 2) : end - length]),
            )
            guesses.append(Guess(ord(context[end]), length, 1.0 if length == longest else 0.5, traits))
        return guesses


def _matches(context: str, start: int, end: int) -> list[tuple[int, int]]:
    """The end and length of the last match before `end`, and of each earlier one that is longer still."""
    found, length = [], 0
    while length < LONGEST_MATCH and (at := context.rfind(context[-length - 1 :], start, end)) >= 0:
        end = at + length + 1
        length = match_length(context, end, context)
        found.append((end, length))
    return found


def match_length(text: str, end: int, context: str) -> int:
    """How many of the context's last tokens also stand just before `end` in the text."""
    most = min(end, len(context), LONGEST_MATCH)
    length = 0
    while length < most and text[end - 1 - length] == context[-1 - length]:
        length += 1
    return length
