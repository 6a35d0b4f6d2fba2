"""Tables: CSV as people save it, and workbooks."""

import csv
import datetime
import functools
import io
import itertools
import os
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from depone.core.errors import require
from depone.documents.blocks import Block, Warn
from depone.documents.cells import write_row
from depone.documents.headers import TOP_ROWS, find_header, has_figures
from depone.documents.limits import ENCRYPTED, MAX_FILE_BYTES, UnreadableError, format_of, read_archive, reading
from depone.documents.readers.text import plain_blocks, read_text

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_CELLS = 10_000_000
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c (?:[^<>]* )?r="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>(?!</)')
_SEP = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_FENCE = re.compile(r"(?:`{3,}|~{3,}) ?\w*")
"""A table that is saved from a chat or a wiki comes inside one."""
_MAX_HEADER_ROWS = 4


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    """The line on which it starts in a CSV file, or the sheet's own row number."""
    cells: tuple[str, ...]
    sheet: str | None = None


def read_rows(path: str | os.PathLike[str], *, titles: bool = False) -> list[Row]:
    """The rows of a CSV file, or of a workbook's first sheet with any, header first. Raises UnreadableError.

    Empty rows and Markdown fences are left out, and so are titles above the header unless `titles` is set.
    Cells are stripped text.
    """
    path = Path(path)
    with reading(path):
        if format_of(path) in WORKBOOKS:
            rows = next(_sheets(path), [])
        else:
            rows = list(_csv_rows(read_text(path), strict=True))
    width = max((len(row.cells) - next(i for i, cell in enumerate(row.cells[::-1]) if cell) for row in rows), default=0)
    rows = [replace(row, cells=row.cells[:width]) for row in rows]  # a delimiter that ends every line is no column
    return rows if titles else rows[_header_index(rows) :]


def _csv_rows(text: str, *, strict: bool = False) -> Iterator[Row]:
    declared = _SEP.match(text)
    return _parse("\n" + text[declared.end() :] if declared else text, csv_delimiter(text), strict)


def csv_delimiter(text: str) -> str:
    """The one that a `sep=` line declares, or else the one that gives the first rows the most even width."""
    if declared := _SEP.match(text):
        return declared[1]
    sample = text[:1_000_000]
    lines = sample.split("\n")

    def fit(delimiter: str) -> tuple[bool, float, int]:
        # csv.Sniffer gives up on a title row, and takes decimal commas for delimiters.
        top = list(itertools.islice(_parse(sample, delimiter, False), TOP_ROWS))
        widths = Counter(len(row.cells) for row in top)
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
        # Below a first row of one cell, it is either under a title or mere punctuation, which a space follows.
        wide = next((row for row in top if len(row.cells) > 1), None)
        is_prose = wide and wide is not top[0] and f"{delimiter} " in lines[wide.number - 1]
        named = width > 1 and not is_prose
        return named, count / max(len(top), 1) - bool(is_prose), width

    return max(",;\t|" if "|" in lines[0] else ",;\t", key=fit)


def _parse(text: str, delimiter: str, strict: bool) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))
    # The extra line shows an unclosed quote, which would otherwise swallow the rest of the file without a word.
    end = "\uffff"
    reader = csv.reader(io.StringIO(f"{text}\n{end}"), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        if cells and cells[-1].endswith(end):
            if strict and cells != [end]:
                raise UnreadableError(f"the quotation mark in the row at line {line} is never closed")
        elif any(stripped := tuple(cell.strip() for cell in cells)) and not _is_fence(stripped):
            yield Row(line, stripped)
        line = reader.line_num + 1


def _is_fence(cells: Sequence[str]) -> bool:
    return _FENCE.fullmatch(cells[0]) is not None and not any(cells[1:])


def _sheets(path: Path) -> Iterator[list[Row]]:
    calamine = require("python_calamine", "docs")
    archive = read_archive(path)
    _refuse_vast_sheets(archive)
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(archive)
    except calamine.PasswordError:
        raise UnreadableError(ENCRYPTED) from None
    with workbook:
        sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
        sheets.sort(key=lambda sheet: sheet.visible != calamine.SheetVisibleEnum.Visible)
        for name in (sheet.name for sheet in sheets):
            sheet = workbook.get_sheet_by_name(name)
            if sheet.start is not None:
                numbered = enumerate(sheet.to_python(), sheet.start[0] + 1)
                rows = [Row(number, tuple(map(_cell, cells)), name) for number, cells in numbered]
                if rows := [row for row in rows if any(row.cells)]:
                    yield rows


def _refuse_vast_sheets(archive: io.BytesIO) -> None:
    """The reader allots every cell up to the furthest, so one stray value in a far corner would exhaust memory."""
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as members:
            for name in (name for name in members.namelist() if "worksheets/" in name):
                width = height = 0
                for cell in _FILLED_CELL.finditer(members.read(name)):
                    width = max(width, functools.reduce(lambda total, letter: total * 26 + letter - 64, cell[1], 0))
                    height = max(height, int(cell[2]))
                    if width * height > MAX_CELLS:
                        raise UnreadableError(
                            f"a sheet spans more than the limit of {MAX_CELLS:,} cells;"
                            f" look for a stray value at {cell[1].decode()}{cell[2].decode()}"
                        )
    archive.seek(0)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"  # as many digits as a spreadsheet shows, so 0.1 + 0.2 is 0.3
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value).strip()


def _header_index(rows: Sequence[Row]) -> int:
    return find_header([row.cells for row in rows[:TOP_ROWS]]).start


def _header_span(rows: Sequence[Row]) -> tuple[int, int]:
    """The numbers of the first and the last row of the header."""
    start, end = find_header([row.cells for row in rows[:TOP_ROWS]])
    return rows[start].number, rows[max(end - 1, start)].number


def _header(block: Block, rows: Sequence[Row]) -> Block | None:
    if not rows:
        return None
    first, last = (number - (block.row or block.line or 1) for number in _header_span(rows))
    lines = block.text.split("\n", last + 1)
    return replace(block.part(0, 0, first), text="\n".join(lines[first : last + 1]))


def csv_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    """The file's own lines, so that a quote is what a person finds there."""
    header = None
    for block in plain_blocks(path, warn):
        if block.line == 1:
            header = _header(block, list(itertools.islice(_csv_rows(block.text), TOP_ROWS)))
        yield replace(block, header=header, kind="rows")


def _has_figures(row: Row) -> bool:
    return has_figures(row.cells)


def _tables(rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    """A sheet may hold several, each with its own header: after figures and a gap come rows of words alone."""
    start = 0
    for index in range(1, len(rows)):
        if rows[index].number > rows[index - 1].number + 1 and _has_figures(rows[index - 1]):
            top = rows[index : index + 2 * _MAX_HEADER_ROWS]
            words = list(itertools.takewhile(lambda row: not _has_figures(row), top))
            if len(words) < len(top) and any(sum(map(bool, row.cells)) > 1 for row in words):
                yield rows[start:index]
                start = index
    yield rows[start:]


def workbook_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    for rows in itertools.chain.from_iterable(map(_tables, _sheets(path))):
        lines = {row.number: write_row(row.cells) for row in rows}
        text = "\n".join(lines.get(number, "") for number in range(rows[0].number, rows[-1].number + 1))
        sheet = rows[0].sheet or ""
        titles = [lines[row.number].strip("| ")[:200] for row in rows[: _header_index(rows)][:3]]
        block = Block(text, sheet=sheet, row=rows[0].number, heading=" > ".join([sheet, *titles]))
        yield replace(block, header=_header(block, rows), kind="rows")
