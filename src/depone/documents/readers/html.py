"""The visible text of a page, each word on the line where the file has it."""

import re
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path

from depone.documents.blocks import Block, Outline, Warn, one_line
from depone.documents.limits import read_bytes
from depone.documents.readers.text import decode

_UNSEEN = {"script", "style", "template"}
_HEADINGS = {"title": 0, "h1": 1, "h2": 2, "h3": 3, "h4": 4, "h5": 5, "h6": 6}
_INLINE = frozenset(
    "a abbr b bdi cite code del em font i ins kbd mark q s samp small span strong time tt u var wbr".split()  # noqa: SIM905
)
_ESCAPED_NEWLINE = re.compile(r"&#(?:0*10(?!\d)|[xX]0*[aA](?![0-9a-fA-F]));?|&NewLine;")
_MAX_GAP_LINES = 200


def html_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    return html_blocks_of(decode(read_bytes(path)))


def html_blocks_of(markup: str, first_line: int = 1) -> Iterator[Block]:
    parser = _Parser(first_line)
    parser.feed(_ESCAPED_NEWLINE.sub(" ", markup))
    parser.close()
    parser.end_block()
    return iter(parser.blocks)


class _Parser(HTMLParser):
    """The standard library's parser, because it alone tells the line of every piece of text."""

    def __init__(self, first_line: int) -> None:
        super().__init__()
        self.blocks: list[Block] = []
        self._above = first_line - 1
        self._outline = Outline()
        self._pieces: list[str] = []
        self._first = self._last = 0
        self._unseen = ""
        self._title: list[str] | None = None
        self._has_body = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _UNSEEN:
            self._unseen = self._unseen or tag
        elif tag in _HEADINGS and not self._unseen:
            if self._has_body and self.getpos()[0] > self._last:  # no line is in two blocks
                self.end_block()
            self._title = []
        self._separate(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag == self._unseen:
            self._unseen = ""
        elif tag in _HEADINGS and self._title is not None:
            if not self._has_body:
                self._outline.enter(_HEADINGS[tag], one_line("".join(self._title)))
            self._title = None
        self._separate(tag)

    def handle_data(self, data: str) -> None:
        if self._unseen:
            return
        if not data.strip():
            self._separate("")
            return
        line = self.getpos()[0]
        if line - self._last > _MAX_GAP_LINES:
            self.end_block()
        if not self._pieces:
            self._first = self._last = line
        self._pieces += ["\n" * (line - self._last), data]
        self._last = line + data.count("\n")
        if self._title is None:
            self._has_body = True
        else:
            self._title.append(data)

    def _separate(self, tag: str) -> None:
        # A namespaced tag, such as a filing's <ix:nonFraction>, marks up words within a sentence.
        if self._pieces and tag not in _INLINE and ":" not in tag:
            self._pieces.append(" ")

    def end_block(self) -> None:
        if self._pieces:
            text = "\n".join(map(one_line, "".join(self._pieces).split("\n")))
            self.blocks.append(Block(text.rstrip(), self._first + self._above, heading=str(self._outline)))
        self._pieces, self._has_body = [], False
