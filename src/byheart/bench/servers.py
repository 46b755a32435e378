"""The servers that jobs are sent to: started afresh by a command, or already running at a URL."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from byheart.bench.commands import (
    PeerError,
    exit_error,
    fill_placeholders,
    publishable,
    running,
    split_command,
    split_name,
)
from byheart.bench.receipt import OURS
from byheart.bench.replay import ApiClient
from byheart.errors import SettingsError

_STARTING_SECONDS = 900
_USERS_DATA = {"cache", "sessions", "batches", "keys.json"}  # in the home


@dataclass(frozen=True)
class ServerArguments:
    """What a server is started for."""

    model: str | None
    threads: int
    clients: int
    state: Path  # an empty folder


@dataclass(frozen=True)
class RunningServer:
    name: str
    endpoint: ApiClient
    command = "(already running)"

    @contextmanager
    def ready(self, arguments: ServerArguments) -> Iterator[ApiClient]:
        yield _with_model(self.endpoint)


class StartedServer:
    def __init__(self, name: str, words: list[str]) -> None:
        self.name, self.words = name, words
        self.command = publishable(words)

    def environment(self, state: Path) -> dict[str, str]:
        return dict(os.environ)

    @contextmanager
    def ready(self, arguments: ServerArguments) -> Iterator[ApiClient]:
        port = _free_port()
        endpoint = ApiClient(f"http://127.0.0.1:{port}", model="")
        words = fill_placeholders(self.words, vars(arguments) | {"port": port})
        with (
            tempfile.TemporaryFile("a+", errors="replace") as log,
            running(
                words, env=self.environment(arguments.state), stdout=log, stderr=subprocess.STDOUT
            ) as process,
        ):
            deadline = time.monotonic() + _STARTING_SECONDS
            while not _is_up(endpoint):
                if (status := process.poll()) is not None:
                    log.seek(0)
                    raise exit_error(status, log.readlines())
                if time.monotonic() > deadline:
                    raise PeerError(f"it did not answer on its port within {_STARTING_SECONDS} s")
                time.sleep(0.1)
            yield _with_model(endpoint)


class OwnServer(StartedServer):
    """`byheart serve`, with the user's models and engine settings, but none of their data or defaults."""

    def __init__(self, model: str, home: Path, settings: Mapping[str, str]) -> None:
        super().__init__(OURS, [sys.executable, "-m", "byheart", "serve", model, "--port", "{port}"])
        self.command = publishable(self.words[2:])
        self.home, self.settings = home, settings

    def environment(self, state: Path) -> dict[str, str]:
        for entry in self.home.absolute().iterdir():
            if entry.name not in _USERS_DATA and not (state / entry.name).is_symlink():
                (state / entry.name).symlink_to(entry)
        inherited = {
            name: value for name, value in os.environ.items() if not name.upper().startswith("BYHEART_")
        }
        settings = {**self.settings, "home": str(state)}
        return inherited | {f"BYHEART_{name.upper()}": value for name, value in settings.items()}


Server = RunningServer | StartedServer


def parse_server(argument: str, key: str | None) -> Server:
    """NAME=COMMAND, or NAME=URL with an optional #MODEL. Only a URL gets the key."""
    name, target = split_name("--server", argument)
    if target.lower().startswith(("http://", "https://")):
        return RunningServer(name, _parse_url(name, target, key))
    if "{port}" not in target:
        raise SettingsError(f"{name} is neither an http:// URL nor a command with {{port}} in it")
    return StartedServer(name, split_command(name, target))


def _parse_url(name: str, target: str, key: str | None) -> ApiClient:
    try:
        url = urlsplit(target)
        if not url.hostname or url.port == 0 or url.username or url.query:
            raise ValueError("it takes a host, a port and a path; give a key with --api-key")
    except ValueError as error:
        raise SettingsError(f"cannot use the URL of {name}: {error}") from None
    path = url.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/v1")
    return ApiClient(f"{url.scheme}://{url.netloc}{path}", unquote(url.fragment), key)


def _with_model(endpoint: ApiClient) -> ApiClient:
    return replace(endpoint, model=endpoint.model or endpoint.first_model())


def _is_up(endpoint: ApiClient) -> bool:
    """llama.cpp's servers answer 503 while they load. One that has no such route answers 404."""
    try:
        with endpoint.request("/health") as response:
            return response.status != 503
    except PeerError:
        return False


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
