"""/v1/files: the input and the output of batches."""

import os
from collections import Counter
from collections.abc import AsyncGenerator, Iterator
from typing import BinaryIO, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, TypeAdapter
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser

from byheart.chat.validation import validate
from byheart.errors import RequestError
from byheart.server.access.gate import visit_of
from byheart.server.batches.files import File, Files
from byheart.server.batches.lines import Json
from byheart.server.batches.shelf import storing
from byheart.server.batches.wire import Expiry, ids_after, page, shelf_of
from byheart.server.reading import chunks_of

MAX_FILE_MEGABYTES = 200  # as at OpenAI
MAX_ARRIVING_MEGABYTES = 1024  # of one tenant; they lie in the temporary folder, outside its quota

_arriving: Counter[str] = Counter()  # bytes, by tenant

router = APIRouter(prefix="/v1/files")


class _Upload(BaseModel):
    purpose: Literal["batch"]
    filename: str = Field(max_length=255)
    expires_after: Expiry | None


class _Query(BaseModel):
    purpose: str | None = None
    limit: int = Field(default=10_000, ge=1, le=10_000)
    order: Literal["asc", "desc"] = "desc"
    after: str | None = None


_UPLOAD = TypeAdapter(_Upload)
_QUERY = TypeAdapter(_Query)


@router.post("")
async def create(request: Request) -> Json:
    form = await _read_form(request)
    try:
        return _shown(await run_in_threadpool(_store, Files(shelf_of(request)), form))
    finally:
        await form.close()


@router.get("")
def list_all(request: Request) -> Json:
    query, shelf = validate(_QUERY, dict(request.query_params)), shelf_of(request)
    files = shelf.readable(File, ids_after(shelf, File, query.after, ascending=query.order == "asc"))
    wanted = (file for file in files if query.purpose in (None, file.purpose) and not file.has_expired)
    return page(map(_shown, wanted), query.limit)


@router.get("/{id}")
def get(id: str, request: Request) -> Json:
    return _shown(Files(shelf_of(request)).get(id))


@router.get("/{id}/content")
def content(id: str, request: Request) -> Response:
    file = visit_of(request).held.enter_context(Files(shelf_of(request)).open(id))
    headers = {
        "Content-Length": str(os.fstat(file.fileno()).st_size),
        "Content-Disposition": f'attachment; filename="{id}.jsonl"',  # never a page, whatever it holds
        "X-Content-Type-Options": "nosniff",
    }
    return StreamingResponse(_blocks(file), headers=headers, media_type="application/octet-stream")


@router.delete("/{id}")
def delete(id: str, request: Request) -> Json:
    Files(shelf_of(request)).delete(id)
    return {"id": id, "object": "file", "deleted": True}


async def _read_form(request: Request) -> FormData:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise RequestError("the body must be multipart/form-data, with the fields file and purpose")
    try:
        with storing():
            return await MultiPartParser(
                request.headers, _counted(request), max_files=1, max_fields=8
            ).parse()
    except MultiPartException as error:
        raise RequestError(f"the body is not a valid form: {error.message}") from None


async def _counted(request: Request) -> AsyncGenerator[bytes, None]:
    visit, size = visit_of(request), 0
    visit.held.callback(lambda: _arriving.subtract({visit.tenant: size}))
    async for chunk in chunks_of(request, MAX_FILE_MEGABYTES, wrapping=1 << 16):
        size += len(chunk)
        _arriving[visit.tenant] += len(chunk)
        if _arriving[visit.tenant] > MAX_ARRIVING_MEGABYTES << 20:
            reason = f"too many requests: your uploads under way pass {MAX_ARRIVING_MEGABYTES:,} MiB together"
            raise HTTPException(429, reason, headers={"Retry-After": "1"})
        yield chunk


def _store(files: Files, form: FormData) -> File:
    upload = form.get("file")
    if not isinstance(upload, UploadFile):
        raise RequestError("file must be a file with a name, as in curl's -F file=@NAME", param="file")
    if (size := upload.size or 0) > MAX_FILE_MEGABYTES << 20:
        raise HTTPException(413, f"the file is larger than the limit of {MAX_FILE_MEGABYTES} MiB")
    expiry = {name: form[key] for name in Expiry.model_fields if (key := f"expires_after[{name}]") in form}
    fields = validate(_UPLOAD, {**form, "filename": upload.filename, "expires_after": expiry or None})
    lifetime = fields.expires_after.seconds if fields.expires_after else None
    return files.upload(upload.file, size, fields.filename, lifetime)


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    while block := file.read(1 << 18):
        yield block


def _shown(file: File) -> Json:
    return file.model_dump(exclude={"format"}) | {"object": "file", "status": "processed"}
