"""The tables of a workbook or a document as rows of text, before their columns have types."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from depone.documents.blocks import SUPERSCRIPT, Block
from depone.documents.cells import is_rule, read_cells
from depone.documents.readers import Row
from depone.documents.readers.office.workbook import read_sheets, split_tables
from depone.documents.readers.tables import header_of


@dataclass(slots=True)
class Grid:
    rows: list[Row]
    """Its titles, header and records."""
    place: str = ""
    """Where it is in its file, such as "page 12"."""
    label: str = ""
    """What is added to the file's name to name it in SQL."""
    captions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    header_rows: int = 0
    """How many rows at the top name the columns, or 0 if the header has yet to be found."""


def sheet_grids(path: Path) -> Iterator[Grid]:
    """Yield the tables of every sheet. Parts of a sheet that repeat one header are one table."""
    for sheet in read_sheets(path):
        problems: list[str] = []
        sheet.show_as_seen(problems.append)
        tables: list[list[Row]] = []
        for part in split_tables(sheet.filled_rows()):
            rows = [Row(number, tuple(cells), sheet.name) for number, cells in part]
            if tables and _names(tables[-1]) == _names(rows):
                tables[-1] += rows
            else:
                tables.append(rows)
        for rows in tables:
            notes = [f"Not read: {problem}." for problem in problems]
            yield Grid(rows, f'sheet "{sheet.name}"', sheet.name, notes=notes)


def _names(rows: Sequence[Row]) -> tuple[str, ...]:
    return rows[header_of(rows).start].cells


def document_grids(blocks: Iterable[Block]) -> Iterator[Grid]:
    """Yield the tables among a document's blocks, with their rows counted from 1."""
    runs = itertools.groupby(blocks, lambda block: (block.kind, block.page, block.table_context))
    tables = (list(run) for (kind, _, _), run in runs if kind == "rows")
    for number, (first, *rest) in enumerate(tables, 1):
        header = _cells(first.header.text) if first.header else []
        body = [cells for block in (first, *rest) for cells in _cells(block.text)]
        # The header also opens the first block, perhaps after titles, which the caption has too.
        body = body[next((at for at, cells in enumerate(body[:8]) if cells in header), 0) :]
        if body := [cells for cells in body if cells not in header]:
            width = max(map(len, [*header, *body]))
            header = [(*cells, *[""] * (width - len(cells))) for cells in header or [()]]
            rows = [Row(at, cells) for at, cells in enumerate([*header, *body], 1 - len(header))]
            captions = [first.heading.rpartition(" > ")[2], *first.caption.splitlines()]
            grid = Grid(rows, f"table {number}", captions=list(filter(None, captions)), header_rows=len(header))
            yield replace(grid, place=f"page {first.page}, {grid.place}") if first.page else grid


def _cells(text: str) -> list[tuple[str, ...]]:
    lines = (SUPERSCRIPT.sub("", line) for line in text.split("\n") if not is_rule(line))
    return [cells for line in lines if any(cells := tuple(cell.strip("* ") for cell in read_cells(line)))]
