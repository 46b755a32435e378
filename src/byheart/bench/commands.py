"""Other programs' command lines: read from a flag, filled in, and made fit to publish."""

import os
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from byheart.errors import ByheartError, SettingsError

_SECRET = re.compile(r"(key|token|password|secret)$", re.IGNORECASE)
_STOPPING_SECONDS = 10


class PeerError(ByheartError):
    """A program or a server failed while it was measured."""


def split_name(flag: str, argument: str) -> tuple[str, str]:
    found = re.fullmatch(r"(\w[\w .+-]*)=(.*\S.*)", argument.strip(), re.DOTALL)
    if not found or " -" in found[1]:  # then the = is a flag's
        raise SettingsError(f"{flag} needs a name first, as in {flag} 'llama.cpp=COMMAND'")
    return found[1].strip(), found[2].strip()


def split_command(name: str, command: str) -> list[str]:
    """Quotes work as in a shell, and so does a leading ~. No shell runs it."""
    try:
        words = [os.path.expanduser(word) for word in shlex.split(command)]  # noqa: PTH111 (not all are paths)
    except ValueError as error:
        raise SettingsError(f"cannot read the command for {name}: {error}") from None
    if not shutil.which(words[0]):
        raise SettingsError(f"cannot run {name}: there is no program {words[0]}")
    return words


def fill_placeholders(words: Sequence[str], values: Mapping[str, object]) -> list[str]:
    """Replaces {name}. Other braces stay, since an argument may be JSON."""
    return [re.sub(r"\{(\w+)\}", lambda found: str(values.get(found[1], found[0])), word) for word in words]


def publishable(words: Sequence[str]) -> str:
    """With no secret, and with only the last part of each path."""
    shown = []
    for before, word in zip(["", *words], words, strict=False):
        name, equals, _ = word.partition("=")
        if before.startswith("-") and "=" not in before and _SECRET.search(before):
            word = "SECRET"
        elif equals and _SECRET.search(name):
            word = f"{name}=SECRET"
        elif os.path.lexists(word):  # it may have spaces
            word = os.path.basename(word.rstrip("/"))  # noqa: PTH119 (keeps "." as it is)
        word = without_paths(word)
        shown.append(word if re.fullmatch(r"[\w{}=:,./+@%-]+", word) else shlex.quote(word))
    return " ".join(shown)


def without_paths(text: str) -> str:
    """Also takes the user and the password out of a URL."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(r"(?<![\w}/.~-])(?:~|\.\.?)?/(?!/)(?:[^\s/'\",:]+/)*", "", text)


@contextmanager
def running(words: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """Ends the program afterwards, and all that it started: a leftover would slow the next turn."""
    options |= {"stdin": subprocess.DEVNULL, "text": True, "errors": "replace", "process_group": 0}
    with subprocess.Popen(words, **options) as process:
        try:
            yield process
        finally:
            try:
                _signal_group(process.pid, signal.SIGTERM)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_STOPPING_SECONDS)
            finally:
                _signal_group(process.pid, signal.SIGKILL)


def exit_error(status: int, lines: Sequence[str]) -> PeerError:
    last = [line.strip() for line in lines if line.strip()][-3:]
    return PeerError(f"it ended with status {status}: {' / '.join(last)[-400:] or 'no message'}")


def _signal_group(leader: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, number)
