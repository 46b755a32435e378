"""The keys that a server accepts at this moment: the one in its settings, and those in the key file."""

import hmac
import logging
import os
from collections.abc import Iterable

from byheart.config.settings import Settings
from byheart.errors import SettingsError
from byheart.server.access.keys import Key, KeyFile, hash_of

log = logging.getLogger(__name__)


class Keyring:
    def __init__(self, settings: Settings) -> None:
        if settings.no_auth and settings.api_key:
            raise SettingsError(
                f"{settings.origin('no_auth')} and {settings.origin('api_key')} contradict each other"
            )
        # It belongs to the nameless tenant, so it finds what `byheart warm` has read.
        self._own = settings.api_key and Key(
            tenant="", sha256=hash_of(os.fsencode(settings.api_key.get_secret_value()))
        )
        self._file = None if settings.no_auth else KeyFile(settings.home)
        self._version = self._file_version()
        stored = self._file.read() if self._file else None
        self._stored = {key.sha256: key for key in stored or ()}
        self._fault: str | None = None
        self._locked = bool(self._own) or stored is not None
        if stored == [] and not self._own:
            log.warning("every key was removed, so nobody can use this server until `byheart keys add`")

    @property
    def locked(self) -> bool:
        """Whether requests need a key. Once true it stays true, whatever becomes of the file."""
        self._refresh()
        return self._locked

    @property
    def has_several_tenants(self) -> bool:
        tenants = (key.tenant for key in self._stored.values())
        first = "" if self._own else next(tenants, None)
        return any(tenant != first for tenant in tenants)

    def find(self, secrets: Iterable[bytes]) -> Key | None:
        """Compares only hashes, so the time it takes says nothing about how near a guess came."""
        self._refresh()
        for sha256 in map(hash_of, secrets):
            if self._own and hmac.compare_digest(sha256, self._own.sha256):
                return self._own
            if sha256 in self._stored:
                return self._stored[sha256]
        return None

    def _refresh(self) -> None:
        version = self._file_version()
        if self._file is None or (version == self._version and not self._fault):
            return
        self._version, self._locked, self._stored = version, True, {}
        try:
            self._stored = {key.sha256: key for key in self._file.read() or ()}
            self._fault = None
        except SettingsError as error:  # it may pass, as a lack of file descriptors does
            if str(error) != self._fault:
                log.error("%s; its keys are refused until it can be read", error)
            self._fault = str(error)

    def _file_version(self) -> tuple[int, ...] | None:
        if self._file is None:
            return None
        try:
            status = self._file.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_ctime_ns
