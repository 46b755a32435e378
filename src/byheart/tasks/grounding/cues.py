"""Whether a number without a currency is money, by its shape and the words around it."""

import re
from collections.abc import Iterable

from byheart.tasks.grounding import cldr
from byheart.tasks.grounding.numerals import has_cents

LOOKS_LIKE_MONEY = re.compile(r".*[.,]\d\d|[1-9]\d{0,2}(?:[^\d ]\d{2,3})*[^\d ]\d{3}(?:[.,]\d+)?")

_MONEY_WORDS = (
    "total|subtotal|amount|sum|price|cost|fee|due|paid|pay|payable|payment|charge|refund|balance|salary|tax|"
    r"\w*betrag|\w*summe|\w*preis|gesamt|montant|prix|importe|precio|totale|importo|valor|totaal|bedrag|"
    "razem|kwota|summa|итого|сумма"
)
_MONEY_HAN = "合計|合计|総額|总额|总计|金額|金额|価格|价格|합계|금액"
# What may stand between such a word and its number.
_LINK = r"[\s:=*\"(-]|\.{2,}|\b(?:is|was|of|me|us|about|comes|came|to)\b"
_QUALIFIER = r"(?:[^\d\n:]|\d[\d.,]* ?%){1,40}?"  # as in "Total incl. 20% VAT:"
# After one of these, a whole number counts or names something.
_NO_MONEY = re.compile(
    r"(?:\b(?:no|nr|number|id|code|ref|reference|order|invoice|room|qty|quantity|items?|\(s\)|pages?|date|"
    r"days|terms|year|points|x)\b|#)[\s.:#()]*\Z",
    re.IGNORECASE,
)
_NEXT_WORD = re.compile(r"(?:st|nd|rd|th)?(?: of)?[ -]?([A-Za-z]+)")
_COUNTED = {"hours", "days", "weeks", "months", "years", "times", "items", "points"}
_MEASURES = {"kg", "lb", "lbs", "oz", "ml", "km", "cm", "mm", "kwh"}
_NUMBERED = re.compile(r"(?:\b(?:clause|section|article|version)|§) ?\Z", re.IGNORECASE)
_RATE = re.compile(r" (?:a|per) month\b", re.IGNORECASE)
_NEAR = 60  # characters before a number that can say what it is


class Cues:
    def __init__(self, text: str, words: Iterable[str]) -> None:
        """`words` introduce an amount, as "total" does."""
        self._text = text
        named = "|".join([_MONEY_WORDS, *map(re.escape, words)])
        self._introduction = re.compile(
            rf"(?:\b(?:{named})(?:s|d|ed)?\b|{_MONEY_HAN})"
            rf"(?:{_QUALIFIER}(?:[:=\t]|\b(?:is|was|VAT|GST|TTC|HT)\b))?(?:{_LINK})*(?-i:[A-Z] ?)?\Z",
            re.IGNORECASE,
        )

    def passes_for_money(self, start: int, end: int, numeral: str) -> bool:
        """Of a number without a currency."""
        if self.is_a_quantity(end, numeral) or _NUMBERED.search(self._text, max(0, start - 9), start):
            return False
        has_the_shape = LOOKS_LIKE_MONEY.fullmatch(numeral) or (" " in numeral and "," in numeral)
        return bool(
            has_the_shape or self.is_introduced(start) or (len(numeral) > 2 and _RATE.match(self._text, end))
        )

    def is_introduced(self, position: int) -> bool:
        introduction = self._introduction.search(self._text, max(0, position - _NEAR), position)
        return introduction is not None and not self.is_a_label(position)

    def is_a_label(self, position: int) -> bool:
        """As the number of "Invoice no. 12" is."""
        return _NO_MONEY.search(self._text, max(0, position - _NEAR), position) is not None

    def is_a_quantity(self, end: int, numeral: str) -> bool:
        """As in "12.50 kg", "paid 30 days late" and "due 5 March"."""
        word = found[1].lower() if (found := _NEXT_WORD.match(self._text, end)) else ""
        return word in _MEASURES or (
            not has_cents(numeral) and (word in _COUNTED or cldr.is_english_month(word))
        )
