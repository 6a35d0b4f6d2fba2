"""The layout of one page, and its blocks."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from depone.documents.blocks import Block, Outline
from depone.documents.cells import read_cells, write_row
from depone.documents.headers import is_scale_note
from depone.documents.layout.cells import part_tight_cells
from depone.documents.layout.columns import text_boxes, text_columns
from depone.documents.layout.geometry import Sheet, Word
from depone.documents.layout.grid import Table, read_table
from depone.documents.layout.names import Extent
from depone.documents.layout.phrases import find_lines, find_phrases
from depone.documents.layout.prose import IsWord, Passage, join_broken, read_prose
from depone.documents.layout.tables import table_ranges
from depone.documents.tables import table_blocks

_MAX_MARGIN_CHARS = 250
"""How much text may stand above a table that continues, or below one that breaks off: running heads, page numbers."""


@dataclass(frozen=True, slots=True)
class OpenTable:
    """A table that ends its page, and so may continue on the next."""

    columns: list[Extent]
    block: Block


@dataclass(frozen=True, slots=True)
class PageLayout:
    blocks: list[Block]
    words: list[list[Word]]
    """For each block, the words that it was made of, with their boxes. The blocks of one table share theirs."""
    open_table: OpenTable | None


def read_page(
    sheets: Sequence[Sheet],
    page: int | None,
    is_word: IsWord,
    table_before: Callable[[Table], OpenTable | None],
) -> PageLayout:
    """Lay out a page. `table_before` is called only if the page opens with rows that may continue an earlier table."""
    blocks: list[Block] = []
    words: list[list[Word]] = []
    above: list[str] = []
    outline = Outline()
    open_table, has_table = None, False
    for sheet in sheets:
        for part, as_prose in _parts(sheet, is_word):
            place = Block("", page=page, heading=str(outline), ocr=sheet.ocr)
            if part is not None:
                is_at_top = not has_table and sum(map(len, above)) <= _MAX_MARGIN_CHARS
                before = table_before(part) if is_at_top and _may_continue(part, blocks) else None
                rows = (before and _continued(part, before, place, is_word)) or []
                if not rows and part.is_plausible:
                    cells = part.header + part.cells(is_word)
                    rows = table_blocks(cells, place, above=above, header_rows=len(part.header))
                if rows:
                    blocks += rows
                    words += [part.words] * len(rows)
                    open_table, has_table, above = OpenTable(part.columns, rows[-1]), True, []
                    continue
            for passage in as_prose:
                if passage.kind == "heading":
                    outline.enter(passage.level, passage.text)
                blocks.append(replace(place, text=passage.text, kind=passage.kind, heading=str(outline)))
                words.append(passage.words)
                if not all(word.is_link for word in passage.words):  # Such as a link to the table of contents.
                    above.append(passage.text)
    return PageLayout(blocks, words, open_table if sum(map(len, above)) <= _MAX_MARGIN_CHARS else None)


def _parts(sheet: Sheet, is_word: IsWord) -> Iterator[tuple[Table | None, list[Passage]]]:
    """Yield the parts of a page in reading order: each as a table, if it may be one, and as prose."""
    phrases = find_phrases(sheet)
    sizes = [phrase.size for phrase in phrases for _ in range(len(phrase.text) // 8 + 1)]
    prose = functools.partial(read_prose, body_size=statistics.median_low(sizes or [0]), is_word=is_word)
    pending: list[Passage] = []
    for region in text_columns(phrases, sheet):
        lines = part_tight_cells(find_lines(region), sheet)
        margin = max(line.right for line in lines)
        done = 0
        for found in table_ranges(lines, sheet):
            table = read_table(lines[found.start : found.stop], sheet, is_word)
            boxes = text_boxes(lines[found.start : found.stop], sheet)
            may_be_table = len(table.columns) > 1 and (table.is_plausible or (found.start < 4 and not done))
            if not may_be_table and len(boxes) == 1:
                continue
            pending += prose(lines[done : found.start], margin)
            passages = [passage for box in boxes for passage in prose(box, max(line.right for line in box))]
            done = found.stop
            if may_be_table:
                yield None, join_broken(pending, is_word)
                yield table, passages
            pending = [] if may_be_table else pending + passages
        pending += prose(lines[done:], margin)
    yield None, join_broken(pending, is_word)


def _may_continue(table: Table, above: Sequence[Block]) -> bool:
    """A table with a header of its own needs the page before only for a caption, which it lacks if nothing leads in."""
    leads_in = (block.kind == "heading" or block.text.endswith(":") or is_scale_note(block.text) for block in above)
    return not table.is_named or not any(leads_in)


def _continued(table: Table, before: OpenTable, place: Block, is_word: IsWord) -> list[Block]:
    """Return the blocks of a table that continues `before`, or none if it does not."""
    earlier = before.block
    if not earlier.header:
        return []
    names = [read_cells(line) for line in earlier.header.text.split("\n")]
    place = replace(place, heading=place.heading or earlier.heading)
    own = table_blocks(table.header + table.cells(is_word), place, header_rows=len(table.header))
    if own and own[0].header and own[0].header.text == earlier.header.text:
        return [replace(block, caption=block.caption or earlier.caption) for block in own]
    if table.is_named or len(before.columns) != len(names[0]):
        return []
    if table.fits(before.columns):
        table.columns = before.columns
    elif len(table.columns) != len(before.columns) or len(table.columns) < 3:
        return []
    text = "\n".join(write_row(cell.text for cell in row) for row in table.cells(is_word))
    return [replace(place, text=text, kind="rows", header=earlier.header, caption=earlier.caption)]
