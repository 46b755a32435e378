"""Keeps a slow source of drafts, such as a small model, from costing more time than it saves."""

_INITIAL_SECONDS = 0.5  # seconds that it may spend before it has saved any
_MOST_SAVED = 5.0  # so that past gains do not pay for present losses
_PROBING = 0.01  # the share of all time that it may lose in finding out whether it pays again


class TimeBudget:
    def __init__(self) -> None:
        self.price = 0.0  # seconds for one guess
        self._balance = _INITIAL_SECONDS

    @property
    def is_open(self) -> bool:
        return self._balance > 0

    def spend(self, seconds: float, *, gave_guess: bool) -> None:
        self._balance -= seconds
        if gave_guess:  # it falls at once and rises slowly, since the first guess also reads a prompt
            self.price = min(seconds, self.price + 0.1 * (seconds - self.price))

    def earn(self, seconds: float) -> None:
        self._balance = min(self._balance + seconds, _MOST_SAVED)

    def observe_step(self, seconds: float) -> None:
        """The measured price decays, or a source that was slow once would never be asked again."""
        self.earn(_PROBING * seconds)
        self.price *= 1 - _PROBING
