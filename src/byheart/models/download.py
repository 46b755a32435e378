"""Downloading a model from Hugging Face, once it is known to run here and to fit on the disk."""

import errno
import shutil
import sys
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout
from huggingface_hub import ModelInfo, constants, errors, hf_raise_for_status
from huggingface_hub.utils import build_hf_headers, http_backoff, httpx  # type: ignore[attr-defined]
from rich.filesize import decimal

from byheart.errors import ModelError
from byheart.models.default_quant import note_default_quant
from byheart.models.files import POOLING_FILE, SETTINGS_FILES
from byheart.models.repository import Preflight, Preview, Repository, repository_folder
from byheart.models.transfer import FileDownload

HEADER_BYTES = 24 * 2**20  # of a GGUF; the largest vocabularies take 16 MB


def download(repository_id: str, quant: str | None, home: Path, preflight: Preflight) -> Repository:
    """Makes the files that `Repository.choose(quant)` names present."""
    folder = repository_folder(repository_id, home.absolute())
    try:
        info = _model_info(repository_id)
        repository = Repository(repository_id, tuple(file.rfilename for file in info.siblings or ()), folder)
        files = repository.choose(quant)
        transfers = [
            FileDownload(repository_id, file, info.sha, repository.local_path(file)) for file in files
        ]
        weights = [transfer for transfer in transfers if transfer.file not in SETTINGS_FILES]
        preview = Preview(repository_id, weights[0].path.name, quant, sum(each.size or 0 for each in weights))
        preview = preview._replace(is_pooled=POOLING_FILE in files)
        copy_bytes = preflight(preview)

        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(repository):
            note_default_quant(repository_id, home)
            # A model counts as present once all its files are, so stale ones go before any arrives.
            for transfer in transfers:
                transfer.remove_stale()
            repository.remember()
            if all(transfer.path.exists() for transfer in transfers):
                return repository
            # Whether a copy is needed is known only from the header, which has to fit first.
            if _bytes_left(transfers) > shutil.disk_usage(folder).free:
                raise _too_little_room(repository, transfers, copy_bytes)
            print(f"Downloading {repository.id} ({decimal(_bytes_left(transfers))})", file=sys.stderr)
            copy_bytes = preflight(preview._replace(header=_fetch_header(transfers)))
            if _bytes_left(transfers) + copy_bytes > shutil.disk_usage(folder).free:
                raise _too_little_room(repository, transfers, copy_bytes)
            for transfer in transfers:
                transfer.fetch()
    except (OSError, httpx.HTTPError, errors.HFValidationError) as error:
        raise ModelError(f"cannot download {repository_id}: {_cause(error, folder)}") from error
    return repository


def _model_info(repository_id: str) -> ModelInfo:
    """`HfApi.model_info` gives up at the first 429."""
    response = http_backoff(
        "GET",
        f"{constants.ENDPOINT}/api/models/{repository_id}",
        headers=build_hf_headers(),
        timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT,
        retry_on_exceptions=(),  # a machine with no network should hear so at once
    )
    hf_raise_for_status(response)
    try:
        return ModelInfo(**response.json())  # type: ignore[no-untyped-call]
    except (ValueError, TypeError, KeyError):
        raise ModelError(
            f"cannot download {repository_id}: {constants.ENDPOINT} sent no list of files"
        ) from None


def _fetch_header(transfers: list[FileDownload]) -> Path | None:
    """What describes the weights: config.json, or the start of a GGUF that is worth stopping for."""
    first = transfers[0]
    if first.file == "config.json":
        first.fetch()
    elif (
        not first.path.exists()
        and first.can_resume
        and sum(each.size or 0 for each in transfers) > HEADER_BYTES
    ):
        first.fetch_start(HEADER_BYTES)
        return first.partial
    return first.path if first.path.exists() else None


def _bytes_left(transfers: list[FileDownload]) -> int:
    return sum(transfer.bytes_left for transfer in transfers)


def _too_little_room(repository: Repository, transfers: list[FileDownload], copy_bytes: int) -> ModelError:
    needed, free = _bytes_left(transfers) + copy_bytes, shutil.disk_usage(repository.folder).free
    copy = f", {decimal(copy_bytes)} of it for the prepared copy" if copy_bytes else ""
    return ModelError(
        f"{repository.id} needs {decimal(needed)} in {repository.folder}{copy}, but only {decimal(free)} "
        "is free; make room or set BYHEART_HOME"
    )


def _locked(repository: Repository) -> AbstractContextManager[object]:
    lock = FileLock(repository.folder / ".lock")
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another download of {repository.id}", file=sys.stderr)
        return lock.acquire()


def _cause(error: Exception, folder: Path) -> str:
    match error:
        case errors.GatedRepoError():
            return "it is gated; accept its terms on Hugging Face and set HF_TOKEN"
        case errors.RepositoryNotFoundError():
            return "there is no such repository or local folder (a private repository needs HF_TOKEN)"
        case errors.HfHubHTTPError(response=response):
            return f"the server answered {response.status_code} {response.reason_phrase}"
        case errors.OfflineModeIsEnabled():
            return "it is not on this machine, and HF_HUB_OFFLINE is set"
        case httpx.HTTPError():
            return f"the connection to {constants.ENDPOINT} failed ({error}); run again to resume"
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return f"the disk that holds {folder} is full; make room and run again to resume"
        case OSError(strerror=str(reason)):
            return f"{error.filename or folder}: {reason}"
    return str(error).partition("\n")[0]
