"""One question about documents, for the command line, Python and HTTP alike."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from byheart.chat.formats import PLAIN_TEXT
from byheart.chat.forms import Form, forms_in_options
from byheart.chat.options import check_options
from byheart.chat.reply import Reply
from byheart.chat.requests import RequestBuilder
from byheart.chat.stream import Stream
from byheart.config.settings import Settings
from byheart.errors import RequestError
from byheart.media.documents import LocalReader, Reading
from byheart.media.file_parts import listed_document
from byheart.retrieval import queries
from byheart.retrieval.files import read_files
from byheart.retrieval.judge import NOT_FOUND
from byheart.retrieval.passages import Citation, Document, Passage, cite, join
from byheart.retrieval.retriever import Retriever, with_those_that_fit
from byheart.runtime.language import Runtime
from byheart.tables.documents.ocr import Ocr
from byheart.tables.documents.scan_cache import cached_ocr
from byheart.tasks import schemas

T = TypeVar("T")
Source = str | os.PathLike[str] | Mapping[str, Any]

MAX_DOCUMENTS = 1000


@dataclass(frozen=True)
class Asked(Generic[T]):
    found: bool
    passages: Sequence[Passage] = ()  # to cite, the best first
    result: T | None = None  # None if the model was not asked
    # What is said in place of the model's answer. None if its form has no way to say "not found".
    stand_in: str | None = None

    @property
    def is_inexpressible(self) -> bool:
        return self.result is None and self.stand_in is None

    def citations(self, places: Mapping[Document, int]) -> tuple[Citation, ...]:
        return tuple(cite(passage, places[passage.document]) for passage in self.passages)


@dataclass(frozen=True)
class Answer:
    """What `Model.ask` returns."""

    text: str
    found: bool  # False if the documents do not answer the question
    citations: tuple[Citation, ...]  # the passages that the model read, the best first
    reply: Reply | None  # None if the model was not asked


def ask(
    retriever: Retriever,
    documents: Sequence[Document],
    question: str,
    context: int,
    forms: Sequence[Form],
    answer: Callable[[str], T],
    *,
    always: bool = False,
) -> Asked[T]:
    """`answer` gets the passages with the question. With `always`, it does even if nothing is found."""
    search = retriever.search(documents, context)
    found = retriever.judge.is_answered(queries.of_prompt(question), search) is not False
    if not found and not always:
        stand_in = not_found_in(forms[0]) if forms else NOT_FOUND
        if stand_in or not is_choice(forms[0]):
            return Asked(found, stand_in=stand_in)
    result, read = with_those_that_fit(
        search.find([question]), lambda passages: answer(f"{join(passages, documents)}\n\n{question}")
    )
    return Asked(found, read if found else (), result)


def ask_locally(
    runtime: Runtime,
    requests: RequestBuilder,
    settings: Settings,
    question: str,
    sources: Source | Sequence[Source],
    options: Mapping[str, object],
) -> Answer:
    """For a program on this machine, whose documents may be its files."""
    if not isinstance(question, str) or not question.strip():
        raise RequestError("the question must be a text, and not empty", param="question")
    options = without_sampling(check_options(options), settings)

    def answer(prompt: str) -> Reply:
        if runtime.template.available:
            request, syntax = requests.chat([{"role": "user", "content": prompt}], options)
        else:
            request, syntax = requests.completion(prompt, options), PLAIN_TEXT
        return Stream(runtime.answerer, runtime.tokenizer, request, syntax).reply()

    def read(source: object, index: int) -> list[Document]:
        if not isinstance(source, str | os.PathLike):
            return read_listed(source, index, reading)
        if not os.path.lexists(path := os.fspath(source)):
            advice = 'a string is a path, and a text is given as {"text": ...}'
            raise RequestError(f"there is no file {path[:100]!r}; {advice}", param=f"documents[{index}]")
        with cached_ocr(settings) if options.get("store") is not False else nullcontext(Ocr()) as ocr:
            return read_files([path], LocalReader(ocr=ocr, kept=runtime.documents))

    reading = requests.reading(options)
    if isinstance(sources, str | bytes | Mapping) or not isinstance(sources, Iterable):
        sources = [sources]
    places = places_of(list(sources), read)
    retriever, forms = retriever_of(runtime, settings.tenant, options), forms_in_options(options)
    asked = ask(retriever, list(places), question, runtime.context, forms, answer)
    text = asked.result.text if asked.result else asked.stand_in or ""
    return Answer(text, asked.found, asked.citations(places), asked.result)


def retriever_of(runtime: Runtime, tenant: str, options: Mapping[str, object]) -> Retriever:
    return runtime.companion(Retriever).for_request(tenant, store=options.get("store") is not False)


def places_of(entries: object, read: Callable[[object, int], list[Document]]) -> dict[Document, int]:
    """The documents of a list, each with its entry's place. One that is given twice counts once."""
    if not isinstance(entries, list | tuple) or not 0 < len(entries) <= MAX_DOCUMENTS:
        raise RequestError(f"documents must be a list of 1 to {MAX_DOCUMENTS:,} entries", param="documents")
    places: dict[Document, int] = {}
    for index, entry in enumerate(entries):
        for document in read(entry, index):
            places.setdefault(document, index)
    return places


def read_listed(entry: object, index: int, reading: Reading) -> list[Document]:
    """An entry of a request's list, which never names a file of this machine."""
    return [Document(*text) for text in reading.read(listed_document(entry, index), split=True)]


def without_sampling(options: Mapping[str, object], settings: Settings) -> dict[str, object]:
    """Unless it is asked for, since sampling invents facts, and cites real passages for them."""
    is_open = options.get("temperature") is None and settings.temperature is None
    return {**options, "temperature": 0} if is_open else dict(options)


def not_found_in(form: Form) -> str | None:
    """What stands for "not found" in an answer that a program reads, if anything can."""
    if form.kind != "json_schema" or not isinstance(schema := form.source, dict):
        return None
    members = schemas.properties(schema)
    if not schema or _takes_null(schema):
        return "null"
    if members and all(map(_takes_null, members.values())):
        return json.dumps(dict.fromkeys(members), ensure_ascii=False)
    return None


def is_choice(form: Form) -> bool:
    """The model still makes a choice: "no" may be right just because nothing is found."""
    match form:
        case Form("choice") | Form("json_schema", {"enum": _} | {"type": "boolean"}):
            return True
    return False


def _takes_null(schema: object) -> bool:
    if isinstance(schema, dict) and isinstance(schema.get("enum"), list):
        return None in schema["enum"]
    return schemas.means_null(schema, "null")
