"""OpenAI's lists, which come in pages."""

import itertools
from collections.abc import Iterable

from byheart.protocols.body import Json


def list_page(objects: Iterable[Json], limit: int) -> Json:
    found = list(itertools.islice(objects, limit + 1))
    data = found[:limit]
    return {
        "object": "list",
        "data": data,
        "first_id": data[0]["id"] if data else None,
        "last_id": data[-1]["id"] if data else None,
        "has_more": len(found) > limit,
    }
