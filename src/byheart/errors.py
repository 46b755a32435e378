"""Errors that a user can act on. Each message is one line that names the cause."""

import errno
import os

_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS, errno.ENOSPC, errno.EDQUOT)
# How the loader of libraries, native extensions and threading say so, with no errno.
_SHORTAGE_TEXTS = (*map(os.strerror, _SHORTAGES), "can't start new thread")


class ByheartError(Exception):
    """The base of every error that byheart raises on purpose."""


class SettingsError(ByheartError):
    """A setting is invalid, or asks for more than this machine has."""


class ModelError(ByheartError):
    """A model cannot be found, downloaded, read or run."""


class RequestError(ByheartError):
    """A request cannot be answered as it stands. `param` names the field at fault."""

    def __init__(self, message: str, *, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.param = param
        self.code = code


class EngineError(ByheartError):
    """The engine has stopped, so the request was not answered."""


def shortage_behind(error: BaseException | None) -> str | None:
    """What the machine ran out of, if that led to the error. The same work may then succeed later."""
    while error is not None:
        if isinstance(error, MemoryError):
            return os.strerror(errno.ENOMEM)
        if isinstance(error, OSError) and error.errno in _SHORTAGES:
            return os.strerror(error.errno)
        texts = (text for text in _SHORTAGE_TEXTS if text in str(error))
        if isinstance(error, ImportError | RuntimeError) and (text := next(texts, None)):
            return text
        error = error.__cause__ or error.__context__
    return None
