"""A schema's rules for a string, as Lark terminals for its text without JSON's quotes and escapes."""

import re

from byheart.chat.formats.lark import literal
from byheart.decoding.grammar.schema_cases import Case

_MONTH_DAY = (
    r"(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2\d)|(?:0[13-9]|1[0-2])-30|(?:0[13578]|1[02])-31)"  # any 29 February
)
_DATE = rf"\d{{4}}-{_MONTH_DAY}"
_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{_CLOCK}:(?:[0-5]\d|60)(?:\.\d+)?(?:Z|[+-]{_CLOCK})"
_BYTE = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_HOURS = r"T(?:\d+H(?:\d+M)?(?:\d+S)?|\d+M(?:\d+S)?|\d+S)"
_HEX = "[0-9A-Fa-f]"


def _groups(least: int, most: int) -> str:
    """Of an IPv6 address."""
    some = f"{_HEX}{{1,4}}(?::{_HEX}{{1,4}}){{{max(least - 1, 0)},{most - 1}}}"
    return some if least else f"(?:{some})?" if most else ""


_FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}T{_TIME}",
    "duration": rf"P(?:(?:\d+Y(?:\d+M)?(?:\d+D)?|\d+M(?:\d+D)?|\d+D)(?:{_HOURS})?|{_HOURS}|\d+W)",
    "email": rf"{_ATOM}(?:\.{_ATOM})*@{_LABEL}(?:\.{_LABEL})*",
    "hostname": rf"{_LABEL}(?:\.{_LABEL})*",
    "ipv4": rf"{_BYTE}(?:\.{_BYTE}){{3}}",
    "ipv6": "|".join([_groups(8, 8), *(f"{_groups(n, n)}::{_groups(0, 7 - n)}" for n in range(8))]),
    "uri": rf"[A-Za-z][A-Za-z0-9+.-]*:(?:[A-Za-z0-9._~:/?#\[\]@!$&'()*+,;=-]|%{_HEX}{{2}})*",
    "uuid": f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}",
}
_REGEX_PART = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|.", re.DOTALL)


def raw_text(case: Case) -> str:
    if "enum" in case:
        return " | ".join(map(literal, case["enum"]))
    terminals = [f"/(?s:.){length(case)}/"]
    if "format" in case:
        terminals.append(_terminal(_FORMATS[case["format"]]))
    if "pattern" in case and (whole := whole_text_pattern(case["pattern"])):
        terminals.append(_terminal(whole))
    return " & ".join(terminals)


def length(case: Case) -> str:
    """As a regex's quantifier."""
    most = int(case["maxLength"]) if "maxLength" in case else ""
    return f"{{{int(case.get('minLength', 0))},{most}}}"


def whole_text_pattern(pattern: str) -> str | None:
    """A schema's pattern may match anywhere in a text. None if it has anchors that a terminal cannot say."""
    branches: list[list[str]] = [[]]
    depth = 0
    for part in _REGEX_PART.findall(pattern):
        depth += (part == "(") - (part == ")")
        if part == "|" and not depth:
            branches.append([])
        else:
            branches[-1].append(part)
    for parts in branches:
        parts[:] = parts[1:] if parts[:1] == ["^"] else ["(?s:.*)", *parts]
        parts[:] = parts[:-1] if parts[-1:] == ["$"] else [*parts, "(?s:.*)"]
        if not {"^", "$", r"\A", r"\z"}.isdisjoint(parts):
            return None
    return "|".join(map("".join, branches)) or "(?:)"


def _terminal(regex: str) -> str:
    from llguidance import regex_to_lark  # a process that never sees a grammar never loads it

    return f"/{regex_to_lark(regex, 'd')}/"
