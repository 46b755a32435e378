"""`byheart cache`"""

import shlex
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Column, Table

from byheart.backends.copies import remove_orphans
from byheart.cache.disk_cache import shared_address
from byheart.cache.ledger import TIERS, savings
from byheart.chat.sessions import Sessions
from byheart.cli.options import with_settings
from byheart.config.settings import Settings
from byheart.errors import SettingsError
from byheart.jobs.uploads.store import UploadStore
from byheart.store.disk import CacheSummary, DiskStore


class CacheAction(StrEnum):
    PRUNE = "prune"
    CLEAR = "clear"


@with_settings("cache_dir", "cache_size_mb", "cache_days", "shared_store")
def cache(
    action: Annotated[
        CacheAction | None, typer.Argument(metavar="ACTION", help="prune or clear, the same as those flags.")
    ] = None,
    prune: Annotated[
        bool,
        typer.Option("--prune", help="Remove what has expired, is over the cap, or was left by a crash."),
    ] = False,
    clear: Annotated[bool, typer.Option("--clear", help="Erase everything, pinned or not.")] = False,
    tenant: Annotated[
        str | None,
        typer.Option(
            "--tenant",
            metavar="NAME",
            help="Clear one tenant, with its sessions and files, and a named one's tasks.",
        ),
    ] = None,
    *,
    settings: Settings,
) -> None:
    """Show what the cache holds and what it has saved, or prune it, or clear it.

    Clearing reaches the RAM of running servers and, with --shared-store, that store too. Sessions go only
    with --tenant. Pruning also removes the prepared copies of models that were deleted.
    """
    prune, clear = prune or action is CacheAction.PRUNE, clear or action is CacheAction.CLEAR
    if prune and clear:
        raise SettingsError("choose one of prune and clear")
    if tenant is not None and not clear:
        raise SettingsError("--tenant goes with clear: byheart cache clear --tenant NAME")

    address = shared_address(settings) if clear else None

    with closing(DiskStore.from_settings(settings)) as store:
        before = store.summary()
        if not prune and not clear:
            _show(store, before)
            return
        if prune:
            if copies := remove_orphans(settings.packed_folder):
                print(f"freed {_megabytes(copies)} of prepared copies that no model uses")
            store.prune()
        else:
            store.clear(tenant)
        after = store.summary()
    removed, freed = max(0, _entries(before) - _entries(after)), max(0, before.size - after.size)
    print(f"freed {_megabytes(freed)}; entries removed: {removed:,}; entries left: {_entries(after):,}")
    if tenant is not None:
        sessions = Sessions(settings.home, tenant)
        ids = sessions.ids()
        for id in ids:
            sessions.delete(id)
        print(f"sessions removed: {len(ids):,}")
        UploadStore.of(settings.home, tenant).erase()
    if tenant:  # the nameless tenant's tasks are also those of `byheart task`, whose teaching took work
        _erase_tasks(settings.for_tenant(tenant))
    if address is not None:
        from byheart.store import shared

        print(f"entries removed from the shared store: {shared.clear(address, tenant):,}")
    if clear:
        _name_what_stays(settings.home, tenant)


def _erase_tasks(settings: Settings) -> None:
    from byheart.tasks.stored.library import TaskLibrary

    if count := TaskLibrary(settings).erase():
        print(f"tasks removed: {count:,}")


def _name_what_stays(home: Path, tenant: str | None) -> None:
    """These hold prompts and answers too, but they are users' own data and no cache."""
    batches, lines = home / "batches", []
    if not tenant and (count := len(list(batches.glob("*.sqlite")))):  # all are the nameless tenant's
        command = f"rm {shlex.quote(str(batches))}/*.sqlite*"
        lines.append(
            f"journals of batches: {count:,}; `{command}` erases them, and their jobs then start over"
        )
    if count := len(list(home.glob("tasks/*/*.json"))):
        lines.append(f"stored tasks, with their taught rows: {count:,}; `byheart task rm NAME` erases one")
    if tenant is None:
        counts = {
            "sessions": len(list(home.glob("sessions/*/*.json"))),
            "uploaded files and batches": sum(
                len(list(uploads.folder.glob("*.json"))) for uploads in UploadStore.all(home)
            ),
        }
        advice = "`byheart cache clear --tenant NAME` erases a tenant's, and `--tenant ''` the nameless one's"
        lines += [f"{things}: {count:,}; {advice}" for things, count in counts.items() if count]
    if lines:
        print("these still hold prompts or answers:", *lines, sep="\n  ")


def _show(store: DiskStore, summary: CacheSummary) -> None:
    holdings = _table("KIND", "ENTRIES", "SIZE", "PINNED")
    for kind, held in summary.holdings.items():
        holdings.add_row(kind, f"{held.entries:,}", _megabytes(held.bytes), _megabytes(held.pinned_bytes))
    tiers = _table("TIER", "HITS", "TOKENS", "TIME SAVED")
    for tier in TIERS:
        saved = savings(summary.counters, tier)
        if tier == "shared" and not saved.hits:
            continue
        tiers.add_row(tier, f"{saved.hits:,.0f}", f"{saved.tokens:,.0f}", _duration(saved.seconds))

    print(f"{store.path}: {_megabytes(summary.size)} of at most {_megabytes(summary.cap)}")
    for table in (holdings, tiers):
        if table.rows:
            print()
            Console(markup=False).print(table)


def _table(first: str, *figures: str) -> Table:
    return Table(first, *(Column(name, justify="right") for name in figures), box=None, pad_edge=False)


def _entries(summary: CacheSummary) -> int:
    return sum(held.entries for held in summary.holdings.values())


def _megabytes(size: int) -> str:
    return f"{size / 2**20:,.1f} MB"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
