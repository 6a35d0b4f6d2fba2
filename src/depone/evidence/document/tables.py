"""The table around a cited row, and the cells of that row which the claims rest on."""

from collections.abc import Iterable, Sequence

from depone.core.claims import Citation, Claim, Evidence
from depone.core.encoding import Json
from depone.documents.cells import is_rule, read_cells
from depone.documents.headers import parse_context
from depone.evidence.document.sources import Source, raised
from depone.evidence.figures.compare import rounds_to
from depone.evidence.figures.model import Figure
from depone.evidence.figures.notes import PRINTED
from depone.evidence.figures.reading import read_figures
from depone.evidence.quotes import find

_ROWS_EACH_WAY = 60
_SCALES = (0, 3, 6, 9, -2)
"""The powers of ten that a table may leave to its caption or its header."""


def cited_rows(citation: Citation) -> list[list[str]]:
    """Return the cells of each row that a citation covers, or nothing if it is not of a table."""
    if not Source.of(citation).is_row:
        return []
    delimiter = parse_context(citation.header)[2]
    return [read_cells(line, delimiter) for line in citation.passage.splitlines() if line.strip() and not is_rule(line)]


def cited_columns(row: Sequence[str], citation: Citation, claims: Sequence[Claim]) -> list[int]:
    """Return the columns whose figures the claims state or calculate with, or else those that the quote covers."""
    texts = [text for claim in claims for text in (claim.text, *claim.calculations)]
    stated = _quantities(texts)
    columns = [
        column
        for column, cell in enumerate(row)
        if column and any(_may_state(figure, cited) for cited in _quantities([cell]) for figure in stated)
    ]
    quote = citation.quote
    return columns or [column for column, cell in enumerate(row) if _has(quote, cell) or _has(cell, quote)]


def table_around(citation: Citation, claims: Sequence[Claim], passage: Evidence, line: int) -> Json | None:
    """Return the table that a citation's row stands in, at a `line` of the passage, or None if there is none."""
    cited = cited_rows(citation)
    captions, header, delimiter = parse_context(citation.header)
    lines = passage.text.split("\n")
    near = range(max(line - _ROWS_EACH_WAY, 0), min(line + _ROWS_EACH_WAY, len(lines)))
    cells = {index: read_cells(lines[index], delimiter) for index in near}
    if cells[line] not in cited:
        return None
    others = [index for index in near if len(cells[index]) != len(cells[line])]
    start = max((index + 1 for index in others if index < line), default=near.start)
    stop = min((index for index in others if index > line), default=near.stop)
    first, rows = passage.row or passage.line, []
    for index in range(start, stop):
        is_cited = line <= index <= line + citation.passage.count("\n") and cells[index] in cited
        if is_cited or not (cells[index] in header or is_rule(lines[index])):
            marked = cited_columns(cells[index], citation, claims) if is_cited else []
            if index == line and not marked:
                marked = [column for column, cell in enumerate(cells[index]) if cell]
            rows.append({"number": first and first + index, "cells": list(map(raised, cells[index])), "marked": marked})
    names = [list(map(raised, row)) for row in header if row[0] != PRINTED]
    return {"captions": list(map(raised, captions)), "header": names, "rows": rows}


def _quantities(texts: Iterable[str]) -> list[Figure]:
    return [figure for text in texts for figure in read_figures(text) if figure.kind == "quantity"]


def _may_state(figure: Figure, cell: Figure) -> bool:
    """The claim has passed its checks, so only the digits need comparing to tell one cell from its neighbours."""
    return any(
        rounds_to(cited.value.scaleb(scale) / stated.size, stated.number, figure.bound)
        for stated in figure.readings[:1]
        for cited in cell.readings[:1]
        for scale in _SCALES
    )


def _has(text: str, part: str) -> bool:
    return any(find(part, text))
