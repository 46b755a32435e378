"""Drafts from an answer's layout: a line tends to start as the one before it did."""

import functools
import re

from byheart.drafting.source import DraftRequest, Guess, Proposer, first_token
from byheart.models.tokenizers import Tokenizer

_LOOK_BACK = 256  # tokens
_LONGEST_START = 48  # tokens of a line, past which its layout says nothing more

# Indentation, then a number, a bullet, a quotation mark or a table's edge.
_LINE_START = re.compile(
    r"(?P<before>[ \t]*(?:#+ |\*\*)?)(?P<number>\d{1,4})(?P<after>[.)])(?= )|[ \t]*(?:[-*+•>|](?= ))?"
)
_TABLE_RULE = re.compile(r"[-|: ]+")


def next_line_start(lines: list[str]) -> str:
    """How the line after these may begin."""
    written = [line for line in lines if line.strip()]
    if not written:
        return ""
    last = written[-1]
    if (
        last.startswith("|")
        and not _TABLE_RULE.fullmatch(last)
        and not (len(lines) > 1 and lines[-2].startswith("|"))
    ):
        return "|" + " --- |" * (last.count("|") - 1) + "\n|"  # a table's header is followed by its rule
    # After a blank line, a numbered list carries on past the lines under its last item.
    starts = [start for line in written if (start := _LINE_START.match(line))]
    numbered = [start for start in starts if start["number"]]
    start = numbered[-1] if numbered and not lines[-1].strip() else starts[-1]
    return f"{start['before']}{int(start['number']) + 1}{start['after']}" if start["number"] else start[0]


class FormProposer(Proposer):
    def __init__(self, tokenizer: Tokenizer, request: DraftRequest) -> None:
        self._prompt_length = len(request.prompt)
        self._text_of = functools.cache(
            lambda token: tokenizer.token_bytes(ord(token)).decode(errors="replace")
        )
        self._first_token = functools.cache(functools.partial(first_token, tokenizer))

    def guess(self, context: str) -> list[Guess]:
        if any(map(str.isalpha, self._text_of(context[-1]).rpartition("\n")[2])):  # the usual case, at once
            return []
        answer = context[max(self._prompt_length, len(context) - _LOOK_BACK) :]
        *_, line = recent = "".join(map(self._text_of, answer[-_LONGEST_START:])).rsplit("\n", 1)
        if len(recent) == 1 or any(map(str.isalpha, line)):
            return []
        expected = next_line_start("".join(map(self._text_of, answer)).split("\n")[:-1])
        if len(expected) <= len(line) or not expected.startswith(line):
            return []
        token = self._first_token(expected[len(line) :])
        return [] if token is None else [Guess(token, 2 + 2 * len(line))]
