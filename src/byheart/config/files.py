"""Settings from files: byheart's TOML, Reame's INI, and a file that holds the API key."""

import difflib
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from byheart.config.reame import read_reame
from byheart.errors import SettingsError

MAX_FILE_BYTES = 1 << 20


class Given(NamedTuple):
    """A setting's value before it is checked, and where the user wrote it."""

    value: Any
    origin: str


def read_config(path: Path, names: Collection[str]) -> dict[str, Given]:
    """A file whose name ends in .toml may set any of `names`. Any other is taken to be Reame's."""
    text = read_settings_file(path)
    if path.suffix.lower() != ".toml":
        return {name: Given(value, f"{key} in {path}") for name, key, value in read_reame(text, path)}
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from None
    for key, value in table.items():
        if isinstance(value, dict):
            raise SettingsError(f"{path} has the table {key!r}, but settings go at the top, in no table")
        if key not in names:
            close = difflib.get_close_matches(key.lower(), names, n=1)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise SettingsError(f"{path}: there is no setting named {key!r}{hint}")
    return {key: Given(value, f"{key} in {path}") for key, value in table.items()}


def read_settings_file(path: Path) -> str:
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise SettingsError(f"{path} is larger than 1 MiB, so it is no file of settings")
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path} is not UTF-8, at byte {error.start}") from None
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    except (RuntimeError, ValueError) as error:  # an unknown ~user, or a NUL
        raise SettingsError(f"cannot read {str(path)!r}: {error}") from None
