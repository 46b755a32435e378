"""What a step of each width costs on this machine, learnt from the steps that run anyway."""

import math

WIDEST = 64  # past this, time grows in proportion to the tokens
_NEW_LEVEL = 3.3  # times the expected; the first steps also read weights from the disk
_OUTLIER = 1.5  # a step that was interrupted says little about the next
_MOST_KNEE = 16.0
_FIRST_STEPS = 8  # after these, only prompts move the knee
_PRIOR_STEPS = 9  # what a curve with a measured knee counts for, against the first steps of a width


class StepCosts:
    """seconds = level * hypot(1, width / knee) * correction[width].

    The weights are read once, and then each token adds its arithmetic. The level follows the machine's load
    and the contexts' depth within a few steps. The knee is the width at which the arithmetic takes as long
    as the reading, and prompts show where it is before any draft has run. The corrections move slowly.
    """

    def __init__(self) -> None:
        self._level = 1.0
        self._knee = 4.0
        self._corrections = [1.0] * (WIDEST + 1)
        self._steps = [0] * (WIDEST + 1)
        self._narrow_steps = 0
        self._prompt_token = math.inf  # seconds

    def seconds(self, width: int) -> float:
        arithmetic = width / self._knee
        return self._level * math.sqrt(1 + arithmetic * arithmetic) * self._corrections[min(width, WIDEST)]

    @property
    def per_token(self) -> float:
        """What a token adds to a step that is wide already."""
        return self._level / self._knee

    @property
    def knows_knee(self) -> bool:
        return self._prompt_token < math.inf

    def observe(self, width: int, seconds: float) -> None:
        if seconds <= 0:
            return
        if width > WIDEST:
            # It falls at once and rises slowly, since the first steps also read weights from the disk.
            self._prompt_token = min(seconds / width, self._prompt_token * 1.1)
        else:
            self._observe_narrow(width, seconds)
        if self.knows_knee and self._narrow_steps and (width > WIDEST or self._narrow_steps <= _FIRST_STEPS):
            self._move_knee()

    def _observe_narrow(self, width: int, seconds: float) -> None:
        ratio = seconds / self.seconds(width)
        self._narrow_steps += 1
        if self._narrow_steps == 1 or not 1 / _NEW_LEVEL < ratio < _NEW_LEVEL:
            self._level *= ratio
            return
        error = max(1 / _OUTLIER, min(ratio, _OUTLIER)) - 1
        self._steps[width] += 1
        change = error * max(0.1, 2 / (self._steps[width] + (_PRIOR_STEPS if self.knows_knee else 1)))
        self._level *= 1 + 0.3 * (error - change)
        self._corrections[width] *= 1 + change
        # Wider steps that have not been seen yet keep their proportion to this one.
        for wider in range(width + 1, WIDEST + 1):
            if self._steps[wider]:
                break
            self._corrections[wider] *= 1 + change

    def _move_knee(self) -> None:
        knee = max(1.0, min(self.seconds(1) / self._prompt_token, _MOST_KNEE))
        self._knee = math.sqrt(self._knee * knee)
