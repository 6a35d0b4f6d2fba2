"""Cutting evidence into facts: the sentences, lists, rows and log lines that can be quoted on their own."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from depone.core.claims import Citation, Claim, Evidence
from depone.evidence import quotes
from depone.evidence.check import check_statement
from depone.guided import words
from depone.guided.lines import Line, lines_of, shortened, unwrapped
from depone.guided.tables import Row, rows_in

MAX_QUOTED_CHARS = 600
_PIECE_CHARS = 400
_WIDE_ROW = 6
_MAX_ITEMS = 100
_TITLE_LEVEL, _QUESTION_LEVEL = 7, 8
"""Below any heading that Markdown can mark."""
_SENTENCE_END = re.compile(r"(?<=[.!?])[\"'”’)\]*]*(?=\s+[\"'“‘(*\[`]*[^\W_a-z])|(?<=[。！？])")
_ABBREVIATION = re.compile(
    r"(?:\b[A-Z]|\b[a-z]\.[a-z]|\b(?:Mrs?|Ms|Dr|Prof|Ste?|Mt|Ft|[JS]r|No|Inc|Ltd|Co|Corp|Gen|Rev|Fig|vs?|ca?|ext|approx"
    r"|Jan|Feb|Aug|Sept?|Oct|Nov|Dec))\.$"
)
_REFERS_BACK = re.compile(r"(?:It|Its|They|Their|This|That|These|Those|He|She|His|Her|Otherwise|However|But|Yes|No)\b")
_MARKUP = re.compile(r"\*\*|`|\[([^\[\]]+)\]\([^()\s]*\)")


@dataclass(frozen=True, slots=True)
class Fact:
    text: str
    citations: tuple[Citation, ...]
    context: str = ""
    """What a reader of the file would know it to be about: the file's name, and the headings above it."""
    cells: tuple[tuple[str, str], ...] = ()
    """For a table's row: each column's name and value."""

    @property
    def in_context(self) -> str:
        return f"{self.context}: {self.text}" if self.context else self.text

    @property
    def source(self) -> str:
        return self.citations[0].source

    @property
    def size(self) -> int:
        return sum(len(citation.quote) for citation in self.citations)

    def claim(self, question: str) -> Claim:
        """A row says only its first cell and those that the question names, if it is wide and some are."""
        asked, text = words.stems(question), self.text
        if len(self.cells) > _WIDE_ROW and any(
            words.stems(n) & asked and not words.stems(v) & asked for n, v in self.cells
        ):
            text = _spoken([self.cells[0], *(cell for cell in self.cells[1:] if words.stems(" ".join(cell)) & asked)])
        is_backed = not check_statement(text, self.citations).faults
        return Claim(text=text if is_backed else self.citations[0].quote, citations=list(self.citations))


def facts_in(evidence: Iterable[Evidence]) -> list[Fact]:
    """Sources keep the order in which they were found."""
    sources: dict[tuple[str, str | None], list[Evidence]] = {}
    for passage in dict.fromkeys(evidence):
        if passage.kind == "passage":
            sources.setdefault((passage.source, passage.sheet), []).extend(shortened(passage))
    found = (fact for passages in sources.values() for fact in _facts_of_source(passages))
    return list(dict.fromkeys(fact for fact in found if fact.citations and fact.text))


def subject_of(source: str) -> str:
    """A file's name as words. A name that is only a serial number says nothing."""
    name = re.sub(r"(?:\.[A-Za-z]\w{0,4})+$", "", source.rpartition("/")[2])
    name = re.sub(r"^\d{1,5}[ _.-]+(?=\D)|^[a-z]?\d{1,6}$|^readme$|^index$", "", name, flags=re.IGNORECASE)
    return re.sub(r"_|(?<=\D)-|-(?=\D)", " ", name).strip()


def _facts_of_source(passages: list[Evidence]) -> Iterator[Fact]:
    passages = sorted(passages, key=lambda passage: (passage.page or 0, passage.row or passage.line or 0))
    name = subject_of(passages[0].source)
    headings: dict[int, str] = {}
    parts = rows_in([line for passage in passages for line in lines_of(passage)])
    for (passage, is_row), run in itertools.groupby(parts, _kind):
        # Other headings may lie in the gap between two passages. The title still holds.
        if (members := list(run)) and _line(members[0]).start == 0:
            headings = {level: text for level, text in headings.items() if level == 1}
        if is_row:
            context = _context(name, [passage.sheet or "", *headings.values()])
            yield from (_row(row, context) for row in members if isinstance(row, Row))
        else:
            yield from _prose([_line(line) for line in members], name, headings)


def _prose(lines: list[Line], name: str, headings: dict[int, str]) -> Iterator[Fact]:
    """Updates `headings` as it passes them."""
    paragraphs = [line for line in unwrapped(lines) if not line.is_blank]
    leads: list[Line] = []
    for at, line in enumerate(paragraphs):
        leads = [lead for lead in leads if line.indent > lead.indent or (line.is_item and not lead.is_item)]
        context = _context(name, [*headings.values(), *map(_last_sentence, leads)])
        text = _plain(line.passage.text[line.body : line.end])
        yield from _list_under(line, paragraphs[at + 1 : at + 1 + _MAX_ITEMS], context)
        is_question = text.endswith("?") and len(_sentences(line)) == 1
        if line.heading:
            _enter(headings, *line.heading)
        elif is_question:  # as in an FAQ, it heads its answer
            _enter(headings, _QUESTION_LEVEL, text)
        elif line.is_title:
            _enter(headings, 1 if line.start == 0 and not headings else _TITLE_LEVEL, text)
        if text.endswith((":", "{")):
            leads.append(line)
        if not line.heading and not is_question and not (line.is_title and len(text.split()) <= 4):
            yield from _statements(line, context)


def _list_under(line: Line, following: list[Line], context: str) -> Iterator[Fact]:
    """The steps of a procedure, or the lines of an address, mean something only together."""
    opens = line.text.rstrip("* ").endswith(":") and not line.is_item
    is_marked = opens or bool(line.heading)
    items = list(itertools.takewhile(lambda item: item.is_item or (is_marked and item.is_title), following))
    if not items or not (is_marked or line.is_title):
        return
    start = _sentences(line)[-1][0] if opens else items[0].start
    about = context if opens else _context(context, [_plain(line.text.lstrip("# "))])
    if items[-1].end - start <= MAX_QUOTED_CHARS:
        yield _fact(line.passage, start, items[-1].end, about, keeps_lines=True)


def _statements(line: Line, context: str) -> Iterator[Fact]:
    text = line.passage.text
    spans = _sentences(line)
    for at, (start, end) in enumerate(spans):
        if text[start:end].rstrip("*").endswith(("?", ":")):
            continue
        if at and _REFERS_BACK.match(text, start) and end - spans[at - 1][0] <= _PIECE_CHARS:
            start = spans[at - 1][0]
        elif end - start < 5 and at + 1 < len(spans):  # a bare "Yes."
            end = spans[at + 1][1]
        yield from (_fact(line.passage, *piece, context) for piece in _pieces(text, start, end))


def _sentences(line: Line) -> list[tuple[int, int]]:
    text, start, spans = line.passage.text, line.body, []
    for mark in () if line.is_record else _SENTENCE_END.finditer(text, start, line.end):
        if not _ABBREVIATION.search(text, max(start, mark.start() - 8), mark.start()):
            spans.append((start, mark.end()))
            start = line.end - len(text[mark.end() : line.end].lstrip())
    return [*spans, (start, line.end)] if text[start : line.end].strip() or not spans else spans


def _pieces(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """What is too long to quote, in overlapping parts cut between words."""
    while end - start > MAX_QUOTED_CHARS:
        cut = text.rfind(" ", start + _PIECE_CHARS // 2, start + _PIECE_CHARS)
        yield start, (cut := cut if cut > 0 else start + _PIECE_CHARS)
        start = text.find(" ", cut - _PIECE_CHARS // 4, cut) + 1 or cut
    yield start, end


def _fact(passage: Evidence, start: int, end: int, context: str, *, keeps_lines: bool = False) -> Fact:
    said = passage.text[start:end]
    text = "\n".join(filter(None, map(_plain, said.splitlines()))) if keeps_lines else _plain(said)
    return Fact(text, _cite(passage, start, end), context)


def _row(row: Row, context: str) -> Fact:
    """Its cells are named only if the header can be cited too."""
    line, header = row.line, row.header
    own = _cite(line.passage, *next(_pieces(line.passage.text, line.start, line.end)))
    above = _cite(header.passage, header.start, header.end) if header else ()
    quoted = "".join(citation.quote for citation in own).replace('"', "")
    if sum(len(citation.quote) for citation in own + above) > MAX_QUOTED_CHARS:
        above = ()
    cells = tuple((name if above else "", value) for name, value in row.cells if value.replace('"', "") in quoted)
    if header and not any(name for name, _ in cells):
        context = _context(context, [_plain(header.text)[:200]])
    return Fact(_spoken(cells), tuple(dict.fromkeys(own + above)) if cells else (), context, cells)


def _cite(passage: Evidence, start: int, end: int) -> tuple[Citation, ...]:
    """A quote of too few words takes in the line before it, or after it. Nothing, if it cannot be made valid."""
    text = passage.text
    before = text.rfind("\n", 0, len(text[:start].rstrip())) + 1
    after = text.find("\n", len(text) - len(text[end:].lstrip())) % (len(text) + 1)
    for first, last in ((start, end), (before, end), (start, after), (before, after)):
        quote = text[first:last].strip()
        if len(quote) <= MAX_QUOTED_CHARS and quotes.count_words(quote) >= quotes.MIN_WORDS:
            down = text.count("\n", 0, text.index(quote, first))
            line, row = passage.line and passage.line + down, passage.row and passage.row + down
            return (
                Citation(
                    source=passage.source, quote=quote, line=line, page=passage.page, sheet=passage.sheet, row=row
                ),
            )
    return ()


def _spoken(cells: Sequence[tuple[str, str]]) -> str:
    return "; ".join(f"{name}: {value}" if name else value for name, value in cells).replace(":; ", ": ")


def _plain(text: str) -> str:
    return " ".join(_MARKUP.sub(lambda found: found[1] or "", text).split())


def _last_sentence(line: Line) -> str:
    return _plain(line.passage.text[slice(*_sentences(line)[-1])]).rstrip(":{ ")


def _enter(headings: dict[int, str], level: int, text: str) -> None:
    for deeper in [known for known in headings if known >= level]:
        del headings[deeper]
    headings[level] = _plain(text)


def _context(name: str, headings: Iterable[str]) -> str:
    """A name or heading that a later one repeats is left out."""
    parts = [part for part in (name, *headings) if part]
    kept = (
        part for at, part in enumerate(parts) if not any(words.stems(part) <= words.stems(p) for p in parts[at + 1 :])
    )
    return ", ".join(kept)


def _line(part: Row | Line) -> Line:
    return part.line if isinstance(part, Row) else part


def _kind(part: Row | Line) -> tuple[Evidence, bool]:
    return _line(part).passage, isinstance(part, Row)
