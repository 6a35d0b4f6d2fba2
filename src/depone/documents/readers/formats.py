"""Which reader a file gets."""

from collections.abc import Callable, Generator, Iterator
from pathlib import Path

from depone.documents.blocks import Block, Warn
from depone.documents.limits import UnreadableError, format_of, reading
from depone.documents.ocr import IMAGES, image_blocks
from depone.documents.pdf import pdf_blocks
from depone.documents.readers.html import html_blocks
from depone.documents.readers.mail import mail_blocks
from depone.documents.readers.office import slide_blocks, word_blocks
from depone.documents.readers.tables import WORKBOOKS, csv_blocks, workbook_blocks
from depone.documents.readers.text import markdown_blocks, plain_blocks

_READERS: dict[str, Callable[[Path, Warn], Iterator[Block]]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), markdown_blocks),
    **dict.fromkeys((".csv", ".tsv"), csv_blocks),
    **dict.fromkeys(WORKBOOKS, workbook_blocks),
    **dict.fromkeys((".html", ".htm", ".xhtml"), html_blocks),
    ".eml": mail_blocks,
    ".pdf": pdf_blocks,
    **dict.fromkeys(IMAGES, image_blocks),
    ".docx": word_blocks,
    ".pptx": slide_blocks,
}
_SAVE_AS = {
    **dict.fromkeys((".doc", ".odt", ".rtf", ".pages"), ".docx"),
    **dict.fromkeys((".ppt", ".odp"), ".pptx"),
    ".numbers": ".xlsx",
    ".msg": ".eml",
}


def read_blocks(path: Path, warn: Warn = lambda problem: None) -> Generator[Block, None, None]:
    """A file's text, in order. Raises UnreadableError."""
    suffix = format_of(path)
    with reading(path):
        if suffix in _SAVE_AS:
            raise UnreadableError(f"{suffix} files are not supported; save it as {_SAVE_AS[suffix]}")
        yield from _READERS.get(suffix, plain_blocks)(path, warn)
