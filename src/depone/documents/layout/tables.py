"""Finding the lines of a region that make up tables."""

import itertools
import statistics
from collections.abc import Iterator, Sequence

from depone.documents.headers import YEAR, is_figure, is_scale_note
from depone.documents.layout.geometry import Sheet
from depone.documents.layout.phrases import Line, Phrase, is_amount

_MAX_GAP = 4.2
_MAX_LINES_BETWEEN_ROWS = 14


def table_ranges(lines: Sequence[Line], sheet: Sheet) -> Iterator[range]:
    """Yield the lines that may be a table: several with gaps, and the single phrases that belong with them."""
    cores = list(_cores(lines, sheet))
    floor = 0
    for number, core in enumerate(cores):
        ceiling = cores[number + 1][0] if number + 1 < len(cores) else len(lines)
        rows = [lines[index] for index in core]
        start = _extend_up(lines, core[0], floor, rows)
        floor = _extend_down(lines, core[-1], ceiling, rows, sheet)
        yield range(start, floor)


def has_amounts(line: Line) -> bool:
    """Whether a line is a row of figures, as opposed to names that happen to hold a number."""
    values = line.phrases[1:] or line.phrases
    count = sum(is_amount(phrase.text) for phrase in values)
    return count > 0 and (2 * count >= len(values) or any(is_figure(phrase.text) for phrase in values))


def _cores(lines: Sequence[Line], sheet: Sheet) -> Iterator[list[int]]:
    """Group the lines that have several phrases, by their indexes."""
    core: list[int] = []
    for index in range(len(lines)):
        if not _has_cells(lines, index) and not _is_staggered(lines, index):
            continue
        if core and not _continues(lines, core, index, sheet):
            yield core
            core = []
        core.append(index)
    if core:
        yield core


def _has_cells(lines: Sequence[Line], index: int) -> bool:
    """Whether a line has a wide gap, or a narrow one that the next or the last line has too."""
    line = lines[index]
    near = [other for other in lines[max(index - 2, 0) : index + 3] if other is not line]
    others = [pair for other in near for pair in itertools.pairwise(other.phrases)]
    return any(
        right.left - left.right > 1.3 * line.size
        or any(before.right < right.left and left.right < after.left for before, after in others)
        for left, right in itertools.pairwise(line.phrases)
    )


def _is_staggered(lines: Sequence[Line], index: int) -> bool:
    """Whether a line stands half a line off its neighbour and beside it, as in cells that are centred vertically."""
    line = lines[index]
    return any(
        abs(other.baseline - line.baseline) < 0.85 * line.size and (other.right < line.left or line.right < other.left)
        for other in lines[max(index - 1, 0) : index + 2]
    )


def _values_start(rows: Sequence[Line]) -> float:
    """Return where the second column begins."""
    left = min(row.left for row in rows)
    labelled = [row for row in rows if len(row.phrases) > 1 and row.left < left + 4 * row.size]
    starts = [row.phrases[1].left for row in labelled] or [max(row.left for row in rows)]
    return statistics.median_low(starts)


def _continues(lines: Sequence[Line], core: list[int], index: int, sheet: Sheet) -> bool:
    line, between = lines[index], lines[core[-1] + 1 : index]
    rows = [lines[at] for at in core[-8:]]
    last = rows[-1]
    if _opens_table(lines, core, index):
        return False
    if sheet.vertical.between(last.left, last.right) and _share_border(last, line, sheet):
        return True
    steps = _steps([last, *between, line])
    usual = statistics.median(_steps(lines[core[-8:][0] : core[-1] + 1]) or [0])
    is_apart = max(steps) > max(2.4, 1.3 * usual)
    if max(steps) > _MAX_GAP or len(between) > _MAX_LINES_BETWEEN_ROWS:
        return False
    if any(each.size > 1.12 * max(line.size, last.size) for each in between):
        return False
    start = _values_start([*rows, line])
    crossing = [each for each in between if each.left < start - 2 * each.size and each.right > start + each.size]
    crossing = [each for each in crossing if each.left < min(last.left, line.left) + 4 * each.size]
    if crossing and (len(crossing) > 2 or not has_amounts(line) or crossing[-1].text.endswith(".")):
        return False
    aligned = sum(any(_is_aligned(phrase, other) for row in rows for other in row.phrases) for phrase in line.phrases)
    is_after_rows = sum(row.left < start - 2 * row.size for row in rows) > 1 and not has_amounts(line)
    is_unlike = (line.bold and not last.bold) or aligned < len(line.phrases) - 1
    if is_after_rows and is_unlike and len(line.phrases) > 1 and max(steps) > max(1.9, 1.3 * usual):
        return False
    if crossing or (is_apart and any(map(has_amounts, rows))):
        return aligned >= max(len(line.phrases) - 1, 1) and aligned + has_amounts(line) > 1
    return not is_apart or _fits(line, rows)


def _steps(lines: Sequence[Line]) -> list[float]:
    """Return the distance from each line to the next, in ems."""
    return [(below.baseline - above.baseline) / below.size for above, below in itertools.pairwise(lines)]


def _share_border(above: Line, below: Line, sheet: Sheet) -> bool:
    borders = sheet.vertical.crossing(above.left, above.right, above.baseline)
    return any(rule.end >= below.baseline for rule in borders)


def _is_aligned(one: Phrase, other: Phrase) -> bool:
    return min(abs(one.left - other.left), abs(one.right - other.right), abs(one.middle - other.middle)) < one.size


def _fits(line: Line, rows: Sequence[Line]) -> bool:
    """Whether no phrase of a line reaches over two phrases of the last row, and some stand under one."""
    under = [sum(map(phrase.overlaps, rows[-1].phrases)) for phrase in line.phrases]
    return max(under) == 1


def _opens_table(lines: Sequence[Line], core: list[int], index: int) -> bool:
    """Whether a line puts names over columns that have so far held figures, with more figures to follow."""
    line = lines[index]
    if len(line.phrases) < 2 or any(is_amount(phrase.text) for phrase in line.phrases[1:]):
        return False
    rows = [lines[at] for at in core[-3:] if has_amounts(lines[at])]
    if not rows or not any(map(has_amounts, lines[index + 1 : index + 9])):
        return False
    if not has_amounts(lines[core[-1]]) and _is_name_line(lines[core[-1]], rows):
        return False  # It is the second line of a header that has already begun.
    if not _is_name_line(line, rows):
        return line.baseline - lines[index - 1].baseline > 2.4 * line.size and line.bold
    is_unlabelled = line.left > _values_start(rows) - 3 * line.size or line.left > rows[-1].phrases[0].right
    has_years = sum(bool(YEAR.search(phrase.text)) for phrase in line.phrases[1:]) > 1
    stands_apart = line.baseline - lines[core[-1]].baseline > 2 * line.size and (line.bold or index > core[-1] + 1)
    is_dated_row = has_years and not (line.bold or stands_apart or is_scale_note(line.phrases[0].text))
    return is_unlabelled or ((has_years or stands_apart) and not is_dated_row)


def _is_name_line(line: Line, rows: Sequence[Line]) -> bool:
    """Whether the phrases of a line stand over or under no words of these rows, apart from their labels."""
    words = [phrase for row in rows for phrase in row.phrases[1:] if not is_amount(phrase.text)]
    return not any(phrase.overlaps(word) for phrase in line.phrases[1:] for word in words)


def _extend_up(lines: Sequence[Line], first: int, floor: int, rows: Sequence[Line]) -> int:
    """Take in the names that stand over the columns, and the first lines of a wrapped first row."""
    start = first
    left, right = min(row.left for row in rows), max(row.right for row in rows)
    values = _values_start(rows)
    labels_end = max((row.phrases[0].right for row in rows if row.phrases[0].right < values), default=left)
    drawn = min(phrase.first for phrase in rows[0].phrases)
    for index in range(first - 1, max(floor, first - 8) - 1, -1):
        line, below = lines[index], lines[index + 1]
        step = (below.baseline - line.baseline) / line.size
        is_near = step < 2.1 or (step < 2.8 and (line.bold or line.right < values or YEAR.search(line.text)))
        if not is_near or line.size > 1.25 * rows[0].size or line.right > right + 4 * line.size:
            break
        is_title = abs(line.left + line.right - left - right) < 3 * line.size and line.left < values - line.size
        is_interleaved = drawn < line.phrases[0].first < max(phrase.last for phrase in rows[0].phrases)
        stands_over_values = line.left > min(labels_end, values - 2 * line.size) and line.right > values - line.size
        if is_interleaved or (stands_over_values and not is_title and not line.text.endswith((".", ":"))):
            start = index
        elif line.right > values or abs(line.left - left) > 3 * line.size:
            break
        elif step < 1.4 and start == index + 1 and below.left < left + 3 * line.size and _is_run_on(line, below):
            start = index
        elif not has_amounts(rows[0]) or start - index > 2:
            break
    return start


def _is_run_on(line: Line, below: Line) -> bool:
    return below.text[0].islower() and not line.text.endswith((".", ":"))


def _extend_down(lines: Sequence[Line], last: int, ceiling: int, rows: Sequence[Line], sheet: Sheet) -> int:
    """Take in the rest of a wrapped last row, and a total that has no label."""
    values = _values_start(rows)
    row = rows[-1]
    drawn = range(min(phrase.first for phrase in row.phrases), max(phrase.last for phrase in row.phrases))
    for index in range(last + 1, ceiling):
        line, above = lines[index], lines[index - 1]
        phrase, step = line.phrases[0], (line.baseline - above.baseline) / line.size
        under = [each for each in row.phrases if each.overlaps(phrase)]
        is_ruled_off = sheet.horizontal.crossing(above.baseline, line.baseline - line.size / 2, phrase.middle)
        is_wrapped = step < 1.5 and len(under) == 1 and not is_ruled_off and not is_amount(under[0].text)
        is_total = step < 2.7 and is_figure(line.text) and any(_is_aligned(each, phrase) for each in under)
        if not (
            (sheet.ordered and phrase.first in drawn)
            or (is_wrapped and (line.left > values - line.size or _is_run_on(above, line)))
            or (is_total and line.left > row.phrases[0].right)
            or _share_border(row, line, sheet)
        ):
            return index
    return ceiling
