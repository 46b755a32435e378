"""Uploaded files that have been read as a table, once for all the previews and jobs that follow."""

import time
from collections.abc import Sequence
from pathlib import PurePath

from byheart.config.settings import Settings
from byheart.decoding.abandonment import Turns
from byheart.errors import RequestError
from byheart.jobs.uploads.files import Files, content_name
from byheart.jobs.uploads.store import UploadRecord, UploadStore
from byheart.media.readers import run_reader, store_for_scans
from byheart.protocols.extensions.table_jobs import TableInfo
from byheart.protocols.extensions.tasks import NewTable
from byheart.tables import table_process
from byheart.tables.documents import WORKBOOK_SUFFIXES
from byheart.tables.stored_rows import StoredRows

MAX_MEGABYTES = 1024
MAX_SECONDS = 600.0  # to read one

# Apart from those of chats' files, which should not wait for minutes behind a table.
_READERS, _READERS_OF_TENANT = Turns(2), Turns(1)
_LIFETIME_SECONDS = 24 * 3600
_FORMATS = dict.fromkeys(WORKBOOK_SUFFIXES, "xlsx") | {".tsv": "tsv", ".tab": "tsv"}
_FORMATS |= dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl") | dict.fromkeys(
    (".parquet", ".pq"), "parquet"
)


class StoredTable(UploadRecord, TableInfo):
    noun = "table"
    prefix = "table_"

    row_count: int
    expires_at: int


class Tables:
    def __init__(self, store: UploadStore) -> None:
        self._store = store

    def get(self, id: str) -> StoredTable:
        table = self._store.get(StoredTable, id)
        if table.expires_at <= time.time():
            raise StoredTable.missing(id)
        return table

    def open(self, table: StoredTable) -> StoredRows:
        return StoredRows(self._store.folder / f"{table.id}.rows")

    def create(self, fields: NewTable, settings: Settings, wanted: Sequence[str] = ()) -> StoredTable:
        """`wanted` names columns that it should have, which tell its header from a title."""
        files = [Files(self._store).get(id) for id in fields.files]
        name = f"{len(files):,} documents" if files[1:] else files[0].filename
        id, folder, now = StoredTable.new_id(), self._store.folder, int(time.time())
        job = table_process.Job(
            [(folder / content_name(file.id), file.filename) for file in files],
            folder / f"{id}.rows",
            name,
            fields.sheet,
            fields.encoding,
            list(wanted),
            min(MAX_MEGABYTES, settings.max_files_mb),
            MAX_SECONDS,
            settings.tenant,
            store_for_scans(settings),
        )
        with self._store.adding(id):
            self._store.make_room(job.target.name)
            try:
                with _READERS_OF_TENANT.of(settings.tenant), _READERS.of(None):
                    found = run_reader(table_process, job)
            except TimeoutError:
                raise RequestError(
                    f"{name} was not read within the limit of {MAX_SECONDS:g} seconds; send it in parts",
                    code="read_timeout",
                ) from None
            table = StoredTable(
                id=id,
                created_at=now,
                expires_at=now + _LIFETIME_SECONDS,
                name=name,
                output_format=_FORMATS.get(PurePath(name).suffix.lower(), "csv"),
                **found,
            )
            with self._store.changing():
                self._store.check_room()
                self._store.put(table)
        return table

    def delete_expired(self) -> None:
        for table in self._store.listed(StoredTable):
            if table.expires_at <= time.time():
                self._store.remove(table.id)
