"""DOC and PPT, the formats of Office 97 to 2003, parsed by office-oxide."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from depone.core.errors import require
from depone.documents.blocks import Block, Warn, one_line, superscript
from depone.documents.limits import ENCRYPTED, UnreadableError, read_bytes
from depone.documents.readers.converted import converted_nodes
from depone.documents.readers.flow import (
    BULLET,
    PICTURES_ONLY,
    Node,
    Paragraph,
    Run,
    Shift,
    Table,
    TableCell,
    appendix,
    comment,
    flow_blocks,
    join_runs,
    text_of,
)
from depone.documents.readers.office.drawings import EMBEDDED

Part: TypeAlias = dict[str, Any]

_SHIFTS: dict[str | None, Shift] = {"superscript": "raised", "subscript": "lowered"}
_MAX_LABEL_CHARS = 30
_EMBEDDED_OBJECT = "\x01CompObj".encode("utf-16-le")
# The drawing property that marks a group of shapes as a table ([MS-ODRAW], tableProperties).
_SLIDE_TABLE = re.compile(rb"\x22\xf1.{4}\x9f\x03", re.DOTALL)


def doc_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    data = read_bytes(path)
    sections = _sections(data, "doc", warn)
    parts = [part for section in sections for part in section.get("elements", ())]
    nodes = list(_nodes(parts))
    if not text_of(nodes) and any(part["type"] == "image" for part in parts):
        raise UnreadableError(PICTURES_ONLY)
    if data.count(_EMBEDDED_OBJECT) > 1:
        warn(EMBEDDED)
    if any(isinstance(node, Paragraph) and node.kind != "paragraph" for node in nodes):
        nodes = _with_labels(nodes, data, warn)
    notes = [part for part in parts if part["type"] in ("footnote", "endnote")]
    remarks = [note for note in notes if note.get("marker") == "comment"]
    footnotes = (f"{superscript(str(at))} {_text(note)}" for at, note in enumerate(notes, 1) if note not in remarks)
    margins = (part for each in sections for name, part in each.items() if name.endswith(("header", "footer")) and part)
    nodes += appendix("Footnotes", footnotes)
    nodes += appendix("Comments", (comment(note.get("author") or "", _text(note)) for note in remarks))
    return flow_blocks([*nodes, *appendix("Headers and footers", dict.fromkeys(map(_text, margins)))])


def ppt_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    data = read_bytes(path)
    slides = [
        [*(each.get("elements") or ()), *(each.get("speaker_notes") or ())] for each in _sections(data, "ppt", warn)
    ]
    blocks = [block for number, parts in enumerate(slides, 1) for block in flow_blocks(_nodes(parts), number)]
    if not blocks and any(part["type"] == "image" for parts in slides for part in parts):
        raise UnreadableError(PICTURES_ONLY)
    if len(_SLIDE_TABLE.findall(data)) > sum(part["type"] == "table" for parts in slides for part in parts):
        warn("the columns of a table, whose cells are read one by one; save the file as .pptx")
    return iter(blocks)


def _sections(data: bytes, format: str, warn: Warn) -> list[Part]:
    oxide = require("office_oxide", "docs")
    try:
        with oxide.Document.from_bytes(data, format) as document:
            parsed = document.to_ir()
    except oxide.OfficeOxideError as error:
        if re.search("encrypt|password", str(error), re.IGNORECASE):
            raise UnreadableError(ENCRYPTED) from None
        raise
    if parsed["metadata"].get("text_truncated"):
        warn("the end of its text, which is damaged")
    return list(parsed["sections"])


def _with_labels(nodes: list[Node], data: bytes, warn: Warn) -> list[Node]:
    """Add the clause numbers, which office-oxide leaves out. anydoc has them, though it misreads the text."""
    labelled: dict[str, deque[str]] = defaultdict(deque)
    for node in converted_nodes(data, "doc"):
        if isinstance(node, Paragraph) and node.kind != "paragraph":
            labelled[_ending(node.text)].append(node.text)
    for index, node in enumerate(nodes):
        if isinstance(node, Paragraph) and node.kind != "paragraph" and not node.text.startswith(BULLET):
            text = twins.popleft() if (twins := labelled.get(_ending(node.text))) else ""
            if 0 < (start := text.find(node.text[:10])) <= _MAX_LABEL_CHARS:
                nodes[index] = replace(node, text=text[:start] + node.text)
            elif node.kind == "item":
                warn("the numbers of some clauses; save the file as .docx")
    return nodes


def _ending(text: str) -> str:
    return "".join(filter(str.isalpha, text))[-4:]


def _text(part: Part) -> str:
    return text_of(_nodes(part.get("content") or ()))


def _nodes(parts: Iterable[Part]) -> Iterator[Node]:
    for part in parts:
        content = part.get("content") or ()
        match part["type"]:
            case "heading":
                yield Paragraph(one_line(join_runs(_runs(content))), "heading", part["level"])
            case "paragraph":
                is_bold = all(each.get("bold") for each in content if each.get("text", "").strip())
                yield Paragraph(one_line(join_runs(_runs(content))), bold=is_bold)
            case "list":
                yield from _items(part)
            case "table":
                yield Table([list(map(_cell, row["cells"])) for row in part["rows"]], part.get("caption") or "")
            case "text_box":
                yield from _nodes(content)
            case "code_block":
                yield from map(Paragraph, str(content).splitlines())


def _cell(cell: Part) -> TableCell:
    return TableCell(list(_nodes(cell.get("content") or ())), cell["col_span"], cell["row_span"])


def _items(items: Part) -> Iterator[Node]:
    for item in items["items"]:
        if text := _text(item):
            yield Paragraph(text if items["ordered"] else f"{BULLET} {text}", "item")
        if item.get("nested"):
            yield from _items(item["nested"])


def _runs(inlines: Iterable[Part]) -> Iterator[Run]:
    for inline in inlines:
        if inline["type"] == "text":
            if not inline.get("strikethrough"):
                yield inline["text"], _SHIFTS.get(inline.get("vertical_align"), "")
        elif inline["type"] == "line_break":
            yield " ", ""
