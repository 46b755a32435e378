"""How the world writes currencies, large numbers and months, from Unicode's CLDR.

It covers each country's main language. Reading those takes over half a second, so it waits for the first use.
"""

import datetime
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import product
from typing import NamedTuple

import babel
from babel import Locale, UnknownLocaleError, numbers
from babel.core import get_global
from babel.languages import get_territory_language_info

VERSION = babel.__version__  # another release may read a row otherwise

_OFFICIAL = ("official", "de_facto_official")
_IN_USE = (datetime.date(2015, 1, 1), datetime.date(2100, 1, 1))  # fixed, so that today's date has no say
# What people type and CLDR lacks.
_INFORMAL_SIGNS = {
    "Fr.": "CHF",
    "SFr.": "CHF",
    "RMB": "CNY",
    "元": "CNY",
    "円": "JPY",
    "Rs": "INR",
    "TL": "TRY",
}
_INFORMAL_NAMES = {"bucks": "USD", "quid": "GBP", "块": "CNY", "đ": "VND", "vnđ": "VND", "원": "KRW"}
_INFORMAL_NAMES |= {"руб": "RUB", "грн": "UAH"}  # noqa: RUF001
_INFORMAL_MONTHS = {"mrz": 3, "maerz": 3, "janner": 1, "setiembre": 9, "febuary": 2, "feburary": 2}


class Convention(NamedTuple):
    """How one country writes one currency."""

    code: str
    language: str
    decimal_mark: str
    sign_first: bool
    decimals: int


class Multiplier(NamedTuple):
    """What a word such as "million" means in one language."""

    power: int
    language: str
    decimal_mark: str


Conventions = frozenset[Convention]


@cache
def currency_signs() -> dict[str, Conventions]:
    """Codes and symbols, which stand before or after an amount. `$` is the one that English means by it."""
    codes = defaultdict[str, set[str]](set)
    for code, locale in _uses():
        codes[code].add(code)
        codes[numbers.get_currency_symbol(code, locale)].add(code)
    codes |= {sign: {code} for sign, code in _INFORMAL_SIGNS.items()}
    codes |= {numbers.get_currency_symbol(code, "en"): {code} for code in _conventions()}
    return {_plain(sign): _conventions_of(found) for sign, found in codes.items() if _plain(sign)}


@cache
def currency_names() -> dict[str, Conventions]:
    """In lower case, in English and in the currency's own language. They follow an amount."""
    codes = defaultdict[str, set[str]](set)
    for code, locale in _uses():
        for count in (1, 2, 5):
            english = numbers.get_currency_name(code, count, "en")
            local = numbers.get_currency_name(code, count, locale).split() if locale.language != "en" else []
            for name in (english, english.split()[-1], *(word for word in local if len(word) > 3)):
                codes[name.lower()].add(code)
    for locale, code, count in product(_languages(), ("USD", "EUR"), (1, 2, 5)):  # all the world names these
        for word in numbers.get_currency_name(code, count, locale).lower().split():
            if _unaccented(word).startswith(("dol", "eur", "дол", "евр")):
                codes[word].add(code)
    codes |= {name: {code} for name, code in _INFORMAL_NAMES.items()}
    return {name: _conventions_of(found) for name, found in codes.items()}


@cache
def multipliers() -> dict[str, frozenset[Multiplier]]:
    """In lower case, and without an abbreviation's point."""
    found = defaultdict[str, set[Multiplier]](set)
    for locale in _languages():
        mark = numbers.get_decimal_symbol(locale)
        for by_count in locale.compact_decimal_formats.values():
            for patterns in by_count.values():
                for magnitude, pattern in patterns.items():
                    if written := re.fullmatch(r"(0+)\s?([^0;]+?)(?:'\.')?", pattern.pattern):
                        power = len(magnitude) - len(written[1])
                        found[_plain(written[2]).lower()].add(Multiplier(power, locale.language, mark))
    return {word: frozenset(senses) for word, senses in found.items()}


def months_named(word: str) -> list[int]:
    """English has the say. Other languages may differ: "listopad" is October or November."""
    name = _unaccented(word)
    return sorted(_english_months().get(name) or _months().get(name, set()))


def is_english_month(word: str) -> bool:
    return _unaccented(word) in _english_months()


@cache
def _english_months() -> dict[str, set[int]]:
    names = Locale("en").months["format"]["wide"]
    return {name[:size].lower(): {month} for month, name in names.items() for size in (3, 4, len(name))}


@cache
def _months() -> dict[str, set[int]]:
    found = defaultdict[str, set[int]](set, {name: {month} for name, month in _INFORMAL_MONTHS.items()})
    for locale in _languages():
        for context in ("format", "stand-alone"):
            for width in ("wide", "abbreviated"):
                for month, name in locale.months[context][width].items():
                    if not re.search(r"\d", name):
                        found[_unaccented(re.split(r"[\s\u2019]", name.strip(".\u05f3"))[-1])].add(month)
    for locale in map(Locale, ("de", "fr")):  # typists cut these anywhere, whatever CLDR says
        for month, name in locale.months["format"]["wide"].items():
            for size in range(3, len(name)):
                found[_unaccented(name)[:size]].add(month)
    hebrew = {name: months for name, months in found.items() if "\u05d0" <= name[0] <= "\u05ea"}
    found |= {f"\u05d1{name}": months for name, months in hebrew.items()}  # its "in" is joined to the month
    return dict(found)


@cache
def _countries() -> dict[str, Locale]:
    """Each with the most widely spoken of its official languages."""
    found = {}
    for country in sorted(get_global("territory_languages")):
        spoken = get_territory_language_info(country)
        official = [name for name in sorted(spoken) if spoken[name]["official_status"] in _OFFICIAL]
        for language in sorted(official, key=lambda name: -float(spoken[name]["population_percent"] or 0)):
            with suppress(UnknownLocaleError):
                found[country] = Locale.parse(f"{language}_{country}")
                break
    return found


def _languages() -> list[Locale]:
    return [Locale(language) for language in sorted({locale.language for locale in _countries().values()})]


def _uses() -> Iterator[tuple[str, Locale]]:
    """A code starts with its home country, which alone counts. The euro has none, so all count."""
    for country, locale in _countries().items():
        for code in numbers.get_territory_currencies(country, *_IN_USE):
            if code[:2] == country or code[:2] not in _countries():
                yield code, locale


@cache
def _conventions() -> dict[str, set[Convention]]:
    found = defaultdict[str, set[Convention]](set)
    for code, locale in _uses():
        sign_first = "¤" in locale.currency_formats["standard"].prefix[0]
        mark, decimals = numbers.get_decimal_symbol(locale), numbers.get_currency_precision(code)
        found[code].add(Convention(code, locale.language, mark, sign_first, decimals))
    return dict(found)


def _conventions_of(codes: set[str]) -> Conventions:
    return frozenset(convention for code in codes for convention in _conventions()[code])


def _plain(sign: str) -> str:
    return unicodedata.normalize("NFKC", sign).strip("\u200b\u200e\u200f. ")


def _unaccented(word: str) -> str:
    return re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFD", word.casefold()))
