"""Cutting blocks into passages of a size to rank and to show."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from depone.core.claims import Evidence
from depone.documents.blocks import Block

PASSAGE_CHARS = 1_200
_HEADER_CHARS = 2_000
# Best first. No cut falls inside a word or number if it can be helped: "15 days" must not become "5 days".
_BREAKS = ("\n\n", ".\n", "\n", ". ", "。", " ", "\t", ";", ",")
_MARKDOWN_TABLE = re.compile(r"^\|.*(?=\n\|[ :]*-[-|: ]*$)", re.MULTILINE)
_VISIBLE = re.compile(r"\S")


def cut(text: str, start: int, size: int) -> int:
    """Where a piece of at most `size` characters from `start` had best end."""
    if len(text) - start <= size:
        return len(text)
    for mark in _BREAKS:
        if (found := text.rfind(mark, start + size // 4, start + size)) >= 0:
            return found + len(mark)
    return start + size


def split(block: Block) -> Iterator[Block]:
    block = replace(block, header=block.header and _shortened(block.header))
    text, position, lines = block.text, 0, 0
    table: Block | None = None
    while visible := _VISIBLE.search(text, position):
        start = max(text.rfind("\n", position, visible.start()) + 1, position, visible.start() - 100)
        lines += text.count("\n", position, start)
        position = cut(text, start, PASSAGE_CHARS)
        passage = block.part(start, start + len(text[start:position].rstrip()), lines)
        goes_on = table and text.startswith("|\n|", start - 2)
        yield replace(passage, header=table) if goes_on else passage
        for head in _MARKDOWN_TABLE.finditer(passage.text):
            table = passage.part(*head.span())
        lines += text.count("\n", start, position)


def with_headers(found: Iterable[tuple[str, Block]]) -> list[Evidence]:
    """The blocks as evidence, with a table's header ahead of the first rows that need it."""
    evidence: list[Evidence] = []
    headed: set[tuple[str, Block]] = set()
    for source, block in found:
        if block.header and (source, header := _shortened(block.header)) not in headed:
            top, first = header.row or header.line or 0, block.row or block.line or 0
            if first > top or not (top or header.text in block.text):
                evidence.append(header.evidence(source))
            if first + block.text.count("\n") >= top:
                headed.add((source, header))
        evidence.append(block.evidence(source))
    return evidence


def _shortened(header: Block) -> Block:
    return header.part(0, len(header.text[: cut(header.text, 0, _HEADER_CHARS)].rstrip()))
