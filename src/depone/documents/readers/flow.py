"""Paragraphs and tables in reading order, as HTML, Word and slides have them, and how they become blocks."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from depone.documents.blocks import Block, Kind, Outline, one_line, superscript
from depone.documents.headers import has_figures, is_figure, is_scale_note
from depone.documents.tables import Cell, table_blocks

Shift: TypeAlias = Literal["", "raised", "lowered"]
Run: TypeAlias = tuple[str, Shift]

PICTURES_ONLY = "it holds only pictures, with no text in it; save it as a PDF and run OCR on that"
BULLET = "•"
_BOLD_LEVEL = 10
_MAX_GAP_LINES = 3
_ROMAN = tuple(
    zip(
        (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1),
        ("m", "cm", "d", "cd", "c", "xc", "l", "xl", "x", "ix", "v", "iv", "i"),
        strict=True,
    )
)


@dataclass(frozen=True, slots=True)
class Paragraph:
    text: str
    """One line, unless `line` is given: then it has the line breaks of the file."""
    kind: Kind = "paragraph"
    level: int = 0
    """For a heading: 1 is the highest, and 0 is the document's title."""
    line: int | None = None
    bold: bool = False


@dataclass(slots=True)
class TableCell:
    content: list[Node]
    across: int = 1
    down: int = 1


@dataclass(slots=True)
class Table:
    rows: list[list[TableCell]]
    caption: str = ""
    header_rows: int = 0


Node: TypeAlias = Paragraph | Table


def flow_blocks(nodes: Iterable[Node], page: int | None = None) -> Iterator[Block]:
    """Give each node its place and its headings. Neighbouring paragraphs of one kind share a block."""
    outline, above = Outline(), deque[str](maxlen=3)
    number, has_headings = 1, False
    pending: list[Block] = []
    for node in unwrap(nodes):
        if isinstance(node, Paragraph):
            has_headings = has_headings or (node.kind == "heading" and node.level > 0)
            if not has_headings and _is_bold_title(node):
                node = replace(node, kind="heading", level=_BOLD_LEVEL)
            if node.kind == "heading":
                outline.enter(node.level, one_line(node.text))
                number = 0
        lines = _row_lines(node) if isinstance(node, Table) else []
        has_line = lines if isinstance(node, Table) else node.line
        place = Block("", page=page, heading=str(outline), paragraph=None if page or has_line else number)
        if isinstance(node, Table):
            cells = [[Cell(text_of(cell.content), cell.across, cell.down) for cell in row] for row in node.rows]
            blocks = table_blocks(
                cells, place, above=list(above), caption=node.caption, header_rows=node.header_rows, lines=lines
            )
            above.clear()
        else:
            blocks = [replace(place, text=node.text, line=node.line, kind=node.kind)]
            above.append(node.text)
        for block in blocks:
            if pending and not _follows(pending[-1], block):
                yield _joined(pending)
                pending = []
            pending.append(block)
            number += block.text.count("\n") + 1
    if pending:
        yield _joined(pending)


def _row_lines(table: Table) -> list[int]:
    """Return the line of each row's first text, or nothing in a format without lines."""
    firsts = (
        next((each.line for cell in row for each in _paragraphs(cell.content) if each.line), 0) for row in table.rows
    )
    lines = list(itertools.accumulate(firsts, max))
    return lines if any(lines) else []


def _is_bold_title(paragraph: Paragraph) -> bool:
    """Many documents, and most filings, mark a heading only by setting a short line in bold."""
    text = one_line(paragraph.text)
    is_sentence = text.endswith((".", ",", ":", ";")) and not text.lower().startswith("item ")
    is_title = len(text) < 150 and not (is_sentence or text.startswith("(") or is_figure(text) or is_scale_note(text))
    return paragraph.bold and paragraph.kind == "paragraph" and is_title


def _gap(before: Block, block: Block) -> int:
    return block.line - before.line - before.text.count("\n") if block.line and before.line else 1


def _follows(before: Block, block: Block) -> bool:
    is_alike = (
        block.kind == before.kind and block.kind in ("paragraph", "item") and bool(block.line) == bool(before.line)
    )
    return is_alike and 0 < _gap(before, block) <= _MAX_GAP_LINES


def _joined(blocks: list[Block]) -> Block:
    rest = ("\n" * _gap(before, block) + block.text for before, block in itertools.pairwise(blocks))
    return replace(blocks[0], text=blocks[0].text + "".join(rest))


def unwrap(nodes: Iterable[Node]) -> Iterator[Node]:
    """Drop empty paragraphs, and replace each table that only arranges the page with its content."""
    for node in nodes:
        if isinstance(node, Paragraph):
            yield from [node] if node.text.strip() else []
            continue
        texts = [[text for cell in row if (text := text_of(cell.content))] for row in node.rows]
        content = [inner for row in node.rows for cell in row for inner in cell.content]
        filled, longest = [row for row in texts if row], max(map(len, itertools.chain(*texts)), default=0)
        is_nested = any(isinstance(inner, Table) or inner.kind == "heading" for inner in content)
        wide = sum(len(row) > 1 for row in texts)
        is_column = not wide and not (len(filled) > 1 and any(map(has_figures, filled)))
        if is_column or longest > 5_000 or (is_nested and (longest > 300 or wide < 2)):
            yield from unwrap(content)
        elif len(filled) == 1 and not has_figures(filled[0][1:]):  # A bullet or a number, and its text.
            parts = [inner for inner in content if isinstance(inner, Paragraph) and inner.text.strip()]
            if parts[0].line:
                yield replace(parts[0], text=_joined_by_line(parts), bold=all(part.bold for part in parts))
            else:
                yield Paragraph(" ".join(filled[0]), bold=all(part.bold for part in parts))
        else:
            yield node


def _joined_by_line(parts: Sequence[Paragraph]) -> str:
    text = parts[0].text
    for before, part in itertools.pairwise(parts):
        text += ("\n" * ((part.line or 0) - (before.line or 0) - before.text.count("\n")) or " ") + part.text
    return text


def text_of(nodes: Iterable[Node]) -> str:
    """Return all the text of some nodes on one line."""
    return one_line(" ".join([paragraph.text for paragraph in _paragraphs(nodes)]))


def _paragraphs(nodes: Iterable[Node]) -> Iterator[Paragraph]:
    for node in nodes:
        if isinstance(node, Paragraph):
            yield node
        else:
            yield from _paragraphs(inner for row in node.rows for cell in row for inner in cell.content)


def grid_table(grid: Iterable[Iterable[str]], caption: str = "", header_rows: int = 0) -> Table:
    return Table([[TableCell([Paragraph(text)]) for text in row] for row in grid], caption, header_rows)


def appendix(title: str, texts: Iterable[str]) -> list[Node]:
    """Return footnotes, comments or the like under a heading of their own, or nothing if there are none."""
    paragraphs = [Paragraph(text) for text in texts if text.strip()]
    return [Paragraph(title, "heading"), *paragraphs] if paragraphs else []


def comment(author: str, text: str, subject: str = "") -> str:
    """Word a comment so that a quote from it cannot pass for the document's own text."""
    return "Comment" + f" by {author}" * bool(author) + f" on {subject}" * bool(subject) + f": {text}" if text else ""


def join_runs(runs: Iterable[Run]) -> str:
    """Join the runs of a paragraph, keeping raised and lowered text apart from a number before it."""
    pieces: list[str] = []
    for shift, group in itertools.groupby((run for run in runs if run[0]), lambda run: run[1]):
        text = "".join(text for text, _ in group)
        if shift == "raised":
            text = superscript(text) if len(text.strip()) <= 40 and "\n" not in text else f" {text} "
        elif shift == "lowered" and text[0].isdigit() and pieces and pieces[-1][-1].isdigit():
            text = f"_{{{text.rstrip()}}}{text[len(text.rstrip()) :]}"
        pieces.append(text)
    return "".join(pieces).replace("\xad", "").replace("\u200b", "")


def numeral(number: int, style: str) -> str:
    """Write a list item's number in the style of "1", "a", "A", "i" or "I", as in HTML."""
    if style not in ("a", "A", "i", "I") or not 0 < number < 4_000:
        return str(number)
    if style in "aA":
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    else:
        text = ""
        for value, letters in _ROMAN:
            count, number = divmod(number, value)
            text += letters * count
    return text.upper() if style.isupper() else text
