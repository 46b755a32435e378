"""Tells a cell that a spreadsheet program has written in its own way from one that a user has changed."""

import datetime
import math
import re
from decimal import Decimal

from byheart.tables.table import cell_text
from byheart.tables.write import needs_apostrophe
from byheart.tasks.grounding.amounts import whole_amount
from byheart.tasks.grounding.dates import dates_in_value

LONGEST_RETYPED = 40  # characters; a longer cell is text to any spreadsheet

_TRUTHS = ("true", "false")
_DIGITS = re.compile(r"[-+]?\d+(\.\d+)?")
_SCIENTIFIC = re.compile(r"-?\d([.,]\d+)?e\+\d\d", re.IGNORECASE)  # how a long code is shown, and saved
_DATE = re.compile(r"[\d\W]*([^\W\d]+[\d\W]+)?([ap]m)?", re.IGNORECASE)  # its one word is the month, or a T


def may_be_retyped(cell: object) -> bool:
    text = cell_text(cell).strip()
    return len(text) <= LONGEST_RETYPED and (text.casefold() in _TRUTHS or any(map(str.isdigit, text)))


def is_retyped(original: object, cell: object) -> bool:
    """As 007 becomes 7, 12.50 becomes 12,5, 2026-03-04 becomes 3/4/2026 and true becomes TRUE."""
    if not (may_be_retyped(original) and may_be_retyped(cell)):
        return False
    old, new = cell_text(original).strip(), cell_text(cell).strip()
    if old.casefold() in _TRUTHS:
        return old.casefold() == new.casefold()
    if days := _days(old):
        return bool(days & _days(new))
    if _DIGITS.fullmatch(old) and _SCIENTIFIC.fullmatch(new):
        return math.isclose(float(old), float(new.replace(",", ".")), rel_tol=1e-5)
    if re.match(r"0\d", new):  # only a user puts a zero in front
        return False
    return _unit(old) == _unit(new) and bool(_numbers(old) & _numbers(new))


def without_apostrophe(cell: object) -> object:
    """The one that our CSV has before what a spreadsheet would take for a formula."""
    return cell[1:] if isinstance(cell, str) and cell[:1] == "'" and needs_apostrophe(cell[1:]) else cell


def _days(text: str) -> set[datetime.date]:
    dates = dates_in_value(text, None) if _DATE.fullmatch(text) else []
    return {day for date in dates for day in date.readings if day}


def _numbers(text: str) -> set[Decimal]:
    if _DIGITS.fullmatch(text):
        return {Decimal(text)}
    amount = whole_amount(text)
    return {number for number in amount.readings if number is not None} if amount else set()


def _unit(text: str) -> str:
    return re.sub(r"[-+\d\s.,]", "", text)
