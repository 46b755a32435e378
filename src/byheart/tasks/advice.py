"""Tells when a prompt's order wastes work. Only what precedes the first difference between rows is shared."""

from collections.abc import Iterable
from itertools import islice
from statistics import fmean

from byheart.tables.table import Row
from byheart.tasks.template import Template

_SAMPLE_ROWS = 200
_LEAST_CHARACTERS = 100
_LEAST_SHARE = 0.2


def advise(template: Template, rows: Iterable[Row]) -> str | None:
    sample = [template.cells(row) for row in islice(rows, _SAMPLE_ROWS)]
    changing = {name for name in template.fields if len({cells[name] for cells in sample}) > 1}
    if not changing:
        return None
    first = next(index for index, name in enumerate(template.fields) if name in changing)
    lengths = {name: fmean(len(cells[name]) for cells in sample) for name in template.fields}
    later = template.fields[first:]
    fixed = sum(map(len, template.texts[first + 1 :])) + sum(
        lengths[name] for name in later if name not in changing
    )
    share = fixed / (fixed + sum(lengths[name] for name in later if name in changing))
    if fixed < _LEAST_CHARACTERS or share < _LEAST_SHARE:
        return None
    return (
        f"{fixed:,.0f} characters that never change come after {{{later[0]}}}, so they are read again for "
        f"every row; moving them before it would save about {share:.0%} of the reading"
    )
