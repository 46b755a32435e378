"""/v1/tables"""

from contextlib import closing
from itertools import islice

from fastapi import APIRouter, Request, Response

from byheart.jobs.uploads.tables import StoredTable, Tables
from byheart.protocols.body import Json, read_as
from byheart.protocols.extensions.table_jobs import PREVIEW_ROWS, preview
from byheart.protocols.extensions.tasks import NewTable
from byheart.server.answering import on_a_thread
from byheart.server.reading import read_body
from byheart.server.replies import rows_response
from byheart.server.service import settings_of, uploads_of

router = APIRouter(prefix="/v1/tables")


@router.post("")
async def post_table(request: Request) -> Response:
    fields, tables = read_as(NewTable, await read_body(request)), Tables(uploads_of(request))
    return await on_a_thread(request, lambda: _described(tables, tables.create(fields, settings_of(request))))


@router.get("/{id}")
def get_table(id: str, request: Request) -> Response:
    tables = Tables(uploads_of(request))
    return _described(tables, tables.get(id))


@router.delete("/{id}")
def delete_table(id: str, request: Request) -> Json:
    uploads_of(request).delete(StoredTable, id)
    return {"id": id, "object": "table", "deleted": True}


def _described(tables: Tables, table: StoredTable) -> Response:
    with closing(tables.open(table)) as rows:
        first = list(map(preview, islice(rows, PREVIEW_ROWS)))
    fields = table.model_dump(exclude={"format", "output_format"})
    return rows_response({"object": "table", **fields, "format": table.output_format, "rows": first})
