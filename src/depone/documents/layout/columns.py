"""Putting the columns of text on a page in reading order."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from depone.documents.layout.geometry import UNSPACED, Sheet
from depone.documents.layout.phrases import Line, Phrase, find_lines

_MIN_LINES = 3
_MAX_DEPTH = 8
_MAX_GUTTERS = 12


def text_columns(phrases: list[Phrase], sheet: Sheet, depth: int = 0) -> Iterator[list[Phrase]]:
    """Yield the regions of a page that are each read from top to bottom. The columns of a table are not parted."""
    found = (sides for x in _gutters(phrases) for band in _bands(phrases, x) if (sides := _sides(band, x, sheet)))
    sides = max(found, key=lambda pair: len(pair[0]) + len(pair[1]), default=None) if depth < _MAX_DEPTH else None
    if sides is None:
        if phrases:
            yield phrases
        return
    inside = {*sides[0], *sides[1]}
    top = min(phrase.baseline for phrase in inside)
    above = [phrase for phrase in phrases if phrase not in inside and phrase.baseline < top]
    below = [phrase for phrase in phrases if phrase not in inside and phrase.baseline >= top]
    for region in (above, *sides, below):
        yield from text_columns(region, sheet, depth + 1)


def text_boxes(lines: Sequence[Line], sheet: Sheet) -> list[list[Line]]:
    """Part lines into the texts that stand side by side in them, such as two addresses, by the order of drawing."""
    drawn = sorted((phrase for line in lines for phrase in line.phrases), key=lambda phrase: phrase.first)
    boxes = [drawn[:1]]
    for before, phrase in itertools.pairwise(drawn):
        if sheet.ordered and phrase.baseline < before.baseline - phrase.size / 2 and not phrase.overlaps(before):
            boxes.append([])
        boxes[-1].append(phrase)
    return [find_lines(box) for box in boxes] if len(boxes) > 1 else [list(lines)]


def _is_prose(phrase: Phrase) -> bool:
    return phrase.text.count(" ") >= 3 or len(UNSPACED.findall(phrase.text)) >= 8


def _gutters(phrases: list[Phrase]) -> list[float]:
    """Return the positions just left of where lines of prose start, with other prose further left."""
    prose = list(filter(_is_prose, phrases))
    first_end = min((phrase.right for phrase in prose), default=0)
    starts = Counter(round(phrase.left / 4) for phrase in prose if phrase.left > first_end)
    return [4 * start - 3 for start, count in starts.most_common(_MAX_GUTTERS) if count > 1]


def _bands(phrases: list[Phrase], x: float) -> list[list[Phrase]]:
    """Group the phrases that lie between one line that crosses `x` and the next."""
    crossing = sorted(phrase.baseline for phrase in phrases if phrase.left < x < phrase.right)
    bands: list[list[Phrase]] = [[] for _ in range(len(crossing) + 1)]
    for phrase in phrases:
        at = bisect.bisect(crossing, phrase.baseline - phrase.size / 2)
        if at == len(crossing) or crossing[at] > phrase.baseline + phrase.size / 2:
            bands[at].append(phrase)
    return [band for band in bands if len(band) >= 2 * _MIN_LINES - 1]


def _sides(band: list[Phrase], x: float, sheet: Sheet) -> tuple[list[Phrase], list[Phrase]] | None:
    """Return the two columns of text that `x` parts, or None if what it parts is better read across."""
    if sheet.ordered:
        # Columns are drawn one after the other, while a table is drawn row by row.
        drawn = sorted(band, key=lambda phrase: phrase.first)
        runs = [(is_left, list(run)) for is_left, run in itertools.groupby(drawn, lambda phrase: phrase.left < x)]
        left, right = (max((run for at, run in runs if at == side), key=_length, default=[]) for side in (True, False))
        if _length(left) + _length(right) > 0.8 * _length(band) and _stand_side_by_side(left, right):
            levels = [phrase.baseline for phrase in left + right]
            top, bottom = min(levels) - 1, max(levels) + 1
            kept = [phrase for phrase in band if top <= phrase.baseline <= bottom]
            if not _is_ruled_across(kept, x, sheet):
                return [phrase for phrase in kept if phrase.left < x], [phrase for phrase in kept if phrase.left >= x]
    left, right = [phrase for phrase in band if phrase.left < x], [phrase for phrase in band if phrase.left >= x]
    if _is_dense(left) and _is_dense(right) and not _is_ruled_across(band, x, sheet):
        return (left, right) if _width(right) > 0.8 * _width(left) and _width(left) > 0.4 * _width(right) else None
    return None


def _length(phrases: list[Phrase]) -> int:
    return sum(len(phrase.text) for phrase in phrases)


def _width(phrases: list[Phrase]) -> float:
    return max(phrase.right for phrase in phrases) - min(phrase.left for phrase in phrases)


def _stand_side_by_side(left: list[Phrase], right: list[Phrase]) -> bool:
    counts = sorted(sum(map(_is_prose, side)) for side in (left, right))
    if counts[0] < 2 or counts[1] < _MIN_LINES:
        return False
    levels = [[phrase.baseline for phrase in side] for side in (left, right)]
    return max(map(min, levels)) < min(map(max, levels))


def _is_dense(side: list[Phrase]) -> bool:
    """Whether nearly all of the text stands in long lines that run on from one to the next."""
    prose = list(filter(_is_prose, side))
    if len(prose) < 2 * _MIN_LINES:
        return False
    widths = sorted(phrase.right - phrase.left for phrase in prose)
    full = [phrase for phrase in prose if phrase.right - phrase.left > 0.8 * widths[len(widths) * 3 // 4]]
    running_on = sum(not phrase.text[0].isupper() and not phrase.text[0].isdigit() for phrase in full)
    return _length(full) > 0.75 * _length(side) and running_on > 0.6 * len(full)


def _is_ruled_across(band: list[Phrase], x: float, sheet: Sheet) -> bool:
    levels = [phrase.baseline for phrase in band]
    return len(sheet.horizontal.crossing(min(levels), max(levels), x)) > 1
