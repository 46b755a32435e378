"""Whether two spellings are of one date or one amount."""

import datetime
import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation

from byheart.tables.table import Formatted, cell_text
from byheart.tasks.grounding.amounts import may_be_thousands, whole_amount
from byheart.tasks.grounding.dates import DateOrder, dates_in_value

_LONGEST = 60  # characters of a date or an amount
_AROUND_A_DATE = re.compile(r"\W*(?:T?00:00(?::00)?)?")  # a spreadsheet's dates are midnights


def is_same_value(first: object, second: object, order: DateOrder | None) -> bool:
    """A text that can be read in several ways has its likeliest reading."""
    texts = [cell_text(value).strip() for value in (first, second)]
    if max(map(len, texts)) > _LONGEST or not all(re.search(r"\d", text) for text in texts):
        return False
    if all(isinstance(value, str) and value.strip().isdigit() for value in (first, second)):
        return texts[0] == texts[1]  # the codes 007 and 7 differ
    if date := _date(texts[0], order):
        return date == _date(texts[1], order)
    return not _numbers(first).isdisjoint(_numbers(second))


def _date(text: str, order: DateOrder | None) -> datetime.date | None:
    found = dates_in_value(text, order)
    if len(found) == 1 and _AROUND_A_DATE.fullmatch(text.replace(found[0].written, "")):
        return found[0].readings[0]
    return None


def _numbers(value: object) -> set[Decimal]:
    if isinstance(value, Formatted):
        return {Decimal(str(value.value))}
    text, meanings = cell_text(value).strip(), set[Decimal]()
    with suppress(InvalidOperation, TypeError):  # "sNaN1" has no hash
        meanings.add(Decimal(text))
    may_be_grouped = not meanings or may_be_thousands(text)
    if isinstance(value, str) and may_be_grouped and (amount := whole_amount(text)):
        meanings.update(number for number in amount.readings[:1] if number is not None)
    return meanings
