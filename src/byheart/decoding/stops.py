"""Finds stop strings in text that arrives in pieces."""

from bisect import bisect_left
from collections.abc import Iterable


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
        safe = self._safe_length(text)
        self._held = text[safe:]
        return text[:safe]

    def finish(self) -> str:
        """What was held back for a stop string that never came."""
        held, self._held = self._held, ""
        return held

    def _safe_length(self, text: str) -> int:
        for start, character in enumerate(text):
            if character in self._initials and self._begins_stop(text[start:]):
                return start
        return len(text)

    def _begins_stop(self, tail: str) -> bool:
        # In sorted order, the strings that begin with `tail` come right after it.
        index = bisect_left(self._stops, tail)
        return index < len(self._stops) and self._stops[index].startswith(tail)
