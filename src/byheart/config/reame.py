"""Reame's INI file, so that its users can keep theirs."""

import configparser
import logging
from collections.abc import Iterator
from pathlib import Path

from byheart.errors import SettingsError

log = logging.getLogger(__name__)

# Keys whose values carry over as they are.
_SETTINGS = {
    "model.context_length": "ctx_size",
    "model.threads": "threads",
    "memory.use_mlock": "mlock",
    "memory.kv_cache_type": "kv_type",
    "speculative.enabled": "speculation",
    "speculative.draft_model_path": "draft_model",
    "speculative.draft_tokens": "draft_max",
    "cache.max_size_mb": "cache_size_mb",
    "server.host": "host",
    "server.port": "port",
    "server.parallel": "parallel",
    "server.api_key": "api_key",
    "server.model_id": "alias",
    "server.max_concurrent_requests": "max_queue",
    "server.max_request_size_mb": "max_body_mb",
}


def read_reame(text: str, path: Path) -> Iterator[tuple[str, str, object]]:
    """Each setting's name, the key that gives it, and its value. Keys that give none get one warning."""
    values = _parse(text, path)

    def is_on(key: str) -> bool:
        if (state := configparser.ConfigParser.BOOLEAN_STATES.get(values[key].lower())) is None:
            raise SettingsError(f"{key} in {path} cannot be {values[key]!r}: it must be true or false")
        return state

    mode = values.pop("speculative.mode", "") or "model"
    if mode not in ("model", "lookup"):
        raise SettingsError(f"speculative.mode in {path} cannot be {mode!r}: it must be model or lookup")
    if mode == "lookup":
        values.pop("speculative.draft_model_path", None)

    ignored: list[str] = []
    for key, value in values.items():
        match key:
            case "cache.directory" if not value:
                log.warning("%s: an empty cache.directory leaves the disk cache on; see --no-cache", path)
            case "cache.max_size_mb" if value == "0":  # no limit, which byheart never allows
                ignored.append(key)
            case _ if not value:
                pass
            case _ if key in _SETTINGS:
                yield _SETTINGS[key], key, value
            case "model.path":
                yield "model", key, [value]
            case "cache.directory":  # Reame's own files are there, and are not ours to evict
                yield "cache_dir", key, Path(value)
            case "server.enable_cors":
                if is_on(key) and not values.get("server.api_key"):
                    log.warning("%s: with %s, any web page can use the server unless it has a key", path, key)
                yield "cors_origins", key, ["*"] if is_on(key) else []
            case "memory.use_mmap" if is_on(key):
                pass  # weights are always mapped
            case _:
                ignored.append(key)
    if ignored:
        log.warning("%s: ignoring what has no meaning in byheart: %s", path, ", ".join(map(repr, ignored)))


def _parse(text: str, path: Path) -> dict[str, str]:
    """By section.key. Errors give a line's number and never its text, which may hold the API key."""
    # As in Reame: no line continues another, % is plain, the last of two keys wins, and [DEFAULT] is
    # a section like any other.
    parser = configparser.ConfigParser(delimiters="=", interpolation=None, strict=False, default_section="")
    try:
        parser.read_file(line.strip() for line in text.splitlines())
    except configparser.MissingSectionHeaderError as error:
        raise SettingsError(
            f"{path}, line {error.lineno}: expected a [section] of Reame's; a TOML file's name ends in .toml"
        ) from None
    except configparser.ParsingError as error:
        raise SettingsError(f"{path}, line {error.errors[0][0]}: expected key = value") from None
    return {
        f"{section.strip().lower()}.{key}": value
        for section in parser.sections()
        for key, value in parser.items(section)
    }
