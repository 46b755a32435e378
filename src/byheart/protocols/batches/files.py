"""The wire format of /v1/files."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, Field

from byheart.protocols.body import Json, read_as

Purpose = Literal["batch", "batch_output", "user_data"]


class Expiry(BaseModel):
    anchor: Literal["created_at"]
    seconds: int = Field(ge=3600, le=30 * 24 * 3600)


class NewFile(BaseModel):
    purpose: Literal["batch", "user_data"]
    filename: str = Field(max_length=255)
    expires_after: Expiry | None


class FileQuery(BaseModel):
    purpose: str | None = None
    limit: int = Field(default=10_000, ge=1, le=10_000)
    order: Literal["asc", "desc"] = "desc"
    after: str | None = None


class FileInfo(BaseModel):
    """What clients are told of a file."""

    id: str
    created_at: int
    filename: str
    purpose: Purpose
    bytes: int
    expires_at: int | None


def read_new_file(form: Mapping[str, object], filename: str | None) -> NewFile:
    expiry = {name: form[key] for name in Expiry.model_fields if (key := f"expires_after[{name}]") in form}
    return read_as(NewFile, {**form, "filename": filename, "expires_after": expiry or None})


def file_object(file: FileInfo) -> Json:
    return file.model_dump(include=set(FileInfo.model_fields)) | {"object": "file", "status": "processed"}
