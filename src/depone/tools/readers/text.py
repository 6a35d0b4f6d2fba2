"""Text files, in the encodings that people save them in."""

import io
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from depone.tools.readers.block import Block, Outline, Warn
from depone.tools.readers.limits import (
    MAX_STREAMED_CHARS,
    MB,
    UnreadableError,
    is_gzip,
    open_bytes,
    read_bytes,
    reading,
)

BINARY = "it is not text"
# Left to choose among all encodings, detection takes short Western text for Baltic or Chinese.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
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
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None:
        raise UnreadableError(BINARY if b"\0" in data else "its encoding is unknown; save it as UTF-8")
    if "\0" in str(match)[:1000]:
        raise UnreadableError(BINARY)
    return "utf_8_sig" if match.encoding == "utf_8" else match.encoding


def _as_text(stream: io.BufferedIOBase, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(stream, encoding, errors="replace")  # type: ignore[type-var]


def plain_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    """Streams a file of any size. Only a line longer than a block is split between two."""
    with open_bytes(path) as stream:
        sample = stream.read(_SAMPLE_BYTES)
        encoding = _encoding(_whole_characters(sample) if len(sample) == _SAMPLE_BYTES else sample)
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


def _whole_characters(sample: bytes) -> bytes:
    """A sample must not end inside a character. After four bytes of ASCII or padding, no encoding does."""
    ends = range(len(sample), len(sample) // 2, -4)
    return sample[: next((end for end in ends if sample[end - 1] < 0x80 and sample[end - 2] < 0xD8), len(sample))]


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
