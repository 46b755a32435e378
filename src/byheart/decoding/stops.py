"""Finds stop strings in text that arrives in pieces."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence


class StopMatcher:
    """Passes text on up to the first stop string, holding back only what may yet become one."""

    def __init__(self, stops: Iterable[str]) -> None:
        self.found: str | None = None
        self._stops = sorted({stop for stop in stops if stop})
        self._initials = frozenset(stop[0] for stop in self._stops)
        self._held = ""

    def add(self, text: str) -> str:
        """The text that is now known to come before any stop string."""
        if self.found:
            return ""
        if not self._held and self._initials.isdisjoint(text):
            return text

        text = self._held + text
        if matches := [(text.index(stop), stop) for stop in self._stops if stop in text]:
            start, self.found = min(matches)
            self._held = ""
            return text[:start]
        safe = safe_length(text, self._stops)
        self._held = text[safe:]
        return text[:safe]

    def finish(self) -> str:
        """What was held back for a stop string that never came."""
        held, self._held = self._held, ""
        return held


def safe_length(text: str, stops: Sequence[str]) -> int:
    """Where the end of the text may be the start of one of the stops, which are sorted."""
    for start in range(max(0, len(text) - max(map(len, stops), default=0)), len(text)):
        # In sorted order, the strings that begin with `tail` come right after it.
        index = bisect_left(stops, tail := text[start:])
        if index < len(stops) and stops[index].startswith(tail):
            return start
    return len(text)
