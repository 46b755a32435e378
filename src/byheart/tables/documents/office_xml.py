"""Rewrites a Word, PowerPoint or OpenDocument archive for anydoc; `office` says why."""

import io
import zipfile
from collections.abc import Iterable

from lxml import etree

from byheart.errors import RequestError
from byheart.tables.containers import open_archive
from byheart.tables.documents.elements import (
    Element,
    add_margins,
    add_padding,
    attribute,
    find_all,
    local_name,
)
from byheart.tables.documents.marks import RAISED_HALF_POINTS, check_box, symbol
from byheart.tables.documents.open_document import rewrite_open_document
from byheart.tables.text import MAX_DOCUMENT_MB

MAX_TAGS = 4_000_000  # anydoc takes half as many elements

_OFF = ("0", "false", "off")


def rewrite_archive(data: bytes, name: str) -> bytes:
    archive = open_archive(io.BytesIO(data), name, MAX_DOCUMENT_MB)
    parts = {part: archive.read(part) for part in archive.namelist()}
    wanted = [
        part for part in parts if part.endswith(".xml") and not part.startswith(("customXml", "docProps"))
    ]
    if sum(parts[part].count(b"<") for part in wanted) > MAX_TAGS:
        raise RequestError(f"{name} has more than {MAX_TAGS:,} XML tags, the limit")
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    roots = {part: etree.fromstring(parts[part], parser, base_url=part) for part in wanted if parts[part]}
    if "content.xml" in roots:
        rewrite_open_document(roots["content.xml"], roots.get("styles.xml", etree.Element("none")))
    else:
        _word([root for root in roots.values() if "wordprocessingml" in root.tag])
        _slides(root for root in roots.values() if "presentationml" in root.tag)
    rewritten = io.BytesIO()
    with zipfile.ZipFile(rewritten, "w") as target:
        for part, content in parts.items():
            target.writestr(part, etree.tostring(roots[part], encoding="utf-8") if part in roots else content)
    return rewritten.getvalue()


def _word(roots: list[Element]) -> None:
    for root in roots:
        _word_part(root, root.tag.removesuffix(local_name(root.tag)))
        if local_name(root.tag) == "numbering":
            _pad_numbers(root)
    headers, footers = ([root for root in roots if local_name(root.tag) == kind] for kind in ("hdr", "ftr"))
    for body in (root.find("{*}body") for root in roots if local_name(root.tag) == "document"):
        add_margins(body, headers, footers)


def _word_part(root: Element, w: str) -> None:
    def write(element: Element, text: str) -> None:
        element.clear()
        element.tag, element.text = f"{w}t", text

    etree.strip_elements(root, f"{w}b", f"{w}i")
    # anydoc would pass over rows and paragraphs that are inside these.
    etree.strip_elements(root, f"{w}sdtPr", f"{w}sdtEndPr")
    etree.strip_tags(root, f"{w}sdt", f"{w}sdtContent", f"{w}customXml")
    for element in list(root.iter(*(w + tag for tag in ("vanish", "vertAlign", "position", "tab", "sym")))):
        match local_name(element.tag), attribute(element, "val"):
            case "vanish", _:
                element.tag = f"{w}i"
            case "vertAlign", value:
                element.tag = f"{w}b"
                element.set(f"{w}val", str(int(value == "superscript")))
            case "position", value if value.isdecimal() and int(value) >= RAISED_HALF_POINTS:
                element.tag = f"{w}b"
                element.set(f"{w}val", "1")
            case "tab", "":  # with a value, it is a tab stop
                write(element, "\t")
            case "sym", _ if (font := attribute(element, "font")).startswith("Wingdings"):
                write(element, symbol(font, int(attribute(element, "char") or "0", 16)))
    for hyphen in find_all(root, "noBreakHyphen"):
        write(hyphen, "-")
    for field in find_all(root, "fldChar"):
        if value := _field_value(field):
            field.addprevious(etree.Element("value"))
            write(field.getprevious(), value)


def _pad_numbers(numbering: Element) -> None:
    w = numbering.tag.removesuffix("numbering")
    padded = set()
    for level in find_all(numbering, "lvl"):
        if any(attribute(each, "val") == "decimalZero" for each in find_all(level, "numFmt")):
            padded.add((attribute(level.getparent(), "abstractNumId"), attribute(level, "ilvl")))
            add_padding((find_all(level, "start") or [etree.SubElement(level, f"{w}start")])[0], f"{w}val")
    for start in find_all(numbering, "startOverride"):
        level = start.getparent()
        if any((attribute(each, "val"), attribute(level, "ilvl")) in padded for each in level.getparent()):
            add_padding(start, f"{w}val")


def _field_value(field: Element) -> str:
    """Of a check box or a drop-down list, which have no text of their own."""
    if (box := field.find("{*}ffData/{*}checkBox")) is not None:
        states = [*box.findall("{*}checked"), *box.findall("{*}default")]
        return check_box(bool(states) and attribute(states[0], "val") not in _OFF)
    if (choice := field.find("{*}ffData/{*}ddList")) is not None:
        chosen = [*choice.findall("{*}result"), *choice.findall("{*}default")]
        entries = {
            str(at): attribute(entry, "val") for at, entry in enumerate(choice.findall("{*}listEntry"))
        }
        return entries.get(attribute(chosen[0], "val") if chosen else "0", "")
    return ""


def _slides(roots: Iterable[Element]) -> None:
    for root in roots:
        for look in find_all(root, "rPr", "defRPr", "endParaRPr"):
            look.set("i", "0")
            look.set("b", str(int(look.get("baseline", "0")[:1] in "123456789")))
