"""What every reader yields."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

from depone.core.claims import Evidence

Warn: TypeAlias = Callable[[str], None]
"""Told of a part of a file that could not be read, while the rest could."""


@dataclass(frozen=True, slots=True)
class Block:
    """Consecutive lines of a file. As in Evidence, each later line counts on from `line` or `row`."""

    text: str
    line: int | None = None
    page: int | None = None
    sheet: str | None = None
    row: int | None = None
    heading: str = ""
    """The headings that it stands under."""
    header: Block | None = None
    """The rows that name its columns, if it is part of a table."""

    def part(self, start: int, end: int, lines_before: int | None = None) -> Block:
        """Characters `start` to `end`, at their own position."""
        down = self.text.count("\n", 0, start) if lines_before is None else lines_before
        line, row = self.line and self.line + down, self.row and self.row + down
        return replace(self, text=self.text[start:end], line=line, row=row)

    def evidence(self, source: str) -> Evidence:
        return Evidence(source, self.text, self.line, self.page, self.sheet, self.row)


class Outline:
    """The headings above the place that a reader has reached."""

    def __init__(self) -> None:
        self._titles: dict[int, str] = {}

    def enter(self, level: int, title: str) -> None:
        self._titles = {above: text for above, text in self._titles.items() if above < level} | {level: title[:200]}

    def __str__(self) -> str:
        return " > ".join(self._titles.values())


def one_line(text: str) -> str:
    return " ".join(text.split())
