"""Splits an answer's text, as it arrives, into reasoning, text and tool calls."""

from byheart.chat.formats import Syntax
from byheart.chat.formats.reasoning import ReasoningFormat
from byheart.chat.formats.scanner import Parsing, Scanner


class Splitter(Scanner):
    """The parts join to the same answer wherever the text was cut into pieces."""

    def __init__(self, syntax: Syntax) -> None:
        super().__init__()
        self.is_reasoning = syntax.starts_in_thought
        self._parsing = self._parse(syntax)

    def add(self, text: str) -> None:
        self.unread += text
        next(self._parsing, None)

    def finish(self) -> None:
        self.has_ended = True
        next(self._parsing, None)

    def _parse(self, syntax: Syntax) -> Parsing:
        thought, calls = syntax.thought, syntax.calls
        if thought and (syntax.starts_in_thought or (yield from self.skip([thought.opener]))):
            yield from self._parse_thought(thought)
        if syntax.text_opener:
            if calls and calls.is_message and (yield from self.skip(calls.openers)):
                yield from calls.parse(self)
                return
            yield from self.take_until(syntax.text_opener)
            calls = None if calls and calls.is_message else calls
        if calls and syntax.calls_follow_text:
            if (yield from self.emit_until(calls.openers, "text")):
                yield from calls.parse(self)
        elif calls and (yield from self.skip(calls.openers)):
            yield from calls.parse(self)
        else:
            while True:
                self.emit("text", self.take())
                yield

    def _parse_thought(self, thought: ReasoningFormat) -> Parsing:
        self.is_reasoning = True
        while (yield from self.skip(["\n"])):
            pass
        yield from self.emit_until([thought.closer], "reasoning")
        self.is_reasoning = False
        for character in thought.gap:  # and no more, as a form may start with white space
            yield from self.skip([character])
