"""Writes a JSON schema as Lark rules, for arguments in another notation than JSON."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from byheart.chat.formats.lark import Lark, literal
from byheart.chat.formats.notation import Notation
from byheart.chat.formats.strings import whole_text_pattern
from byheart.decoding.grammar.schema_cases import Case, SchemaCases

# The rule for a member, from its value's schema and its name. For any other name, it gets those listed.
MemberRule = Callable[[Any, str | Sequence[str]], str]

_ALL_VALUES: dict[str, list[object]] = {"boolean": [True, False], "null": [None]}


class ValueRules:
    """Each method returns a rule's body. What the rules cannot say of a schema clears `cases.is_exact`."""

    def __init__(self, lark: Lark, cases: SchemaCases, notation: Notation) -> None:
        self.lark, self.cases, self._notation = lark, cases, notation
        self._names: dict[str, str] = {}  # of the rules, by their schemas

    def value(self, schema: Any) -> str:
        if (key := json.dumps(schema)) not in self._names:
            self._names[key] = name = self.lark.rule("")  # named first, as a schema may refer to itself
            self.lark.rules[name] = " | ".join(map(self.case, self.cases.of(schema)))
        return self._names[key]

    def case(self, case: Case) -> str:
        self.note_losses(case)
        notation, kind = self._notation, case["type"]
        if kind == "string":
            return notation.string(self.lark, case)
        if values := case.get("enum") or _ALL_VALUES.get(kind):
            return " | ".join(self.lark.fixed(text) for value in values for text in notation.spellings(value))
        if kind == "array":
            return f'"[" {self._items(case)} "]"'
        if kind == "object":
            return f'"{{" {self.members(case, self.member(notation.colon), notation.comma)} "}}"'
        return self.lark.json_value(case)

    def note_losses(self, case: Case) -> None:
        if ("enum" in case and len(case) > 2) or not whole_text_pattern(case.get("pattern", "")):
            self.cases.is_exact = False

    def member(self, assign: str) -> MemberRule:
        return lambda schema, name: f"{self._notation.name(self.lark, name, assign)} {self.value(schema)}"

    def members(self, case: Case, member: MemberRule, comma: str) -> str:
        """The listed ones in their order, and then any others."""
        others, required = case.get("additionalProperties", True), dict.fromkeys(case.get("required", ()))
        listed = dict(case.get("properties", {}))
        listed |= {name: others for name in required if name not in listed}
        comma = literal(comma) if comma else ""
        # Built from the end. `first` is for when no member has come yet, and `later` for after one.
        first = later = '""'
        if self.cases.of(others):
            other = self.lark.rule(member(others, list(listed)))
            later = f"({comma} {other})*"
            first = f"({other} {later})?"
        for name in reversed(self._notation.in_order(listed)):
            if not self.cases.of(listed[name]):
                self.cases.is_exact &= name not in required
                continue
            this, is_optional = self.lark.rule(member(listed[name], name)), name not in required
            first = self.lark.rule(f"{this} {later} | {first}" if is_optional else f"{this} {later}")
            later = self.lark.rule(f"({comma} {this}){'?' * is_optional} {later}")
        return first

    def _items(self, case: Case) -> str:
        least, most = int(case.get("minItems", 0)), int(case.get("maxItems", -1))
        schemas = [*case.get("prefixItems", ()), case.get("items", True)]  # the last one repeats
        count = next((index for index, schema in enumerate(schemas) if not self.cases.of(schema)), None)
        if count is not None:
            most = count if most < 0 else min(most, count)
        self.cases.is_exact &= most < 0 or least <= most
        if len(schemas) == 1:
            schemas *= 2  # as the first item has no comma
        comma, fixed, rule = literal(self._notation.comma), len(schemas) - 1, '""'
        if most < 0 or most > fixed:
            counts = f"{max(least - fixed, 0)},{most - fixed if most > 0 else ''}"
            rule = f"({comma} {self.value(schemas[-1])}){{{counts}}}"
        for index in reversed(range(fixed if most < 0 else min(fixed, most))):
            item = f"{comma if index else ''} {self.value(schemas[index])} {rule}"
            rule = self.lark.rule(item if index < least else f"({item})?")
        return rule
