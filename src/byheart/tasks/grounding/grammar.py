"""The grammar of one row's answer: a JSON object, some of whose values are spans of that row."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from byheart.decoding.grammar.schema import prepare_schema, subschemas
from byheart.decoding.grammar.schema_widening import widen_schema
from byheart.errors import RequestError

# A quote is cut between words and marks or, in scripts without spaces, between any two characters.
_LETTER = r"[^\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]"
_PIECE = re.compile(f"{_LETTER}+|.")
_BLANKS = re.compile(r"[\s\x00-\x1f\x7f]+")

BARRIER = "\uffff"  # which no quote crosses; Unicode keeps it out of texts


class Quote(NamedTuple):
    """Any run of one text's words, with single spaces for its white space."""

    texts: Sequence[str]
    may_be_null: bool

    def as_it_stands(self, written: str) -> str:
        """With the text's own line breaks and spacing."""
        pattern = pattern_of(written)
        return next((found[0] for text in self.texts if (found := pattern.search(text))), written)


class RecordList(NamedTuple):
    members: Mapping[str, dict[str, Any] | Quote]
    most: int  # records


Shape = dict[str, Any] | Quote | RecordList


def pattern_of(quote: str) -> re.Pattern[str]:
    """Finds it with any spacing, and never as a part of a word."""
    edge = f"(?:(?<!{_LETTER})|(?!{_LETTER}))"
    return re.compile(edge + _BLANKS.pattern.join(map(re.escape, quote.split(" "))) + edge)


def object_grammar(values: Mapping[str, Shape]) -> str:
    """In Lark, since a JSON schema has no way to say "a part of this text". Other values are schemas."""
    return "\n".join(_object_rules("start", "", values))


def _object_rules(rule: str, prefix: str, values: Mapping[str, Shape]) -> list[str]:
    members: list[str] = []
    rules: list[str] = []
    for number, (name, value) in enumerate(values.items()):
        index = f"{prefix}{number}"
        members.append(f"{_literal(_literal(name) + ': ')} value_{index}")
        if isinstance(value, Quote):
            rules += _quote_rules(index, value)
        elif isinstance(value, RecordList):
            rules += _list_rules(index, value)
        else:
            rules.append(f"value_{index}: %json {_json_rule(value)}")
    return [f'{rule}: "{{" ' + ' ", " '.join(members) + ' "}"', *rules]


def _json_rule(value: dict[str, Any]) -> str:
    """Only the grammar checks this answer, so no rule may be lost. llguidance refuses the others itself."""
    schema = prepare_schema(json.dumps(value))
    if "pattern" in widen_schema(schema):
        raise RequestError(
            r"beside grounded fields, a pattern cannot have look-around, \b or back-references",
            param="schema",
        )
    for _, part in subschemas(schema):
        names = part.get("propertyNames")
        if isinstance(names, dict) and names.keys() & {"enum", "const"} and "patternProperties" not in part:
            del part["propertyNames"]  # they are its only properties by now
    return json.dumps(schema)


def _list_rules(index: str, records: RecordList) -> list[str]:
    if not records.most:
        return [f'value_{index}: "[]"']
    record = f"record_{index}"
    more = f' (", " {record}){{0,{records.most - 1}}}' * (records.most > 1)
    return [f'value_{index}: "[" ({record}{more})? "]"', *_object_rules(record, f"{index}x", records.members)]


def _quote_rules(index: str, quote: Quote) -> list[str]:
    runs, token = {}, index.upper()
    for number, text in enumerate(quote.texts):
        if pieces := [_literal(piece)[1:-1] for piece in _PIECE.findall(_BLANKS.sub(" ", text).strip())]:
            runs[f"RUN_{token}_{number}"] = json.dumps({"substring_chunks": pieces}, ensure_ascii=False)
    if not runs:
        return [f'value_{index}: "null"']
    trimmed = f"/[^ {BARRIER}]([^{BARRIER}]*[^ {BARRIER}])?/"
    return [
        f"value_{index}: QUOTE_{token}" + ' | "null"' * quote.may_be_null,
        f'QUOTE_{token}: "\\"" (({" | ".join(runs)}) & {trimmed}) "\\""',
        *(f"{name}: %regex {run}" for name, run in runs.items()),
    ]


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
