"""A tool for tables of measurements, which are often too wide or too long for a model to read."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from depone import Evidence, ToolError, ToolResult, tool
from depone.tools import Row, UnreadableError, files, read_rows

SERIES_SHOWN = 25
NUMBER = re.compile(r"[-+]?[\d.,]*\d(?:[eE][-+]?\d{1,2})?")
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
TIME = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[:/]\d\d?|1\d{9}")
SORTABLE = re.compile(r"\d{4}-\d\d-\d\d|1\d{9}")


@dataclass(frozen=True)
class Point:
    value: float
    when: str
    line: int


@tool(effect="read", source=True)
def movements(
    file: str, sources: list[Path], include: list[str], exclude: list[str], baseline: str = "", containing: str = ""
) -> ToolResult:
    """Rank the series in a table of measurements over time, by how far each moved from its usual level.

    The usual level comes from the `baseline` table if you name one, and else from the first third of the rows.
    `containing` keeps only the series whose name holds those words.
    """
    known = files(*sources, include=include, exclude=exclude, allow_empty=True).paths()
    series, normal = _series(file, known), _series(baseline, known) if baseline else {}
    moves = [
        _movement(name, points, normal.get(name) or points[: len(points) // 3 or 1])
        for name, points in series.items()
        if all(word in name.casefold() for word in containing.casefold().split())
    ]
    shown = sorted(moves, reverse=True)[:SERIES_SHOWN]
    # These sentences are computed, so they must not pass for the file's own words.
    source = f"summary of {file}"
    lines = [f'Source "{source}": {len(shown)} of {len(moves)} series, those that moved most first.']
    evidence = [Evidence(source, sentence, line) for _, sentence, line in shown]
    return ToolResult("\n".join([*lines, *(passage.text for passage in evidence)]), evidence)


def _movement(name: str, points: Sequence[Point], normal: Sequence[Point]) -> tuple[float, str, int]:
    usual = statistics.median(point.value for point in normal)
    # The floor keeps a series that was nearly constant from topping the list with a tiny change.
    spread = max(statistics.pstdev(point.value for point in normal), abs(usual) / 20) or 1.0
    peak = max(points, key=lambda point: abs(point.value - usual))
    distance = abs(peak.value - usual)
    if distance < 3 * spread:
        low, high = min(point.value for point in points), max(point.value for point in points)
        return distance / spread, f"{name} stayed near its usual {usual:.5g}, from {low:.5g} to {high:.5g}", peak.line
    start = next(point for point in points if abs(point.value - usual) >= distance / 2)
    course = f"went to {start.value:.5g} at {start.when}, was furthest at {peak.value:.5g}"
    return (
        distance / spread,
        f"{name} was usually {usual:.5g}, {course}, and ended at {points[-1].value:.5g}",
        start.line,
    )


def _series(file: str, known: dict[str, Path]) -> dict[str, list[Point]]:
    """A series is named by all the header cells above it, since exports often have several header rows."""
    if file not in known:
        raise ToolError(f'"{file}" is not one of your files. They are: {", ".join(list(known)[:50])}')
    try:
        rows = read_rows(known[file], titles=True)
    except UnreadableError as error:
        raise ToolError(f"{file} cannot be read: {error.cause}.") from None
    first = next((index for index, row in enumerate(rows) if _holds_numbers(row)), len(rows))
    headers = [row for row in rows[:first] if sum(map(bool, row.cells)) > 1]
    width = max((len(row.cells) for row in headers), default=0)
    names = [" ".join(filter(None, (_cell(row, column) for row in headers))) for column in range(width)]
    clock = next((column for column in range(width) if rows[first:] and TIME.match(_cell(rows[first], column))), 0)
    body = _oldest_first([row for row in rows[first:] if re.search(r"\d", _cell(row, clock))], clock)  # not "Total"
    numbers = (cell for row in body for cell in map(_bare, row.cells) if NUMBER.fullmatch(cell))
    has_decimal_comma = any("," in cell and not GROUPED.fullmatch(cell) for cell in numbers)
    series: dict[str, list[Point]] = {}
    for column, name in enumerate(names):
        if column != clock and (points := _points(body, column, clock, has_decimal_comma)):
            series[name if name not in series else f"{name} (column {column + 1})"] = points
    if not series:
        raise ToolError(f"{file} has no times with columns of numbers under a header. Read it as a file instead.")
    return series


def _oldest_first(rows: list[Row], clock: int) -> list[Row]:
    """Dashboards often export the newest row first. Only times that sort as text can show that."""
    times = [_cell(row, clock) for row in rows]
    is_sortable = all(SORTABLE.match(time) for time in times)
    return rows[::-1] if is_sortable and times == sorted(times, reverse=True) else rows


def _points(rows: Sequence[Row], column: int, clock: int, has_decimal_comma: bool) -> list[Point]:
    marks = {ord("."): None, ord(","): "."} if has_decimal_comma else {ord(","): None}
    cells = [(row, cell) for row in rows if NUMBER.fullmatch(cell := _bare(_cell(row, column)))]
    try:
        return [Point(float(cell.translate(marks)), _cell(row, clock), row.number) for row, cell in cells]
    except ValueError:  # versions or addresses, which only look like numbers
        return []


def _holds_numbers(row: Row) -> bool:
    return any(NUMBER.fullmatch(_bare(cell)) for cell in row.cells) and sum(map(bool, row.cells)) > 1


def _cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def _bare(cell: str) -> str:
    return "".join(cell.split()).removesuffix("%")
