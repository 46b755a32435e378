"""What reviewing the doubtful answers would cost, and how many errors it would leave."""

from collections import Counter
from collections.abc import Iterator

_THRESHOLDS = (0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


class Thresholds:
    def __init__(self) -> None:
        self._kept, self._wrong = Counter[float](), Counter[float]()  # at or above each threshold
        self.has_probabilities = False

    def add(self, probability: float, right: bool) -> None:
        self.has_probabilities |= probability > 0
        passed = [threshold for threshold in _THRESHOLDS if probability >= threshold]
        self._kept.update(passed)
        self._wrong.update([] if right else passed)

    def lines(self) -> Iterator[str]:
        """Nothing, if no answer has a probability."""
        if not self.has_probabilities:
            return
        rows = self._kept[0]
        yield f"  {'Threshold':<12}{'Rows to review':>18}{'Error rate in the rest':>28}"
        for threshold in _THRESHOLDS:
            kept, wrong = self._kept[threshold], self._wrong[threshold]
            review = f"{rows - kept:,} ({1 - kept / rows:.0%})"
            errors = f"{wrong / kept:.1%} ({wrong:,} of {kept:,})" if kept else "-"
            yield f"  {threshold or 'none':<12}{review:>18}{errors:>28}"
