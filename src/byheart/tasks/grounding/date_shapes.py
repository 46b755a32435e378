"""The shapes that dates are written in, and the days that each may mean."""

import datetime
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from byheart.tasks.grounding import cldr
from byheart.tasks.grounding.currencies import currency_after
from byheart.tasks.grounding.spans import Span

DateOrder = Literal["dmy", "mdy", "ymd"]
Date = Span[datetime.date]

# A year of two digits is of this century up to the first, and of the last one from the second. They are
# fixed, so that today's date has no say in an answer.
_SURELY_RECENT, _SURELY_PAST = 40, 80
_OLDEST_BORN = 20  # nobody who lives was born before 1920
_ERAS = {
    "令和": 2018,
    "平成": 1988,
    "昭和": 1925,
    "民國": 1911,
    "民国": 1911,
}  # the year before each one's first

_BUDDHIST_ERA = 543
_THAI = re.compile(r"[\u0e01-\u0e4e]")

_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"]
_ORDINALS += ["eleventh", "twelfth", "thirteenth", "fourteenth", "fifteenth", "sixteenth", "seventeenth"]
_ORDINALS += ["eighteenth", "nineteenth", "twentieth", *(f"twenty-{word}" for word in _ORDINALS[:9])]
_ORDINALS += ["thirtieth", "thirty-first"]
_ROMAN = ["i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii"]

_LETTER = r"(?:[^\W\d_]|[\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e])"  # with the marks that Indic scripts join
_ENDING = r"(?:(?:[ ^]?(?:st|nd|rd|th)|er|o)\b|st|nd|rd|th|°)?[)»]?"  # º has become o
_IN_WORDS = "|".join(word.replace("-", "[- ]") for word in reversed(_ORDINALS))
_DAY = rf"(?P<day>\d\d?|{_IN_WORDS}){_ENDING}(?: ?- ?(?P<until>\d\d?){_ENDING}(?=,? \d{{4}}))?"
_MONTH = rf"(?P<name>{_LETTER}{{3,15}})"
_YEAR = r"(?P<year>(?:1[3-9]|2[015])\d\d)"  # some are of the Persian or the Buddhist calendar
_SHORT_YEAR = r"(?P<year>\d\d)"
_GAP = r"[\s./,\u05f3-]{0,3}"
_START = rf"(?<!{_LETTER})"
_SHAPES = [
    rf"{_YEAR}(?P<mark>[-/._]) ?(?P<month>\d\d?)(?P=mark) ?(?P<day>\d\d?)",
    r"(?P<first>\d\d?)(?P<mark> ?[-/.\\] ?|[-/.]\n)(?P<second>\d\d?)(?: ?[-/.\\]\s?)(?P<year>\d{4})",
    rf"(?P<first>\d\d)(?P<mark> )(?P<second>\d\d) {_YEAR}",
    rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)'?{_SHORT_YEAR}",
    r"(?P<day>\d\d?)/(?P<month>\d\d?)-(?P<year>\d\d)(?![/\d])",  # as Scandinavians write
    rf"(?P<first>\d\d)(?P<mark> [-/] )(?P<second>\d\d)(?P=mark){_SHORT_YEAR}",
    rf"(?P<day>\d\d?)[-/. ] ?(?P<roman>[ivx]{{1,4}})[-/. ] ?{_YEAR}",
    rf"(?P<era>{'|'.join(_ERAS)})?(?P<year>\d{{1,4}}|元) ?[年년]"
    r" ?(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?) ?[日일号]?",
    rf"(?P<day>\d\d?) tháng (?P<month>\d\d?),? (?:năm )?{_YEAR}",
    rf"{_DAY}{_GAP}(?:(?:day\s)?of\s|(?:días\sdel\smes\s)?de\s|d')?{_MONTH}"
    rf"(?: ?/ ?[A-Z]{{3,4}})?{_GAP}(?:(?:del?|of)\s)?{_YEAR}",
    rf"{_YEAR}(?:[-/ ]|\. | m\. ){_MONTH}\.?[-/ ](?P<day>\d\d?)",
    rf"{_START}{_MONTH}{_GAP}(?:the\s)?{_DAY}"
    rf"(?:[\s./,-]{{1,3}}| of | de | \d\d:\d\d:\d\d (?:[A-Z]{{3,4}} )?){_YEAR}",
    rf"{_DAY}(?P<lead>{_GAP})(?:of\s|de\s)?{_MONTH}(?P<gap>{_GAP}'?){_SHORT_YEAR}",
    rf"{_START}{_MONTH}(?:\.? ?{_DAY}(?P<gap>,? '?|,)|(?P<mark>[-/])(?P<middle>\d\d?)(?P=mark)){_SHORT_YEAR}",
    rf"{_YEAR}\. gada (?P<day>\d\d?)\. {_MONTH}",
    r"(?P<digits>\d{8})",
]
# Each looks ahead from every place, so that what proves to be no date hides none that overlaps it.
_PATTERNS = [
    re.compile(rf"(?<!\d)(?=(?P<date>{shape})(?!(?<=\d)(?:\d|\.\d)))", re.IGNORECASE) for shape in _SHAPES
]
_UNTIL = r"(?: ?- ?| (?:to|until|through|au|bis|al|tot) )\Z"
_RANGE_STARTS = [
    re.compile(rf"(?<![\w./-])(?P<date>{shape}){_UNTIL}", re.IGNORECASE)
    for shape in (
        rf"{_DAY}\.? {_MONTH}\.?",
        rf"{_MONTH}\.? {_DAY}",
        r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.",
        rf"{_DAY}\.?(?! -)",
    )
]
_IN_A_CODE = re.compile(r"\d[.:]\Z")
_IN_A_PATH = re.compile(r"(?<!\d)\d\d?/\Z")  # a longer number before a slash may be an invoice's
_END_OF_A_PATH = re.compile(r"/\d{1,3}(?![\d/.-])")
_NO_YEAR = re.compile(
    r"[,':]\d|\s?(?:%|[ap]\.?m\b|o'clock|uhr|uur|h\d|h\b|hrs|hours|heures)|st|nd|rd|th", re.I
)
_MAY_COUNT = re.compile(r" (?!(?:at|to|by|in|for|from|with|um|bis|à)\b)[a-z]|-\d\d?\b(?![-/ ]\w)")
_A_TIME = re.compile(r"T\d{4}")
_NAMES_A_CODE = re.compile(r"(?:\b(?:version|section|clause|code|time|at|sizes?)\W{1,2}|\b[A-Za-z])\Z", re.I)
_NAMES_A_DATE = re.compile(r"(?:date|dated|datum|fecha|day|dt|due|日付|日期)\W{0,4}\Z", re.IGNORECASE)
_BIRTH = re.compile(r"birth|born|\bd\.?o\.?b\b|geb(?:\.|urt|oren)|naissance|nacimiento", re.IGNORECASE)
_UNSPACED_SCRIPTS = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]")  # whose writers put the year first


class Found(NamedTuple):
    start: int
    end: int
    days: dict[DateOrder | None, list[datetime.date]]  # by the order that gives them; None if it has no say
    mark: str = ""  # between its numbers
    is_doubtful: bool = False  # its last number may be no year


def find_shapes(text: str, order: DateOrder | None, subject: str) -> list[Found]:
    year_first = order == "ymd" or _UNSPACED_SCRIPTS.search(text) is not None
    matches = (match for pattern in _PATTERNS for match in pattern.finditer(text))
    read = (_read(match, subject, may_start_with_year=year_first) for match in matches)
    found: list[Found] = []
    for each in sorted(filter(None, read), key=lambda each: (each.start, not each.days, -each.end)):
        if not found or each.start >= found[-1].end:
            found.append(each)
            continue
        # In "No. 12 May 20, 2021", what passes for 12 May 2020 gives way to the whole date.
        last = found[-1]
        has_whole_year = [bool(re.search(r"\d{4}", text[one.start : one.end])) for one in (last, each)]
        is_better = not last.days or has_whole_year == [False, True]
        if each.days and each.end > last.end and is_better:
            found[-1] = each
    return found


def start_of_range(text: str, plain: str, last: Date, since: int) -> Iterator[Date]:
    """In "Jan 1 - Jan 31, 2025" and "3 to 7 June 2024", the first day takes from the last what it lacks."""
    for pattern in _RANGE_STARTS:
        if not (match := pattern.search(plain, max(since, last.start - 40), last.start)):
            continue
        parts, days = match.groupdict(), list[datetime.date]()
        months = list(_months(parts))
        if parts.get("name") and not months:
            continue
        for end in filter(None, last.readings):
            possible = _days([end.year, end.year - bool(months)], months or [end.month], [_day(parts["day"])])
            days += [day for day in possible if day < end][:1]
        if days and not (parts.get("name") or parts.get("month")) and text[match.end("date")] in "-\u2013":
            days += filter(None, last.readings)  # the model may write the 3 of "3-5 March" for either
        if days:
            yield Span(match.start(), text[match.start() : match.end("date")], tuple(dict.fromkeys(days)))
        return


def _read(match: re.Match[str], subject: str, *, may_start_with_year: bool) -> Found | None:
    text, parts, (start, end) = match.string, match.groupdict(), match.span("date")
    before = text[max(0, start - 40) : start]
    if text[start].isdigit() and _IN_A_CODE.search(before):
        return None
    if parts.get("mark") == "/" and (_IN_A_PATH.search(before) or _END_OF_A_PATH.match(text, end)):
        return None
    if digits := parts.get("digits"):
        return (
            _read_digits(digits, start) if _NAMES_A_DATE.search(before) or _A_TIME.match(text, end) else None
        )
    is_birth = _BIRTH.search(f"{subject} {before.rpartition(chr(10))[2]}") is not None
    years = _years(parts["year"], parts.get("era"), is_birth=is_birth)
    if len(parts["year"]) == 4 and parts["year"] > "2400" and _THAI.search(text):
        years = [int(parts["year"]) - _BUDDHIST_ERA]
    if parts.get("first"):
        if len(parts["year"]) == 2 and parts["mark"] != "/" and _NAMES_A_CODE.search(before):
            return None
        first, second, mark = int(parts["first"]), int(parts["second"]), parts["mark"].strip()
        days = _by_order(dmy=_days(years, [second], [first]), mdy=_days(years, [first], [second]))
        # 24-03-05 is also how programs shorten 2024-03-05.
        if end - start == 8 and len(parts["year"]) == 2 and (may_start_with_year or mark == "-"):
            years = _years(parts["first"], None, is_birth=is_birth)
            days |= _by_order(ymd=_days(years, [second], [int(parts["year"])]))
        looks_like_one = (
            len(parts["year"]) == 4 and mark and 0 < min(first, second) <= 12 and max(first, second) < 32
        )
        return Found(start, end, days, mark) if days or looks_like_one else None

    months = list(_months(parts))
    if not months or (parts.get("name") and not _ends_in_a_year(match)):
        return None
    numbers = [_day(day) for name in ("day", "middle", "until") if (day := parts.get(name))]
    found = _days(years, months, numbers)
    if not found and (len(parts["year"]) < 4 or max(numbers) > 31 or max(months) > 12):
        return None
    is_spaced = parts.get("gap") in (" ", ", ")
    is_doubtful = is_spaced and (_MAY_COUNT.match(text, end) is not None or _is_foreign_word(parts))
    is_doubtful |= re.search(r"\b[lIO]\Z", before) is not None  # a misread first digit
    return Found(start, end, {None: found} if found else {}, is_doubtful=is_doubtful)


def _read_digits(digits: str, start: int) -> Found | None:
    if digits[:2] in ("19", "20") and (
        found := _days([int(digits[:4])], [int(digits[4:6])], [int(digits[6:])])
    ):
        return Found(start, start + 8, {None: found})
    first, second, years = [int(digits[:2])], [int(digits[2:4])], _years(digits[4:], None, is_birth=False)
    days = _by_order(dmy=_days(years, second, first), mdy=_days(years, first, second))
    return Found(start, start + 8, days) if days else None


def _ends_in_a_year(match: re.Match[str]) -> bool:
    """After a month's name, a number may as well be an hour or an amount."""
    text, parts, end = match.string, match.groupdict(), match.end("date")
    if match.end("year") < end or text[match.start("year") - 1] in "-/'":
        return True
    if len(parts["year"]) == 4:
        if re.match(r",\d\d\b(?!:)", text[end : end + 4]):
            return False
    elif _NO_YEAR.match(text, end) or "\n" in (parts.get("gap") or "") or _is_beside_a_month(match):
        return False
    elif _is_foreign_word(parts) and len(parts["name"]) < 4 and "." not in (parts.get("lead") or ""):
        return False  # "1 set 20"
    currency = currency_after(text, end)
    return not currency or re.compile(r"\W{0,4}\d").match(text, currency.end) is not None


def _is_beside_a_month(match: re.Match[str]) -> bool:
    """A card's statement starts its lines with two dates without a year, as in "12 Jan 13 Jan"."""
    text, (start, end) = match.string, match.span("date")
    beside = (
        re.search(r"([A-Za-z]+) \Z", text[max(0, start - 12) : start]),
        re.match(r" ([A-Za-z]+)", text[end : end + 12]),
    )
    return any(word and cldr.is_english_month(word[1]) for word in beside)


def _is_foreign_word(parts: dict[str, str]) -> bool:
    """A short word that is some language's month is often none, unless its day has an ordinal's point."""
    name = parts.get("name") or ""
    return 0 < len(name) < 5 and not cldr.is_english_month(name) and "." not in (parts.get("lead") or "")


def _months(parts: dict[str, str]) -> Iterator[int]:
    if name := parts.get("name"):
        yield from cldr.months_named(name)
    elif (roman := (parts.get("roman") or "").lower()) in _ROMAN:
        yield _ROMAN.index(roman) + 1
    elif month := parts.get("month"):
        yield int(month)


def _day(written: str) -> int:
    return int(written) if written.isdigit() else _ORDINALS.index(written.casefold().replace(" ", "-")) + 1


def _years(written: str, era: str | None, *, is_birth: bool) -> list[int]:
    """The likelier first."""
    year = int(written) if written.isdigit() else 1  # 元 is an era's first
    if era:
        return [_ERAS[era] + year]
    if len(written) != 2:
        return [year] if 1500 <= year < 2200 else []
    if year >= _SURELY_PAST:
        return [1900 + year]
    if year > _SURELY_RECENT:
        return [1900 + year, 2000 + year]
    return [2000 + year, 1900 + year] if is_birth and year >= _OLDEST_BORN else [2000 + year]


def _days(years: Iterable[int], months: Iterable[int], days: Iterable[int]) -> list[datetime.date]:
    found = []
    for year in years:
        for month in months:
            for day in days:
                with suppress(ValueError):
                    found.append(datetime.date(year, month, day))
    return found


def _by_order(**days: list[datetime.date]) -> dict[DateOrder | None, list[datetime.date]]:
    orders: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
    return {order: days[order] for order in orders if days.get(order)}
