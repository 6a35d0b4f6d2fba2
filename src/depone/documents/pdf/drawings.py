"""The lines and pictures on a page. Positions are PDF's own: in points, with y running upwards."""

import ctypes
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from depone.documents.pdf.document import pdfium

_MAX_OBJECTS = 20_000
"""Maps and charts can hold millions of paths, and none of them is a table's."""
_MAX_SEGMENTS = 2_000
_MAX_DEPTH = 8
_THICKEST_RULE = 3.2
_MIN_OUTLINES = 100


class Rectangle(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float


class Drawings(NamedTuple):
    rules: list[Rectangle]
    """Straight lines, as rectangles with next to no width or height."""
    shades: list[Rectangle]


def find_drawings(page: Any) -> Drawings:
    raw = pdfium().raw
    found = Drawings([], [])
    fill, stroke = ctypes.c_int(), ctypes.c_int()
    for handle, kind, outer in _objects(page):
        if kind != raw.FPDF_PAGEOBJ_PATH or not 2 <= (count := raw.FPDFPath_CountSegments(handle)) <= _MAX_SEGMENTS:
            continue
        raw.FPDFPath_GetDrawMode(handle, fill, stroke)
        is_stroked = stroke.value and _is_visible(raw.FPDFPageObj_GetStrokeColor, handle)
        if not is_stroked and not (fill.value and _is_visible(raw.FPDFPageObj_GetFillColor, handle)):
            continue
        if not is_stroked and count <= 5:
            boxes = [_bounds(handle, outer)]
        elif is_stroked:
            boxes = [_around(pair) for points in _outlines(handle, outer) for pair in itertools.pairwise(points)]
        else:
            boxes = [_around(points) for points in _outlines(handle, outer) if len(points) <= 5]
        for box in boxes:
            thickness, length = sorted((box.right - box.left, box.top - box.bottom))
            if thickness <= _THICKEST_RULE and length > 2 * thickness:
                found.rules.append(box)
            elif not is_stroked:
                found.shades.append(box)
    return found


def picture_share(page: Any) -> float:
    """Return how much of the page pictures cover. Text that was turned into outlines counts as a small picture."""
    raw = pdfium().raw
    width, height = page.get_size()
    area, segments = 0.0, 0
    for handle, kind, outer in _objects(page):
        if kind == raw.FPDF_PAGEOBJ_IMAGE:
            box = _bounds(handle, outer)
            area += (box.right - box.left) * (box.top - box.bottom)
        elif kind == raw.FPDF_PAGEOBJ_PATH and (count := raw.FPDFPath_CountSegments(handle)) > 5:
            segments += count
    return float(area + (segments > _MIN_OUTLINES)) / max(float(width * height), 1)


def _objects(page: Any) -> Iterator[tuple[Any, int, Any]]:
    """Yield each object on a page, its type, and the matrix of the forms that it lies in, if any."""
    raw = pdfium().raw

    def walk(parent: Any, count: Any, get: Any, outer: Any, depth: int) -> Iterator[tuple[Any, int, Any]]:
        for index in range(count(parent)):
            handle = get(parent, index)
            kind = raw.FPDFPageObj_GetType(handle)
            yield handle, kind, outer
            if kind == raw.FPDF_PAGEOBJ_FORM and depth < _MAX_DEPTH:
                inner = _matrix(handle, outer)
                yield from walk(handle, raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject, inner, depth + 1)

    return itertools.islice(walk(page.raw, raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject, None, 0), _MAX_OBJECTS)


def _matrix(handle: Any, outer: Any) -> Any:
    library = pdfium()
    values = library.raw.FS_MATRIX()
    library.raw.FPDFPageObj_GetMatrix(handle, values)
    matrix = library.PdfMatrix.from_raw(values)
    return matrix if outer is None else matrix.multiply(outer)


def _bounds(handle: Any, outer: Any) -> Rectangle:
    left, bottom, right, top = ctypes.c_float(), ctypes.c_float(), ctypes.c_float(), ctypes.c_float()
    pdfium().raw.FPDFPageObj_GetBounds(handle, left, bottom, right, top)
    values = left.value, bottom.value, right.value, top.value
    return Rectangle(*(values if outer is None else outer.on_rect(*values)))


def _is_visible(get_color: Any, handle: Any) -> bool:
    red, green, blue, alpha = ctypes.c_uint(), ctypes.c_uint(), ctypes.c_uint(), ctypes.c_uint()
    is_known = get_color(handle, red, green, blue, alpha)
    return not is_known or (alpha.value > 0 and min(red.value, green.value, blue.value) < 253)


def _outlines(handle: Any, outer: Any) -> list[list[tuple[float, float]]]:
    """Return the corners of each part of a path. Curves are left out."""
    raw = pdfium().raw
    matrix = _matrix(handle, outer)
    x, y = ctypes.c_float(), ctypes.c_float()
    outlines: list[list[tuple[float, float]]] = [[]]
    for index in range(raw.FPDFPath_CountSegments(handle)):
        segment = raw.FPDFPath_GetPathSegment(handle, index)
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        if raw.FPDFPathSegment_GetType(segment) != raw.FPDF_SEGMENT_LINETO:
            outlines.append([])
        outlines[-1].append(matrix.on_point(x.value, y.value))
    return [points for points in outlines if len(points) > 1]


def _around(points: Any) -> Rectangle:
    xs, ys = zip(*points, strict=True)
    return Rectangle(min(xs), min(ys), max(xs), max(ys))
