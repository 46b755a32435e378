"""The grammar of one row's answer: a JSON object, some of whose values are spans of that row."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from byheart.decoding.grammar.schema import prepare_schema

# A quote is cut between words and marks or, in scripts without spaces, between any two characters.
_PIECE = re.compile(r"[^\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+|.")
_BLANKS = re.compile(r"[\s\x00-\x1f\x7f]+")


class Quote(NamedTuple):
    """Any run of one text's words, with single spaces for its white space."""

    texts: Sequence[str]
    may_be_null: bool

    def as_it_stands(self, written: str) -> str:
        """With the text's own line breaks and spacing."""
        pattern = re.compile(_BLANKS.pattern.join(map(re.escape, written.split(" "))))
        return next((found[0] for text in self.texts if (found := pattern.search(text))), written)


def object_grammar(values: Mapping[str, dict[str, Any] | Quote]) -> str:
    """In Lark, since a JSON schema has no way to say "a part of this text". Other values are schemas."""
    members: list[str] = []
    rules: list[str] = []
    for index, (name, value) in enumerate(values.items()):
        members.append(f"{_literal(_literal(name) + ': ')} value_{index}")
        rules += _quote_rules(index, value) if isinstance(value, Quote) else [_schema_rule(index, value)]
    return "\n".join(['start: "{" ' + ' ", " '.join(members) + ' "}"', *rules])


def _schema_rule(index: int, schema: dict[str, Any]) -> str:
    return f"value_{index}: %json {json.dumps(prepare_schema(json.dumps(schema)))}"


def _quote_rules(index: int, quote: Quote) -> list[str]:
    runs = {}
    for number, text in enumerate(quote.texts):
        if pieces := [_literal(piece)[1:-1] for piece in _PIECE.findall(_BLANKS.sub(" ", text).strip())]:
            runs[f"RUN_{index}_{number}"] = json.dumps({"substring_chunks": pieces}, ensure_ascii=False)
    if not runs:
        return [f'value_{index}: "null"']
    return [
        f"value_{index}: QUOTE_{index}" + ' | "null"' * quote.may_be_null,
        f'QUOTE_{index}: "\\"" (({" | ".join(runs)}) & /[^ ](.*[^ ])?/) "\\""',
        *(f"{name}: %regex {run}" for name, run in runs.items()),
    ]


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
