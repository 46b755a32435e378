"""How plain text shows what a page shows by other means. It is the same for every format."""

import string

_ROMAN = {1000: "m", 900: "cm", 500: "d", 400: "cd", 100: "c", 90: "xc", 50: "l", 40: "xl", 10: "x"}
_ROMAN |= {9: "ix", 5: "v", 4: "iv", 1: "i"}
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def check_box(is_ticked: bool) -> str:
    return "[x]" if is_ticked else "[ ]"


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
