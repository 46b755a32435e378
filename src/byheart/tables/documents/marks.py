"""How plain text shows what a page shows by other means. It is the same for every format."""

import logging
import re
import string

log = logging.getLogger(__name__)

RAISED_HALF_POINTS = 4  # text that is moved up less only mends its place on the line
PADDED = 2_000_990_000  # added to a list's numbers where they have a zero in front; `office` says why

_ROMAN = {1000: "m", 900: "cm", 500: "d", 400: "cd", 100: "c", 90: "xc", 50: "l", 40: "xl", 10: "x"}
_ROMAN |= {9: "ix", 5: "v", 4: "iv", 1: "i"}
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
# Whether each box is ticked, by its font and its code there.
_FONT_BOXES = {
    "Wingdings": dict.fromkeys(b"\xfe\xfd\x78", True) | dict.fromkeys(b"\xa8\x6f\x71\x72", False),
    "Wingdings 2": dict.fromkeys(b"\x51\x52\x53\x54", True) | dict.fromkeys(b"\xa3\x2a", False),
}


def check_box(is_ticked: bool) -> str:
    return "[x]" if is_ticked else "[ ]"


def symbol(font: str, code: int) -> str:
    """A character of a font of pictures. Only its boxes mean something."""
    is_ticked = _FONT_BOXES.get(font, {}).get(code & 0xFF)
    return " " if is_ticked is None else check_box(is_ticked)


def with_check_boxes(text: str, name: str) -> str:
    """Those of Wingdings come as private characters, from U+F000, with no word of their font."""
    text = re.sub("[☐☑☒🗵🗷🗹]", lambda box: check_box(box[0] != "☐"), text)
    # Three of them are Greek letters in the Symbol font, so they count only in the company of an empty box.
    greek = "\uf071\uf072\uf078" * bool(re.search("[\uf06f\uf0a8]", text))
    text = re.sub(f"[\uf06f\uf0a8\uf0fd\uf0fe{greek}]", lambda box: symbol("Wingdings", ord(box[0])), text)
    if re.search("[\uf051-\uf054\uf071\uf072\uf078]", text):
        report_symbols(name)
    return text


def report_symbols(name: str) -> None:
    log.warning("%s has symbols that could not be read, and that may be check boxes", name)


def report_lists_in_tables(name: str) -> None:
    log.warning("%s has a list in a table, so clause numbers may be missing or wrong; save it as DOCX", name)


def list_marker(kind: str, number: int) -> str:
    """`kind` is bullet, decimal, or such as lower_alpha and upper_roman."""
    if kind == "bullet":
        return "•"  # a hyphen before an amount would be its sign
    label = str(number)
    if kind.endswith("alpha") and 0 < number < 1000:
        label = string.ascii_lowercase[(number - 1) % 26] * ((number + 25) // 26)  # after z comes aa, then bb
    elif kind.endswith("roman") and 0 < number < 4000:
        label = ""
        for value, letters in _ROMAN.items():
            count, number = divmod(number, value)
            label += letters * count
    return f"{label.upper() if kind.startswith('upper') else label}."


def raised(text: str) -> str:
    """Cents and footnote marks must not join the number before them. Raised .99 has its own point."""
    return text if text.startswith(".") else text.translate(_SUPERSCRIPTS)


def struck(text: str) -> str:
    """An old price must not pass for the new one."""
    return text.replace(text.strip(), f"[struck out: {text.strip()}]", 1) if text.strip() else text
