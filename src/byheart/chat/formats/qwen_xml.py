"""Qwen3.5, Qwen3-Coder and Nemotron 3: a tag for each argument. A string is bare, and any other value JSON.

<tool_call>
<function=weather>
<parameter=city>
Oslo
</parameter>
</function>
</tool_call>
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pydantic_core import from_json

from byheart.chat.formats.keyword_calls import KeywordCallFormat, cases_of
from byheart.chat.formats.lark import literal
from byheart.chat.formats.notation import PYTHON_WORDS, Notation, escaped, parse_raw_string, raw_string
from byheart.chat.formats.scanner import Parsing, Scanner
from byheart.chat.formats.values import ValueRules
from byheart.decoding.grammar.compiler import Subgrammar
from byheart.decoding.grammar.schema_cases import Case, SchemaCases, has_type

_OPENER, _CLOSER = "<parameter=", "\n</parameter>"

_Types = dict[str | None, set[str]]  # of each argument, and under None of those that are not listed


@dataclass(frozen=True, kw_only=True)
class _Xml(KeywordCallFormat):
    # By tool. Only a schema tells the string "3" from the number.
    types: Mapping[str, _Types] = field(default_factory=dict, compare=False)

    def knowing(self, schemas: Mapping[str, Subgrammar]) -> Self:
        return replace(self, types={tool: _types(cases_of(schema)) for tool, schema in schemas.items()})

    def write_arguments(self, arguments: str) -> str:
        tags = (
            f"{_OPENER}{name}{self.assign}{value if isinstance(value, str) else _json(value)}{_CLOSER}\n"
            for name, value in json.loads(arguments).items()
        )
        return "".join(tags) + self.closing

    def members_rule(self, rules: ValueRules, case: Case) -> str:
        lark, cases = rules.lark, rules.cases
        cases.is_exact &= len(cases.of(cases.root)) == 1  # or an argument's type depends on the others

        def value(case: Case) -> str:
            rules.note_losses(case)
            is_text = case["type"] == "string"
            return raw_string(lark, case, _CLOSER) if is_text else f"({rules.case(case)}) {literal(_CLOSER)}"

        def member(schema: Any, name: str | Sequence[str]) -> str:
            options = cases.of(schema)
            texts = [option for option in options if option["type"] == "string"]
            others = [option for option in options if option not in texts]
            is_any_text = {"type": "string"} in texts
            # A string may read as a value of another type, and a list or an object as a string.
            cases.is_exact &= not texts or all(
                len(other) == 1 and (is_any_text or other["type"] not in ("array", "object"))
                for other in others
            )
            if is_any_text:
                options = [{"type": "string"}]  # every other value is such a text too
            names = literal(name) if isinstance(name, str) else _other_than(name)
            tag = lark.terminal(f"{literal(_OPENER)} ({names}) {literal(self.assign)}")
            return f'{tag} ({" | ".join(map(value, options))}) "\\n"'

        return rules.members(case, member, "")

    def parse_arguments(self, scanner: Scanner, tool: str) -> Parsing:
        scanner.emit("arguments", "{")
        comma = ""
        while (yield from scanner.skip([_OPENER])):
            name = yield from scanner.take_until(self.assign)
            scanner.emit("arguments", f'{comma}"{escaped(name)}": ')
            types = self.types[tool].get(name, self.types[tool][None])
            if types == {"string"}:
                yield from parse_raw_string(scanner, _CLOSER)
            elif "string" in types:
                scanner.emit("arguments", _as_json((yield from scanner.take_until(_CLOSER)), types))
            else:
                yield from self.notation.parse_value(scanner, _CLOSER[0])
                yield from scanner.take_until(_CLOSER)
            yield from scanner.take_until("\n")
            comma = ", "
        yield from scanner.take_until(self.closing)
        scanner.emit("arguments", "}")


def _other_than(names: Sequence[str]) -> str:
    return " & ".join([r"/[^<>\n]+/", *(f"~{literal(name)}" for name in names)])


def _types(cases: SchemaCases) -> _Types:
    types: _Types = {}
    for case in cases.of(cases.root):
        others = case.get("additionalProperties", True)
        for name, schema in {None: others, **case.get("properties", {})}.items():
            types.setdefault(name, set()).update(option["type"] for option in cases.of(schema))
    # The check against the schema reads an answer's bytes as Latin-1.
    return {name and name.encode().decode("latin-1"): kinds for name, kinds in types.items()} | types


def _as_json(text: str, types: set[str]) -> str:
    """A string, unless it reads as one of the other types."""
    with suppress(ValueError):
        value = from_json(source := PYTHON_WORDS.get(text, text), allow_inf_nan=False)
        if any(has_type(value, kind) for kind in types - {"string"}):
            return source.strip()
    return _json(text)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


QWEN_XML = _Xml(
    openers=("<tool_call>",),
    lead="\n<function=",
    middle=">\n",
    notation=Notation(),
    assign=">\n",
    closing="</function>",
    between="\n</tool_call>\n<tool_call>\n<function=",
    end="\n</tool_call>",
    trailer="\n",  # Nemotron
    gap="\n\n",
)
