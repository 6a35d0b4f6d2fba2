"""Reading part of a file, with no more than a block of it in memory."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from depone.core.errors import ToolError, suggest
from depone.documents.blocks import Block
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
    room, lines = _RESULT_CHARS, wanted.lines
    for number, column, block in _from_start(blocks, wanted):
        text = block.text
        lines += bool(shown and column)  # it goes on with a line that was already counted
        if lines <= 0 or room < _RESULT_CHARS // 10:
            return shown, _read_on(block, number, column)
        end = _after_lines(text, lines) - 1
        if end > room:
            whole = text.rfind("\n", 1, room)
            end = whole if whole > 0 else cut(text, 0, room)
        shown.append(block.part(0, end))
        count = text.count("\n", 0, end) + 1
        room, lines = room - end, lines - count
        if text[end : end + 1] == "\n":
            return shown, _read_on(block, number + count, 0)
        if end < len(text):
            return shown, _read_on(block, number + count - 1, _column_at(text, end, column))
    return shown, "That is the end of the file."


def _from_start(blocks: Iterable[Block], wanted: Range) -> Iterator[tuple[int, int, Block]]:
    """The rest of the file, each block with the line and column at which it starts."""
    last, column, started = 0, 0, False
    for number, block, is_first_part in _numbered(blocks, wanted):
        text = block.text
        column = column if block.line == last else 0
        last, offset = number + text.count("\n"), 0
        if is_first_part and not started and number <= wanted.start:
            offset = _after_lines(text, wanted.start - number) if last >= wanted.start else len(text) + 1
            offset += max(wanted.column - 1 - _column_at(text, offset, column), 0)
            # A column inside a word starts at that word, or "5 days" could be quoted from "15 days".
            cut_word = re.search(r"(?<!\S)\S{1,30}\Z", text[max(offset - 31, 0) : offset])
            offset -= len(cut_word[0]) if cut_word and text[offset : offset + 1].strip() else 0
            # A column past the end of its line means the next line.
            offset = min(offset, _after_lines(text, wanted.start - number + 1)) if last > wanted.start else offset
        if offset < len(text) or (offset == len(text) and wanted.column == 1):
            started = True
            yield number + text.count("\n", 0, offset), _column_at(text, offset, column), block.part(offset, len(text))
        column = _column_at(text, len(text), column)
    if not started:
        raise ToolError(f"There is nothing that far on: it ends at line {last}.")


def _column_at(text: str, position: int, first_column: int) -> int:
    newline = text.rfind("\n", 0, position)
    return position + first_column if newline < 0 else position - newline - 1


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


def _after_lines(text: str, count: int) -> int:
    """The start of the line `count` lines on, or one past the end."""
    position = 0
    for _ in range(count):
        if not (position := text.find("\n", position) + 1):
            return len(text) + 1
    return position


def _read_on(block: Block, start: int, skipped: int) -> str:
    arguments = {"page": block.page, "sheet": block.sheet, "start": start, "column": skipped and skipped + 1}
    shown = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items() if value)
    return f"There is more. Read on with {', '.join(shown)}."
