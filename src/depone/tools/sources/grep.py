"""Finding a pattern in files of any size."""

import bisect
import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pydantic_core import SchemaError, SchemaValidator, core_schema

from depone.core.errors import ToolError
from depone.documents.blocks import Block
from depone.documents.limits import UnreadableError
from depone.documents.readers.formats import read_blocks
from depone.tools.sources.passages import cut
from depone.tools.sources.tree import File

SCAN_SECONDS = 100
_MAX_PATTERN_CHARS = 1_000
_MAX_REPEATS = 1_000
_COUNT = re.compile(r"(\))?\{\s*(?:\d*\s*,\s*)?(\d+)")
_LINE_CHARS = 600
_RESULT_CHARS = 16_000
_BOUNDARY = re.compile(r"[\s;]|,(?!\d{3}\b)")


class Pattern:
    """A model's regular expression. It runs on the Rust engine inside pydantic, whose time is linear in the text."""

    def __init__(self, pattern: str, *, match_case: bool = False) -> None:
        # That time is also linear in the pattern, once its counted repeats are written out.
        counts = _COUNT.findall(pattern[:_MAX_PATTERN_CHARS])
        size = math.prod(max(int(n), 1) for group, n in counts if group) * (1 + sum(int(n) for g, n in counts if not g))
        if len(pattern) > _MAX_PATTERN_CHARS or size > _MAX_REPEATS:
            raise ToolError("The pattern is too long, or its counted repeats too large. Use a simpler one.")
        schema = core_schema.str_schema(
            pattern=("(?m)" if match_case else "(?im)") + pattern, regex_engine="rust-regex"
        )
        try:
            self.is_in: Callable[[str], bool] = SchemaValidator(schema).isinstance_python
        except SchemaError as error:
            cause = str(error).splitlines()[-1].strip().removeprefix("error: ")
            raise ToolError(f"The pattern is not valid: {cause}. To match ( [ {{ * + ? put \\ before it.") from None

    def lines(self, text: str) -> Iterator[tuple[int, int]]:
        """The start and end of each line that matches."""
        if self.is_in(text):
            start = 0
            for line in text.split("\n"):
                if self.is_in(line):
                    yield start, start + len(line)
                start += len(line) + 1

    def end_in(self, line: str) -> int:
        """Where the first match ends. The engine only says whether there is one."""
        return bisect.bisect_left(range(len(line)), True, key=lambda end: self.is_in(line[:end]))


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
        for start, end in pattern.lines(text):
            if len(found) == limit or size > _RESULT_CHARS:
                return found, [*notes, f"These are the first {len(found)} matches. Narrow the pattern or the path."]
            if end - start > _LINE_CHARS:
                start, end = _excerpt(text, start, end, start + pattern.end_in(text[start:end]))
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
    if (early := at - _LINE_CHARS // 2) > start:
        boundary = _BOUNDARY.search(text, early, at)
        start = boundary.end() if boundary else early
    return start, at + cut(text[at : min(end, at + _LINE_CHARS)], 0, _LINE_CHARS // 2)


def _widen(text: str, start: int, end: int, lines: int) -> tuple[int, int]:
    for _ in range(lines):
        if start and start - (above := _line_around(text, start - 1)[0]) <= _LINE_CHARS:
            start = above
        if end < len(text) and (below := _line_around(text, end + 1)[1]) - end <= _LINE_CHARS:
            end = below
    return start, end
