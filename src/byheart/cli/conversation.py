"""Prints answers as they are written, for one prompt or for a chat at a terminal."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

from byheart.api import Model, Reply
from byheart.chat.forms import forms_in_options
from byheart.chat.messages import Message
from byheart.chat.options import Options
from byheart.errors import RequestError
from byheart.media.parts import MediaPart
from byheart.retrieval.judge import NOT_FOUND
from byheart.retrieval.passages import Document
from byheart.retrieval.retriever import Retriever
from byheart.tasks.asking import ask

log = logging.getLogger(__name__)


@dataclass
class TerminalChat:
    model: Model
    options: Options
    raw: bool  # each prompt is continued as it stands, and nothing is remembered
    media: Sequence[MediaPart] = ()  # for the first turn
    _history: list[Message] = field(default_factory=list)

    def answer(self, prompt: str) -> None:
        with_media = self.media and not self._history
        content = [*self.media, {"type": "text", "text": prompt}] if with_media else prompt
        turn = {"role": "user", "content": content}
        if self.raw:
            stream = self.model.stream_complete(prompt, **self.options)
        else:
            stream = self.model.stream_chat([*self._history, turn], **self.options)
        text = ""
        with stream:
            try:
                for kind, parts in groupby(stream.parts(), key=lambda part: part.kind):
                    if kind == "reasoning":
                        _print_reasoning(piece for _, piece in parts)
                        continue
                    for _, piece in parts:
                        text += piece
                        print(piece, end="", flush=True)
            finally:
                # After Ctrl-C too: the user has read this much, and may refer to it.
                self._history += [turn, {"role": "assistant", "content": text}]
                if not text.endswith("\n"):
                    print(flush=True)
            reply = stream.reply()
        if reply.consensus is not None:
            print("byheart: consensus: {} of {}".format(*reply.consensus), file=sys.stderr)
        if reply.finish_reason == "length":
            self._report_cut(reply)

    def interact(self) -> None:
        with suppress(ImportError):  # some builds of Python lack it
            import readline  # noqa: F401 (importing it gives input() editing and history)

        print(f"{self.model.name}: Ctrl-C stops an answer, /clear starts over, and Ctrl-D leaves.")
        for line in _typed_lines():
            if line.strip() == "/clear":
                self._history.clear()
                continue
            try:
                self.answer(line)
            except KeyboardInterrupt:
                pass
            except RequestError as error:
                hint = "; /clear starts over" if error.code == "context_length_exceeded" else ""
                log.error("%s%s", error, hint)

    def _report_cut(self, reply: Reply) -> None:
        context, written = self.model.context, reply.completion_tokens
        if reply.prompt_tokens + written >= context:
            log.warning("the answer was cut: the context of %d tokens is full (--ctx-size)", context)
        else:
            log.warning("the answer was cut at the limit of %d tokens (--max-tokens)", written)


@dataclass(kw_only=True)
class DocumentChat(TerminalChat):
    """Each question stands alone, and is answered from passages of its own."""

    retriever: Retriever
    documents: Sequence[Document]

    def answer(self, prompt: str) -> None:
        forms = forms_in_options(self.options)
        asked = ask(self.retriever, self.documents, prompt, self.model.context, forms, self._answer_alone)
        if asked.is_inexpressible:
            raise RequestError(f"{NOT_FOUND} The answer's form cannot say so; a schema that allows null can")
        if asked.stand_in:
            print(asked.stand_in)
        # An answer under a form is for a program, which expects nothing after it.
        stream = sys.stderr if forms else sys.stdout
        if asked.found:
            print("\nSources:", file=stream)
        elif forms:
            print(NOT_FOUND, file=stream)
        for number, passage in enumerate(asked.passages, 1):
            print(f"[{number}] {passage.citation}", file=stream)

    def _answer_alone(self, prompt: str) -> bool:
        self._history.clear()
        super().answer(prompt)
        return True


def _print_reasoning(pieces: Iterable[str]) -> None:
    """To stderr, so that a pipe gets only the answer."""
    for piece in pieces:
        print(piece, end="", file=sys.stderr, flush=True)
    print("\n", file=sys.stderr)


def _typed_lines() -> Iterator[str]:
    while True:
        try:
            line = input("> ")
        except (EOFError, KeyboardInterrupt):
            print()
            return
        if line.strip():
            yield line
