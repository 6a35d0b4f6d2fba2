"""Joining the lines of a table into rows, where cells wrap over several lines."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from depone.documents.layout.geometry import Rules, Sheet
from depone.documents.layout.phrases import Line, Phrase, is_amount

_OPEN_ENDED = re.compile(r"(?:\b(?:and|or|of|to|for|from|in|on|by|with|the|at|net)|[,&/]|\w-|\([^)]*)$")


class Row:
    """One or more lines of a table."""

    def __init__(self, lines: list[Line]) -> None:
        self.lines = lines
        self.phrases = [phrase for line in lines for phrase in line.phrases]
        self.stacks: list[list[Phrase]] = []
        """The phrases that stand over each other, from left to right. Each stack is the text of one cell."""
        right = float("-inf")
        for phrase in sorted(self.phrases, key=lambda phrase: phrase.left):
            if phrase.left >= right:
                self.stacks.append([])
            self.stacks[-1].append(phrase)
            right = max(right, phrase.right)
        for stack in self.stacks:
            stack.sort(key=lambda phrase: phrase.baseline)

    @property
    def is_coherent(self) -> bool:
        """Whether it can be one row. No cell of a row holds two figures, one under the other."""
        return not any(len(stack) > 1 and all(is_amount(each.text) for each in stack[:2]) for stack in self.stacks)


def certain_rows(lines: Sequence[Line], sheet: Sheet) -> list[Row]:
    """Join the lines that borders, overlaps or the order of drawing show to be one row."""
    left, right = min(line.left for line in lines), max(line.right for line in lines)
    ruled = [_is_divided(above, below, sheet.horizontal, right - left) for above, below in itertools.pairwise(lines)]
    has_grid = sum(ruled) >= 2 and any(sheet.vertical.crossing(left, right, line.baseline) for line in lines[-2:])
    rows: list[Row] = []
    for band in _cut(lines, ruled):
        if has_grid and len(band) < 0.7 * len(lines) and (row := Row(band)).is_coherent:
            rows.append(row)
            continue
        for group in _cut(band, _drawn_apart(band) if sheet.ordered else [True] * len(band)):
            row = Row(group)
            is_drawn_by_column = len(group) == len(lines) > 2 and min(map(len, row.stacks)) == len(lines)
            rows += [row] if row.is_coherent and not is_drawn_by_column else [Row([line]) for line in group]
    joined = rows[:1]
    for row in rows[1:]:
        above, below = joined[-1].lines[-1], row.lines[0]
        overlaps = below.baseline - above.baseline < 0.85 * min(above.size, below.size)
        if overlaps and (both := Row(joined[-1].lines + row.lines)).is_coherent:
            joined[-1] = both
        else:
            joined.append(row)
    return joined


def _cut(lines: Sequence[Line], is_cut: Sequence[bool]) -> Iterator[list[Line]]:
    group = [lines[0]]
    for line, cut in zip(lines[1:], is_cut, strict=False):
        if cut:
            yield group
            group = []
        group.append(line)
    yield group


def _drawn_apart(lines: Sequence[Line]) -> list[bool]:
    """For each gap between lines, whether all above it was drawn before all below. Tables are drawn cell by cell."""
    ends = itertools.accumulate((max(phrase.last for phrase in line.phrases) for line in lines), max)
    starts = list(itertools.accumulate((min(phrase.first for phrase in line.phrases) for line in lines[::-1]), min))
    steps = ((below.baseline - above.baseline) / below.size for above, below in itertools.pairwise(lines))
    return [end < start or step > 2.4 for end, start, step in zip(ends, starts[-2::-1], steps, strict=False)]


def _is_divided(above: Line, below: Line, rules: Rules, width: float) -> bool:
    between = rules.between(above.baseline, below.baseline - below.size / 2)
    return any(
        sum(rule.end - rule.start for rule in level) > 0.7 * width
        for _, level in itertools.groupby(between, lambda rule: rule.at)
    )


def join_wrapped_rows(rows: Sequence[Row], ends: Sequence[float], sheet: Sheet) -> list[Row]:
    """Join a row to the one before where its text runs on. `ends` are the right edges of the columns."""
    lines = [line for row in rows for line in row.lines]
    width = max(line.right for line in lines) - min(line.left for line in lines)
    pairs = list(itertools.pairwise(rows))
    steps = [below.lines[0].baseline - above.lines[-1].baseline for above, below in pairs]
    between_rows = sorted(step for step, pair in zip(steps, pairs, strict=True) if all(row.stacks[1:] for row in pair))
    widest = max((step for step in steps if step < 1.8 * lines[0].size), default=0)
    row_step = between_rows[len(between_rows) // 4] if between_rows else widest
    joined = list(rows[:1])
    for row in rows[1:]:
        above, below = joined[-1].lines[-1], row.lines[0]
        is_divided = any(_is_divided(above, below, rules, width) for rules in (sheet.horizontal, sheet.shading))
        if not is_divided and _runs_on(joined[-1], row, ends, row_step):
            joined[-1] = Row(joined[-1].lines + row.lines)
        else:
            joined.append(row)
    return joined


def _runs_on(above: Row, below: Row, ends: Sequence[float], row_step: float) -> bool:
    step, size = below.lines[0].baseline - above.lines[-1].baseline, below.lines[0].size
    pairs = [(top[-1], low[0]) for top in above.stacks for low in below.stacks if any(map(low[0].overlaps, top))]
    if step > 1.65 * size or not pairs or any(is_amount(top.text) or _is_closed(top.text) for top, _ in pairs):
        return False
    if any(top.bold != low.bold for top, low in pairs):
        return False
    if step < 0.9 * row_step and step < 1.4 * size:
        return True  # Lines within a cell are set closer than rows are.
    if len(pairs) == len(ends) or any(is_amount(low.text) for _, low in pairs):
        return False
    has_label = below.stacks[0][0].left < ends[0]
    return all(_is_wrapped(top, low, ends, has_label) for top, low in pairs)


def _is_closed(text: str) -> bool:
    return text.endswith(":") and text.count("(") <= text.count(")")


def _is_wrapped(top: Phrase, low: Phrase, ends: Sequence[float], has_label: bool) -> bool:
    end = next((end for end in ends if end >= top.middle), top.right)
    is_full = top.right + low.words[0].right - low.words[0].left + top.size > end
    starts_small = low.text.lstrip("(")[:1].islower()
    return (
        bool(_OPEN_ENDED.search(top.text))
        or (starts_small and top.text[0].isupper())
        or (is_full and (starts_small or not has_label))
    )
