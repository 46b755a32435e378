"""Gemma 4: like JSON, but with bare names in sorted order, and a token around strings, which have no escapes.

<|tool_call>call:weather{city:<|"|>Oslo<|"|>,days:3}<tool_call|>
"""

import json
from collections.abc import Generator, Iterable, Sequence
from typing import Any

from byheart.chat.formats.keyword_calls import KeywordCallFormat
from byheart.chat.formats.lark import Lark
from byheart.chat.formats.notation import Notation, parse_raw_string, raw_string
from byheart.chat.formats.scanner import Scanner
from byheart.decoding.grammar.schema_cases import Case

_QUOTE = '<|"|>'


class _Notation(Notation):
    comma, colon = ",", ":"
    has_bare_keys = True

    def in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=str.lower)

    def write_string(self, text: str) -> str:
        return _QUOTE + text + _QUOTE

    def spellings(self, value: Any) -> list[str]:
        if isinstance(value, dict | list):
            return [self.write(value)]
        return ["null", "None"] if value is None else [json.dumps(value)]  # its first templates write None

    def string(self, lark: Lark, case: Case) -> str:
        return f"{lark.fixed(_QUOTE)} {raw_string(lark, case, _QUOTE)}"

    def parse_string(self, scanner: Scanner) -> Generator[None, None, bool]:
        if (yield from scanner.peek()) != _QUOTE[0]:
            return False
        yield from scanner.take_until(_QUOTE)
        yield from parse_raw_string(scanner, _QUOTE)
        return True


class _Gemma(KeywordCallFormat):
    @property
    def fixed_texts(self) -> Sequence[str]:
        return [*super().fixed_texts, _QUOTE]


GEMMA = _Gemma(
    openers=("<|tool_call>",),
    lead="call:",
    middle="{",
    notation=_Notation(),
    assign=":",
    closing="}",
    between="<tool_call|><|tool_call>call:",
    end="<tool_call|>",
)
