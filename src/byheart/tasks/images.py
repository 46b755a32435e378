"""Images and videos in a table's cells."""

import base64
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from byheart.errors import RequestError
from byheart.media.parts import MediaPart, file_part, media_kind_of
from byheart.store.protocol import digest
from byheart.tables.table import Row, cell_text, fold, match_column

_URL = re.compile(r"data:|https?://", re.IGNORECASE)


@dataclass(frozen=True)
class ImageColumns:
    """A cell holds a path, a URL, or a file's bytes."""

    names: tuple[str, ...]
    folder: Path | None = None  # where relative paths start; without it, no path is read

    def cells(self, row: Row) -> dict[str, str]:
        """For a row's question. A file is there by its content too, so an edited one is read again."""
        columns = [match_column(list(row), name) for name in self.names]
        cells = ["" if column is None else self._cell(row[column]) for column in columns]
        if not any(cells):  # the model would make one up
            raise RequestError(f"the row has no image in {', '.join(self.names)}")
        return {_key(name): cell for name, cell in zip(self.names, cells, strict=True)}

    def has(self, name: str) -> bool:
        return fold(name) in map(fold, self.names)

    def parts(self, cells: Mapping[str, str], names: Iterable[str]) -> list[MediaPart]:
        return [_part(cell, name) for name in names if (cell := cells[_key(name)])]

    def _cell(self, value: object) -> str:
        match value:
            case bytes(data) | {"bytes": bytes(data)}:  # the second is how Hugging Face's Parquet has it
                return f"data:;base64,{base64.b64encode(data).decode()}"
            case {"path": str(name)}:
                value = name
        text = cell_text(value).strip()
        if not text or _URL.match(text):
            return text
        if self.folder is None:
            raise RequestError("an image must be a URL, such as a data: URL; a server reads no path")
        # Windows copies a path with quotes around it.
        path = self.folder / text.strip('"')
        if "\\" in text and not os.path.lexists(path):
            path = self.folder / text.strip('"').replace("\\", "/")
        return _fingerprinted(file_part(path))


def _key(column: str) -> str:
    """No field of a prompt has braces in its name."""
    return f"{{{fold(column)}}}"


def _fingerprinted(part: MediaPart) -> str:
    return f"{digest(part.url).hex()} {part.origin}"


def _part(cell: str, column: str) -> MediaPart:
    if _URL.match(cell):
        is_video = (
            cell.startswith("data:video/") or media_kind_of(Path(cell[:2000].partition("?")[0])) == "video"
        )
        return MediaPart("video" if is_video else "image", cell, origin=column)
    part = file_part(Path(cell.partition(" ")[2]))
    if _fingerprinted(part) != cell:
        raise RequestError(f"{part.origin} changed while the job ran")
    return part
