"""HTML, with inscriptis: the text that a browser would show. Nothing that it links to is fetched."""

import codecs
import re
from collections.abc import Iterator
from typing import Any

from inscriptis.css_profiles import CSS_PROFILES
from inscriptis.html_engine import Inscriptis
from inscriptis.model.config import ParserConfig
from lxml import etree, html

from byheart.errors import RequestError
from byheart.tables.containers import reading
from byheart.tables.documents import marks
from byheart.tables.text import decode, web_encoding

MAX_TAGS = 2_000_000

Element = Any

_CHARSET = re.compile(rb"""<meta[^<>]{0,200}?charset\s*=\s*["']?([\w:-]+)""", re.IGNORECASE)
_ZERO = r"0(?:\.0+)?[a-z%]*\s*(?:[;!]|$)"
_HIDING = re.compile(rf"(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden|opacity\s*:\s*{_ZERO})")
_FLAT = re.compile(rf"(?<![\w-])(?:max-)?height\s*:\s*{_ZERO}")
_NO_FONT = re.compile(rf"font-size\s*:\s*{_ZERO}")
_SIMPLE_SELECTOR = re.compile(r"[a-z0-9]*[.#][\w-]+")
_BLOCKS = ["table", "tr", "section", "form", "fieldset", "center", "dl", "dt", "dd", "caption", "hr"]
_BLOCKS += ["details", "summary", "legend"]
_PARAGRAPHS = ("p", "div", "h1", "h2", "h3", "h4", "h5", "h6")
_NUMBERING = {"a": "lower_alpha", "A": "upper_alpha", "i": "lower_roman", "I": "upper_roman"}
_CELL_END = "\ufdd0"  # which is no character; inscriptis would make a space of a tab
_UNSEEN = dict.fromkeys(map(ord, "\xad\u034f\u200b\ufeff"))  # what mail pads its preview line with


def read_web_page(data: bytes, name: str, encoding: str) -> str:
    stated = None if data.startswith(codecs.BOM_UTF8) else _CHARSET.search(data, 0, 4096)
    label = stated[1].decode() if stated and b"16" not in stated[1] else None  # UTF-16 would not have matched
    return web_page_text(decode(data, name, web_encoding(label, encoding)), name)


def web_page_text(source: str, name: str) -> str:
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
        _show_fields(page)
        _flatten_tables(page)
        _mark_items(page)
        text = Inscriptis(page, ParserConfig(css=CSS_PROFILES["strict"])).get_text()
    lines = (line.split(_CELL_END) for line in text.translate(_UNSEEN).replace("\xa0", " ").split("\n"))
    text = "\n".join("\t".join(cell.strip() for cell in cells).strip() for cells in lines)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _apply_styles(page: Element) -> None:
    """Of the style sheets, only rules for one class or id are followed."""
    rules: dict[str, str] = {}
    for sheet in page.iter("style"):
        for selector, style in _rules(sheet.text or ""):
            rules[selector] = f"{rules.get(selector, '')[-500:]};{style[:2000]}"
    for element in list(page.iter()):
        names = [f".{each}" for each in element.get("class", "").split()] + [f"#{element.get('id')}"]
        styles = [rules.get(tag + each, "") for each in names for tag in ("", element.tag)]
        _apply(element, ";".join([*styles, element.attrib.pop("style", "")]).lower())


def _rules(sheet: str) -> Iterator[tuple[str, str]]:
    """Not those inside @media, which are for small screens or for print."""
    depth, selectors, last = 0, "", ""
    for token in re.split(r"([{}])", re.sub(r"(?s)/\*.*?(?:\*/|$)|<!--", "", sheet)):
        if token == "{":
            selectors, depth = last.rpartition(";")[2] if depth == 0 else "", depth + 1
        elif token == "}":
            names = (selector.strip() for selector in selectors.split(","))
            yield from ((name, last) for name in names if _SIMPLE_SELECTOR.fullmatch(name))
            selectors, depth = "", max(0, depth - 1)
        last = token


def _apply(element: Element, style: str) -> None:
    # The last that is given counts.
    style = ";".join({each.partition(":")[0].strip(): each for each in style.split(";")}.values())
    is_hidden = (
        _HIDING.search(style)
        or (_FLAT.search(style) and "hidden" in style)
        or (_NO_FONT.search(style) and len(element) == 0)  # its children may set their own size
        or element.get("hidden") is not None
        or element.tag in ("template", "svg", "datalist")
    )
    if is_hidden and element.tag not in ("html", "body"):  # which scripts hide until they have run
        element.clear(keep_tail=True)
        element.tag = "span"
    elif element.tag == "sup" or re.search(r"vertical-align\s*:\s*super", style):
        _write(element, marks.raised(element.text_content()))
    elif (element.tag in ("s", "del", "strike") or "line-through" in style) and _is_inline(element):
        _write(element, marks.struck(element.text_content()))
    elif kept := re.findall(r"display\s*:\s*block|white-space\s*:\s*pre[\w-]*", style):
        element.set("style", "" if element.tag in ("td", "th") else ";".join(kept))
    elif element.tag == "span" and re.search(r"float\s*:\s*[lr]|display\s*:\s*(?:inline-|table-c)", style):
        element.text, element.tail = f" {element.text or ''}", f" {element.tail or ''}"


def _is_inline(element: Element) -> bool:
    return next(element.iterdescendants(*_BLOCKS, *_PARAGRAPHS, "td"), None) is None


def _write(element: Element, text: str) -> None:
    element[:] = []
    element.text = text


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
        _write(field, f" {text} ")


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
