"""What a step of each width costs on this machine, learnt from the steps that run anyway."""

import math

WIDEST = 64  # past this, time grows in proportion to the tokens, and a guess cannot pay
_OUTLIER = 0.4  # in the logarithm; a step that was interrupted says little about the next


class StepCosts:
    """log(seconds) = level + shape[width].

    The level follows the machine's load and the contexts' depth within a few steps. The shape moves
    slowly, and starts from a guess: the weights are read once, and then each token adds its arithmetic.
    """

    def __init__(self) -> None:
        self._level: float | None = None
        self._shape = [math.log(math.hypot(1, width / 4)) for width in range(WIDEST + 1)]
        self._steps = [0] * (WIDEST + 1)

    def seconds(self, width: int) -> float:
        return math.exp((self._level or 0) + self._shape[width])

    def observe(self, width: int, seconds: float) -> None:
        if width > WIDEST or seconds <= 0:
            return
        error = math.log(seconds) - self._shape[width] - (self._level or 0)
        if self._level is None or abs(error) > 3 * _OUTLIER:  # the first steps also read weights from disk
            self._level = (self._level or 0) + error
            return
        error = max(-_OUTLIER, min(error, _OUTLIER))
        self._steps[width] += 1
        change = error * max(0.1, 2 / (1 + self._steps[width]))
        self._shape[width] += change
        self._level += 0.3 * (error - change)
        # Wider steps that have not been seen yet keep their proportion to this one.
        for wider in range(width + 1, WIDEST + 1):
            if self._steps[wider]:
                break
            self._shape[wider] += change
