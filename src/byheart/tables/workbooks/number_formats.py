"""The two kinds of number format that change what a cell says: percentages, and zeros in front."""

import functools
import re
from decimal import ROUND_HALF_UP, Context, Decimal

from byheart.tables.table import Formatted

# By the numbers that Excel gives them.
BUILT_IN = {9: "0%", 10: "0.00%"} | dict.fromkeys((14, 15, 16, 17, 22), "yyyy-mm-dd")

# Text in quotes, an escaped character, a colour or a condition, padding, or any one character.
_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[[^]]*\]|[_*].|(.)', re.DOTALL)
_DIGIT = "\0"
_ROUNDING = Context(prec=999, rounding=ROUND_HALF_UP)


def matters(code: str) -> bool:
    return as_shown(1, code) != 1 or is_date(code)


def is_date(code: str) -> bool:
    return "yy" in _parse(code)[0].lower()


def as_shown(number: int | float, code: str) -> int | float | Formatted:
    """With a point for the decimals and nothing between the thousands, whatever the sheet's language."""
    marks, pattern = _parse(code)
    if "%" in pattern and _DIGIT in pattern.replace("#", _DIGIT):
        decimals = re.sub(r"[^0#?]", "", marks.partition(".")[2])[:30]
        share = Decimal(str(number)).scaleb(2 if "%" in marks else 0)  # in quotes, the sign is only text
        whole, _, fraction = f"{_ROUNDING.quantize(share, Decimal(1).scaleb(-len(decimals))):f}".partition(
            "."
        )
        fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
        return Formatted(f"{whole}.{fraction}".rstrip(".") + "%", number)
    if isinstance(number, int) and number >= 0 and re.fullmatch(r"[ (/-]*0[0 ()/-]*0[ )]*", marks):
        digits = list(str(number).zfill(pattern.count(_DIGIT)))
        head, _, tail = pattern.partition(_DIGIT)
        rest = [digits.pop() if mark == _DIGIT else mark for mark in reversed(tail)]
        return Formatted("".join([head, *digits, *reversed(rest)]).strip(), number)
    return number


@functools.lru_cache(maxsize=1024)
def _parse(code: str) -> tuple[str, str]:
    """Of the section for positive numbers: the characters that have a meaning, and all that it shows."""
    marks = pattern = ""
    for quoted, escaped, mark in _TOKEN.findall(code[:255]):
        if mark == ";":
            break
        marks += mark
        pattern += _DIGIT if mark == "0" else quoted + escaped + mark
    return marks, pattern
