"""The types of a spreadsheet's columns, from numbers and dates as people spell them.

A column gets a type only if every value in it reads one way. Otherwise it stays text, with a note that says why.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time
from decimal import Decimal

from depone.documents.headers import NO_VALUE

_UNITS = "$€£¥₹%"
_UNIT = re.compile(f"[{_UNITS}]")
_ASCII = str.maketrans("０１２３４５６７８９．，－−", "0123456789.,--")
_LOSS = re.compile(r"\((.+)\)|(.+)-")
"""As accountants and their software write one."""
_GROUPING = r" '’\u00a0\u202f"
_STYLES = {
    mark: re.compile(
        rf"[-+]?(?:(0|[1-9]\d*|[1-9]\d{{0,2}}(?:[{other}{_GROUPING}]\d{{3}})+|[1-9]\d?(?:,\d\d)+{other}\d{{3}})"
        rf"(?:\{mark}\d+)?|\{mark}\d+)(?:[eE][-+]?\d{{1,2}})?",
        re.ASCII,
    )
    for mark, other in ((".", ","), (",", r"\."))
}
"""By decimal mark. A leading zero makes a code, not a number."""
_PLAIN = {mark: re.compile(rf"-?(?:0|[1-9]\d*)(?:\{mark}\d+)?", re.ASCII) for mark in _STYLES}
"""Nearly every number is spelt so, and is read several times faster."""
_DAYS = [
    *(
        f"{order.replace(' ', mark)}{mark}{year}"
        for order in ("%d %m", "%m %d")
        for mark in "/-"
        for year in ("%Y", "%y")
    ),
    *("%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
]
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_ERROR = re.compile(r"#[^\W\d][\w/¡¿]{1,14}[!?]|#N[VD]|Err:\d+|#{3,}")
"""A spreadsheet's error, in any language."""
_MAX_DIGITS, _MAX_PLACES = 18, 9


@dataclass(frozen=True, slots=True)
class Column:
    type: str = "VARCHAR"
    values: dict[str, str] = field(default_factory=dict)
    """What DuckDB is given for each cell that is not missing. Empty for text."""
    note: str = ""
    unit: str = ""


def columns_of(names: Sequence[str], cells: Sequence[Collection[str]], mark: str | None) -> list[Column]:
    """`cells` has each column's distinct values. `mark` is the decimal mark to assume if no column shows one."""
    filled = [[cell for cell in column if not is_missing(cell)] for column in cells]
    numbers = [{style: read for style in _STYLES if (read := _numbers(column, style))} for column in filled]
    if shown := {style for readings in numbers if len(readings) == 1 for style in readings}:
        mark = shown.pop() if len(shown) == 1 else None
    return [
        _number_column(name, readings, mark) if readings else _other_column(name, column)
        for name, column, readings in zip(names, filled, numbers, strict=True)
    ]


def is_missing(cell: str) -> bool:
    return cell.lower() in NO_VALUE or (cell[0] in "#E" and _ERROR.fullmatch(cell) is not None)


def amount_in(cell: str) -> float | None:
    """Return a cell's number, read with a decimal point if it can be."""
    number = _number(cell, ".") or _number(cell, ",")
    return None if number is None else float(number)


def _number(cell: str, mark: str) -> str | None:
    """As DuckDB reads it. For most cells that is the very same string, which costs no memory."""
    if _PLAIN[mark].fullmatch(cell):
        return cell.replace(mark, ".")
    text = _UNIT.sub("", cell.translate(_ASCII), count=1).strip()
    if loss := _LOSS.fullmatch(text):
        text = f"-{(loss[1] or loss[2]).strip()}"
    if not _STYLES[mark].fullmatch(text):
        return None
    return format(Decimal(re.sub(rf"[^-+eE\d{mark}]", "", text).replace(mark, ".")), "f")


def _numbers(cells: Sequence[str], mark: str) -> dict[str, str]:
    read = {}
    for cell in cells:
        if (number := _number(cell, mark)) is None:
            return {}
        read[cell] = number
    return read


def _number_column(name: str, readings: dict[str, dict[str, str]], mark: str | None) -> Column:
    first, *others = readings.values()
    if others and others[0] != first and mark is None:
        cell = next(cell for cell in first if first[cell] != others[0][cell])
        return _text(name, f'"{cell}" could be {first[cell]} or {others[0][cell]}')
    read = readings.get(mark or "", first)
    units = set(_UNIT.findall("".join(read)))
    if len(units) > 1:
        return _text(name, f"it mixes {' and '.join(sorted(units))}")
    if units == {"%"} and (bare := next((cell for cell in read if "%" not in cell and float(read[cell])), None)):
        return _text(name, f'it mixes percentages with "{bare}"')
    places = max(len(value.partition(".")[2].rstrip("0")) for value in read.values())
    digits = max(len(value.partition(".")[0].lstrip("-")) for value in read.values())
    if digits > _MAX_DIGITS and all(map(str.isdigit, read)):
        return Column()  # an identifier
    exact = f"DECIMAL({_MAX_DIGITS + _MAX_PLACES}, {places})" if places else "BIGINT"
    return Column(
        "DOUBLE" if digits > _MAX_DIGITS or places > _MAX_PLACES else exact,
        read,
        unit=units.pop() if units else "",
    )


def _other_column(name: str, cells: Sequence[str]) -> Column:
    if cells and all(cell.lower() in ("true", "false") for cell in cells):
        return Column("BOOLEAN", {cell: cell.lower() for cell in cells})
    formats = [day + clock for day in _DAYS for clock in _TIMES]
    readers = [_iso, *(_reader(format) for format in formats)]
    readings = [read for reader in readers if (read := _dates(cells, reader))]
    if not readings:
        odd = [cell for cell in cells if all(_number(cell, mark) is None for mark in _STYLES)]
        mostly_numbers = odd and len(odd) * 2 < len(cells) and not odd[0].isdigit()
        return _text(name, f'"{odd[0][:40]}" is not a number') if mostly_numbers else Column()
    first = readings[0]
    for other in readings[1:]:
        if cell := next((cell for cell in cells if first[cell] != other[cell]), None):
            return _text(name, f'"{cell}" could be {first[cell].date()} or {other[cell].date()}')
    if any(moment.tzinfo or moment.time() != time() for moment in first.values()):
        zoned = any(moment.tzinfo for moment in first.values())
        return Column("TIMESTAMPTZ" if zoned else "TIMESTAMP", {cell: at.isoformat() for cell, at in first.items()})
    return Column("DATE", {cell: moment.date().isoformat() for cell, moment in first.items()})


def _iso(cell: str) -> datetime:
    return datetime.fromisoformat(cell if _ISO.match(cell) else "")


def _reader(format: str) -> Callable[[str], datetime]:
    return lambda cell: datetime.strptime(cell, format)


def _dates(cells: Sequence[str], reader: Callable[[str], datetime]) -> dict[str, datetime]:
    try:
        return {cell: reader(cell) for cell in cells} if cells and cells[0][-1:] in "0123456789MmZ" else {}
    except ValueError:
        return {}


def _text(name: str, because: str) -> Column:
    return Column(note=f'"{name}" is text, because {because}.')
