"""Reading part of a file, with no more than a block of it in memory."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from depone.core.errors import ToolError, suggest
from depone.tools.readers.block import Block
from depone.tools.sources.passages import cut

_RESULT_CHARS = 12_000


@dataclass(frozen=True, slots=True)
class Range:
    start: int = 1
    lines: int = 200
    page: int | None = None
    sheet: str | None = None
    column: int = 1


def read_range(blocks: Iterable[Block], wanted: Range) -> tuple[list[Block], str]:
    """The lines asked for, as far as they fit, and a note on how to read on."""
    shown: list[Block] = []
    room, lines, skip, last = _RESULT_CHARS, wanted.lines, wanted.column - 1, 0
    for number, block, is_first_part in _numbered(blocks, wanted):
        text = block.text
        last = number + text.count("\n")
        offset = column = 0
        if is_first_part:
            if last < wanted.start:
                continue
            if number < wanted.start:
                offset, number = _after_lines(text, 0, wanted.start - number), wanted.start
            if number == wanted.start and not shown:
                length = _after_lines(text, offset, 1) - 1 - offset
                if skip >= length == len(text) - offset and skip:  # the line may go on in the next block
                    skip -= length
                    continue
                offset, column = offset + min(skip, length), wanted.column - 1
        if lines <= 0 or room < _RESULT_CHARS // 10:
            return shown, _read_on(block, number, 0)
        end = _after_lines(text, offset, lines) - 1
        if end - offset > room:
            whole = text.rfind("\n", offset + 1, offset + room)
            end = whole if whole > 0 else cut(text, offset, room)
        shown.append(block.part(offset, end))
        count = shown[-1].text.count("\n") + 1
        room, lines = room - (end - offset), lines - count
        if end < len(text):
            if text[end] == "\n":
                return shown, _read_on(block, number + count, 0)
            return shown, _read_on(block, number + count - 1, (column if count == 1 else 0) + end - offset)
    if not shown:
        raise ToolError(f"There is nothing that far on: it ends at line {last}.")
    return shown, "That is the end of the file."


def _numbered(blocks: Iterable[Block], wanted: Range) -> Iterator[tuple[int, Block, bool]]:
    """Blocks from the page or sheet asked for, each with its first line's number and whether it is on that one.

    Lines that have no position of their own are counted from the top of their page, or of the file.
    """
    parts: list[tuple[int | None, str | None]] = []
    chosen, following = None, 1
    for block in blocks:
        part = block.page, block.sheet
        if part not in parts[-1:]:
            parts.append(part)
            following = 1
        on_page = not (wanted.page and block.page) or block.page >= wanted.page
        on_sheet = not (wanted.sheet and block.sheet) or block.sheet.casefold() == wanted.sheet.casefold()
        chosen = chosen or (part if on_page and on_sheet else None)
        number = block.row or block.line or following
        following = number + block.text.count("\n") + 1
        if chosen:
            yield number, block, part == chosen
    if not chosen and (sheets := [sheet for _, sheet in parts if sheet]):
        raise ToolError(f"It has no such sheet.{suggest(wanted.sheet or '', sheets)} Sheets: {', '.join(sheets)}.")
    if not chosen and parts:
        raise ToolError(f"Its last page with text is {parts[-1][0]}.")


def _after_lines(text: str, position: int, count: int) -> int:
    """The start of the line `count` lines on, or one past the end."""
    for _ in range(count):
        if not (position := text.find("\n", position) + 1):
            return len(text) + 1
    return position


def _read_on(block: Block, start: int, skipped: int) -> str:
    arguments = {"page": block.page, "sheet": block.sheet, "start": start, "column": skipped and skipped + 1}
    shown = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items() if value)
    return f"There is more. Read on with {', '.join(shown)}."
