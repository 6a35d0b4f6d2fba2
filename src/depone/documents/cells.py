"""Table rows as lines of text, and back."""

import csv
import re
from collections.abc import Iterable

_SEPARATOR = re.compile(r"(?<!\\)\|")
_RULE = re.compile(r"[ |:]*-[-|: ]*")


def write_row(cells: Iterable[str]) -> str:
    """Write a row as Markdown does: `| Alpha | 300 |  |`. Blank cells keep their columns."""
    return "| " + " | ".join([" ".join(cell.split()).replace("|", "\\|") for cell in cells]) + " |"


def read_cells(line: str, delimiter: str = "|") -> list[str]:
    """Return the cells of a row, with or without outer bars. Give another `delimiter` for a line of a CSV file."""
    if delimiter != "|":
        return [
            cell.strip()
            for cell in next(csv.reader([line.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True), [])
        ]
    line = line.strip()
    cells = _SEPARATOR.split(line)
    if line.startswith("|") and len(cells) > 2 and not cells[-1]:
        cells = cells[1:-1]
    return [cell.strip().replace("\\|", "|") for cell in cells]


def is_row(line: str) -> bool:
    """Whether a line of plain text looks like a row of a pipe table."""
    return " | " in line or (line.lstrip().startswith("|") and line.rstrip().endswith("|"))


def is_rule(line: str) -> bool:
    """Whether a line is the `|---|---|` under the header of a Markdown table."""
    return "|" in line and "--" in line.replace(":", "-") and _RULE.fullmatch(line) is not None
