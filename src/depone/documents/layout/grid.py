"""Reading the lines of a table as a grid of cells."""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from depone.documents.headers import YEAR, is_figure, is_scale_note
from depone.documents.layout.cells import join_labels
from depone.documents.layout.geometry import Sheet, Word
from depone.documents.layout.names import Extent, header_cells
from depone.documents.layout.phrases import Line, Phrase, is_amount
from depone.documents.layout.prose import IsWord, join_lines
from depone.documents.layout.rows import Row, certain_rows, join_wrapped_rows
from depone.documents.tables import Cell

_MAX_HEADER_LINES = 14
_MEASURE = re.compile(r"[$€£¥] ?\d*[1-9]|\d+\.\d+ ")


@dataclass(slots=True)
class Table:
    header: list[list[Cell]]
    body: list[Row]
    columns: list[Extent]
    words: list[Word]
    is_named: bool
    """Whether its first row is surely a header. In a table of words with no bold row, that cannot be told."""

    def cells(self, is_word: IsWord) -> list[list[Cell]]:
        """Return the body. A cell that reaches over several columns is put in the first of them."""
        grid = []
        for row in self.body:
            texts: list[list[str]] = [[] for _ in self.columns]
            for phrase in row.phrases:
                texts[_column_of(phrase, self.columns)].append(phrase.text)
            grid.append([Cell(join_lines(lines, is_word)) for lines in texts])
        return grid

    @property
    def is_plausible(self) -> bool:
        """Whether it is a table by itself, and not just a line or two with a gap."""
        filled = [row for row in self.body if len({_column_of(each, self.columns) for each in row.phrases}) > 1]
        return len(filled) > 1 or bool(filled and self.header and any(map(_has_figures, filled)))

    def fits(self, columns: Sequence[Extent]) -> bool:
        """Whether its cells stand in these columns of another table, each in a column of its own."""
        for line in (line for row in self.body for line in row.lines if len(line.phrases) > 1):
            places = [[at for at, column in enumerate(columns) if column.overlaps(each)] for each in line.phrases]
            if any(len(place) != 1 for place in places) or len({place[0] for place in places}) < len(places):
                return False
        return True


def read_table(lines: Sequence[Line], sheet: Sheet, is_word: IsWord) -> Table:
    rows = certain_rows(join_labels(lines), sheet)
    count = _count_header_rows(rows)
    names = [line for row in rows[:count] for line in row.lines]
    is_named = count > 0
    if not is_named and len(rows) > 1 and not _has_figures(rows[0]):
        is_named = all(line.bold for line in rows[0].lines) and not all(line.bold for line in rows[-1].lines)
    body = rows[count:]
    columns = _find_columns([line for row in body for line in row.lines], names)
    header = header_cells(names, columns, sheet, is_word) if names else []
    body = join_wrapped_rows(body, [column.right for column in columns], sheet)
    return Table(header, body, columns, [word for line in lines for word in line.words], is_named)


def _texts(row: Row) -> list[str]:
    return [" ".join(phrase.text for phrase in stack) for stack in row.stacks]


def _has_figures(row: Row) -> bool:
    return any(map(is_figure, _texts(row)[1:]))


def _count_header_rows(rows: Sequence[Row]) -> int:
    """Count the rows that stand over columns of figures. They are placed by position, and not cell by cell."""
    data = [row for row in rows if _has_figures(row)]
    if not data:
        return 0
    labels = [row.stacks[0] for row in data if not is_amount(_texts(row)[0])] or [row.stacks[0] for row in data]
    margin = min(stack[0].left for stack in labels)
    labels_end = min(max(phrase.right for stack in labels for phrase in stack), min(r.stacks[1][0].left for r in data))
    words = [stack[0] for row in data[1:] or data for stack in row.stacks[1:] if not is_amount(stack[0].text)]
    count, last_labelled = 0, None
    for index, row in enumerate(rows[:_MAX_HEADER_LINES]):
        has_label = row.stacks[0][0].left < max((margin + labels_end) / 2, margin + 1)
        values = list(zip(_texts(row), row.stacks, strict=True))[has_label:]
        amounts = sum(is_amount(text) for text, _ in values)
        if amounts and (2 * amounts >= len(values) or (has_label and count > 0)):
            break
        if count and has_label and values and all(any(map(stack[0].overlaps, words)) for _, stack in values):
            break  # It is a row of data whose figures are blank.
        is_after_section = count and index > count and not any(YEAR.search(text) for text, _ in values)
        if has_label and values and (is_after_section or all(_MEASURE.match(text) for text, _ in values)):
            break
        if has_label and values:
            if last_labelled and row.lines[0].baseline - last_labelled.baseline > 2 * last_labelled.size:
                break
            last_labelled = row.lines[-1]
        if values or is_scale_note(_texts(row)[0]):
            count = index + 1
    return count if any(map(_has_figures, rows[count:])) else 0


def _column_of(phrase: Phrase, columns: Sequence[Extent]) -> int:
    touched = [at for at, column in enumerate(columns) if column.overlaps(phrase)]
    if touched and not is_amount(phrase.text):
        return touched[0]
    return min(range(len(columns)), key=lambda at: columns[at].distance(phrase.right - phrase.size / 2))


def _find_columns(body: Sequence[Line], names: Sequence[Line]) -> list[Extent]:
    cuts = _cuts(body)
    inside = [
        phrase
        for line in body
        for phrase in line.phrases
        if bisect.bisect(cuts, phrase.left) == bisect.bisect(cuts, phrase.right)
    ]
    columns: list[Extent] = []
    for phrase in sorted(inside or body[0].phrases, key=lambda phrase: phrase.left):
        if columns and phrase.left <= columns[-1].right:
            columns[-1] = Extent(columns[-1].left, max(columns[-1].right, phrase.right))
        else:
            columns.append(Extent(phrase.left, phrase.right))
    merged = columns[:1]
    for column in columns[1:]:
        is_cut = bisect.bisect(cuts, merged[-1].right) != bisect.bisect(cuts, column.left)
        if is_cut or _are_distinct(merged[-1], column, body, names):
            merged.append(column)
        else:
            merged[-1] = Extent(merged[-1].left, column.right)
    return _with_empty_columns(merged, names)


def _cuts(lines: Sequence[Line]) -> list[float]:
    """Return positions between columns: those where more lines have a gap than have text."""
    gaps = [(left.right, right.left) for line in lines for left, right in itertools.pairwise(line.phrases)]
    gaps = [(start, end) for start, end in gaps if start < end]
    # A line of one phrase may be the title of a section, which can run over several columns.
    texts = [(each.left, each.right, 1 if len(line.phrases) > 1 else 0.3) for line in lines for each in line.phrases]
    edges = sorted({x for left, right, _ in texts for x in (left, right)})
    position = {x: at for at, x in enumerate(edges)}
    text_steps, gap_steps = [0.0] * len(edges), [0] * len(edges)
    for left, right, weight in texts:
        text_steps[position[left]] += weight
        text_steps[position[right]] -= weight
    for start, end in gaps:
        gap_steps[position[start]] += 1
        gap_steps[position[end]] -= 1
    covered, open_ = [round(total, 3) for total in itertools.accumulate(text_steps)], [*itertools.accumulate(gap_steps)]
    cuts: list[float] = []
    for start, end in sorted(gaps, key=lambda gap: gap[1] - gap[0]):
        if bisect.bisect(cuts, start) == bisect.bisect(cuts, end):
            best = min(range(position[start], position[end]), key=lambda at: (covered[at], -open_[at], -edges[at]))
            if open_[best] > covered[best]:
                bisect.insort(cuts, (edges[best] + edges[best + 1]) / 2)
    return cuts


def _are_distinct(one: Extent, other: Extent, body: Sequence[Line], names: Sequence[Line]) -> bool:
    """Whether two columns that no row fills together are two, like debit and credit, or one that is unevenly set."""
    texts = [[each.text for line in body for each in line.phrases if side.overlaps(each)] for side in (one, other)]
    is_label = any(len(text) > 20 for text in texts[0]) and not any(map(is_amount, texts[0]))
    if is_label and all(map(is_figure, texts[1])):
        return True  # Labels, and figures that are centred between their lines.
    if names:
        pairs = (pair for line in names for pair in itertools.pairwise(line.phrases))
        return any(
            one.distance(left.middle) < min(other.distance(left.middle), 4 * left.size)
            and other.distance(right.middle) < one.distance(right.middle)
            and right.left < other.right
            for left, right in pairs
        )
    return all(any(map(is_figure, side)) for side in texts)


def _with_empty_columns(columns: list[Extent], names: Sequence[Line]) -> list[Extent]:
    """Add a column for each name that has no cell under it, and no column beside it to belong to."""
    for line in reversed(names):
        for phrase in line.phrases:
            if any(column.overlaps(phrase) for column in columns):
                continue
            at = bisect.bisect(columns, (phrase.left,))
            beside = columns[max(at - 1, 1) : at + 1]
            is_lowest = not any(
                each.overlaps(phrase) for other in names if other.baseline > line.baseline for each in other.phrases
            )
            if is_lowest and all(any(map(column.overlaps, line.phrases)) for column in beside):
                columns.insert(at, Extent(phrase.left, phrase.right))
    return columns
