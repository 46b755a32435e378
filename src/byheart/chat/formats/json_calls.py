"""The formats in which a call's arguments are one JSON object among fixed texts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from byheart.chat.formats.base import Call, CallFormat
from byheart.chat.formats.lark import Lark
from byheart.chat.formats.scanner import Parsing, Scanner
from byheart.decoding.grammar.compiler import Subgrammar


@dataclass(frozen=True, kw_only=True)
class JsonCallFormat(CallFormat):
    """opener lead NAME middle ARGUMENTS (between NAME middle ARGUMENTS)* end"""

    middle: str = '", "arguments": '
    between: str = '}, {"name": "'
    end: str

    @property
    def fixed_texts(self) -> Sequence[str]:
        return [*self.openers, self.middle, self.end]

    def write(self, calls: Iterable[Call]) -> str:
        written = self.between.join(name + self.middle + arguments for name, arguments in calls)
        return self.openers[0] + self.lead + written + self.end

    def appears_in(self, prompt: str, call: Call) -> bool:
        # Without its end, where Mistral's templates put the call's id.
        return self.write([call]).removesuffix(self.end) in prompt

    def grammar(self, lark: Lark, schemas: Mapping[str, Subgrammar], most_calls: int) -> str:
        lark.rules["call"] = " | ".join(
            f"{lark.fixed(name + self.middle)} {lark.json_arguments(name, schema)}"
            for name, schema in schemas.items()
        )
        more = most_calls - 1 if self.is_parallel else 0
        others = f"({lark.fixed(self.between)} call){{0,{more}}}" if more else ""
        return f"{lark.fixed(self.lead)} call {others} {lark.fixed(self.end)}"

    def parse(self, scanner: Scanner) -> Parsing:
        has_call = yield from scanner.skip([self.lead])
        while has_call:
            scanner.emit("call", (yield from scanner.take_until(self.middle)))
            yield from _parse_object(scanner)
            scanner.has_whole_calls = True
            has_call = self.is_parallel and (yield from scanner.skip([self.between]))


def _parse_object(scanner: Scanner) -> Parsing:
    depth, in_string, escaped = 0, False, False
    while True:
        for index, character in enumerate(scanner.unread):
            if in_string:
                in_string, escaped = escaped or character != '"', not escaped and character == "\\"
                continue
            in_string = character == '"'
            depth += (character == "{") - (character == "}")
            if character == "}" and not depth:
                scanner.emit("arguments", scanner.take(index + 1))
                return
        scanner.emit("arguments", scanner.take())
        yield
