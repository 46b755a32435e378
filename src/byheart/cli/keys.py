"""`byheart keys`"""

import datetime
from enum import StrEnum
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from byheart.cli.options import with_settings
from byheart.config.settings import Settings
from byheart.errors import SettingsError
from byheart.server.access.keys import KeyFile


class KeyAction(StrEnum):
    ADD = "add"
    LIST = "list"
    REMOVE = "remove"


@with_settings()
def keys(
    action: Annotated[
        KeyAction, typer.Argument(metavar="ACTION", help="add, list or remove.")
    ] = KeyAction.LIST,
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="A tenant; for remove, a tenant or one key's id.")
    ] = None,
    rate: Annotated[
        int | None, typer.Option("--rate", metavar="N", min=1, help="The key's most requests in a minute.")
    ] = None,
    concurrency: Annotated[
        int | None, typer.Option("--concurrency", metavar="N", min=1, help="The key's most requests at once.")
    ] = None,
    *,
    settings: Settings,
) -> None:
    """Add, list or remove tenants' API keys. A running server sees each change at once.

    A new key is printed once, and only its hash is stored.
    """
    if action is not KeyAction.ADD and (rate or concurrency):
        raise SettingsError("--rate and --concurrency go with add: byheart keys add TENANT --rate N")
    file = KeyFile(settings.make_home())
    if action is KeyAction.LIST:
        _show(file, name)
    elif name is None:
        raise SettingsError(f"name a tenant: byheart keys {action} TENANT")
    elif action is KeyAction.ADD:
        secret, key = file.add(name, requests_per_minute=rate, concurrency=concurrency)
        typer.echo(f"added the key {key.id} for {key.tenant}; it cannot be shown again", err=True)
        typer.echo(secret)
    else:
        for key in file.remove(name):
            typer.echo(f"removed the key {key.id} of {key.tenant}")
        if not file.read():
            typer.echo(f"no key is left, but servers ask for one as long as {file.path} exists", err=True)


def _show(file: KeyFile, tenant: str | None) -> None:
    table = Table("ID", "TENANT", "A MINUTE", "AT ONCE", "CREATED", box=None, pad_edge=False)
    table.columns[1].overflow = "fold"
    for key in file.read() or ():
        if tenant in (None, key.tenant):
            limits = (str(limit or "any") for limit in (key.requests_per_minute, key.concurrency))
            table.add_row(key.id, key.tenant, *limits, str(datetime.date.fromtimestamp(key.created_at)))
    if table.rows:
        Console(markup=False).print(table)
    else:
        typer.echo("there are no keys; `byheart keys add TENANT` makes one", err=True)
