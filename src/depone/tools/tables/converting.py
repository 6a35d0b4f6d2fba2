"""Copies one table into a Parquet file, in a process of its own: a job as JSON on stdin, notes as JSON on stdout.

Queries then read Parquet alone, so they need no DuckDB extension and no access to the user's folder.
"""

import csv
import json
import re
import secrets
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection, DuckDBPyRelation, InvalidInputException

from depone.documents.headers import column_labels, is_scale_note
from depone.documents.limits import MAX_FILE_BYTES, reading
from depone.documents.readers import Row, UnreadableError, read_text
from depone.documents.readers.formats import read_blocks
from depone.documents.readers.tables import csv_delimiter, header_of, read_rows_as_seen
from depone.tools.tables.catalog import JSON, SQLITE, distinct, open_sqlite
from depone.tools.tables.cells import columns_of
from depone.tools.tables.querying import connect

_TOTAL = re.compile(r"((grand|sub)[ -]?)?totals?:?|sum:?", re.IGNORECASE)


def convert(path: Path, format: str, inner: str, target: Path, memory_mb: int) -> list[str]:
    """Gives notes on what was left out, or could not be read as it seems to be meant."""
    connection = connect(memory_mb, spill=str(target.with_suffix(".spill")))
    scratch, notes = target.with_suffix(".text"), list[str]()
    with reading(path):
        if format in JSON:
            scratch.write_text(read_text(path), encoding="utf-8")
            try:
                table = connection.read_json(str(scratch), sample_size=-1, maximum_object_size=_room_for(scratch))
            except InvalidInputException as error:
                problem = str(error).partition(f'"{scratch}", ')[2].partition(". ")[0]
                raise UnreadableError(f"it is not valid JSON {problem}".strip()) from error
        elif format in SQLITE:
            table = _from_sqlite(connection, path, inner, scratch)
        else:
            table = _from_sheet(connection, path, scratch, notes)
        table.write_parquet(str(target))
    scratch.unlink()
    return notes


def _from_sqlite(connection: DuckDBPyConnection, path: Path, inner: str, scratch: Path) -> DuckDBPyRelation:
    """SQLite types each value, not each column, so a column's type is the narrowest that holds all its values."""
    with open_sqlite(path) as database:
        cursor = database.execute('SELECT * FROM "{}"'.format(inner.replace('"', '""')))
        names = distinct(column[0] for column in cursor.description)
        kinds: list[set[type]] = [set() for _ in names]

        def cells(row: Sequence[Any]) -> list[Any]:
            for seen, value in zip(kinds, row, strict=True):
                seen.add(type(value))
            return [value.hex() if isinstance(value, bytes) else value for value in row]

        null = _write(scratch, map(cells, cursor))
    types = ["VARCHAR" if seen & {str, bytes} else "DOUBLE" if float in seen else "BIGINT" for seen in kinds]
    return _read(connection, scratch, dict(zip(names, types, strict=True)), null)


def _from_sheet(connection: DuckDBPyConnection, path: Path, scratch: Path, notes: list[str]) -> DuckDBPyRelation:
    if not (rows := read_rows_as_seen(path, lambda problem: notes.append(f"Not read: {problem}."))):
        raise UnreadableError("it is empty")
    start, end = header_of(rows)
    header_rows, body = rows[start:end], rows[end:]
    header = replace(rows[start], cells=tuple(column_labels([row.cells for row in header_rows])))
    if header.sheet:
        notes.append(f'Only the sheet "{header.sheet}" is in this table.')
    if len(header_rows) > 1:
        notes.append(f"Lines {header.number} to {header_rows[-1].number} are the header, and give the columns' names.")
    titles = (cell for row in rows[:start] for cell in dict.fromkeys(row.cells))
    notes += [f'A note above the table says "{title}".' for title in titles if is_scale_note(title)]
    repeated = {row.cells for row in header_rows}
    body = [row for row in body if row.cells not in repeated]
    width = len(header.cells)
    if long := next((row for row in body if any(row.cells[width:])), None):
        raise UnreadableError(f"line {long.number} has {len(long.cells)} cells, but the header has {width}")
    table = [(*row.cells[:width], *[""] * (width - len(row.cells))) for row in _data(header, body, notes)]
    values = [dict.fromkeys(row[at] for row in table) for at in range(width)]
    kept = [at for at in range(width) if header.cells[at] or any(values[at])]
    names = distinct(" ".join(header.cells[at].split()) or f"column_{at + 1}" for at in kept)
    columns = columns_of(names, [values[at] for at in kept], "." if header.sheet or _uses_points(path) else None)
    notes += [column.note for column in columns if column.note]
    spellings = [(at, column.values) for at, column in zip(kept, columns, strict=True)]
    null = _write(
        scratch, ([known.get(row[at]) if known else row[at] or None for at, known in spellings] for row in table)
    )
    return _read(connection, scratch, {name: column.type for name, column in zip(names, columns, strict=True)}, null)


def _data(header: Row, rows: list[Row], notes: list[str]) -> list[Row]:
    """Return the rows without the totals and remarks at the foot, which would be counted as records."""
    while len(rows) > 1:
        filled = [cell for cell in rows[-1].cells if cell]
        is_remark = len(filled) == 1 and len(header.cells) > 2 and " " in filled[0] and _stands_apart(rows)
        if not (is_remark or _TOTAL.fullmatch(filled[0])):
            break
        notes.append(f'Line {rows.pop().number} ("{filled[0][:60]}") is left out, as a total or a remark.')
    if inner := next((row for row in rows if _TOTAL.fullmatch(next(filter(None, row.cells)))), None):
        notes.append(f"Line {inner.number} looks like a total, but is one of the rows. Leave it out of sums.")
    return rows


def _stands_apart(rows: list[Row]) -> bool:
    last, before = rows[-1], rows[-2]
    return len(last.cells) == 1 or last.number > before.number + 1 or sum(map(bool, before.cells)) == 1


def _uses_points(path: Path) -> bool:
    """Spreadsheets part cells with semicolons or tabs wherever the comma is the decimal mark."""
    return csv_delimiter(next(read_blocks(path)).text) not in ";\t"


def _write(scratch: Path, rows: Iterable[Sequence[Any]]) -> str:
    """Gives the word that stands for NULL, which no cell can hold by chance."""
    null = secrets.token_hex(6)
    with scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerows([null if cell is None else cell for cell in row] for row in rows)
    return null


def _read(connection: DuckDBPyConnection, scratch: Path, columns: dict[str, str], null: str) -> DuckDBPyRelation:
    return connection.read_csv(
        str(scratch), columns=columns, header=False, auto_detect=False, sep=",", quotechar='"', escapechar='"',
        na_values=[null], max_line_size=_room_for(scratch) // 8,
    )  # fmt: skip


def _room_for(scratch: Path) -> int:
    return min(max(scratch.stat().st_size + 1, 2**24), MAX_FILE_BYTES)


def main() -> None:
    job = json.load(sys.stdin)
    try:
        notes = convert(Path(job["path"]), job["format"], job["inner"], Path(job["target"]), job["memory_mb"])
        json.dump({"notes": notes}, sys.stdout)
    except UnreadableError as error:
        json.dump({"error": error.cause}, sys.stdout)


if __name__ == "__main__":
    main()
