"""Tables: CSV as people save it, and workbooks."""

import csv
import datetime
import io
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from depone.core.errors import require
from depone.tools.readers.block import Block, Warn, one_line
from depone.tools.readers.limits import ENCRYPTED, MAX_FILE_BYTES, UnreadableError, format_of, read_archive, reading
from depone.tools.readers.text import plain_blocks, read_text

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEP = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_NUMBER = re.compile(r"[-+(]?\W?\d[\d\s.,:/%)-]*")
_TOP_ROWS = 30
_MAX_HEADER_ROWS = 4


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    """The line on which it starts in a CSV file, or the sheet's own row number."""
    cells: tuple[str, ...]
    sheet: str | None = None


def read_rows(path: str | os.PathLike[str], *, titles: bool = False) -> list[Row]:
    """The rows of a CSV file, or of a workbook's first sheet with any, header first. Raises UnreadableError.

    Empty rows are left out, and so are titles above the header unless `titles` is set. Cells are stripped text.
    """
    path = Path(path)
    with reading(path):
        if format_of(path) in WORKBOOKS:
            rows = next(_sheets(path), [])
        else:
            rows = list(_csv_rows(read_text(path), strict=True))
    return rows if titles else rows[_header_index(rows) :]


def _csv_rows(text: str, *, strict: bool = False) -> Iterator[Row]:
    declared = _SEP.match(text)
    return _parse("\n" + text[declared.end() :] if declared else text, csv_delimiter(text), strict)


def csv_delimiter(text: str) -> str:
    """The one that a `sep=` line declares, or else the one that gives the first rows the most even width."""
    if declared := _SEP.match(text):
        return declared[1]

    def fit(delimiter: str) -> tuple[bool, float, int]:
        # csv.Sniffer gives up on a title row, and takes decimal commas for delimiters.
        top = list(itertools.islice(_parse(text[:1_000_000], delimiter, False), _TOP_ROWS))
        widths = Counter(len(row.cells) for row in top)
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
        # A delimiter that only occurs below the first rows is punctuation in a table of one column.
        named = width > 1 and (len(top[0].cells) > 1 or count > 1)
        return named, count / max(len(top), 1), width

    return max(",;\t|" if "|" in text.partition("\n")[0] else ",;\t", key=fit)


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
        elif any(stripped := tuple(cell.strip() for cell in cells)):
            yield Row(line, stripped)
        line = reader.line_num + 1


def _sheets(path: Path) -> Iterator[list[Row]]:
    calamine = require("python_calamine", "docs")
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(read_archive(path))
    except calamine.PasswordError:
        raise UnreadableError(ENCRYPTED) from None
    with workbook:
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name)
            if sheet.start is not None:
                numbered = enumerate(sheet.to_python(), sheet.start[0] + 1)
                rows = [Row(number, tuple(map(_cell, cells)), name) for number, cells in numbered]
                if rows := [row for row in rows if any(row.cells)]:
                    yield rows


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"  # as many digits as a spreadsheet shows, so 0.1 + 0.2 is 0.3
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value).strip()


def _header_index(rows: Sequence[Row]) -> int:
    """A title fills one cell, or far fewer than the rows below it."""
    filled = [sum(map(bool, row.cells)) for row in rows[:_TOP_ROWS]]
    widest = max(filled, default=0)
    return next((index for index, count in enumerate(filled) if count > 1 and count * 2 >= widest), 0)


def _header_span(rows: Sequence[Row]) -> tuple[int, int]:
    """The first and last number of the header, which has several rows if words go on until the figures start."""
    top = rows[_header_index(rows) :][: _MAX_HEADER_ROWS + 1]
    figures = (index for index, row in enumerate(top) if any(map(_NUMBER.fullmatch, row.cells)))
    return top[0].number, top[max(next(figures, 1), 1) - 1].number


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
            header = _header(block, list(itertools.islice(_csv_rows(block.text), _TOP_ROWS)))
        yield replace(block, header=header)


def workbook_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    for rows in _sheets(path):
        lines = {row.number: " | ".join(map(one_line, row.cells)).rstrip("| ") for row in rows}
        text = "\n".join(lines.get(number, "") for number in range(rows[0].number, rows[-1].number + 1))
        sheet = rows[0].sheet or ""
        titles = [lines[row.number].strip("| ")[:200] for row in rows[: _header_index(rows)][:3]]
        block = Block(text, sheet=sheet, row=rows[0].number, heading=" > ".join([sheet, *titles]))
        yield replace(block, header=_header(block, rows))
