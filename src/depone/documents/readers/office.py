"""Word documents and slide decks.

A Word file has no pages or lines until it is laid out, so its passages have no position.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from depone.core.errors import require
from depone.documents.blocks import Block, Outline, Warn, one_line
from depone.documents.cells import write_row
from depone.documents.limits import read_archive

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_NOT_SHOWN = {f"{_W}{tag}" for tag in ("del", "moveFrom", "pPr", "rPr")} | {_FALLBACK}
_CHARACTERS = {f"{_W}tab": " ", f"{_W}br": "\n", f"{_W}cr": "\n", f"{_W}noBreakHyphen": "-"}
_MARGINS = re.compile(r"/(?:header|footer|footnotes|endnotes)$")


def word_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    docx = require("docx", "docs")
    document = docx.Document(read_archive(path))
    names = {style.style_id: (style.name or "").lower() for style in document.styles}
    levels = {"title": 0} | {f"heading {level}": level for level in range(1, 10)}
    lines: list[str] = []
    outline, has_body = Outline(), False
    for element in _children(document.element.body, "p", "tbl"):
        is_table = element.tag == f"{_W}tbl"
        level = None if is_table else levels.get(names.get(element.style, ""))
        if lines and (is_table or (level is not None and has_body)):
            yield Block("\n\n".join(lines), heading=str(outline))
            lines, has_body = [], False
        if is_table:
            cells = ((_text(cell) for cell in _children(row, "tc")) for row in _children(element, "tr"))
            yield _table(cells, str(outline))
        elif text := _text(element).strip():
            lines.append(text)
            if level is None:
                has_body = True
            else:
                outline.enter(level, one_line(text))
    if lines:
        yield Block("\n\n".join(lines), heading=str(outline))
    parts = (link.target_part for link in document.part.rels.values() if _MARGINS.search(link.reltype))
    for text in dict.fromkeys(_text(docx.oxml.parse_xml(part.blob)).strip() for part in parts):
        if text:
            yield Block(text)


def _children(parent: Any, *tags: str) -> Iterator[Any]:
    """Also those inside content controls, which python-docx's own iterators pass over."""
    for child in parent:
        if str(child.tag).removeprefix(_W) in tags:
            yield child
        elif child.tag not in _NOT_SHOWN:
            yield from _children(child, *tags)


def _text(element: Any) -> str:
    """As it reads with tracked changes accepted. python-docx leaves out insertions and text boxes."""
    if element.tag == f"{_W}t":
        return element.text or ""
    inner = "".join(_text(child) for child in element if child.tag not in _NOT_SHOWN)
    return _CHARACTERS.get(element.tag, inner) + ("\n" if element.tag == f"{_W}p" else "")


def _table(rows: Iterable[Iterable[str]], heading: str, page: int | None = None) -> Block:
    lines = [write_row(cells) for cells in rows]
    return Block("\n".join(lines), page=page, heading=heading, header=Block("".join(lines[:1]), page=page), kind="rows")


def slide_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    deck = require("pptx", "docs").Presentation(read_archive(path))
    for number, slide in enumerate(deck.slides, 1):
        title = one_line(slide.shapes.title.text_frame.text) if slide.shapes.title is not None else ""
        shapes = list(_shapes(slide.shapes))
        frames = [shape.text_frame for shape in shapes if shape.has_text_frame]
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) is not None:
            frames.append(notes)
        if text := "\n\n".join(filter(None, (frame.text.replace("\v", "\n").strip() for frame in frames))):
            yield Block(text, page=number, heading=title)
        for shape in shapes:
            if getattr(shape, "has_table", False):
                yield _table(((cell.text for cell in row.cells) for row in shape.table.rows), title, number)


def _shapes(shapes: Iterable[Any]) -> Iterator[Any]:
    for shape in shapes:
        if hasattr(shape, "shapes"):
            yield from _shapes(shape.shapes)
        else:
            yield shape
