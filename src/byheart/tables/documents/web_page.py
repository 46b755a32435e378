"""HTML, with inscriptis: the text that a browser would show. Nothing that it links to is fetched."""

import base64
import codecs
import re
from urllib.parse import unquote

from inscriptis.css_profiles import CSS_PROFILES
from inscriptis.html_engine import Inscriptis
from inscriptis.model.config import ParserConfig
from lxml import etree, html

from byheart.errors import RequestError
from byheart.tables.containers import reading
from byheart.tables.documents import marks
from byheart.tables.documents.elements import Element
from byheart.tables.documents.ocr import Ocr, check_scanned_pages
from byheart.tables.documents.scans import FIGURE_TYPES, read_figure
from byheart.tables.documents.web_styles import styles_of
from byheart.tables.text import decode, web_encoding

MAX_TAGS = 2_000_000

_CHARSET = re.compile(rb"""<meta[^<>]{0,200}?charset\s*=\s*["']?([\w:-]+)""", re.IGNORECASE)
_ZERO = re.compile(r"0(?:\.0+)?[a-z%]*")
_BOX = re.compile(r"float:[lr]|display:(?!inline;|contents|initial|unset)")
_MOVED = re.compile(r"(?:margin|padding)[^;]*[1-9]|position:[arf]|vertical-align:(?!baseline)")
_BLOCKS = ["table", "tr", "section", "form", "fieldset", "center", "dl", "dt", "dd", "caption", "hr"]
_BLOCKS += ["details", "summary", "legend"]
_PARAGRAPHS = ("p", "div", "h1", "h2", "h3", "h4", "h5", "h6")
_NUMBERING = {"a": "lower_alpha", "A": "upper_alpha", "i": "lower_roman", "I": "upper_roman"}
_CELL_END = "\ufdd0"  # which is no character; inscriptis would make a space of a tab
# Nor are these. Each is a tab between two digits; elsewhere the first is a space, and the second nothing.
_APART, _MAYBE_APART = "\ufdd1", "\ufdd2"
_GAP = re.compile(f"[ {_APART}{_MAYBE_APART}]+")
_UNSEEN = dict.fromkeys(map(ord, "\xad\u034f\u200b\ufeff"))  # what mail pads its preview line with


def read_web_page(data: bytes, name: str, encoding: str, ocr: Ocr) -> str:
    stated = None if data.startswith(codecs.BOM_UTF8) else _CHARSET.search(data, 0, 4096)
    label = stated[1].decode() if stated and b"16" not in stated[1] else None  # UTF-16 would not have matched
    return web_page_text(decode(data, name, web_encoding(label, encoding)), name, ocr)


def web_page_text(source: str, name: str, ocr: Ocr) -> str:
    if source.count("<") > MAX_TAGS:
        raise RequestError(f"{name} has more than {MAX_TAGS:,} HTML tags, the limit")
    # The parser would drop what follows these, as a browser does not. lxml refuses control characters.
    source = re.sub(r"(?i)</(?:html|body)\s*>|[\0-\b\v\f\x0e-\x1f\ufffe\uffff]", " ", source)
    with reading(name, "HTML"):
        parser = html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
        if (page := etree.fromstring(source.encode(errors="replace"), parser)) is None:
            return ""
        if any(error.type_name == "ERR_RESOURCE_LIMIT" for error in parser.error_log):
            raise RecursionError
        _apply_styles(page)
        _show_pictures(page, name, ocr)
        _show_fields(page)
        _flatten_tables(page)
        _mark_items(page)
        text = Inscriptis(page, ParserConfig(css=CSS_PROFILES["strict"])).get_text()
    text = _GAP.sub(_gap, text.translate(_UNSEEN).replace("\xa0", " "))
    lines = (line.split(_CELL_END) for line in text.split("\n"))
    text = "\n".join("\t".join(cell.strip() for cell in cells).strip() for cells in lines)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _gap(gap: re.Match[str]) -> str:
    if gap[0].isspace():
        return gap[0]
    if gap.string[gap.start() - 1].isdigit():
        after = gap.string[gap.end() : gap.end() + 2]
        if after[:1].isdigit():
            return _CELL_END  # after a space, three digits would be the thousands of one number
        if " " not in gap[0] and re.match(r"[.,]\d", after):
            return ""
    return " " if gap[0].strip(_MAYBE_APART) else ""


def _apply_styles(page: Element) -> None:
    styles = dict(styles_of(page))
    is_linked = bool(page.xpath("//link[contains(@rel, 'stylesheet')] | //script[@src]"))
    for element, style in styles.items():
        if element.tag in ("html", "body"):  # which scripts hide until they have run
            style.pop("visibility", None)
        elif "visibility" in (outer := styles[element.getparent()]):
            style.setdefault("visibility", outer["visibility"])
    for element, style in reversed(styles.items()):  # what is inside a mark is settled before it
        element.attrib.pop("style", None)
        if (parent := element.getparent()) is None or element.tag == "body":
            continue
        # A sheet that is not in the file may set apart whatever has a class.
        is_unknown = is_linked and bool(element.get("class") or parent.get("class"))
        _apply(element, style, styles[parent].get("display", ""), is_unknown)


def _apply(element: Element, style: dict[str, str], layout: str, is_unknown: bool) -> None:
    """`layout` is its parent's display."""
    declared = "".join(f"{name}:{value};" for name, value in style.items())
    zeros = {name for name, value in style.items() if _ZERO.fullmatch(value)}
    if is_invisible := style.get("visibility") == "hidden":  # its children may be visible
        element.text = None
        for child in element:
            child.tail = None
    if (
        style.get("display") == "none"
        or "opacity" in zeros
        or (is_invisible and (len(element) == 0 or element.tag == "select"))
        or (zeros & {"height", "max-height"} and "hidden" in declared)
        or ("font-size" in zeros and len(element) == 0)  # its children may set their own size
        or element.get("hidden") is not None
        or element.tag in ("template", "svg", "datalist")
    ):
        element.clear(keep_tail=True)
        element.tag = "span"
        return
    if element.tag == "sup" or style.get("vertical-align") == "super":
        _write(element, marks.raised(element.text_content().replace(_APART, "")))
        return
    if (element.tag in ("s", "del", "strike") or "line-through" in declared) and _is_inline(element):
        _write(element, marks.struck(element.text_content()))
    if element.tag in (*_BLOCKS, *_PARAGRAPHS, "td", "th", "li", "ol", "ul", "tbody", "thead", "br"):
        declared = f"white-space:{style.get('white-space')}" * (element.tag not in ("td", "th"))
    elif element.tag == "button" or "flex" in layout or "grid" in layout or _BOX.search(declared):
        _surround(element, _APART)
    elif is_unknown or element.tag == "img" or _MOVED.search(declared):
        _surround(element, _MAYBE_APART)
    if kept := re.findall(r"display:block|white-space:pre[\w-]*", declared):
        element.set("style", ";".join(kept))


def _surround(element: Element, mark: str) -> None:
    element.text = mark + (element.text or "")
    if len(element):
        element[-1].tail = (element[-1].tail or "") + mark
    else:
        element.text += mark


def _is_inline(element: Element) -> bool:
    return next(element.iterdescendants(*_BLOCKS, *_PARAGRAPHS, "td"), None) is None


def _write(element: Element, text: str) -> None:
    element[:] = []
    element.text = text


def _show_pictures(page: Element, name: str, ocr: Ocr) -> None:
    """Those that are inside the file."""
    starts = tuple(f"data:{kind};base64," for kind in FIGURE_TYPES)
    pictures = [each for each in page.iter("img") if each.get("src", "").startswith(starts)]
    if ocr.is_installed():
        check_scanned_pages(len(pictures), name)
    for number, picture in enumerate(pictures, 1):
        # As a browser does, it takes what is there of one that was cut short.
        code = re.sub(r"[^A-Za-z\d+/]", "", unquote(picture.get("src").partition(",")[2]), flags=re.ASCII)
        data = base64.b64decode(code + "A" * (-len(code) % 4))
        if text := read_figure(data, f"picture {number} of {name}", ocr):
            picture.tag, picture.text = "pre", text


def _show_fields(page: Element) -> None:
    for field in list(page.iter("input", "select")):
        kind = field.get("type", "").lower()
        if field.tag == "select":
            options = field.findall(".//option")
            chosen = [option for option in options if option.get("selected") is not None] or options[:1]
            text = ", ".join(option.text_content().strip() for option in chosen)
        elif kind in ("checkbox", "radio"):
            text = marks.check_box(field.get("checked") is not None)
        else:
            is_shown = kind not in ("hidden", "password", "submit", "button", "reset", "image")
            text = field.get("value", "") if is_shown else ""
        _write(field, f"{_APART}{text}{_APART}")


def _flatten_tables(page: Element) -> None:
    """inscriptis would set cells side by side, and so read across the columns that mail is laid out in."""
    for cell in list(page.iter("td", "th")):
        if next(cell.iterdescendants("table"), None) is not None:
            cell.tag = "div"
            continue
        for paragraph in list(cell.iter(*_PARAGRAPHS)):
            paragraph.tag = "span"
            paragraph.attrib.clear()
            before = paragraph.getprevious()
            if before is not None or (paragraph.getparent().text or "").strip():
                paragraph.addprevious(html.Element("br"))
            if (paragraph.tail or "").strip():
                paragraph.append(html.Element("br"))
        cell.tag, cell.tail = "span", _CELL_END + (cell.tail or "")
    for block in page.iter(*_BLOCKS):
        block.tag = "div"


def _mark_items(page: Element) -> None:
    """inscriptis would count every list from 1, and has a hyphen among its bullets."""
    for items in page.iter("ol", "ul"):
        kind = _NUMBERING.get(items.get("type"), "decimal") if items.tag == "ol" else "bullet"
        start = items.get("start", "")[:9]
        for number, item in enumerate(items.findall("li"), int(start) if start.isdecimal() else 1):
            if not (item.text or "").strip() and len(item) and item[0].tag == "p":
                item[0].tag = "span"  # which stays on the marker's line
            item.tag, item.text = "div", f"{marks.list_marker(kind, number)} {item.text or ''}"
