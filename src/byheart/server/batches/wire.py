"""What the routes of files and of batches have in common."""

import itertools
from collections.abc import Iterable
from typing import Literal

from fastapi import Request
from pydantic import BaseModel, Field

from byheart.errors import RequestError
from byheart.server.batches.lines import Json
from byheart.server.batches.shelf import Record, Shelf
from byheart.server.service import service_of, tenant_of


class Expiry(BaseModel):
    anchor: Literal["created_at"]
    seconds: int = Field(ge=3600, le=30 * 24 * 3600)


def shelf_of(request: Request) -> Shelf:
    settings = service_of(request).settings
    return Shelf.of(settings.home, tenant_of(request), settings.max_files_mb)


def ids_after(shelf: Shelf, kind: type[Record], after: str | None, *, ascending: bool = False) -> list[str]:
    """`after` may have been deleted, as it is by a client that deletes while it lists."""
    if after and not kind.is_id(after):
        raise RequestError(f"after must be the id of a {kind.noun}", param="after")
    ids = shelf.ids(kind)
    if ascending:
        return [id for id in ids if not after or id > after]
    return [id for id in reversed(ids) if not after or id < after]


def page(objects: Iterable[Json], limit: int) -> Json:
    found = list(itertools.islice(objects, limit + 1))
    data = found[:limit]
    return {
        "object": "list",
        "data": data,
        "first_id": data[0]["id"] if data else None,
        "last_id": data[-1]["id"] if data else None,
        "has_more": len(found) > limit,
    }
