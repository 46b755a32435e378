"""Rewrites the XML of an OpenDocument text or presentation for anydoc; `office` says why."""

from lxml import etree

from byheart.tables.documents.elements import (
    Element,
    add_margins,
    add_padding,
    attribute,
    find_all,
    local_name,
)
from byheart.tables.documents.marks import PADDED, check_box

_DRAW = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"
_FO = "{urn:oasis:names:tc:opendocument:xmlns:xsl-fo-compatible:1.0}"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_START = f"{_TEXT}start-value"
_XML_ID = "{http://www.w3.org/XML/1998/namespace}id"
_CONTROLS = ("checkbox", "radio", "listbox", "combobox")


def rewrite_open_document(content: Element, styles: Element) -> None:
    for look in [*find_all(content, "text-properties"), *find_all(styles, "text-properties")]:
        display, position = attribute(look, "display"), attribute(look, "text-position")
        etree.strip_attributes(look, f"{_FO}font-style", f"{_FO}font-weight")
        if display:
            look.set(f"{_FO}font-style", "italic" if display == "none" else "normal")
        if position:
            is_raised = position.startswith(("super", *"123456789"))
            look.set(f"{_FO}font-weight", "bold" if is_raised else "normal")
    etree.strip_elements(content, "{*}annotation", "{*}tracked-changes", with_tail=False)
    if (body := content.find("{*}body/{*}text")) is None:
        etree.strip_elements(content, "{*}page-number", with_tail=False)  # a slide keeps only "<number>"
        return
    _number_lists(body, [*find_all(styles, "list-style", "outline-style"), *find_all(content, "list-style")])
    headers, footers = (
        find_all(styles, kind, f"{kind}-first", f"{kind}-left") for kind in ("header", "footer")
    )
    add_margins(body, headers, footers)
    for section in find_all(body, "section"):
        if attribute(section, "display") == "none":
            section.clear()
    for shape in find_all(
        body, "custom-shape", "rect"
    ):  # whose text would join the word that it is anchored to
        paragraphs, shape.tag = list(shape), f"{_DRAW}frame"
        etree.SubElement(shape, f"{_DRAW}text-box").extend(paragraphs)
    controls = {each.get(_XML_ID) or attribute(each, "id"): each for each in find_all(body, *_CONTROLS)}
    for element in find_all(body, "control", "fieldmark"):
        if text := _control_text(element, controls):
            element.clear(keep_tail=True)
            element.tag, element.text = f"{_TEXT}span", text


def _number_lists(body: Element, styles: list[Element]) -> None:
    """Gives each item its number, as anydoc counts those that only hold a deeper level."""
    starts: dict[tuple[str, int], Element] = {}
    for style in styles:
        for level in style:
            starts[attribute(style, "name"), int(attribute(level, "level") or 0) - 1] = level
            if attribute(level, "num-format").startswith("01"):
                add_padding(level, _START)

    def count(items: Element, style: str, numbers: dict[int, int], depth: int) -> None:
        first = int(starts.get((style, depth), {}).get(_START, 1))
        for item in items:
            is_holder = len(item) > 0 and local_name(item[0].tag) == "list"
            if is_holder or local_name(item.tag) == "list-item":
                if item.get(_START) or not is_holder or depth not in numbers:
                    stated = item.get(_START) and int(item.get(_START)) + PADDED * (first >= PADDED)
                    number = numbers.get(depth, first - 1) + 1 if stated is None else stated
                    for deeper in [each for each in numbers if each > depth]:
                        del numbers[deeper]
                    numbers[depth] = number
                item.tag = f"{_TEXT}list-item"
                item.set(_START, str(numbers[depth]))
            for inner in item.iterfind("{*}list"):
                count(inner, attribute(inner, "style-name") or style, numbers, depth + 1)

    by_id: dict[str, dict[int, int]] = {}
    by_style: dict[str, dict[int, int]] = {}
    for items in find_all(body, "list"):
        if local_name(items.getparent().tag) not in ("list-item", "list-header"):
            style = attribute(items, "style-name")
            last = by_style.get(style, {}) if attribute(items, "continue-numbering") == "true" else {}
            numbers = by_id.get(items.get(f"{_TEXT}continue-list"), last)
            by_style[style] = by_id[items.get(_XML_ID, "")] = numbers
            count(items, style, numbers, 0)


def _control_text(element: Element, controls: dict[str, Element]) -> str:
    if (control := controls.get(attribute(element, "control"))) is not None:
        if local_name(control.tag) in ("listbox", "combobox"):
            chosen = [
                attribute(each, "label") for each in control if attribute(each, "current-selected") == "true"
            ]
            return ", ".join(chosen) or attribute(control, "current-value")
        is_ticked = (
            attribute(control, "current-state") == "checked"
            or attribute(control, "current-selected") == "true"
        )
        return f"{check_box(is_ticked)} {attribute(control, 'label')}".strip()
    values = {attribute(each, "name"): attribute(each, "value") for each in element}
    if attribute(element, "type").endswith("FORMCHECKBOX"):
        return check_box(values.get("Checkbox_Checked") == "true")
    entries = [
        attribute(each, "value") for each in element if attribute(each, "name") == "Dropdown_ListEntry"
    ]
    return dict(enumerate(entries)).get(int(values.get("Dropdown_Selected") or 0), "")
