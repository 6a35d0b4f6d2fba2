"""What was added on top of a page: filled form fields, comments, and marks that strike text out."""

import ctypes
from typing import Any, NamedTuple

from depone.documents.blocks import one_line
from depone.documents.pdf.document import pdfium
from depone.documents.pdf.drawings import Rectangle


class Annotations(NamedTuple):
    values: list[tuple[str, Rectangle]]
    """What was typed or ticked on the page, and where."""
    notes: list[str]
    """Sentences that give the comments, and the fields that have a description."""
    strikes: list[Rectangle]
    links: list[Rectangle]


def read_annotations(page: Any) -> Annotations:
    raw = pdfium().raw
    found = Annotations([], [], [], [])
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        handle = raw.FPDFPage_GetAnnot(page, index)
        try:
            kind = raw.FPDFAnnot_GetSubtype(handle)
            is_hidden = raw.FPDFAnnot_GetFlags(handle) & raw.FPDF_ANNOT_FLAG_HIDDEN
            if is_hidden or kind == raw.FPDF_ANNOT_POPUP:
                continue
            if kind == raw.FPDF_ANNOT_LINK:
                found.links.append(_area(handle))
                continue
            if kind == raw.FPDF_ANNOT_WIDGET:
                _read_field(handle, page.pdf.formenv, found)
                continue
            if kind == raw.FPDF_ANNOT_STRIKEOUT:
                found.strikes.extend(_marked_areas(handle))
            if comment := _text(raw.FPDFAnnot_GetStringValue, handle, b"Contents"):
                author = _text(raw.FPDFAnnot_GetStringValue, handle, b"T")
                found.notes.append(f"Comment{f' by {author}' * bool(author)}: {comment}")
        finally:
            raw.FPDFPage_CloseAnnot(handle)
    return found


def _read_field(handle: Any, form: Any, found: Annotations) -> None:
    raw = pdfium().raw
    kind = raw.FPDFAnnot_GetFormFieldType(form, handle) if form else -1
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        value = "☒" if raw.FPDFAnnot_IsChecked(form, handle) else "☐"
    elif kind == -1:  # The file does not list the field in its form, as happens when PDFs are merged.
        state = _text(raw.FPDFAnnot_GetStringValue, handle, b"AS")
        value = ("☐" if state == "Off" else "☒") if state else _text(raw.FPDFAnnot_GetStringValue, handle, b"V")
    elif raw.FPDFAnnot_GetFormFieldFlags(form, handle) & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
        return
    else:
        options = range(raw.FPDFAnnot_GetOptionCount(form, handle))
        chosen = [at for at in options if raw.FPDFAnnot_IsOptionSelected(form, handle, at)]
        labels = ", ".join(_text(raw.FPDFAnnot_GetOptionLabel, form, handle, at) for at in chosen)
        value = labels or _text(raw.FPDFAnnot_GetFormFieldValue, form, handle)
    if value:
        found.values.append((value, _area(handle)))
        if value != "☐" and (description := _text(raw.FPDFAnnot_GetStringValue, handle, b"TU")):
            found.notes.append(f'Form field "{description}": {value}')


def _text(get: Any, *arguments: Any) -> str:
    size = get(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2 + 1))()
    get(*arguments, buffer, size)
    return one_line(bytes(buffer).decode("utf-16-le", "replace").replace("\0", ""))


def _area(handle: Any) -> Rectangle:
    raw = pdfium().raw
    area = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(handle, area)
    (left, right), (bottom, top) = sorted((area.left, area.right)), sorted((area.bottom, area.top))
    return Rectangle(left, bottom, right, top)


def _marked_areas(handle: Any) -> list[Rectangle]:
    raw = pdfium().raw
    areas, quad = [], raw.FS_QUADPOINTSF()
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(handle)):
        raw.FPDFAnnot_GetAttachmentPoints(handle, index, quad)
        xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        areas.append(Rectangle(min(xs), min(ys), max(xs), max(ys)))
    return areas or [_area(handle)]
