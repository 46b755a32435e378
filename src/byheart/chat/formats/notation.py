"""Notations for values, which differ from JSON in their strings, names and spaces."""

import json
import re
from collections.abc import Generator, Iterable, Sequence
from typing import Any

from byheart.chat.formats.lark import Lark, literal
from byheart.chat.formats.scanner import Parsing, Scanner
from byheart.chat.formats.strings import length, raw_text
from byheart.decoding.grammar.schema_cases import Case

PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}

_WORD_BY_INITIAL = {word[0]: word for word in PYTHON_WORDS}
_SPACED = {",": ", ", ":": ": ", " ": ""}
_BARE_NAME = r"""[^\x00-\x20"'<=:,(){}][^\x00-\x1f<=:,(){}]*"""
# No surrogates: half a pair is not text.
_ESCAPE = r"""\\(?:["'\\bfnrt]|u(?:[0-9a-cA-Ce-fE-F][0-9a-fA-F]|[dD][0-7])[0-9a-fA-F]{2})"""


class Notation:
    """Python's literals. They may have JSON's words and either quote, as templates mix them."""

    comma, colon = ", ", ": "
    has_bare_keys = False  # in objects; the names of a call's arguments are always bare

    def in_order(self, names: Iterable[str]) -> list[str]:
        return list(names)

    def write(self, value: Any) -> str:
        if isinstance(value, dict):
            return "{" + self.write_members(value, self.colon) + "}"
        if isinstance(value, list):
            return "[" + self.comma.join(map(self.write, value)) + "]"
        return self.write_string(value) if isinstance(value, str) else self.spellings(value)[0]

    def write_members(self, members: dict[str, Any], assign: str) -> str:
        return self.comma.join(
            self._write_name(name, assign) + self.write(members[name]) for name in self.in_order(members)
        )

    def write_string(self, text: str) -> str:
        return json.dumps(text, ensure_ascii=False)

    def spellings(self, value: Any) -> list[str]:
        """Of anything but a string. The first is the proper one."""
        if isinstance(value, dict | list):
            return [self.write(value)]
        return list(dict.fromkeys([repr(value), json.dumps(value)]))

    def string(self, lark: Lark, case: Case) -> str:
        """The rule for a string."""
        if "enum" in case:
            return lark.terminal(" | ".join(map(_either_quote, case["enum"])))
        if case.keys().isdisjoint(("pattern", "format")):
            return lark.terminal(" | ".join(_quoted(quote, length(case)) for quote in "\"'"))
        unescaped = lark.terminal(f"""\"'" (({raw_text(case)}) & /[^'\\\\]*/) "'\"""")
        return f"{lark.json_value(case)} | {unescaped}"

    def name(self, lark: Lark, name: str | Sequence[str], assign: str) -> str:
        """The rule for this name, or for any but these, with the sign that follows it."""
        if self._is_bare(assign):
            if isinstance(name, str):
                return lark.fixed(self._write_name(name, assign))
            names = " & ".join([f"/{_BARE_NAME}/", *(f"~{literal(listed)}" for listed in name)])
        elif isinstance(name, str):
            names = _either_quote(name)
        else:
            any_name = " | ".join(_quoted(quote, "*") for quote in "\"'")
            # An escape by number could spell a listed name.
            others = [r"~(ANY /\\u00/ ANY)", *(f"~({_either_quote(listed)})" for listed in name)]
            names = " & ".join([f"({any_name})", *others])
        return lark.terminal(f"({names}) {literal(assign)}")

    def parse_value(self, scanner: Scanner, ends: str) -> Parsing:
        """Emits JSON, up to one of the characters `ends` outside of any bracket."""
        brackets: list[str] = []
        while (character := (yield from scanner.peek())) not in ends or brackets:
            if (yield from self.parse_string(scanner)):
                continue
            if word := _WORD_BY_INITIAL.get(character):
                yield from scanner.take_until(word)
                scanner.emit("arguments", PYTHON_WORDS[word])
                continue
            scanner.emit("arguments", _SPACED.get(character, scanner.take(1)))
            if character in "[{":
                brackets.append(character)
            elif character in "]}":
                del brackets[-1:]
            awaits_key = self.has_bare_keys and character in "{," and brackets[-1:] == ["{"]
            if awaits_key and (yield from scanner.peek()) != "}":
                yield from self.parse_name(scanner, self.colon)

    def parse_name(self, scanner: Scanner, assign: str) -> Parsing:
        is_quoted = yield from self.parse_string(scanner)
        bare = yield from scanner.take_until(assign)
        scanner.emit("arguments", ": " if is_quoted else f'"{escaped(bare)}": ')

    def parse_string(self, scanner: Scanner) -> Generator[None, None, bool]:
        """Whether a string comes next. If so, it is emitted."""
        if (quote := (yield from scanner.peek())) not in "\"'":
            return False
        scanner.take(1)
        scanner.emit("arguments", '"')
        while (character := (yield from scanner.peek())) != quote:
            if character == "\\":
                scanner.take(1)
                yield from scanner.peek()
                scanner.emit("arguments", f"\\{scanner.take(1)}".replace("\\'", "'"))
            else:
                plain = re.split(rf"[\\{quote}]", scanner.unread, maxsplit=1)[0]
                scanner.emit("arguments", escaped(scanner.take(len(plain))))
        scanner.take(1)
        scanner.emit("arguments", '"')
        return True

    def _is_bare(self, assign: str) -> bool:
        return self.has_bare_keys or assign != self.colon

    def _write_name(self, name: str, assign: str) -> str:
        is_bare = self._is_bare(assign) and re.fullmatch(_BARE_NAME, name)
        return (name if is_bare else self.write_string(name)) + assign


def raw_string(lark: Lark, case: Case, closer: str) -> str:
    """The rule for a string without escapes, and its closer."""
    text = f"({raw_text(case)}) & ~(ANY {literal(closer)} ANY)"
    if tokens := lark.tokens([closer]):
        return f"{lark.terminal(text)} {tokens[0]}"
    # In one terminal, or the text would swallow the closer. Unless that is lazy, llguidance searches all of a
    # bounded text for a way to go on after the closer, and gives up.
    whole = lark.terminal(f"({text}) {literal(closer)}")
    return lark.rule(whole, is_lazy="maxLength" in case)


def parse_raw_string(scanner: Scanner, closer: str) -> Parsing:
    scanner.emit("arguments", '"')
    while closer not in scanner.unread:
        scanner.emit("arguments", escaped(scanner.take_safe(closer)))
        yield
    scanner.emit("arguments", escaped((yield from scanner.take_until(closer))) + '"')


def escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _quoted(quote: str, quantifier: str) -> str:
    return rf"/{quote}(?:[^{quote}\\]|{_ESCAPE}){quantifier}{quote}/"


def _either_quote(text: str) -> str:
    single = escaped(text).replace('\\"', '"').replace("'", "\\'")
    return " | ".join(map(literal, [f'"{escaped(text)}"', f"'{single}'"]))
