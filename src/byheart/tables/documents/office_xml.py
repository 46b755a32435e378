"""Rewrites a Word, PowerPoint or OpenDocument archive for anydoc; `office` says why."""

import io
import zipfile
from collections.abc import Iterable
from typing import Any

from lxml import etree

from byheart.errors import RequestError
from byheart.tables.containers import open_archive
from byheart.tables.documents.marks import check_box
from byheart.tables.text import MAX_DOCUMENT_MB

MAX_TAGS = 4_000_000  # anydoc takes half as many elements

Element = Any

_DRAW = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"
_FO = "{urn:oasis:names:tc:opendocument:xmlns:xsl-fo-compatible:1.0}"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_XML_ID = "{http://www.w3.org/XML/1998/namespace}id"
_OFF = ("0", "false", "off")
# The boxes of the Wingdings font, and whether each is ticked.
_WINGDINGS = {"fe": True, "fd": True, "78": True, "a8": False, "6f": False, "71": False, "72": False}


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
        _open_document(roots["content.xml"], roots.get("styles.xml", etree.Element("none")))
    else:
        _word([root for root in roots.values() if "wordprocessingml" in root.tag])
        _slides(root for root in roots.values() if "presentationml" in root.tag)
    rewritten = io.BytesIO()
    with zipfile.ZipFile(rewritten, "w") as target:
        for part, content in parts.items():
            target.writestr(part, etree.tostring(roots[part], encoding="utf-8") if part in roots else content)
    return rewritten.getvalue()


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _get(element: Element, attribute: str) -> str:
    """In any namespace, as "Strict" files have their own."""
    return str(next((value for name, value in element.items() if _local(name) == attribute), ""))


def _all(root: Element, *names: str) -> list[Element]:
    return list(root.iter(*(f"{{*}}{name}" for name in names)))


def _add_margins(body: Element, headers: Iterable[Element], footers: Iterable[Element]) -> None:
    """A letterhead or a footer is often the only place that names the sender. Each is kept once."""
    first, last = (
        {"".join(block.itertext()): block for part in parts for block in part} for parts in (headers, footers)
    )
    body[:0] = first.values()
    body.extend(last.values())


def _word(roots: list[Element]) -> None:
    for root in roots:
        _word_part(root, root.tag.removesuffix(_local(root.tag)))
    headers, footers = ([root for root in roots if _local(root.tag) == kind] for kind in ("hdr", "ftr"))
    for body in (root.find("{*}body") for root in roots if _local(root.tag) == "document"):
        _add_margins(body, headers, footers)


def _word_part(root: Element, w: str) -> None:
    def write(element: Element, text: str) -> None:
        element.clear()
        element.tag, element.text = f"{w}t", text

    etree.strip_elements(root, f"{w}b", f"{w}i")
    # anydoc would pass over rows and paragraphs that are inside these.
    etree.strip_elements(root, f"{w}sdtPr", f"{w}sdtEndPr")
    etree.strip_tags(root, f"{w}sdt", f"{w}sdtContent", f"{w}customXml")
    for element in list(root.iter(*(w + tag for tag in ("vanish", "vertAlign", "position", "tab", "sym")))):
        match _local(element.tag), _get(element, "val"):
            case "vanish", _:
                element.tag = f"{w}i"
            case "vertAlign", value:
                element.tag = f"{w}b"
                element.set(f"{w}val", str(int(value == "superscript")))
            case "position", value if value.isdecimal() and int(value) >= 6:  # in half points
                element.tag = f"{w}b"
                element.set(f"{w}val", "1")
            case "tab", "":  # with a value, it is a tab stop
                write(element, "\t")
            case "sym", _ if _get(element, "font") == "Wingdings":
                is_ticked = _WINGDINGS.get(_get(element, "char")[-2:].lower())
                write(element, " " if is_ticked is None else check_box(is_ticked))
    for hyphen in _all(root, "noBreakHyphen"):
        write(hyphen, "-")
    for field in _all(root, "fldChar"):
        if value := _field_value(field):
            field.addprevious(etree.Element("value"))
            write(field.getprevious(), value)


def _field_value(field: Element) -> str:
    """Of a check box or a drop-down list, which have no text of their own."""
    if (box := field.find("{*}ffData/{*}checkBox")) is not None:
        states = [*box.findall("{*}checked"), *box.findall("{*}default")]
        return check_box(bool(states) and _get(states[0], "val") not in _OFF)
    if (choice := field.find("{*}ffData/{*}ddList")) is not None:
        chosen = [*choice.findall("{*}result"), *choice.findall("{*}default")]
        entries = {str(at): _get(entry, "val") for at, entry in enumerate(choice.findall("{*}listEntry"))}
        return entries.get(_get(chosen[0], "val") if chosen else "0", "")
    return ""


def _slides(roots: Iterable[Element]) -> None:
    for root in roots:
        for look in _all(root, "rPr", "defRPr", "endParaRPr"):
            look.set("i", "0")
            look.set("b", str(int(look.get("baseline", "0")[:1] in "123456789")))


def _open_document(content: Element, styles: Element) -> None:
    for look in [*_all(content, "text-properties"), *_all(styles, "text-properties")]:
        display, position = _get(look, "display"), _get(look, "text-position")
        etree.strip_attributes(look, f"{_FO}font-style", f"{_FO}font-weight")
        if display:
            look.set(f"{_FO}font-style", "italic" if display == "none" else "normal")
        if position:
            is_raised = position.startswith(("super", *"123456789"))
            look.set(f"{_FO}font-weight", "bold" if is_raised else "normal")
    if (body := content.find("{*}body/{*}text")) is None:
        return
    headers, footers = (_all(styles, kind, f"{kind}-first", f"{kind}-left") for kind in ("header", "footer"))
    _add_margins(body, headers, footers)
    for section in _all(body, "section"):
        if _get(section, "display") == "none":
            section.clear()
    for shape in _all(body, "custom-shape", "rect"):  # whose text would join the word that it is anchored to
        paragraphs, shape.tag = list(shape), f"{_DRAW}frame"
        etree.SubElement(shape, f"{_DRAW}text-box").extend(paragraphs)
    boxes = {box.get(_XML_ID) or _get(box, "id"): box for box in _all(body, "checkbox", "radio")}
    for element in _all(body, "control", "fieldmark"):
        if text := _control_text(element, boxes):
            element.clear(keep_tail=True)
            element.tag, element.text = f"{_TEXT}span", text


def _control_text(element: Element, boxes: dict[str, Element]) -> str:
    if (box := boxes.get(_get(element, "control"))) is not None:
        is_ticked = _get(box, "current-state") == "checked" or _get(box, "current-selected") == "true"
        return f"{check_box(is_ticked)} {_get(box, 'label')}".strip()
    if _get(element, "type").endswith("FORMCHECKBOX"):
        return check_box(
            any(
                _get(each, "name") == "Checkbox_Checked" and _get(each, "value") == "true" for each in element
            )
        )
    return ""
