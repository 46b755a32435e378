"""The formats in which a call's arguments are names with values, in a notation of the model's own."""

import json
from dataclasses import dataclass
from typing import Any

from byheart.chat.formats.base import CallFormat
from byheart.chat.formats.lark import Lark
from byheart.chat.formats.notation import Notation
from byheart.chat.formats.scanner import Parsing, Scanner
from byheart.chat.formats.values import ValueRules
from byheart.decoding.grammar.compiler import Subgrammar
from byheart.decoding.grammar.schema import unusable_schema
from byheart.decoding.grammar.schema_cases import Case, SchemaCases


@dataclass(frozen=True, kw_only=True)
class KeywordCallFormat(CallFormat):
    """ARGUMENTS are: (NAME assign VALUE (comma NAME assign VALUE)*)? closing"""

    notation: Notation
    assign: str
    closing: str

    def as_shown(self, arguments: Any) -> Any:
        return arguments if isinstance(arguments, dict) else {"arguments": arguments}

    def write_arguments(self, arguments: str) -> str:
        return self.notation.write_members(json.loads(arguments), self.assign) + self.closing

    def arguments_rule(self, lark: Lark, tool: str, schema: Subgrammar) -> str:
        try:
            cases = cases_of(schema)
            rules = ValueRules(lark, cases, self.notation)
            members = " | ".join(self.members_rule(rules, case) for case in cases.of(cases.root))
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise unusable_schema(f"a keyword has a wrong value, or it nests too deeply ({error})") from None
        has_enum = any("enum" in case for case in cases.of(cases.root))
        lark.translated_arguments(tool, schema, is_exact=cases.is_exact and not has_enum)
        return f"({members}) {lark.fixed(self.closing)}"

    def members_rule(self, rules: ValueRules, case: Case) -> str:
        return rules.members(case, rules.member(self.assign), self.notation.comma)

    def parse_arguments(self, scanner: Scanner, tool: str) -> Parsing:
        scanner.emit("arguments", "{")
        while (character := (yield from scanner.peek())) != self.closing:
            if character == ",":
                yield from scanner.take_until(self.notation.comma)
                scanner.emit("arguments", ", ")
            yield from self.notation.parse_name(scanner, self.assign)
            yield from self.notation.parse_value(scanner, "," + self.closing)
        scanner.take(1)
        scanner.emit("arguments", "}")


def cases_of(schema: Subgrammar) -> SchemaCases:
    return SchemaCases(schema[1] or {"type": "object"})
