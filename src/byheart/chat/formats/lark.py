"""Builds an answer's grammar in llguidance's Lark."""

import json
import re
from collections.abc import Mapping, Sequence

from byheart.decoding.grammar.compiler import Subgrammar
from byheart.errors import RequestError

_MOST_RULES = 100_000

# The parts of a format's texts that a vocabulary may have as control tokens.
MARKER = re.compile(r"(<[^<>\s]+>|\[/?[A-Z_]+\])")


class Lark:
    def __init__(self, controls: Mapping[str, int]) -> None:
        self.rules = {"ANY": "/(?s:.*)/", "SOME": "/(?s:.+)/"}
        self.parts: dict[str, Subgrammar] = {}  # a rule names one as `@name`
        self.json_parts: dict[str, str] = {}  # the name of each tool's part
        self.translated: set[str] = set()  # the parts to check once a parser has made JSON of them
        self._names: dict[str, str] = {}  # of terminals and of parts, by their sources
        self._controls = controls

    def text(self, start: str) -> str:
        return "\n".join(f"{name}: {rule}" for name, rule in {"start": start, **self.rules}.items())

    def json_arguments(self, tool: str, schema: Subgrammar) -> str:
        """A whole JSON object, which is also checked against what a grammar cannot say of a schema."""
        self.json_parts[tool] = name = f"arguments_{len(self.json_parts)}"
        self.parts[name] = schema
        return f"@{name}"

    def translated_arguments(self, tool: str, schema: Subgrammar, *, is_exact: bool) -> None:
        """For arguments in another notation. No rule names their part, but its faults are still found."""
        self.json_arguments(tool, schema)
        if not is_exact:
            self.translated.add(self.json_parts[tool])

    def json_value(self, schema: object) -> str:
        """A number or a string."""
        name = self._names.setdefault(json.dumps(schema), f"value_{len(self._names)}")
        self.parts[name] = "json_schema", schema
        return f"@{name}"

    def terminal(self, source: str) -> str:
        name = self._names.setdefault(source, f"TERMINAL_{len(self._names)}")
        self.rules[name] = source
        return name

    def rule(self, source: str, *, is_lazy: bool = False) -> str:
        if len(self.rules) > _MOST_RULES:
            raise RequestError("the grammar cannot be used: it is too complex")
        name = f"rule_{len(self.rules)}"
        self.rules[f"{name}[lazy]" if is_lazy else name] = source
        return name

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
