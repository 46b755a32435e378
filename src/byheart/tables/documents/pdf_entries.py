"""What was filled in or typed on a PDF's page. It is kept in annotations, apart from the page's own text."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

import pypdfium2.raw as pdfium

from byheart.tables.documents.layout import Phrase
from byheart.tables.documents.marks import check_box
from byheart.tables.documents.pdf_text import upright

_LINE_HEIGHT = 14  # points; a taller field's label stands beside its first line or above it


def entries_of(page: Any, form: Any, turns: int) -> Iterator[Phrase]:
    for index in range(pdfium.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium.FPDFPage_GetAnnot(page, index)
        try:
            box = pdfium.FS_RECTF()
            if (text := _text(annotation, form).strip()) and pdfium.FPDFAnnot_GetRect(annotation, box):
                (left, right), (bottom, top) = sorted((box.left, box.right)), sorted((box.bottom, box.top))
                left, top, right, bottom = upright((left, bottom, right, top), turns)
                height = min(bottom - top, 2 * _LINE_HEIGHT)
                yield Phrase("\n".join(text.splitlines()), left, right, top + 0.7 * height, height, turns)
        finally:
            pdfium.FPDFPage_CloseAnnot(annotation)


def _text(annotation: Any, form: Any) -> str:
    if pdfium.FPDFAnnot_GetFlags(annotation) & pdfium.FPDF_ANNOT_FLAG_HIDDEN:
        return ""
    match pdfium.FPDFAnnot_GetSubtype(annotation):
        case pdfium.FPDF_ANNOT_FREETEXT:
            return _entry(annotation, b"Contents")
        case pdfium.FPDF_ANNOT_WIDGET:
            return _value(annotation, form)
    return ""


def _value(field: Any, form: Any) -> str:
    match pdfium.FPDFAnnot_GetFormFieldType(form, field):
        case pdfium.FPDF_FORMFIELD_CHECKBOX | pdfium.FPDF_FORMFIELD_RADIOBUTTON:
            return check_box((_entry(field, b"AS") or _entry(field, b"V")) not in ("", "Off"))
        case pdfium.FPDF_FORMFIELD_COMBOBOX | pdfium.FPDF_FORMFIELD_LISTBOX:
            # The value of a choice may be a code, where the page shows its label.
            chosen = [
                _string(pdfium.FPDFAnnot_GetOptionLabel, form, field, option)
                for option in range(pdfium.FPDFAnnot_GetOptionCount(form, field))
                if pdfium.FPDFAnnot_IsOptionSelected(form, field, option)
            ]
            return ", ".join(chosen) or _string(pdfium.FPDFAnnot_GetFormFieldValue, form, field)
        case pdfium.FPDF_FORMFIELD_TEXTFIELD:
            is_secret = pdfium.FPDFAnnot_GetFormFieldFlags(form, field) & pdfium.FPDF_FORMFLAG_TEXT_PASSWORD
            return "" if is_secret else _string(pdfium.FPDFAnnot_GetFormFieldValue, form, field)
        case -1:  # a program that joined or split files has lost the list of fields, and kept their values
            return check_box(state != "Off") if (state := _entry(field, b"AS")) else _entry(field, b"V")
    return ""


def _entry(annotation: Any, key: bytes) -> str:
    """V is a field's value, and AS the state that a box is drawn in."""
    return _string(pdfium.FPDFAnnot_GetStringValue, annotation, key)


def _string(get: Callable[..., int], *arguments: object) -> str:
    size = get(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    get(*arguments, ctypes.cast(buffer, ctypes.POINTER(pdfium.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")
