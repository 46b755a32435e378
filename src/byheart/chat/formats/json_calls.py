"""The formats in which a call's arguments are one JSON object among fixed texts."""

from dataclasses import dataclass

from byheart.chat.formats.base import CallFormat
from byheart.chat.formats.lark import Lark
from byheart.chat.formats.scanner import Parsing, Scanner
from byheart.decoding.grammar.compiler import Subgrammar


@dataclass(frozen=True, kw_only=True)
class JsonCallFormat(CallFormat):
    middle: str = '", "arguments": '
    between: str = '}, {"name": "'

    def write_arguments(self, arguments: str) -> str:
        return arguments

    def arguments_rule(self, lark: Lark, tool: str, schema: Subgrammar) -> str:
        return lark.json_arguments(tool, schema)

    def parse_arguments(self, scanner: Scanner, tool: str) -> Parsing:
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
