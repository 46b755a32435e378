"""Tries a field's picker against the model, which is asked about as few rows as can settle it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from byheart.tasks.methods.trial import Verdict, interval

# The share of the rows by which the model must lead, to be worth a hundred times the picker's time.
_MARGIN = 0.03


class Duel(NamedTuple):
    picker: Mapping[int, Verdict]  # by row
    model: dict[int, bool]  # whether it was right, on the rows that it was asked about
    model_wins: bool


def duel(
    picker: Mapping[int, Verdict],
    hopeless: Collection[int],
    model_is_right: Callable[[Sequence[int]], list[bool]],
) -> Duel:
    """It ends as it would if the model had answered every row. `hopeless` ones do not hold their value."""
    missed = [row for row in picker if not picker[row].right and row not in hopeless]
    # What the picker finds hard is what the model is likeliest to get wrong.
    hit = sorted((row for row in picker if picker[row].right), key=lambda row: picker[row].probability)
    needed, lead = int(_MARGIN * len(picker)) + 1, 0
    model: dict[int, bool] = {}
    while lead - len(hit) < needed <= lead + len(missed):
        # No fewer rows than these could end it, so they may as well be asked together.
        if lead < needed:
            rows, count = missed, min(needed - lead, lead + len(missed) - needed + 1)
        else:
            rows, count = hit, lead + len(missed) - needed + 1
        asked, rows[:] = rows[:count], rows[count:]
        model |= zip(asked, model_is_right(asked), strict=True)
        lead += sum(model[row] - picker[row].right for row in asked)
    return Duel(picker, model, lead - len(hit) >= needed)


def duel_lines(duels: Mapping[str, Duel]) -> Iterator[str]:
    width = max(map(len, ["Field", *duels])) + 2
    yield f"  {'Field':<{width}}{'Picker':>10}{'95% interval':>14}{'Model':>11}  Taken by"
    for name, (picker, model, model_wins) in duels.items():
        right = sum(verdict.right for verdict in picker.values())
        low, high = interval(right, len(picker))
        ours, between = f"{right} of {len(picker)}", f"{low:.0%} to {high:.0%}"
        theirs = f"{sum(model.values())} of {len(model)}" if model else "not asked"
        winner = "the model" if model_wins else "the picker"
        yield f"  {name:<{width}}{ours:>10}{between:>14}{theirs:>11}  {winner}"
    if any(0 < len(each.model) < len(each.picker) for each in duels.values()):
        yield "  The model got the hardest rows first, and only until the rest could change nothing."
