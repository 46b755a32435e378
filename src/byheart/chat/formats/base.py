"""What a tool-call format must bring: a way to write calls, a grammar for them, and a streaming parser."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from byheart.chat.formats.lark import Lark
from byheart.chat.formats.scanner import Parsing, Scanner
from byheart.decoding.grammar.compiler import Subgrammar

Call = tuple[str, str]  # a tool's name, and the arguments as JSON, however the model writes them


@dataclass(frozen=True, kw_only=True)
class CallFormat(ABC):
    """An answer's calls start with an opener. All that follows it is up to the format."""

    openers: tuple[str, ...]  # the first is the proper one, and models also write the others
    lead: str  # from the opener to the first tool's name
    gap: str = ""  # between a text and the opener
    is_bare: bool = False  # the opener could be ordinary text, so it counts only at the answer's start
    is_parallel: bool = True  # a turn can have several calls

    @property
    @abstractmethod
    def fixed_texts(self) -> Sequence[str]:
        """Every text of the format that may hold a control token."""

    @abstractmethod
    def write(self, calls: Iterable[Call]) -> str:
        """As the model would, with the opener."""

    @abstractmethod
    def grammar(self, lark: Lark, schemas: Mapping[str, Subgrammar], most_calls: int) -> str:
        """The rule for what follows the opener. `schemas` are those of the arguments, by the tool's name."""

    @abstractmethod
    def parse(self, scanner: Scanner) -> Parsing:
        """Reads what follows the opener. The grammar has enforced it, so it can only be cut short."""

    def appears_in(self, prompt: str, call: Call) -> bool:
        """Whether a template has written this call in this format."""
        return self.write([call]) in prompt
