"""Which reader a file gets."""

import codecs
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

from depone.documents.blocks import Block, Warn
from depone.documents.limits import UnreadableError, format_of, open_bytes, reading
from depone.documents.ocr import IMAGES, image_blocks
from depone.documents.pdf import pdf_blocks
from depone.documents.readers.containers import zip_blocks
from depone.documents.readers.converted import opendocument_blocks, rtf_blocks
from depone.documents.readers.epub import epub_blocks
from depone.documents.readers.html import html_blocks
from depone.documents.readers.legacy import doc_blocks, ppt_blocks
from depone.documents.readers.mail import MAIL, mail_blocks
from depone.documents.readers.markdown import markdown_blocks
from depone.documents.readers.office.slides import slide_blocks
from depone.documents.readers.office.word import word_blocks
from depone.documents.readers.office.workbook import WORKBOOKS, workbook_blocks
from depone.documents.readers.tables import csv_blocks
from depone.documents.readers.text import plain_blocks

_READERS: dict[str, Callable[[Path, Warn], Iterator[Block]]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), markdown_blocks),
    **dict.fromkeys((".csv", ".tsv"), csv_blocks),
    **dict.fromkeys(WORKBOOKS, workbook_blocks),
    **dict.fromkeys((".html", ".htm", ".xhtml"), html_blocks),
    **dict.fromkeys(MAIL, mail_blocks),
    ".pdf": pdf_blocks,
    **dict.fromkeys((".docx", ".docm", ".dotx"), word_blocks),
    **dict.fromkeys((".pptx", ".pptm", ".ppsx"), slide_blocks),
    **dict.fromkeys((".odt", ".odp"), opendocument_blocks),
    **dict.fromkeys((".ppt", ".pps"), ppt_blocks),
    **dict.fromkeys(IMAGES, image_blocks),
    ".doc": doc_blocks,
    ".rtf": rtf_blocks,
    ".epub": epub_blocks,
    ".zip": zip_blocks,
}
_SAVE_AS = {".pages": ".docx", ".numbers": ".xlsx"}
# Many programs export one format under the name of another that Office also opens. The first bytes tell which it is.
_IN_DISGUISE = {
    ".doc": {b"{\\rtf": ".rtf", b"PK": ".docx", b"<": ".html", b"MIME-Version": ".eml"},
    ".xls": {b"<": ".html"},
    ".ppt": {b"PK": ".pptx"},
    ".rtf": {b"\xd0\xcf": ".doc", b"PK": ".docx"},
}


def read_blocks(path: Path, warn: Warn = lambda problem: None) -> Generator[Block, None, None]:
    """Yield a file's text, in order. Raises UnreadableError."""
    warned: set[str] = set()

    def warn_once(problem: str) -> None:
        if problem not in warned:
            warned.add(problem)
            warn(problem)

    with reading(path):
        if (suffix := _true_format(path)) in _SAVE_AS:
            raise UnreadableError(f"{suffix} files are not supported; save it as {_SAVE_AS[suffix]}")
        yield from _READERS.get(suffix, plain_blocks)(path, warn_once)


def is_plain_text(path: Path) -> bool:
    """Whether a file's name gives it a reader that streams it, with no parser that could crash."""
    suffix = format_of(path)
    return suffix not in _SAVE_AS and _READERS.get(suffix) in (None, markdown_blocks, csv_blocks)


def _true_format(path: Path) -> str:
    if (suffix := format_of(path)) not in _IN_DISGUISE:
        return suffix
    with open_bytes(path) as stream:
        start = stream.read(100).removeprefix(codecs.BOM_UTF8).lstrip()
    return next((true for mark, true in _IN_DISGUISE[suffix].items() if start.startswith(mark)), suffix)
