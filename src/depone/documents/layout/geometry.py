"""Words and lines on a page. Positions are in reading direction: x runs along the text and y runs down the lines."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

Gap: TypeAlias = Literal["none", "inferred", "typed", "leader"]
"""What parts a word from the one before: nothing, mere distance, a space character, or a row of dots."""

UNREADABLE = "[unreadable]"
"""Written in place of characters that the file does not identify, or that OCR is unsure of."""

UNSPACED = re.compile("[\u0e00-\u0e7f\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uffef]")
"""Characters of the scripts that put no spaces between words: Chinese, Japanese and Thai."""
RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")


class Box(NamedTuple):
    """A rectangle on the page as it is shown, in fractions of its width and height from the top left corner."""

    left: float
    top: float
    right: float
    bottom: float


@dataclass(slots=True, eq=False)
class Word:
    text: str
    """Empty for struck text, which still takes up room in its line."""
    left: float
    right: float
    baseline: float
    size: float
    box: Box
    order: int
    """Its position in the order of drawing, which is usually the order in which the author wrote."""
    gap: Gap = "typed"
    bold: bool = False
    italic: bool = False
    starts_run: bool = False
    """Whether a new drawing command begins with it, as one always does in a new cell."""
    is_link: bool = False
    shift: Literal["", "up", "down"] = ""


class Rule(NamedTuple):
    """A horizontal line at y = `at`, or a vertical one at x = `at`."""

    at: float
    start: float
    end: float


class Rules:
    """The parallel lines of a page. Pieces that touch are joined, since borders are often drawn cell by cell."""

    def __init__(self, pieces: Iterable[Rule] = ()) -> None:
        self._rules: list[Rule] = []
        for rule in sorted(Rule(round(at * 2) / 2, start, end) for at, start, end in pieces):
            last = self._rules[-1] if self._rules else None
            if last and last.at == rule.at and rule.start <= last.end + 1:
                self._rules[-1] = last._replace(end=max(last.end, rule.end))
            else:
                self._rules.append(rule)
        self._positions = [rule.at for rule in self._rules]

    def between(self, low: float, high: float) -> list[Rule]:
        return self._rules[bisect.bisect_left(self._positions, low) : bisect.bisect_right(self._positions, high)]

    def crossing(self, low: float, high: float, point: float) -> list[Rule]:
        """Return the rules between `low` and `high` that pass `point` along their length."""
        return [rule for rule in self.between(low, high) if rule.start <= point <= rule.end]


@dataclass(slots=True)
class Sheet:
    """The words of a page that run in one direction, and the lines drawn among them."""

    words: list[Word]
    horizontal: Rules = field(default_factory=Rules)
    vertical: Rules = field(default_factory=Rules)
    shading: Rules = field(default_factory=Rules)
    """The top and bottom edges of shaded areas."""
    ordered: bool = True
    """Whether the order of the words tells anything. It does not after OCR."""
    ocr: bool = False
