"""Reading part of a file, with no more than a block of it in memory."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from depone.core.errors import ToolError, suggest
from depone.documents.blocks import Block
from depone.documents.index.corpus import Corpus
from depone.documents.index.passages import cut
from depone.documents.index.records import Numbered, Section, numbered
from depone.documents.index.tree import File

_RESULT_CHARS = 12_000
_LINES = 200


@dataclass(frozen=True, slots=True)
class Range:
    start: int = 1
    lines: int | None = None
    page: int | None = None
    sheet: str | None = None
    column: int = 1


def read_range(corpus: Corpus, file: File, wanted: Range) -> tuple[list[Block], str]:
    """Return the lines asked for, as far as they fit, and a note on how to read on. Raises UnreadableError."""
    sections, is_pdf = corpus.sections(file), corpus.entry(file).storage == "pages"
    section = _section(sections, wanted)
    lines = wanted.lines or _LINES
    if is_pdf and wanted.page and not wanted.lines:
        # Each page takes time to lay out, so one that is asked for by itself comes by itself.
        blocks: Iterable[Numbered] = numbered(corpus.page_blocks(file, [section[0] or 1]))
        following = [{"page": page, "start": 1} for page, _ in sections[sections.index(section) + 1 :]]
    else:
        blocks, following = corpus.read(file, section, wanted.start), []
    shown, rest = _take(_from_start(blocks, section, wanted), lines)
    if not (rest := rest or next(iter(following), {})):
        return shown, "That is the end of the file."
    rest |= {"lines": lines} if is_pdf and (wanted.lines or not wanted.page) else {}
    arguments = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in rest.items() if value)
    return shown, f"There is more. Read on with {', '.join(arguments)}."


def _take(blocks: Iterable[tuple[int, int, Block]], lines: int) -> tuple[list[Block], dict[str, Any]]:
    """Return as much as fits in a result, and the arguments that read on from there, if anything is left."""
    shown: list[Block] = []
    room = _RESULT_CHARS
    for number, column, block in blocks:
        text = block.text
        lines += bool(shown and column)  # It continues a line that was already counted.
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
    return shown, {}


def _from_start(blocks: Iterable[Numbered], section: Section, wanted: Range) -> Iterator[tuple[int, int, Block]]:
    """Yield the rest of the file, each block with the line and column at which it starts."""
    last, column, started = 0, 0, False
    for number, block in blocks:
        text = block.text
        column = column if block.line == last else 0
        last, offset = number + text.count("\n"), 0
        if (block.page, block.sheet) == section and not started and number <= wanted.start:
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
    if not started and (last or wanted.start > 1):
        raise ToolError(f"There is nothing that far on: it ends at line {last}.")


def _column_at(text: str, position: int, first_column: int) -> int:
    newline = text.rfind("\n", 0, position)
    return position + first_column if newline < 0 else position - newline - 1


def _section(sections: Sequence[Section], wanted: Range) -> Section:
    """Return the sheet that was asked for, or the first page with text from the one that was asked for."""
    for page, sheet in sections:
        on_page = not (wanted.page and page) or page >= wanted.page
        if on_page and (not (wanted.sheet and sheet) or sheet.casefold() == wanted.sheet.casefold()):
            return page, sheet
    if sheets := [sheet for _, sheet in sections if sheet]:
        raise ToolError(f"It has no such sheet.{suggest(wanted.sheet or '', sheets)} Sheets: {', '.join(sheets)}.")
    raise ToolError(f"Its last page with text is {sections[-1][0]}.")


def _after_lines(text: str, count: int) -> int:
    """Return the start of the line `count` lines on, or one past the end."""
    position = 0
    for _ in range(count):
        if not (position := text.find("\n", position) + 1):
            return len(text) + 1
    return position


def _read_on(block: Block, start: int, skipped: int) -> dict[str, Any]:
    return {"page": block.page, "sheet": block.sheet, "start": start, "column": skipped and skipped + 1}
