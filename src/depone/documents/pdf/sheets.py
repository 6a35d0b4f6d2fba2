"""Turning the characters and drawings of a page into words and rules, one sheet for each direction of the text."""

from __future__ import annotations

import bisect
import itertools
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from depone.documents.layout.geometry import RIGHT_TO_LEFT, UNREADABLE, Box, Gap, Rule, Rules, Sheet, Word
from depone.documents.pdf.annotations import Annotations
from depone.documents.pdf.characters import UNKNOWN, Character, read_characters
from depone.documents.pdf.drawings import Drawings, Rectangle, find_drawings

_UNKNOWN_RUN = re.compile(f"{UNKNOWN}+")
_LEFT_TO_RIGHT = re.compile(r"[\dA-Za-z]+(?:[.,:/-][\dA-Za-z]+)*")
_LEADER = re.compile(r"[.·]{4,}|…{2,}|_{3,}")


@dataclass(slots=True)
class _Placed:
    """A character in the direction of its text."""

    left: float
    right: float
    baseline: float
    character: Character


class _Frame:
    """Converts positions on a page for text that runs in one direction."""

    def __init__(self, page: Any, turn: int) -> None:
        self.turn = turn
        self._shown = page.get_rotation() // 90
        self._page = _turned(self._shown, *page.get_bbox())

    def place(self, left: float, bottom: float, right: float, top: float) -> Box:
        return _turned(self.turn, left, bottom, right, top)

    def shown(self, left: float, bottom: float, right: float, top: float) -> Box:
        box, page = _turned(self._shown, left, bottom, right, top), self._page
        width, height = page.right - page.left or 1, page.bottom - page.top or 1
        x, y = page.left, page.top
        return Box((box.left - x) / width, (box.top - y) / height, (box.right - x) / width, (box.bottom - y) / height)


def _turned(turn: int, left: float, bottom: float, right: float, top: float) -> Box:
    """Return a rectangle as it lies once text that is turned anticlockwise is upright, with y running downwards."""
    if turn % 2:
        return Box(bottom, left, top, right) if turn == 1 else Box(-top, -right, -bottom, -left)
    return Box(-right, bottom, -left, top) if turn else Box(left, -top, right, -bottom)


def read_sheets(page: Any, layer: Any, annotations: Annotations) -> list[Sheet]:
    """Return the sheets of a page, the one with the most text first."""
    directions: dict[tuple[int, bool], list[Character]] = defaultdict(list)
    for character in read_characters(layer):
        directions[character.style.turn, character.style.is_slanted].append(character)
    drawings = find_drawings(page)
    sheets = []
    for (turn, is_slanted), characters in sorted(directions.items(), key=lambda item: -len(item[1])):
        frame = _Frame(page, turn)
        sheet = _ruled_sheet(drawings, frame)
        placed = _along_slant(characters) if is_slanted else [_place(character, turn) for character in characters]
        if not is_slanted:
            _strike(placed, sheet.horizontal, [frame.place(*area) for area in annotations.strikes])
        sheet.words = _without_leaders([_word(run, frame, order) for order, run in enumerate(_runs(placed))])
        _mark_links(sheet.words, [frame.place(*area) for area in annotations.links])
        # A scanner's own OCR is kept as invisible text over the picture.
        sheet.ocr = 2 * sum(character.style.is_invisible for character in characters) > len(characters)
        sheet.ordered = not sheet.ocr
        sheets.append(sheet)
    if annotations.values:
        sheets = sheets or [Sheet([])]
        turn = max(directions, key=lambda key: len(directions[key]), default=(page.get_rotation() // 90,))[0]
        _fill_in(sheets[0], annotations.values, _Frame(page, turn))
    return sheets


def _ruled_sheet(drawings: Drawings, frame: _Frame) -> Sheet:
    horizontal, vertical, shading = [], [], []
    for left, top, right, bottom in itertools.starmap(frame.place, drawings.rules):
        if right - left > bottom - top:
            horizontal.append(Rule((top + bottom) / 2, left, right))
        else:
            vertical.append(Rule((left + right) / 2, top, bottom))
    for left, top, right, bottom in itertools.starmap(frame.place, drawings.shades):
        shading += [Rule(top, left, right), Rule(bottom, left, right)]
    return Sheet([], Rules(horizontal), Rules(vertical), Rules(shading))


def _place(each: Character, turn: int) -> _Placed:
    if not turn:
        return _Placed(each.left, each.right, -each.y, each)
    left, _, right, _ = _turned(turn, each.left, each.bottom, each.right, each.top)
    return _Placed(left, right, (each.x, each.y, -each.x)[turn - 1], each)


def _along_slant(characters: Sequence[Character]) -> list[_Placed]:
    """Set slanted text in the order of drawing, starting a new line wherever it jumps."""
    placed: list[_Placed] = []
    x = y = 0.0
    for before, each in itertools.pairwise([characters[0], *characters]):
        size = each.style.size
        if abs(each.x - before.x) + abs(each.y - before.y) > 3 * size:
            x, y = 0, y + 3 * size
        x += size / 4 * (each.gap != "none")
        placed.append(_Placed(x, x + size / 2, y, each))
        x += size / 2
    return placed


def _strike(placed: Sequence[_Placed], rules: Rules, marked: Sequence[Box]) -> None:
    """Blank the characters that a line runs through, or that an annotation strikes out."""
    crossed: dict[Rule, list[_Placed]] = defaultdict(list)
    for (baseline, size), run in itertools.groupby(placed, lambda each: (each.baseline, each.character.style.size)):
        through = rules.between(baseline - 0.5 * size, baseline - 0.17 * size)
        areas = [area for area in marked if area.top < baseline - size / 3 < area.bottom]
        for each in run if through or areas else ():
            middle = (each.left + each.right) / 2
            for rule in through:
                if rule.start <= middle <= rule.end:
                    crossed[rule].append(each)
            if any(area.left <= middle <= area.right for area in areas):
                each.character.text = ""
    for rule, characters in crossed.items():
        # A line that strikes text out begins and ends with it. A chart's or a table's line runs on.
        size = characters[0].character.style.size
        start, end = min(each.left for each in characters), max(each.right for each in characters)
        if max(start - rule.start, rule.end - end) < size:
            for each in characters:
                each.character.text = ""


def _runs(placed: Sequence[_Placed]) -> Iterator[list[_Placed]]:
    run = [placed[0]]
    for before, each in itertools.pairwise(placed):
        one, other = before.character, each.character
        size = one.style.size
        if (
            other.gap != "none"
            or abs(each.baseline - before.baseline) > 0.1 * size
            or abs(other.style.size - size) > 0.05 * size
            or each.left - before.right > (0.15 if other.starts_run else 0.4) * size
            or before.left - each.right > 0.4 * size
            or bool(one.text) != bool(other.text)
        ):
            yield run
            run = []
        run.append(each)
    yield run


def _word(run: Sequence[_Placed], frame: _Frame, order: int) -> Word:
    first, last = run[0].character, run[-1].character
    text = "".join([each.character.text for each in run])
    if not text.isascii() and RIGHT_TO_LEFT.search(text):
        text = _in_reading_order(run)
    left, right = min(run[0].left, run[-1].left), max(run[0].right, run[-1].right)
    lower = min(first.left, last.left), min(first.bottom, last.bottom)
    box = frame.shown(*lower, max(first.right, last.right), max(first.top, last.top))
    if UNKNOWN in text:
        text = _UNKNOWN_RUN.sub(UNREADABLE, text)
    style = first.style
    font = style.bold, style.italic
    return Word(text, left, right, run[0].baseline, style.size, box, order, first.gap, *font, first.starts_run)


def _in_reading_order(run: Sequence[_Placed]) -> str:
    """Spell a Hebrew or Arabic word from right to left, since files draw them in either order."""
    texts = [each.character.text for each in sorted(run, key=lambda each: -round(each.left + each.right))]
    return _LEFT_TO_RIGHT.sub(lambda found: found[0][::-1], "".join(texts))


def _without_leaders(words: list[Word]) -> list[Word]:
    """Drop the rows of dots that lead from a label to its figure, and the lines that a form leaves to write on."""
    kept: list[Word] = []
    is_after_leader = False
    for is_dot, group in itertools.groupby(words, lambda word: word.text in (".", "·")):
        run = list(group)
        if is_dot and len(run) > 4:
            is_after_leader = True
            continue
        for word in run:
            text = word.text
            gap: Gap = "leader" if is_after_leader else word.gap
            width = (word.right - word.left) / max(len(text), 1)
            start, is_after_leader = 0, False
            for leader in [*_LEADER.finditer(text), None]:
                end = leader.start() if leader else len(text)
                if end > start or not text:
                    kept.append(_piece(word, start, end, width, gap, len(kept)))
                if leader:
                    start, gap = leader.end(), "leader" if "_" not in leader[0] else "typed"
                    is_after_leader = start == len(text) and gap == "leader"
    return kept


def _piece(word: Word, start: int, end: int, width: float, gap: Gap, order: int) -> Word:
    if (start, end) != (0, len(word.text)):
        width = max(width, word.size / 2)  # Dots are narrower than letters.
        left = word.left if start == 0 else word.right - width * (len(word.text) - start)
        word = Word(word.text[start:end], left, left + width * (end - start), word.baseline, word.size, word.box, 0)
    word.gap, word.order = gap, order
    return word


def _mark_links(words: Sequence[Word], links: Sequence[Box]) -> None:
    words = sorted(words, key=lambda word: word.baseline)
    baselines = [word.baseline for word in words]
    for link in links:
        for word in words[bisect.bisect(baselines, link.top) : bisect.bisect(baselines, link.bottom + 1)]:
            word.is_link = word.is_link or link.left < (word.left + word.right) / 2 < link.right


def _fill_in(sheet: Sheet, values: Sequence[tuple[str, Rectangle]], frame: _Frame) -> None:
    """Put each value of a form on the line of the text beside it."""
    size = statistics.median_low([word.size for word in sheet.words] or [10])
    baselines = sorted(word.baseline for word in sheet.words)
    for text, area in values:
        left, top, right, bottom = frame.place(*area)
        level = min(bottom - size / 4, top + 1.3 * size)
        near = baselines[bisect.bisect(baselines, top + size / 3) : bisect.bisect(baselines, bottom + size / 4)]
        baseline = min(near, key=lambda each: abs(each - level), default=level)
        right = min(right, left + len(text) * size / 2)
        sheet.words.append(Word(text, left + 1, right, baseline, size, frame.shown(*area), len(sheet.words) + 1))
    sheet.ordered = False
