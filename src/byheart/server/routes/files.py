"""/v1/files: the input and the output of batches, and users' tables and documents."""

from collections import Counter
from collections.abc import AsyncGenerator
from pathlib import PurePath

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser

from byheart.errors import RequestError
from byheart.jobs.uploads.files import Files, StoredFile
from byheart.jobs.uploads.store import storing
from byheart.protocols.batches.files import FileQuery, file_object, read_new_file
from byheart.protocols.body import Json, list_page, read_as
from byheart.protocols.errors import TooLargeError
from byheart.server.access.gate import cleanup_of, tenant_of
from byheart.server.reading import chunks_of
from byheart.server.replies import attachment
from byheart.server.service import uploads_of

MAX_FILE_MEGABYTES = 200  # as at OpenAI
MAX_ARRIVING_MEGABYTES = 1024  # of one tenant; they lie in the temporary folder, outside its quota

_arriving: Counter[str] = Counter()  # bytes, by tenant

router = APIRouter(prefix="/v1/files")


@router.post("")
async def post_file(request: Request) -> Json:
    form = await _read_form(request)
    try:
        return file_object(await run_in_threadpool(_store, Files(uploads_of(request)), form))
    finally:
        await form.close()


@router.get("")
def get_files(request: Request) -> Json:
    query = read_as(FileQuery, dict(request.query_params))
    return list_page(map(file_object, Files(uploads_of(request)).listed(query)), query.limit)


@router.get("/{id}")
def get_file(id: str, request: Request) -> Json:
    return file_object(Files(uploads_of(request)).get(id))


@router.get("/{id}/content")
def get_content(id: str, request: Request) -> Response:
    name, file = Files(uploads_of(request)).named(id)
    return attachment(cleanup_of(request).enter_context(file), id + PurePath(name).suffix)


@router.delete("/{id}")
def delete_file(id: str, request: Request) -> Json:
    Files(uploads_of(request)).delete(id)
    return {"id": id, "object": "file", "deleted": True}


async def _read_form(request: Request) -> FormData:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise RequestError("the body must be multipart/form-data, with the fields file and purpose")
    parser = MultiPartParser(request.headers, _counted(request), max_files=1, max_fields=8)
    try:
        with storing():
            return await parser.parse()
    except MultiPartException as error:
        raise RequestError(f"the body is not a valid form: {error.message}") from None


async def _counted(request: Request) -> AsyncGenerator[bytes, None]:
    tenant, size = tenant_of(request), 0
    cleanup_of(request).callback(lambda: _arriving.subtract({tenant: size}))
    async for chunk in chunks_of(request, MAX_FILE_MEGABYTES, wrapping=1 << 16):
        size += len(chunk)
        _arriving[tenant] += len(chunk)
        if _arriving[tenant] > MAX_ARRIVING_MEGABYTES << 20:
            reason = f"too many requests: your uploads under way pass {MAX_ARRIVING_MEGABYTES:,} MiB together"
            raise HTTPException(429, reason, headers={"Retry-After": "1"})
        yield chunk


def _store(files: Files, form: FormData) -> StoredFile:
    upload = form.get("file")
    if not isinstance(upload, UploadFile):
        raise RequestError("file must be a file with a name, as in curl's -F file=@NAME", param="file")
    if (size := upload.size or 0) > MAX_FILE_MEGABYTES << 20:
        raise TooLargeError("file", MAX_FILE_MEGABYTES)
    return files.upload(upload.file, size, read_new_file(form, upload.filename))
