"""Builds an answer's grammar in llguidance's Lark."""

import json
import re
from collections.abc import Mapping, Sequence

from byheart.decoding.grammar.compiler import Subgrammar

# The parts of a format's texts that a vocabulary may have as control tokens.
MARKER = re.compile(r"(<[^<>\s]+>|\[/?[A-Z_]+\])")


class Lark:
    def __init__(self, controls: Mapping[str, int]) -> None:
        self.rules = {"ANY": "/(?s:.*)/", "SOME": "/(?s:.+)/"}
        self.parts: dict[str, Subgrammar] = {}  # a rule names one as `@name`
        self.json_parts: dict[str, str] = {}  # the name of each tool's part, if its arguments are JSON
        self._controls = controls

    def text(self, start: str) -> str:
        return "\n".join(f"{name}: {rule}" for name, rule in {"start": start, **self.rules}.items())

    def json_arguments(self, tool: str, schema: Subgrammar) -> str:
        """A whole JSON object. Only this is also checked against what a grammar cannot say of a schema."""
        self.json_parts[tool] = name = f"arguments_{len(self.json_parts)}"
        self.parts[name] = schema
        return f"@{name}"

    def fixed(self, text: str) -> str:
        """With control tokens where the model has them."""
        pieces = [""]
        for piece in MARKER.split(text):
            if piece in self._controls:
                pieces += [piece, ""]
            else:
                pieces[-1] += piece
        return " ".join(
            f"<[{self._controls[piece]}]>" if piece in self._controls else literal(piece)
            for piece in pieces
            if piece
        )

    def any_spelling(self, texts: Sequence[str]) -> str:
        """The parser takes a control token and its name in plain characters alike."""
        return " | ".join(dict.fromkeys([*map(self.fixed, texts), *map(literal, texts)]))

    def tokens(self, markers: Sequence[str]) -> list[str]:
        """Those of the markers that are control tokens."""
        return [self.fixed(marker) for marker in markers if marker in self._controls]


def literal(text: str) -> str:
    return json.dumps(text)
