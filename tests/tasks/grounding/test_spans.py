import csv
import datetime
import re
from decimal import Decimal
from pathlib import Path

import pytest
from babel import Locale
from babel.dates import format_date
from babel.numbers import format_currency, get_territory_currencies
from hypothesis import given
from hypothesis import strategies as st

from byheart.tables.table import Formatted
from byheart.tasks.fields import Field
from byheart.tasks.grounding.amounts import find_amounts
from byheart.tasks.grounding.candidates import find_candidates
from byheart.tasks.grounding.dates import find_dates
from byheart.tasks.scoring import is_same

# Model-labelled. `right` has the values, or nothing, or says that all or some of the candidates are in doubt.
with (Path(__file__).parent / "spellings.txt").open(encoding="utf-8") as file:
    SPELLINGS = list(csv.reader(file, delimiter="|", quoting=csv.QUOTE_NONE))[1:]

LOCALES = "en_US en_GB en_IN de_DE de_CH de_AT fr_FR fr_CA es_ES es_MX it_IT pt_BR pt_PT nl_NL pl_PL cs_CZ"
LOCALES += " sv_SE da_DK nb_NO fi_FI hu_HU ro_RO el_GR tr_TR ru_RU uk_UA ja_JP ko_KR zh_CN id_ID ms_MY he_IL"


@pytest.mark.parametrize(("kind", "text", "right"), SPELLINGS)
def test_a_spelling_is_read_rightly_or_is_in_doubt(kind, text, right):
    found = find_candidates(Field("x", kind), "text: " + text.replace("\\n", "\n"), [], None)
    readings = {candidate.readings for candidate in found.spellings.values()}
    if right == "review":
        assert found.unread or (readings and all(len(each) > 1 for each in readings))
    elif right == "review-some":
        assert any(len(each) > 1 for each in readings)
    else:
        values = [float(value) if kind == "money" else value for value in right.split(";") if value]
        assert (readings, found.unread) == ({(value,) for value in values}, None)


@pytest.mark.parametrize("locale", LOCALES.split())
def test_what_a_country_writes_is_read_back(locale):
    (currency,) = get_territory_currencies(Locale.parse(locale).territory, datetime.date(2024, 1, 1))
    for value in map(Decimal, ("7", "-450", "12800", "-1234567")):
        written = format_currency(value, currency, locale=locale)
        assert [amount.readings for amount in find_amounts(f"Paid {written} today")] == [(value,)], written
    for month in range(1, 13):
        for width in ("medium", "long"):
            written = format_date(day := datetime.date(2023, month, 24), width, locale=locale)
            (found,) = find_dates(f"On {written} at noon")
            assert day in found.readings, written
            assert len(found.readings) == 1 or re.search("lip|srp|lis", written)  # other months in Croatia


@pytest.mark.parametrize(
    ("text", "order", "days"),
    [
        ("03/04/20", None, ["2020-04-03", "2020-03-04"]),
        ("03/04/20", "mdy", ["2020-03-04"]),
        ("03/04/20", "ymd", ["2003-04-20"]),
        ("03/04/2020 or 04/25/2020", "dmy", ["2020-04-03"]),
        ("04/25/2020", "dmy", ["2020-04-25"]),
        ("2020-03-04", "dmy", ["2020-03-04"]),
        ("03/04/65", "dmy", ["1965-04-03", "2065-04-03"]),
    ],
)
def test_a_stated_order_settles_what_can_be_read_in_it(text, order, days):
    assert list(map(str, find_dates(text, order)[0].readings)) == days


def test_a_fields_name_introduces_an_amount_and_may_tell_of_a_birth():
    assert find_amounts("Rent: 900") == [] and find_amounts("Rent: 900", ["rent"])[0].readings == (900,)
    assert [day.year for day in find_dates("25/03/28", subject="date of birth")[0].readings] == [2028, 1928]


PIECES = [
    *"0123456789.,-/:' \n$€()%²万k\u2212\u202fİſ",
    "000",
    "12",
    "2024",
    "Mar",
    "Mio",
    " CR",
    "RM",
    "Total ",
    "e9",
]


@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_whatever_is_found_stands_in_the_text(text):
    for span in [*find_amounts(text), *find_dates(text)]:
        assert span.readings and text[span.start : span.end] == span.written


@pytest.mark.parametrize(
    ("answer", "expected", "same"),
    [
        ("2018-12-25", "25/12/2018", True),
        ("2018-03-04", "(04/03/18)", True),
        ("2018-03-04", "03/04/2018", False),
        ("25 DEC 2018", datetime.datetime(2018, 12, 25), True),
        ("2018-12-25 09:00", "2018-12-25 10:00", False),
        (1234.5, "RM 1,234.50", True),
        ("US$8.20", 8.2, True),
        (1500000.0, "$1.5 million", True),
        (1.5, "$1.5M", False),
        (25000.0, "25.000", True),
        (1.234, "1234", False),
        (1125.0, "1.125", False),
        (1125.0, 1.125, False),
        (0.15, Formatted("15%", 0.15), True),
        (["b", 1.5, "a"], '["A", "b", "1.50"]', True),
        (["a", "a"], ["a", "b"], False),
        ([], "", True),
        ([], None, True),
        (["a"], "", False),
        (-5.0, "$5.00", False),
        ("007", "7", False),
        (7, "007", True),
        (None, "0.00", False),
        ("12 Main St", "12 High St", False),
        (1, "sNaN", False),
    ],
)
def test_dates_and_amounts_are_compared_by_value(answer, expected, same):
    assert is_same(answer, expected, "dmy") is same
