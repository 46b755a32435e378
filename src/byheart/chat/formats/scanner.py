"""What a streaming parser is written with. A parser is a generator that yields when it needs more text."""

from collections.abc import Generator, Sequence
from typing import Literal, NamedTuple

from byheart.decoding.stops import safe_length

Parsing = Generator[None, None, None]
PartKind = Literal["reasoning", "text", "call", "arguments"]


class Part(NamedTuple):
    """More of an answer. A "call" holds a tool's name, and that call's "arguments" follow it, as JSON."""

    kind: PartKind
    text: str


class Scanner:
    def __init__(self) -> None:
        self.unread = ""
        self.has_ended = False  # no more text will come
        self._parts: list[Part] = []
        self.has_whole_calls = False  # one or more, and none cut short; a parser sets it at each call's end

    def emit(self, kind: PartKind, text: str) -> None:
        if kind == "arguments" and self._parts and self._parts[-1].kind == kind:
            text = self._parts.pop().text + text
        if text:
            self._parts.append(Part(kind, text))
        if kind == "call":
            self.has_whole_calls = False

    def take_parts(self) -> tuple[Part, ...]:
        """Those that were emitted since the last call."""
        parts, self._parts = self._parts, []
        return tuple(parts)

    def take(self, length: int | None = None) -> str:
        taken = self.unread[:length]
        self.unread = self.unread[len(taken) :]
        return taken

    def take_safe(self, marker: str) -> str:
        """All that cannot be the start of the marker."""
        return self.take(safe_length(self.unread, [marker]))

    def peek(self) -> Generator[None, None, str]:
        """Waits for the next character."""
        while not self.unread:
            yield
        return self.unread[0]

    def take_until(self, marker: str) -> Generator[None, None, str]:
        """Waits for the marker, drops it, and returns what came before."""
        while marker not in self.unread:
            yield
        taken, _, self.unread = self.unread.partition(marker)
        return taken

    def skip(self, texts: Sequence[str]) -> Generator[None, None, bool]:
        """Whether one of the texts comes next. If so, it is dropped."""
        while True:
            for text in texts:
                if self.unread.startswith(text):
                    self.take(len(text))
                    return True
            if self.has_ended or not any(text.startswith(self.unread) for text in texts):
                return False
            yield

    def emit_until(self, markers: Sequence[str], kind: PartKind) -> Generator[None, None, bool]:
        """Whether a marker came. It is dropped, with the white space before it."""
        while not (found := [(self.unread.index(mark), mark) for mark in markers if mark in self.unread]):
            if self.has_ended:
                self.emit(kind, self.take())
                return False
            safe = self.unread[: safe_length(self.unread, sorted(markers))]
            self.emit(kind, self.take(len(safe.rstrip())))
            yield
        start, marker = min(found)
        self.emit(kind, self.take(start).rstrip())
        self.take(len(marker))
        return True
