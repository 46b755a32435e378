"""Prints answers as they are written, for one prompt or for a chat at a terminal."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from byheart.api import Model, Reply
from byheart.chat.messages import Message
from byheart.chat.options import Options
from byheart.errors import RequestError
from byheart.media.parts import MediaPart
from byheart.retrieval import queries
from byheart.retrieval.judge import NOT_FOUND
from byheart.retrieval.passages import Document, Passage, join
from byheart.retrieval.retriever import Retriever, with_those_that_fit
from byheart.tasks import schemas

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
        search = self.retriever.search(self.documents, self.model.context)
        is_missing = self.retriever.judge.is_answered(queries.of_prompt(prompt), search) is False
        if is_missing and not self.options:
            print(NOT_FOUND)
            return
        if is_missing:
            null = not_found_in(self.options)
            print(NOT_FOUND, file=sys.stderr)
            if null:
                print(null)
                return
        _, read = with_those_that_fit(search.find([prompt]), partial(self._answer_from, prompt))
        if is_missing:
            return
        # An answer under a form is for a program, which expects nothing after it.
        stream = sys.stderr if self.options else sys.stdout
        print("\nSources:", file=stream)
        for number, passage in enumerate(read, 1):
            print(f"[{number}] {passage.citation}", file=stream)

    def _answer_from(self, question: str, passages: list[Passage]) -> None:
        self._history.clear()
        super().answer(f"{join(passages, self.documents)}\n\n{question}")


def not_found_in(form: Options) -> str | None:
    """What stands for "not found" in an answer that a program reads.

    None for a choice, which the model still makes: "no" may be right just because nothing is found.
    """
    schema = form.get("json_schema")
    if isinstance(schema, dict):
        members = schemas.properties(schema)
        if not schema or _takes_null(schema):
            return "null"
        if members and all(map(_takes_null, members.values())):
            return json.dumps(dict.fromkeys(members), ensure_ascii=False)
        if "enum" in schema or schema.get("type") == "boolean":
            return None
    elif form.get("choice"):
        return None
    raise RequestError(f"{NOT_FOUND} The answer's form cannot say so; a schema that allows null can")


def _takes_null(schema: object) -> bool:
    if isinstance(schema, dict) and isinstance(schema.get("enum"), list):
        return None in schema["enum"]
    return schemas.means_null(schema, "null")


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
