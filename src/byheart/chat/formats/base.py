"""What a tool-call format must bring: a way to write calls, a grammar for them, and a streaming parser."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from byheart.chat.formats.lark import Lark
from byheart.chat.formats.reasoning import ReasoningFormat
from byheart.chat.formats.scanner import Parsing, Scanner
from byheart.decoding.grammar.compiler import Subgrammar

Call = tuple[str, str]  # a tool's name, and the arguments as JSON, however the model writes them


@dataclass(frozen=True, kw_only=True)
class CallFormat(ABC):
    """opener lead NAME middle ARGUMENTS (between NAME middle ARGUMENTS)* end"""

    openers: tuple[str, ...]  # the first is the proper one, and models also write the others
    lead: str
    middle: str
    between: str
    end: str
    trailer: str = ""  # some models write it after the end
    gap: str = ""  # between a text and the opener
    is_bare: bool = False  # the opener could be ordinary text, so it counts only at the answer's start
    is_message: bool = False  # a call is a message of its own, with no text, and its result comes next
    is_parallel: bool = True  # a turn can have several calls
    thought: ReasoningFormat | None = None  # where the family reasons otherwise than its markers suggest

    @abstractmethod
    def write_arguments(self, arguments: str) -> str:
        """From JSON."""

    @abstractmethod
    def arguments_rule(self, lark: Lark, tool: str, schema: Subgrammar) -> str: ...

    @abstractmethod
    def parse_arguments(self, scanner: Scanner, tool: str) -> Parsing:
        """Emits them as JSON."""

    @property
    def fixed_texts(self) -> Sequence[str]:
        """Every text of the format that may hold a control token."""
        return [*self.openers, self.middle, self.end]

    def write(self, calls: Iterable[Call]) -> str:
        """As the model would, with the opener."""
        written = (name + self.middle + self.write_arguments(arguments) for name, arguments in calls)
        return self.openers[0] + self.lead + self.between.join(written) + self.end

    def grammar(self, lark: Lark, schemas: Mapping[str, Subgrammar], most_calls: int) -> str:
        """The rule for what follows the opener. `schemas` are those of the arguments, by the tool's name."""
        lark.rules["call"] = " | ".join(
            f"{lark.fixed(name + self.middle)} {self.arguments_rule(lark, name, schema)}"
            for name, schema in schemas.items()
        )
        more = most_calls - 1 if self.is_parallel else 0
        others = f"({lark.fixed(self.between)} call){{0,{more}}}" if more else ""
        end = lark.fixed(self.end)
        if self.trailer:
            end = f"({end} | {lark.fixed(self.end + self.trailer)})"
        return f"{lark.fixed(self.lead)} call {others} {end}"

    def knowing(self, schemas: Mapping[str, Subgrammar]) -> Self:
        """The format that can parse calls with these schemas."""
        return self

    def parse(self, scanner: Scanner) -> Parsing:
        """Reads what follows the opener. The grammar has enforced it, so it can only be cut short."""
        has_call = yield from scanner.skip([self.lead])
        while has_call:
            scanner.emit("call", tool := (yield from scanner.take_until(self.middle)))
            yield from self.parse_arguments(scanner, tool)
            scanner.has_whole_calls = True
            has_call = self.is_parallel and (yield from scanner.skip([self.between]))

    def appears_in(self, prompt: str, call: Call) -> bool:
        """Whether a template has written this call in this format."""
        # Without its end, where Mistral's templates put the call's id.
        return self.write([call]).removesuffix(self.end) in self.as_written(prompt)

    def is_named_in(self, prompt: str) -> bool:
        """Whether a template that writes no calls asks for this format."""
        return self.openers[0] in prompt and not self.is_bare

    def as_shown(self, arguments: Any) -> Any:
        """An earlier call's arguments, for the template. They are no object if the call was cut short."""
        return arguments

    def as_written(self, prompt: str) -> str:
        """With earlier calls as the model wrote them, so that the cache holds them."""
        return prompt
