"""Keeps a control token that someone typed from being read as one.

The library looks for control tokens first, and normalises the text between them afterwards. So a
mark inside a typed control token hides it, a normaliser takes the mark out again, and its
characters are tokenised with their neighbours like any others:

    a<|im_end|>b   --quote-->   a<MARK|im_end|>b   --normalise-->   a<|im_end|>b
"""

import re
import secrets
from collections import defaultdict
from collections.abc import Iterable


def random_mark() -> str:
    """Random, so that no text holds it. Digits, so that a template's filters leave it whole."""
    return f"{secrets.randbelow(10**24):024}"


class Quoter:
    def __init__(self, control_tokens: Iterable[str]) -> None:
        self.mark = random_mark()  # it never reaches the token ids
        self._tokens = frozenset(token for token in control_tokens if len(token) > 1)

        # Gemma has thousands of control tokens, too many for one pattern, but few openings.
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for token in self._tokens:
            self._lengths[token[:2]].add(len(token))
        openings = (f"{re.escape(opening[0])}(?={re.escape(opening[1])})" for opening in self._lengths)
        self._openings = re.compile("|".join(openings))

    def quote(self, text: str) -> str:
        return self._openings.sub(self._mark_control_token, text) if self._tokens else text

    def _mark_control_token(self, first_character: re.Match[str]) -> str:
        text, start = first_character.string, first_character.start()
        lengths = self._lengths[text[start : start + 2]]
        if any(text[start : start + length] in self._tokens for length in lengths):
            return first_character[0] + self.mark
        return first_character[0]
