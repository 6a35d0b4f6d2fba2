"""The quick reading of a PDF, which gives an index the words of each page and nothing of their layout."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from depone.documents.ocr import ocr_advice
from depone.documents.pdf.annotations import read_annotations
from depone.documents.pdf.characters import UNKNOWN, Character, read_characters
from depone.documents.pdf.document import count_pages, open_page, open_pdf, pdfium
from depone.documents.pdf.drawings import picture_share

PageState: TypeAlias = Literal["text", "scan", "unmapped", "partly_unmapped"]

_STAMP_CHARS = 200
"""A page that a picture fills is still a scan with this much text on it: a page number, or a court's stamp."""
_SAMPLES = 16
_LINE_END_HYPHEN = re.compile("[\x02\ufffe]")
_LAST_WORD, _FIRST_WORD = re.compile(r"[^\W\d]+$"), re.compile(r"[^\W\d]+")
_SUSPECT = re.compile("[\x00\x01\x03-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ue000-\uf01f\uf100-\uf8ff\ufffd]")
_PRESENTATION_FORMS = re.compile("[\u2e80-\u2fdf\ufb00-\ufeff]+")


class PageWords(NamedTuple):
    page: int
    text: str
    """Good for searching, and not for quoting: superscripts are joined to their numbers and struck text is kept."""
    state: PageState
    """Text in fonts with no Unicode map is left out. If it is most of the page and OCR can read it, the state is
    "unmapped", and otherwise "partly_unmapped"."""


def page_words(path: Path, first: int = 1, last: int | None = None) -> Iterator[PageWords]:
    """Yield the words of the pages from `first` to `last`, both included. Raises UnreadableError."""
    with open_pdf(path) as document:
        count = count_pages(document)
        for number in range(first, min(last or count, count) + 1):
            yield read_words(document, number)


def read_words(document: Any, number: int) -> PageWords:
    with open_page(document, number) as (page, layer):
        text: str = layer.get_text_range()
        state: PageState = "text"
        is_shredded = 5 * text.count("\n") > len(text)  # PDFium takes some pages for vertical, a letter to a line.
        if is_shredded or _may_be_unmapped(layer, text):
            characters = read_characters(layer)
            if unknown := [each for each in characters if each.text == UNKNOWN]:
                legible = sum(each.style.has_shapes for each in unknown)
                state = "unmapped" if 2 * legible > len(characters) else "partly_unmapped"
            if unknown or is_shredded:
                text = _spell(characters).replace(UNKNOWN, " ")
        text = _tidy(text)
        if state == "text" and len(text) <= _STAMP_CHARS and picture_share(page) > (0.5 if text else 0):
            state = "text" if _has_ocr_layer(layer) else "scan"
        annotations = read_annotations(page)
    added = [*(value for value, _ in annotations.values), *annotations.notes]
    return PageWords(number, "\n".join([text, *added]).strip(), state)


def _may_be_unmapped(layer: Any, text: str) -> bool:
    """Look at a sample, since asking about every character would cost more than extracting the text."""
    count, has_error = layer.count_chars(), pdfium().raw.FPDFText_HasUnicodeMapError
    if len(text) != count or _SUSPECT.search(text):  # PDFium leaves some unknown characters out of its text.
        return True
    step = 1 if count <= _STAMP_CHARS else count // _SAMPLES
    return any(has_error(layer.raw, index) for index in range(0, count, step))


def _spell(characters: Sequence[Character]) -> str:
    pieces = []
    for before, each in itertools.pairwise([*characters[:1], *characters]):
        distance = max(each.left - before.right, before.left - each.right, each.bottom - before.top)
        is_apart = max(distance, before.bottom - each.top) > each.style.size / 8 or each.gap != "none"
        pieces.append(" " * is_apart + each.text)
    return "".join(pieces)


def _has_ocr_layer(layer: Any) -> bool:
    return any(character.style.is_invisible for character in read_characters(layer))


def _tidy(text: str) -> str:
    # A word that is broken at a line's end is given both with and without its hyphen.
    pieces = _LINE_END_HYPHEN.split(text)
    for at in range(1, len(pieces)):
        head, tail = _LAST_WORD.search(pieces[at - 1][-40:]), _FIRST_WORD.match(pieces[at])
        if head and tail:
            pieces[at] = f"{tail[0]} {head[0]}{pieces[at]}"
    text = "-".join(pieces).replace("\r\n", "\n")
    return _PRESENTATION_FORMS.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text).strip()


def page_problems(states: Mapping[int, PageState]) -> list[str]:
    """Describe the pages that could not be read. Leave out of `states` those that OCR has since read."""
    problems = []
    for state, problem in (
        ("scan", "scanned {pages}; {advice}"),
        ("unmapped", "{pages}, in a font that does not say which characters it draws; {advice}"),
        ("partly_unmapped", "text on {pages}, in a font that does not say which characters it draws"),
    ):
        if numbers := sorted(number for number in states if states[number] == state):
            listed = ", ".join(map(str, numbers[:10])) + ", ..." * (len(numbers) > 10)
            problems.append(problem.format(pages=f"page{'s' * (len(numbers) > 1)} {listed}", advice=ocr_advice()))
    return problems
