"""The number that an answer ends on, if it ends on one."""

import re
from decimal import Decimal

_NUMBER = re.compile(
    r"""
    (?<![\w.])(?<![\w][-/:])                 # no part of A4, INV-17, 2026-01-05 or 10:30
    (?:(?<![)\]])(?P<minus>[-\u2212]))?      # after a bracket, a dash subtracts
    (?:\\?[$€£¥₹](?P<late_minus>[-\u2212])?)?
    (?P<digits>(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+)
    (?:/(?P<divisor>\d+))?
    (?![-/:.]?\d)
    """,
    re.VERBOSE,
)
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_LIST_MARKER = re.compile(r"^[ \t]*(?:\d+[.)]|[-*])[ \t]+(?=\S)", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_ANNOUNCEMENT = re.compile(r"\\boxed\{|\banswer(?: is\b|\**:)", re.IGNORECASE)
_WORD = re.compile(r"\w")
_TAIL = 1000  # characters; a conclusion lies within them


def final_number(text: str) -> Decimal | None:
    """The last number of the last sentence that announces an answer, or else of the last sentence.

    A number anywhere else is only something that prose mentions.
    """
    if text.rstrip().endswith("```"):
        return None
    tail = _LIST_MARKER.sub("", text[-_TAIL:])
    tail = _LATEX_FRACTION.sub(r"\1/\2", tail).replace("{,}", ",")
    if announcements := list(_ANNOUNCEMENT.finditer(tail)):
        conclusion = _sentences(tail[announcements[-1].end() :])[:1]
    else:
        conclusion = _sentences(tail)[-1:]
    numbers = list(_NUMBER.finditer("".join(conclusion)))
    if not numbers:
        return None
    number = numbers[-1]
    value = Decimal(number["digits"].replace(",", ""))
    if number["divisor"]:
        if not int(number["divisor"]):
            return None
        value /= int(number["divisor"])
    return value.copy_negate() if number["minus"] or number["late_minus"] else value


def _sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text) if _WORD.search(sentence)]
