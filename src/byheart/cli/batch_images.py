"""The images of `byheart batch`: in columns that are named, or as its whole input."""

from collections.abc import Sequence
from pathlib import Path

from byheart.config.settings import Settings
from byheart.media.parts import media_kind_of
from byheart.tables.folder import list_files, report_unread
from byheart.tables.table import Table, table_of
from byheart.tasks.images import ImageColumns

FILE_COLUMN = "file"


def find_images(
    source: str, names: Sequence[str], settings: Settings
) -> tuple[ImageColumns | None, Table | None]:
    """A job's image columns, if it has any, and its table, if the source is an image or a folder of them."""
    path = Path(source).absolute()
    if (settings.mmproj and path.is_dir()) and (table := _images_in(Path(source))):
        return ImageColumns(tuple(names or [FILE_COLUMN]), path), table
    if settings.mmproj and path.is_file() and media_kind_of(path):
        table = table_of(source, [{FILE_COLUMN: path.name}])
        return ImageColumns(tuple(names or [FILE_COLUMN]), path.parent), table
    return ImageColumns(tuple(names), Path.cwd() if source == "-" else path.parent) if names else None, None


def _images_in(folder: Path) -> Table | None:
    """A row for each image or video, at any depth, or None if there is none."""
    files = list_files(folder)
    media = [path for path in files if media_kind_of(path)]
    if not media:
        return None
    report_unread([path for path in files if not media_kind_of(path)], folder, "images and videos")
    return table_of(str(folder), ({FILE_COLUMN: path.relative_to(folder).as_posix()} for path in media))
