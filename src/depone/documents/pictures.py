"""Pages and pictures as images that any model takes. They are decoded in a worker process."""

import io
from pathlib import Path
from typing import Any

from depone.documents.index.parsing import time_limit
from depone.documents.index.workers import Job, run_job
from depone.documents.layout.page import PageLayout
from depone.documents.limits import UnreadableError, format_of, reading
from depone.documents.ocr import IMAGES, ocr_advice, ocr_available, pictures_in, recognize
from depone.documents.pdf.document import count_pages, open_page, open_pdf
from depone.documents.pdf.pages import page_layout

LONGEST_SIDE = 1_568
"""In pixels. Providers scale larger images down to about this."""
MAX_PAGES = 20
_MAX_PNG_BYTES = 1_000_000
_MAX_SCALE = 4


def is_picture(path: Path) -> bool:
    return format_of(path) in (*IMAGES, ".gif")


def page_images(path: Path, page: int | None) -> list[bytes]:
    """Return one page of a PDF or a picture as PNG or JPEG, or with None every page. Raise UnreadableError."""
    if not is_picture(path) and format_of(path) != ".pdf":
        raise UnreadableError("only pictures and the pages of a PDF can be shown as images")
    images: list[bytes] = run_job(Job(_render, (path, page), time_limit(path.stat().st_size)))
    return images


def page_with_words(path: Path, page: int, *, ocr: bool) -> PageLayout:
    """Return a page's blocks with the boxes of their words. OCR takes seconds. Raise UnreadableError."""
    if ocr and not ocr_available():
        raise UnreadableError(f"it is a scan; {ocr_advice()}")
    seconds = time_limit(path.stat().st_size) * (5 if ocr else 1)
    layout: PageLayout = run_job(Job(_lay_out, (path, page, ocr), seconds, heavy=ocr))
    return layout


def _lay_out(path: Path, page: int, ocr: bool) -> PageLayout:
    layout = recognize(_frame(path, page), page) if is_picture(path) else page_layout(path, page, ocr=ocr)
    return PageLayout(layout.blocks, layout.words, None)


def _frame(path: Path, page: int) -> Any:
    for number, (_, picture) in enumerate(pictures_in(path), 1):
        if number == page:
            return picture
    raise UnreadableError(f"it has no page {page}")


def _render(path: Path, page: int | None) -> list[bytes]:
    if is_picture(path):
        return [_encoded(_frame(path, page or 1))]
    with reading(path), open_pdf(path) as document:
        numbers = range(page, page + 1) if page else range(1, count_pages(document) + 1)
        if len(numbers) > MAX_PAGES:
            raise UnreadableError(f"it has more than {MAX_PAGES} pages, so read it with files()")
        return [_page(document, number) for number in numbers]


def _page(document: Any, number: int) -> bytes:
    with open_page(document, number) as (page, _):
        scale = min(LONGEST_SIDE / max(*page.get_size(), 1), _MAX_SCALE)
        return _encoded(page.render(scale=scale).to_pil().convert("RGB"))


def _encoded(picture: Any) -> bytes:
    """PNG keeps text sharp. A photo, which it would not compress, becomes a JPEG."""
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    picture.save(png := io.BytesIO(), "PNG")
    if png.tell() <= _MAX_PNG_BYTES:
        return png.getvalue()
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return jpeg.getvalue()
