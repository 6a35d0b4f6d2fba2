"""Finding a pattern in files of any size."""

import math
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from depone.core.errors import ToolError
from depone.tools.readers.block import Block
from depone.tools.readers.formats import read_blocks
from depone.tools.readers.limits import UnreadableError
from depone.tools.sources.passages import cut
from depone.tools.sources.tree import File

if TYPE_CHECKING:
    from regex import Match

PATTERN_SECONDS = 2
SCAN_SECONDS = 100
_MAX_PATTERN_CHARS = 1_000
_MAX_REPEATS = 100_000
_LINE_CHARS = 600
_RESULT_CHARS = 16_000
_BOUNDARY = re.compile(r"[\s;]|,(?!\d{3}\b)")


class Pattern:
    """A model's regular expression, which can neither hang a run nor fill its memory."""

    def __init__(self, pattern: str, *, match_case: bool = False) -> None:
        import regex

        # The engine unrolls counted repeats as it compiles, before any time limit applies.
        repeats = math.prod(max(int(count), 1) for count in re.findall(r"\{\s*(\d+)", pattern[:_MAX_PATTERN_CHARS]))
        if len(pattern) > _MAX_PATTERN_CHARS or repeats > _MAX_REPEATS:
            raise ToolError("The pattern is too long, or its counted repeats too large. Use a simpler one.")
        try:
            self._compiled = regex.compile(pattern, regex.MULTILINE | (0 if match_case else regex.IGNORECASE))
        except (regex.error, RecursionError) as error:
            raise ToolError(
                f"The pattern is not a valid regular expression: {error}. Escape ( [ * + ? with \\."
            ) from None

    def lines(self, text: str) -> Iterator[tuple[int, int, int]]:
        """The start and end of each line that matches, and where in it the match begins."""
        position = 0
        while position <= len(text) and (match := self._search(text, position, len(text))):
            start, end = _line_around(text, match.start())
            # As in grep, a match lies within one line.
            if within := match if match.end() <= end else self._search(text, start, end):
                yield start, end, within.start()
            position = end + 1

    def _search(self, text: str, start: int, end: int) -> "Match[str] | None":
        try:
            # The allowance grows with the text, so that a plain pattern never runs out on a large sheet.
            return self._compiled.search(text, start, end, timeout=PATTERN_SECONDS * max(1, (end - start) / 1e6))
        except (TimeoutError, MemoryError):
            raise ToolError(
                f"The pattern took more than {PATTERN_SECONDS} s in one place. Use a simpler one."
            ) from None


def _line_around(text: str, position: int) -> tuple[int, int]:
    end = text.find("\n", position)
    return text.rfind("\n", 0, position) + 1, len(text) if end < 0 else end


def scan(files: Sequence[File], notes: list[str]) -> Iterator[tuple[str, Block]]:
    """Every block of these files, within the time limit. Whatever was not reached is added to `notes`."""
    deadline = time.monotonic() + SCAN_SECONDS
    for file in files:
        if not file.is_in_place():
            continue
        try:
            for block in read_blocks(Path(file.path)):
                if time.monotonic() > deadline:
                    notes.append(f'Stopped after {SCAN_SECONDS} s, in "{file.source}". The rest was not looked at.')
                    return
                yield file.source, block
        except UnreadableError as error:
            notes.append(f'"{file.source}" could not be read to its end: {error.cause}.')


def grep(
    files: Sequence[File], pattern: Pattern, context: int, limit: int
) -> tuple[list[tuple[str, Block]], list[str]]:
    """The matching lines, and notes on what was left out."""
    found: list[tuple[str, Block]] = []
    notes: list[str] = []
    size = 0
    for source, block in scan(files, notes):
        text, shown = block.text, -1
        for start, end, at in pattern.lines(text):
            if len(found) == limit or size > _RESULT_CHARS:
                return found, [*notes, f"These are the first {len(found)} matches. Narrow the pattern or the path."]
            if end - start > _LINE_CHARS:
                start, end = _excerpt(text, start, end, at)
                note = "Long lines are shown only around the match."
                notes += [note] * (note not in notes)
            else:
                start, end = _widen(text, start, end, context)
            if end > shown:  # the context of two matches may overlap
                found.append((source, block.part(max(start, shown + 1), end)))
                size, shown = size + end - start, end
    return found, notes


def _excerpt(text: str, start: int, end: int, at: int) -> tuple[int, int]:
    """The part of a long line that is around `at`, in whole words."""
    if (early := at - _LINE_CHARS // 4) > start:
        boundary = _BOUNDARY.search(text, early, at)
        start = boundary.end() if boundary else early
    return start, start + cut(text[start : min(end, start + 2 * _LINE_CHARS)], 0, _LINE_CHARS)


def _widen(text: str, start: int, end: int, lines: int) -> tuple[int, int]:
    for _ in range(lines):
        if start and start - (above := _line_around(text, start - 1)[0]) <= _LINE_CHARS:
            start = above
        if end < len(text) and (below := _line_around(text, end + 1)[1]) - end <= _LINE_CHARS:
            end = below
    return start, end
