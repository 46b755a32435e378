"""Drafts from the prompt and the answer so far: what followed these tokens before may follow again."""

from byheart.drafting.source import LONGEST_MATCH, Guess, Proposer


class Lookup(Proposer):
    def guess(self, context: str) -> list[Guess]:
        """What followed the longest match, and what followed a shorter but more recent one."""
        guesses: list[Guess] = []
        end, length = len(context) - 1, 0
        while length < LONGEST_MATCH and (start := context.rfind(context[-length - 1 :], 0, end)) >= 0:
            end = start + length + 1
            length = match_length(context, end, context)
            guesses.append(Guess(ord(context[end]), length))
        if len(guesses) > 1 and guesses[-2].token != guesses[-1].token:
            return [guesses[-1], guesses[-2]._replace(share=0.5)]
        return guesses[-1:]


def match_length(text: str, end: int, context: str) -> int:
    """How many of the context's last tokens also stand just before `end` in the text."""
    most = min(end, len(context), LONGEST_MATCH)
    length = 0
    while length < most and text[end - 1 - length] == context[-1 - length]:
        length += 1
    return length
