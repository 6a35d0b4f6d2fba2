"""A document's headings and tables, each with the place from which `read_file` shows it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from depone.documents.blocks import Block, one_line
from depone.documents.index.corpus import Corpus
from depone.documents.index.passages import cut
from depone.documents.index.records import Numbered, numbered
from depone.documents.index.tree import File

_PAGES_A_CALL = 200
_RESULT_CHARS = 16_000
_LABEL_CHARS = 80


class _Item(NamedTuple):
    depth: int
    text: str
    page: int | None
    line: int
    is_table: bool = False


def outline(corpus: Corpus, file: File, page: int, start: int) -> str:
    """Return the outline from a page or, in a file with no pages, from a line. Raises UnreadableError."""
    entry, next_page = corpus.entry(file), None
    if entry.storage == "pages":
        pages = [number for number, _ in corpus.sections(file) if number and number >= page]
        next_page = next(iter(pages[_PAGES_A_CALL:]), None)
        blocks: Iterable[Numbered] = numbered(corpus.page_blocks(file, pages[:_PAGES_A_CALL]))
    else:
        blocks = corpus.read(file)
    items = [item for item in _items(blocks) if (item.page >= page if item.page else item.line >= start)]
    notes = []
    # The whole of a document in less detail is of more use than its start in full.
    for depth in range(max((item.depth for item in items), default=0), 0, -1):
        if sum(len(item.text) + 2 * item.depth for item in items) > _RESULT_CHARS:
            items = [
                item._replace(depth=min(item.depth, depth)) for item in items if item.is_table or item.depth < depth
            ]
            notes = ["[Lower headings are left out.]"]
    lines, size = [], 0
    rest = f"page={next_page}" if next_page else ""
    for item in items:
        if size > _RESULT_CHARS and (not item.page or item.page > page):
            rest = f"page={item.page}" if item.page else f"start={item.line}"
            break
        lines.append("  " * item.depth + item.text)
        size += len(lines[-1])
    notes += [f"[There is more. Continue with {rest}.]"] if rest else []
    return "\n".join([*(lines or ["It has no headings or tables here."]), *notes])


def _items(blocks: Iterable[Numbered]) -> Iterator[_Item]:
    heading: list[str] = []
    table = None
    for number, block in blocks:
        if not block.text.strip():
            continue
        titles = block.heading.split(" > ") if block.heading else []
        for depth, title in enumerate(titles):
            if titles[: depth + 1] != heading[: depth + 1] and not block.sheet:
                yield _Item(depth, f"{_shortened(title)} ({_place(block, number)})", block.page, number)
        heading = titles
        previous, table = table, (block.page, block.sheet, block.table_context) if block.kind == "rows" else None
        if table and table != previous:
            label = _shortened(block.table_context or block.text.strip().partition("\n")[0])
            depth = 0 if block.sheet else len(titles)
            yield _Item(depth, f"Table: {label} ({_place(block, number)})", block.page, number, is_table=True)


def _place(block: Block, number: int) -> str:
    if block.page:
        return f"page {block.page}"
    return f'sheet "{block.sheet}", row {number}' if block.sheet else f"line {number}"


def _shortened(text: str) -> str:
    text = one_line(text)
    return text if len(text) <= _LABEL_CHARS else f"{text[: cut(text, 0, _LABEL_CHARS)].rstrip()} ..."
