"""Turning a table as it was typeset into rows whose cells stand under the right names.

Reports are typeset with empty spacer columns, with "$" and ")" in cells of their own, and with merged cells. A person
sees none of that, so it is undone here, in the same way for every format.
"""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from depone.documents.blocks import SUPERSCRIPT, Block, one_line
from depone.documents.cells import write_row
from depone.documents.headers import (
    TOP_ROWS,
    YEAR,
    Grid,
    column_labels,
    find_header,
    has_figures,
    is_figure,
    is_scale_note,
)
from depone.documents.limits import UnreadableError

_MAX_CELLS = 1_000_000
_MAX_SPAN = 1_000
_MAX_CAPTION_CHARS = 300
_PREFIX = re.compile(r"\(?[A-Z]{0,3}[$€£¥₹] ?\(?|\(")
_MINUS = re.compile(r"[-−–] ?[$€£¥₹]?")
_SUFFIX = re.compile(r"(?:\) ?%?|% ?\)?)(?: ?\^\{.*\})?")
_AMOUNT = re.compile(r"[-–—]+|\d{4}")
_RUN_IN_HEADING = re.compile(r"[A-Z][\w&,/-]*(?: (?:[A-Z][\w,/-]*|and|of|for|&)){1,8}(?=: [A-Z])")
_SENTENCE_END = re.compile(r"(?<=[a-z)][.!?]) (?=[A-Z(])")


class Cell(NamedTuple):
    """A cell that may be merged over several columns or rows. As in HTML, the places it covers have no cell."""

    text: str
    across: int = 1
    down: int = 1


@dataclass(slots=True)
class _Placed:
    text: str
    start: int
    end: int


def table_blocks(
    rows: Sequence[Sequence[Cell | str]],
    place: Block,
    *,
    above: Sequence[str] = (),
    caption: str = "",
    header_rows: int = 0,
    lines: Sequence[int] = (),
) -> list[Block]:
    """Return a table as blocks of rows, at the position and under the headings of `place`.

    `above` are the lines just before the table, where a caption and a note of scale may stand. `header_rows` is how
    many rows the file itself marks as the header. `lines` gives each row's line, in a format that has lines.
    """
    placed = _place([[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows])
    signed = _columns_of_signs(placed)
    joined = {pair for row in placed for pair in _join_signs(row, signed)}
    kept = [index for index, row in enumerate(placed) if row]
    placed = [row for row in placed if row]
    width = _assign_columns(placed, joined)
    _check_size(width * len(placed))
    grid = [_spread(row, width, names=False) for row in placed]
    named = [_spread(row, width, names=True) for row in placed]
    context = [caption, *caption_lines(above, titles=not caption)]
    blocks = []
    for first, last, titles, header in _sections(grid, named, bisect.bisect_left(kept, header_rows)):
        context += titles
        top = Block("\n".join(map(write_row, header)), page=place.page, kind="rows") if header else None
        section = replace(place, kind="rows", header=top, caption=join_caption(context))
        # Rows stay in one block for as long as their lines count on.
        for _, run in itertools.groupby(range(first, last), lambda index: lines and lines[kept[index]] - index):
            indexes = list(run)
            block = replace(section.part(0, 0, indexes[0]), text="\n".join(write_row(grid[at]) for at in indexes))
            blocks.append(replace(block, line=lines[kept[indexes[0]]]) if lines else block)
    return blocks


def caption_lines(above: Sequence[str], *, titles: bool = True) -> list[str]:
    """Pick a table's caption and note of scale from the lines before it: short titles, or the sentence leading in."""
    found: list[str] = []
    for line in reversed([one_line(line) for line in above[-6:] if line.strip()][-3:]):
        if len(line) < 150 and not line.endswith((".", ":")):
            found += [line] if titles or is_scale_note(line) else []
            continue
        *earlier, last = _SENTENCE_END.split(line)
        if (titles and last.endswith(":")) or is_scale_note(last[-_MAX_CAPTION_CHARS + 1 :]):
            found.append(last if len(last) < _MAX_CAPTION_CHARS else last[-_MAX_CAPTION_CHARS:].partition(" ")[2])
        found += list(filter(is_scale_note, earlier))[-1:]
        if titles and not found and (run_in := _RUN_IN_HEADING.match(line)):
            found.append(run_in[0])
        break
    return found[::-1]


def join_caption(lines: Sequence[str]) -> str:
    """Join the lines of a caption, so that none of them can be taken for a header row."""
    shown = (one_line(line).replace("|", "¦")[:_MAX_CAPTION_CHARS] for line in lines)
    return "\n".join(dict.fromkeys(filter(None, shown)))


def _check_size(cells: int) -> None:
    if cells > _MAX_CELLS:
        raise UnreadableError(f"a table spans more than the limit of {_MAX_CELLS:,} cells")


def _place(rows: Sequence[Sequence[Cell]]) -> list[list[_Placed]]:
    """Give each cell with text its columns. A label merged down is repeated in every row, but a figure is not."""
    placed: list[list[_Placed]] = []
    hanging: dict[int, tuple[_Placed, int]] = {}
    _check_size(sum(min(cell.down, len(rows) - at) for at, row in enumerate(rows) for cell in row))
    for number, cells in enumerate(rows):
        hanging = {start: (cell, until) for start, (cell, until) in hanging.items() if until > number}
        row = [_Placed(cell.text, cell.start, cell.end) for cell, _ in hanging.values() if not is_figure(cell.text)]
        column = 0
        for text, across, down in cells:
            while column in hanging:
                column = hanging[column][0].end
            row.append(_Placed(one_line(text), column, column + min(max(across, 1), _MAX_SPAN)))
            if down > 1:
                hanging[column] = replace(row[-1]), number + down
            column = row[-1].end
        placed.append(sorted((cell for cell in row if cell.text), key=lambda cell: cell.start))
    return placed


def _columns_of_signs(rows: Sequence[Sequence[_Placed]]) -> set[int]:
    """Find the columns in which a dash is the sign of the next figure, as accounting formats set it apart.

    A dash more often stands for nothing, so the column must hold only signs, and have no name except that of the next.
    """
    cells = [cell for row in rows for cell in row]
    if not (dashed := {cell.start for cell in cells if cell.start and _MINUS.fullmatch(cell.text)}):
        return set()
    used = {cell.end - 1 for cell in cells if not (_MINUS.fullmatch(cell.text) or _PREFIX.fullmatch(cell.text))}
    names = [cell for row in rows[:TOP_ROWS] for cell in row if not (is_figure(cell.text) or _MINUS.match(cell.text))]
    named = {at for at in dashed - used if any(at <= name.start <= at + 1 < name.end <= at + 3 for name in names)}
    return {at for at in named if not _parts_ranges(rows, at)}


def _parts_ranges(rows: Sequence[Sequence[_Placed]], column: int) -> bool:
    """Whether a column has a dash wherever there are numbers on both sides of it, as in "1 - 5"."""
    around = ({cell.start - column: cell.text for cell in row if abs(cell.start - column) <= 1} for row in rows)
    pairs = [texts for texts in around if all(is_figure(texts.get(side, "")) for side in (-1, 1))]
    return bool(pairs) and all(0 in texts and bool(_MINUS.fullmatch(texts[0])) for texts in pairs)


def _join_signs(row: list[_Placed], signed: set[int]) -> list[tuple[int, int]]:
    """Move "$", "-", ")", "%" and footnote marks into the cell of their figure. Return the columns that were joined."""
    joined = []
    for index in range(len(row) - 1, 0, -1):
        left, right = row[index - 1], row[index]
        is_sign = _PREFIX.fullmatch(left.text) or (left.start in signed and _MINUS.fullmatch(left.text))
        if is_sign and (is_figure(right.text) or _AMOUNT.fullmatch(right.text)):
            if right.start - left.end <= 1:
                right.text = left.text + right.text
                joined.append((left.start, right.start))
                left.text = ""
        elif left.end == right.start and _belongs_after(left.text, right.text):
            left.text += right.text
            right.text = ""
    row[:] = [cell for cell in row if cell.text]
    return joined


def _belongs_after(left: str, right: str) -> bool:
    if SUPERSCRIPT.fullmatch(right) or (right.startswith(")") and left.count("(") > left.count(")")):
        return True
    return bool(_SUFFIX.fullmatch(right)) and (is_figure(left) or not left.strip("-–—"))


def _assign_columns(rows: list[list[_Placed]], joined: set[tuple[int, int]]) -> int:
    """Renumber the cells to the fewest columns that keep them apart, and return how many there are."""
    cells = [cell for row in rows for cell in row]
    points: list[int] = []
    for cell in sorted(cells, key=lambda cell: cell.end):
        if not points or points[-1] < cell.start:
            points.append(cell.end - 1)
    for cell in cells:
        cell.start, cell.end = bisect.bisect_left(points, cell.start), bisect.bisect_left(points, cell.end)
    # Two columns are one if no row has a cell in each, and the first only holds signs or indents the labels.
    apart = {left.end for row in rows for left, right in itertools.pairwise(row) if left.end == right.start}
    same = {bisect.bisect_left(points, figure) for sign, figure in joined if sign in points}
    indented = [[cell.text for cell in row] for row in rows if row[0].start == 1]
    if any(map(has_figures, indented)) and all(_is_label(*row) for row in indented):
        same.add(1)
    is_new = (int(at not in same or at in apart) for at in range(1, len(points)))
    numbers = list(itertools.accumulate(is_new, initial=0))
    for cell in cells:
        cell.start, cell.end = numbers[cell.start], numbers[cell.end - 1] + 1
    return numbers[-1] + 1


def _is_label(text: str, *rest: str) -> bool:
    return not is_figure(text) and (not rest or has_figures(rest))


def _spread(row: Sequence[_Placed], width: int, *, names: bool) -> list[str]:
    """Return the text of each column. With `names`, a merged cell is repeated over the columns that it names."""
    cells = [""] * width
    for cell in row:
        end = cell.end if names and cell.start > 0 and not is_figure(cell.text) else cell.start + 1
        cells[cell.start : end] = [cell.text] * (end - cell.start)
    return cells


def _sections(grid: list[list[str]], named: Grid, marked: int) -> Iterator[tuple[int, int, list[str], Grid]]:
    """Yield the first row, end, titles and header of each part of a table. Some name their columns again halfway."""
    first = 0
    header: Grid = []
    while first < len(grid):
        start, end = (first + at for at in find_header(named[first : first + TOP_ROWS]))
        if first == 0 and end < marked < min(len(grid), TOP_ROWS):
            end = marked
        grid[start:end] = [list(row) for row in named[start:end]]
        own = grid[start:end]
        if len(set(column_labels(own)[1:])) < len(set(column_labels(header)[1:])):
            # Only the period changes, as in "Fiscal 2021" over the same columns.
            own += [list(row) for row in header if row not in own and not any(map(YEAR.search, row))]
        header = own
        last = next((at for at in range(end + 1, len(grid)) if _opens_section(grid, at)), len(grid))
        yield first, last, [" ".join(filter(None, row)) for row in grid[first:start]], header
        first = last


def _opens_section(grid: Grid, index: int) -> bool:
    if grid[index][0] or has_figures(grid[index]) or not has_figures(grid[index - 1]):
        return False
    top = grid[index : index + 4]
    names = list(itertools.takewhile(lambda row: not has_figures(row), top))
    return len(names) < len(top) and any(YEAR.search(cell) for row in names for cell in row[1:])
