"""Markdown, as the file's own lines."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from depone.documents.blocks import Block, Kind, Outline, Warn, superscript
from depone.documents.cells import is_rule, read_cells, write_row
from depone.documents.readers.text import plain_blocks
from depone.documents.tables import caption_lines, join_caption

_FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})")
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(.*)")
_CLOSING = re.compile(r" #{1,6} *$")
_UNDERLINE = re.compile(r" {0,3}(?:={3,}|-{3,})\s*")
_ITEM = re.compile(r"\s*(?:[-*+]|\d{1,9}[.)])[ \t]")
_INLINE = re.compile(
    r"`[^`\n]*`|<sup\b[^<>\n]*>(?P<raised>.{0,200}?)</sup>"
    r"|(?P<struck>(?<![~\\])~~(?=[^\s~])(?:[^~]|~(?!~))+(?<=\S)~~"
    r"|<(?P<tag>del|s|strike)(?: [^<>\n]*)?>(?:(?!<(?P=tag)\b)[\s\S])*?</(?P=tag)>)",
    re.IGNORECASE,
)
_TAG = re.compile(r"</?[a-zA-Z][^<>]*>")
_MAX_STRUCK_LINES = 20


def markdown_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    scanner = _Scanner()
    for chunk in plain_blocks(path, warn):
        lines = chunk.text.split("\n")
        start = 0
        for place, run in itertools.groupby(scanner.scan(lines), lambda scanned: scanned[0]):
            texts = [text for _, text in run]
            yield replace(place, text="\n".join(texts), line=(chunk.line or 1) + start)
            start += len(texts)


class _Scanner:
    """Goes line by line, rather than through a Markdown library, so that a file of any size can be streamed."""

    def __init__(self) -> None:
        self._outline = Outline()
        self._place = Block("")
        self._fence = ""
        self._number = 0

    def scan(self, lines: list[str]) -> Iterable[tuple[Block, str]]:
        """Yield each line after an empty block with its kind and context. A blank line stays with what it follows."""
        for index, line in enumerate(lines):
            self._number += 1
            fence = _FENCE.match(line)
            if self._fence:
                is_end = fence and fence[1].startswith(self._fence) and not line[fence.end() :].strip()
                self._fence = "" if is_end else self._fence
            elif fence:
                self._fence = fence[1]
                self._enter("paragraph")
            elif line.strip():
                line = _as_shown(lines, index)
                self._classify(line, lines[max(index - 6, 0) : index], "".join(lines[index + 1 : index + 2]))
            yield self._place, line

    def _classify(self, line: str, before: list[str], after: str) -> None:
        kind, follows_blank = self._place.kind, not "".join(before[-1:]).strip()
        if heading := _HEADING.match(line):
            self._outline.enter(len(heading[1]), _CLOSING.sub("", heading[2]))
            self._enter("heading")
        elif "|" in line and is_rule(after) and (kind != "rows" or follows_blank):
            header = Block(write_row(read_cells(line)), self._number, kind="rows")
            caption = join_caption(caption_lines([text.strip("#*_ ") for text in before if "|" not in text]))
            self._place = Block("", heading=str(self._outline), header=header, kind="rows", caption=caption)
        elif not follows_blank and (
            (kind == "rows" and "|" in line) or (kind == "heading" and _UNDERLINE.fullmatch(line))
        ):
            pass
        elif _ITEM.match(line) or (kind == "item" and (line[0].isspace() or not follows_blank)):
            self._enter("item")
        elif follows_blank and _UNDERLINE.fullmatch(after):
            self._outline.enter(1 if "=" in after else 2, line.strip())
            self._enter("heading")
        else:
            self._enter("paragraph")

    def _enter(self, kind: Kind) -> None:
        if kind != self._place.kind or kind == "heading":
            self._place = Block("", heading=str(self._outline), kind=kind)


def _as_shown(lines: list[str], index: int) -> str:
    """Return a line without struck text, and with superscripts as every reader writes them. Code stays as it is.

    Where struck text runs on in a wrapped paragraph, it is also taken out of the lines that follow.
    """
    line = lines[index]
    if "~~" not in line and "<" not in line:
        return line
    ahead = list(itertools.takewhile(_continues, lines[index + 1 : index + _MAX_STRUCK_LINES]))

    def shown(found: re.Match[str]) -> str:
        if found.start() >= len(line):
            return found[0]
        if found["struck"]:
            return "\n" * found[0].count("\n")
        return superscript(_TAG.sub("", found["raised"] or "")) or found[0]

    first, *rest = (text or " " for text in _INLINE.sub(shown, "\n".join([line, *ahead])).split("\n"))
    lines[index + 1 : index + 1 + len(rest)] = rest
    return first


def _continues(line: str) -> bool:
    return bool(line.strip()) and not ("|" in line or _FENCE.match(line) or _HEADING.match(line) or _ITEM.match(line))
