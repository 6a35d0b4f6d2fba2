"""Text files, in the encodings that people save them in."""

import io
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from depone.documents.blocks import Block, Outline, Warn
from depone.documents.limits import (
    MAX_STREAMED_CHARS,
    MB,
    UnreadableError,
    is_gzip,
    open_bytes,
    read_bytes,
    reading,
)

BINARY = "it is not text"
# Left to choose among all encodings, detection takes short Western text for Cyrillic, Japanese or EBCDIC.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SAMPLE_BYTES = 4 * MB
_BLOCK_CHARS = 256_000
_MARKDOWN = re.compile(r"^ {0,3}(?:(`{3,}|~{3,}).*|(#{1,6})[ \t]+(.*))$", re.MULTILINE)


def read_text(path: str | os.PathLike[str]) -> str:
    """A user's text file, with no BOM and with every line ending as `\\n`. Raises UnreadableError."""
    with reading(Path(path)):
        return decode(read_bytes(Path(path)))


def decode(data: bytes) -> str:
    return _as_text(io.BytesIO(data), _encoding(data)).read()


def _encoding(data: bytes) -> str:
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    # `data` may be only the start of a file, and one that starts in ASCII most likely goes on in UTF-8.
    encoding = found if found and found != "ascii" else "utf-8"
    # Its own verdict of binary also falls on a coloured log, and on any text that starts with "BM".
    head = data[:2_000].decode(encoding, "replace")
    if head.count("\0") > 1 + len(head) // 200 or head.count("\ufffd") * 5 > len(head):
        raise UnreadableError(BINARY)
    return encoding


def _as_text(stream: io.BufferedIOBase, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(stream, encoding, errors="replace")  # type: ignore[arg-type]


def plain_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    """Streams a file of any size. Only a line longer than a block is split between two."""
    with open_bytes(path) as stream:
        encoding = _encoding(stream.read(_SAMPLE_BYTES))
        stream.seek(0)
        with _as_text(stream, encoding) as file:
            line, rest, size = 1, "", 0
            while text := rest + (fresh := file.read(_BLOCK_CHARS)):
                size += len(fresh)
                if size > MAX_STREAMED_CHARS and is_gzip(path):
                    raise UnreadableError(f"it unpacks to more than the limit of {MAX_STREAMED_CHARS // MB:,} MB")
                end = len(text)
                if len(fresh) == _BLOCK_CHARS:
                    end = text.rfind("\n") + 1 or text.rfind(" ") + 1 or text.rfind(",") + 1 or end
                yield Block(text[:end].removesuffix("\n"), line)
                line, rest = line + text.count("\n", 0, end), text[end:]


def markdown_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    """One block for each section. A heading with no text of its own stays with the next."""
    outline, fence = Outline(), ""
    for block in plain_blocks(path, warn):
        start = body = lines = 0
        for mark in _MARKDOWN.finditer(block.text):
            if mark[1] and (not fence or mark[1].startswith(fence)):
                fence = "" if fence else mark[1]
            elif mark[2] and not fence:
                if block.text[body : mark.start()].strip():
                    yield replace(block.part(start, mark.start() - 1, lines), heading=str(outline))
                    start, lines = mark.start(), lines + block.text.count("\n", start, mark.start())
                outline.enter(len(mark[2]), mark[3])
                body = mark.end()
        yield replace(block.part(start, len(block.text), lines), heading=str(outline))
