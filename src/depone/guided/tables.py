"""Rows of tables, each with the header that names its cells."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from depone.guided.lines import Line

_CSV = re.compile(r"\.[ct]sv(?:\.gz)?$", re.IGNORECASE)
_FIGURE = re.compile(r"\W*\d[\d\W]*")


@dataclass(frozen=True, slots=True)
class Row:
    line: Line
    header: Line | None
    cells: tuple[tuple[str, str], ...]
    """Each cell that is not empty, after its column's name. The name is empty where it is in doubt."""


def rows_in(lines: Sequence[Line]) -> Iterator[Row | Line]:
    """Every line of one source or sheet, in order: as a Row where it is one. Headers are left out."""
    delimiter = _delimiter(lines) if lines and _CSV.search(lines[0].passage.source) else "|"
    # In a file that is all table, an empty line does not end it.
    is_all_table = delimiter != "|" or any(line.passage.sheet for line in lines)
    lines = [line for line in lines if not (line.is_blank and (is_all_table or "|" in line.text))]
    for is_table, run in itertools.groupby(lines, lambda line: _is_row(line, delimiter)):
        members = list(run)
        yield from _rows(members, delimiter) if is_table else members


def _is_row(line: Line, delimiter: str) -> bool:
    if delimiter != "|":
        return True
    return line.text.lstrip().startswith("|") or (" | " in line.text and not line.is_record)


def _rows(lines: list[Line], delimiter: str) -> Iterator[Row | Line]:
    table = [_cells(line.text, delimiter) for line in lines]
    filled = [sum(map(bool, cells)) for cells in table]
    top = next((at for at, count in enumerate(filled) if count > 1 and count * 2 >= max(filled)), 0)
    names = table[top]
    is_header = not any(name.endswith(":") for name in names) and not all(map(_FIGURE.fullmatch, names[1:]))
    if len(lines) == top + 1 and delimiter != "|" and is_header:
        return
    if len(lines) == top + 1 or not is_header:
        yield from (Row(line, None, _named(cells, [])) for line, cells in zip(lines, table, strict=True))
        return
    yield from lines[:top] if delimiter == "|" else ()
    # A gap in the header is a merged cell, or a header of several rows: then no name is sure.
    names = names if all(names[1:]) else []
    for line, cells in zip(lines[top + 1 :], table[top + 1 :], strict=True):
        yield Row(line, lines[top], _named(cells, names if len(cells) <= len(names) else []))


def _named(cells: list[str], names: list[str]) -> tuple[tuple[str, str], ...]:
    return tuple((name, cell) for name, cell in itertools.zip_longest(names, cells, fillvalue="") if cell)


def _cells(text: str, delimiter: str) -> list[str]:
    if delimiter == "|":
        cells = re.split(r"(?<!\\)\|", text.rstrip().removeprefix("|"))
    else:
        cells = next(csv.reader([text.replace("\r", " ")[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
    cells = [cell.strip().strip("*`") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _delimiter(lines: Sequence[Line]) -> str:
    """The one that splits the most lines. A comma loses a tie, because it is also a decimal mark."""
    return max("\t;|,", key=lambda mark: sum(len(_cells(line.text, mark)) > 1 for line in lines))
