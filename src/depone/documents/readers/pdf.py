"""The text layer of a PDF, page by page."""

import contextlib
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from depone.core.errors import require
from depone.documents.blocks import Block, Warn
from depone.documents.limits import ENCRYPTED, UnreadableError, read_bytes

_pdfium = threading.RLock()  # PDFium must never run in two threads at once, even on different documents
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
# PDFium joins a word that was hyphenated at a line's end, and leaves one of these where the hyphen was.
_JOINS = re.compile("[\x02\ufffe]")


def pdf_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    pdfium = require("pypdfium2", "docs")
    data = read_bytes(path)
    try:
        with _pdfium:
            document = pdfium.PdfDocument(data)
            count = len(document)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise UnreadableError(ENCRYPTED) from None
        raise
    scanned: list[int] = []
    has_text = False
    try:
        for number in range(1, count + 1):
            text, is_picture = _page(document, number - 1)
            if text:
                has_text = True
                yield Block(text, page=number)
            elif is_picture:
                scanned.append(number)
    finally:
        with _pdfium:
            document.close()
    if scanned and not has_text:
        raise UnreadableError("it is a scan, with no text in it; run OCR on it first")
    if scanned:
        listed = ", ".join(map(str, scanned[:10])) + ", ..." * (len(scanned) > 10)
        warn(f"scanned page{'s' * (len(scanned) > 1)} {listed}; run OCR on it first")


def _page(document: Any, index: int) -> tuple[str, bool]:
    """Its text, and whether something is drawn on it."""
    with _pdfium, contextlib.closing(document[index]) as page, contextlib.closing(page.get_textpage()) as layer:
        text = _JOINS.sub("", layer.get_text_range()).translate(_LIGATURES)
        text = "\n".join(line.rstrip() for line in text.splitlines()).strip()
        return text, bool(text) or next(page.get_objects(), None) is not None
