"""The images and videos that a command is given."""

from collections.abc import Sequence
from pathlib import Path

from byheart.config.settings import Settings
from byheart.media.parts import MediaPart, file_part


def read_media(images: Sequence[Path], videos: Sequence[Path], settings: Settings) -> list[MediaPart]:
    """Among `images`, a file's name may say that it is a video. A GIF can be either."""
    if images or videos:
        from byheart.media.vision import require_projector  # slow to import

        require_projector(settings)
    return [*map(file_part, images), *(file_part(path, "video") for path in videos)]
