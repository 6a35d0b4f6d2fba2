"""Where a citation's words stand on the picture of their page."""

import base64
import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from depone.core.claims import Citation, Claim
from depone.documents.layout.geometry import Box, Word
from depone.documents.layout.page import PageLayout
from depone.evidence.document.tables import cited_columns, cited_rows
from depone.evidence.quotes import find


@dataclass(frozen=True, slots=True)
class CitedPage:
    """A picture of a page, with a box for each line or cell that is cited."""

    image: bytes
    passage: list[Box]
    """The whole sentence or row."""
    marks: list[Box]
    """The quoted words or, in a row, the cells that the claims rest on."""

    @property
    def url(self) -> str:
        kind = "png" if self.image.startswith(b"\x89PNG") else "jpeg"
        return f"data:image/{kind};base64,{base64.b64encode(self.image).decode()}"


def mark_page(image: bytes, layout: PageLayout, citation: Citation, claims: Sequence[Claim]) -> CitedPage | None:
    """Return the page with the citation marked, or None if its sentence or row is not on it."""
    holders = [at for at, block in enumerate(layout.blocks) if any(find(citation.passage, block.text))]
    if holders:
        words = layout.words[max(holders, key=lambda at: _likeness(layout, at, citation))]
    elif any(find(citation.passage, "\n".join(block.text for block in layout.blocks))):
        words = list(dict.fromkeys(word for words in layout.words for word in words))
    else:
        return None
    words = [word for word in words if _letters(word.text)]
    if rows := cited_rows(citation):
        passage, marks = [], []
        for row in rows:
            cells = _words_of(row, words)
            passage += _enclosing(word for cell in cells for word in cell)
            marks += [box for column in cited_columns(row, citation, claims) for box in _enclosing(cells[column])]
        return CitedPage(image, passage, marks or passage)
    start, end = next(find(citation.quote, citation.passage), (0, len(citation.passage)))
    parts = _words_of([citation.passage[:start], citation.passage[start:end], citation.passage[end:]], words)
    return CitedPage(image, _lines(word for part in parts for word in part), _lines(parts[1]))


def _likeness(layout: PageLayout, at: int, citation: Citation) -> tuple[bool, bool]:
    """A page may repeat a row in several tables, or a sentence under several headings."""
    block = layout.blocks[at]
    has_header = all(line in citation.header for line in block.table_context.splitlines())
    return has_header, block.heading in citation.heading


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def _words_of(parts: Sequence[str], words: Sequence[Word]) -> list[list[Word]]:
    """Return the words that spell each of some consecutive parts of a text.

    Only letters and digits are compared, since layout changes spaces, hyphens and currency signs.
    """
    owners = [word for word in words for _ in _letters(word.text)]
    printed, wanted = "".join(_letters(word.text) for word in words), list(map(_letters, parts))
    whole = "".join(wanted)
    starts = _occurrences(whole, printed, owners)
    if starts:
        start, found = starts[0], []
        for part in wanted:
            found.append(list(dict.fromkeys(owners[start : start + len(part)])))
            start += len(part)
        return found
    # The lines of wrapped cells are interleaved on the page. Each piece is taken from nearest the longest match.
    longest = difflib.SequenceMatcher(None, printed, whole, autojunk=False).find_longest_match()
    if not longest.size:
        return [[] for _ in parts]
    level, taken = owners[longest.a + longest.size // 2].baseline, set[Word]()

    def nearest(text: str) -> list[Word]:
        free = [at for at in _occurrences(text, printed, owners) if owners[at] not in taken]
        at = min(free, key=lambda at: round(abs(owners[at].baseline - level)), default=None)
        chosen = [] if at is None else list(dict.fromkeys(owners[at : at + len(text)]))
        taken.update(chosen)
        return chosen

    return [
        nearest(_letters(part)) or [word for piece in part.split() for word in nearest(_letters(piece))]
        for part in parts
    ]


def _occurrences(text: str, printed: str, owners: Sequence[Word]) -> list[int]:
    """Return where the text starts as whole words or, if it never does, anywhere."""

    def is_boundary(at: int) -> bool:
        return at in (0, len(owners)) or owners[at - 1] is not owners[at]

    starts = [at for at in range(len(printed)) if text and printed.startswith(text, at)]
    return [at for at in starts if is_boundary(at) and is_boundary(at + len(text))] or starts


def _lines(words: Iterable[Word]) -> list[Box]:
    lines: list[list[Word]] = []
    for word in words:
        if not lines or abs(word.baseline - lines[-1][-1].baseline) > 0.6 * max(word.size, lines[-1][-1].size):
            lines.append([])
        lines[-1].append(word)
    return [box for line in lines for box in _enclosing(line)]


def _enclosing(words: Iterable[Word]) -> list[Box]:
    """Return the one box around the words, or none if there are no words."""
    if not (boxes := [word.box for word in words]):
        return []
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return [Box(min(lefts), min(tops), max(rights), max(bottoms))]
