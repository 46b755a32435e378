"""`byheart warm`"""

from typing import Annotated

import typer

from byheart.cli.documents import read_documents
from byheart.cli.options import ENGINE, ModelArgument, RawFlag, with_settings
from byheart.config.settings import Settings
from byheart.errors import RequestError, SettingsError
from byheart.tables.documents import Reader
from byheart.tables.documents.scan_cache import cached_ocr


@with_settings("system", *ENGINE)
def warm(
    name: ModelArgument,
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE", help="Documents or folders; - is standard input."),
    ],
    pin: Annotated[bool, typer.Option("--pin", help="Never evict them from the cache on disk.")] = False,
    as_system: Annotated[
        bool, typer.Option("--as-system", help="Read each as the system message, not as the user's.")
    ] = False,
    raw: RawFlag = False,
    *,
    settings: Settings,
) -> None:
    """Read documents into the cache on disk, ahead of the first question.

    Each is read as `byheart run MODEL -f FILE QUESTION` sends it: at the start of the user's message.
    """
    # All of them, before the slow part.
    with cached_ocr(settings) as ocr:
        documents = {each.name: each.text for each in read_documents(files, Reader(ocr=ocr))}

    # Slow to import, and --help and mistakes do without them.
    from byheart.api import Model
    from byheart.chat.warming import require_cache

    require_cache(settings)
    with Model(name, settings) as model:
        raw = raw or not model.can_chat
        if raw and as_system:
            raise SettingsError("--as-system needs a chat: a raw completion has no system message")
        role = "system" if as_system else "user"
        for file, document in documents.items():
            try:
                if raw:
                    tokens = model.warm(prompt=document, pin=pin)
                else:
                    tokens = model.warm([{"role": role, "content": document}], pin=pin)
            except RequestError as error:
                raise RequestError(f"{file}: {error}") from None
            typer.echo(f"{file}: {tokens} tokens")
