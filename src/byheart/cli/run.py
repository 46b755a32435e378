"""`byheart run`"""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from byheart.chat.options import Options
from byheart.cli import forms
from byheart.cli.documents import DocumentFlag, read_documents, separate_question
from byheart.cli.options import (
    ANSWERS,
    ENGINE,
    PASSAGES,
    SERVER,
    ModelFlag,
    OptionalModelArgument,
    RawFlag,
    no_model,
    with_settings,
)
from byheart.cli.prompt import gather, unescape
from byheart.cli.serve import start_server
from byheart.config.settings import Settings, split_model
from byheart.errors import SettingsError
from byheart.media.parts import MediaPart, file_part
from byheart.retrieval.passages import Document
from byheart.tables.documents import Reader
from byheart.tables.documents.scan_cache import cached_ocr
from byheart.tables.text import decode

log = logging.getLogger(__name__)


@with_settings(*ANSWERS, *PASSAGES, *ENGINE, *SERVER)
def run(
    model: OptionalModelArgument = None,
    rest: Annotated[list[str] | None, typer.Argument(metavar="PROMPT", help="What to answer.")] = None,
    model_flag: ModelFlag = None,
    prompt_flag: Annotated[
        str | None,
        typer.Option(
            "--prompt", "-p", metavar="TEXT", help=r"Like PROMPT, with escapes such as \n expanded."
        ),
    ] = None,
    file: Annotated[
        str | None,
        typer.Option("--file", "-f", metavar="FILE", help="A document to read whole, before PROMPT."),
    ] = None,
    document: DocumentFlag = None,
    image: Annotated[
        list[Path] | None,
        typer.Option("--image", metavar="FILE", help="An image to ask about; needs --mmproj."),
    ] = None,
    video: Annotated[
        list[Path] | None,
        typer.Option("--video", metavar="FILE", help="A video to ask about; needs --mmproj."),
    ] = None,
    raw: RawFlag = False,
    json_schema: forms.SchemaFlag = None,
    json_schema_file: forms.SchemaFileFlag = None,
    grammar: forms.GrammarFlag = None,
    grammar_file: forms.GrammarFileFlag = None,
    regex: forms.RegexFlag = None,
    choice: forms.ChoiceFlag = None,
    serve: Annotated[bool, typer.Option("--serve", help="Start a server, as `byheart serve` does.")] = False,
    *,
    settings: Settings,
) -> None:
    """Answer a prompt, or chat when there is none.

    Text on standard input is the prompt, or goes before PROMPT.
    """
    if rest and len(rest) > 1 and not document:
        raise typer.BadParameter("give one; a prompt with spaces needs quotes", param_hint="PROMPT")
    words = [word for word in (model_flag, model, *(rest or ())) if word is not None]
    served = words or settings.model
    words = words or [split_model(entry)[1] for entry in settings.model[:1]]
    if not words:
        raise no_model("run MODEL [PROMPT]")
    name, *prompts = words
    if document:  # a flag takes one value, so its other files arrive among the arguments
        more_files, prompts = separate_question(prompts)
        document += more_files
    if prompt_flag is not None:
        prompts.append(unescape(prompt_flag))
    if len(prompts) > 1:
        raise SettingsError("give one model and at most one prompt; a prompt with spaces needs quotes")
    form = forms.form_options(
        json_schema=json_schema,
        json_schema_file=json_schema_file,
        grammar=grammar,
        grammar_file=grammar_file,
        regex=regex,
        choice=choice,
    )

    prompt = prompts[0] if prompts else None
    if serve:
        if prompts or file is not None or document or image or video or form:
            raise SettingsError("--serve takes no prompt, file, schema or grammar: clients send theirs")
        start_server(served, settings)
    elif (image or video) and (document or raw):
        first, second = "--image" if image else "--video", "--document" if document else "--no-cnv"
        raise SettingsError(f"{first} and {second} cannot be combined")
    else:
        with cached_ocr(settings) as ocr:
            reader = Reader(ocr=ocr)
            documents = read_documents(document, reader) if document else []
            prompt = _question(prompt, file, document, reader) if document else gather(prompt, file, reader)
        media = _read_media(image or (), video or (), settings)
        _converse(name, prompt, settings, form, raw=raw, documents=documents, media=media)


def _question(prompt: str | None, file: str | None, documents: list[str], reader: Reader) -> str | None:
    """Standard input is read only for want of a question, so a script never waits for it."""
    if prompt is not None and file is None:
        question: str | None = decode(os.fsencode(prompt), "the question")
    elif "-" in documents and file in (None, "-"):
        raise SettingsError("standard input is a document, so give the question as an argument")
    else:
        question = gather(prompt, file, reader)
    if question is not None and not question.strip():
        raise SettingsError("the question is empty")
    return question


def _read_media(images: Sequence[Path], videos: Sequence[Path], settings: Settings) -> list[MediaPart]:
    """Among `images`, a file's name may say that it is a video. A GIF can be either."""
    if images or videos:
        from byheart.media.vision import require_projector  # slow to import

        require_projector(settings)
    return [*map(file_part, images), *(file_part(path, "video") for path in videos)]


def _converse(
    name: str,
    prompt: str | None,
    settings: Settings,
    form: Options,
    *,
    raw: bool,
    documents: Sequence[Document],
    media: Sequence[MediaPart],
) -> None:
    # Slow to import, and --help, --serve and mistakes do without them.
    from byheart.api import Model
    from byheart.cli.conversation import DocumentChat, TerminalChat
    from byheart.retrieval.retriever import Retriever

    if documents and settings.temperature is None:  # sampling invents facts, and cites real passages for them
        settings = settings.model_copy(update={"temperature": 0})
    with ExitStack() as stack:
        model = stack.enter_context(Model(name, settings))
        raw = raw or not (model.can_chat or media)  # with images, a base model is an error
        if raw and settings.system is not None:
            log.warning("%s is left out: a raw completion has no system message", settings.origin("system"))
        conversation = TerminalChat(model, form, raw=raw, media=media)
        if documents:
            retriever = stack.enter_context(Retriever(settings))
            conversation = DocumentChat(model, form, raw=raw, retriever=retriever, documents=documents)
        if prompt is None:
            conversation.interact()
        else:
            conversation.answer(prompt)
