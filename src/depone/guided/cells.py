"""Finding the cell of a table that a question names, by the labels of its row and its column."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from depone.core.claims import Citation, Claim, Evidence
from depone.documents.blocks import SUPERSCRIPT
from depone.documents.cells import is_row, is_rule, read_cells
from depone.documents.headers import NO_VALUE, is_figure, is_scale_note, parse_context
from depone.evidence.check import check_statement
from depone.evidence.context import cite
from depone.evidence.figures.cited import offer_of
from depone.evidence.figures.grids import labels_by_column
from depone.evidence.figures.model import PERCENT, Cited
from depone.evidence.figures.notes import ELSEWHERE, PRINTED, currencies_in
from depone.guided.sentences import is_table, plain, topic_of
from depone.guided.words import Question, essential, terms, years

_MAX_ROWS = 200
_MAX_ROW_CHARS = 2_000
_MAX_PERIOD_CHARS = 50
_FIELD = re.compile(r"(?P<label>[^\W\d][^:=]{0,50}?)(?:: | = |[ .]+(?=\W{0,2}\d[\d,.]*\W?$))(?P<value>\S.{0,60})")
"""A line of a form or a receipt, such as "Total $12.40" or "Agency: Premier", which is a row with one cell."""
_ASIDE = re.compile(r"\([^()]*\)|(?<=[a-z)])\d\b")
"""A label's brackets and footnote marks, which a question need not repeat."""
_SCALES = {3: "thousand", 6: "million", 9: "billion", 12: "trillion"}


@dataclass(frozen=True, slots=True)
class Cell:
    citation: Citation
    """Its whole row, with the table's header."""
    index: int
    text: str
    row: str
    column: str
    section: str
    table: str
    """What is said of all the cells of its row: the file, the headings, the caption and the names over every column."""
    years: frozenset[int]
    period: str = ""
    """The caption or heading that dates it, if its column does not."""

    @property
    def labels(self) -> frozenset[str]:
        return terms(f"{self.section} {self.row or 'total'} {self.column}")  # Accounts leave a total unlabelled.

    @property
    def known(self) -> frozenset[str]:
        return self.labels | terms(self.table)

    def unasked(self, question: Question, label: str) -> frozenset[str]:
        return essential(_ASIDE.sub(" ", label)) - question.terms

    def is_barely_named(self, question: Question) -> bool:
        """Whether its row's label says as much that the question does not, as "Total points" does for "total"."""
        return len(self.unasked(question, self.row)) >= max(len(question.required & self.labels), 1)

    def score(self, question: Question) -> float:
        """Count the question's words that the labels have, less the labels' words that the question lacks."""
        named = question.terms & self.labels
        found = len(named & question.required) + 0.5 * len(named - question.required)
        found += 0.6 * len(question.required & self.known - named) + bool(question.years & self.years)
        extra = 0.7 * len(self.unasked(question, self.row)) + 0.3 * len(self.unasked(question, self.column))
        extra += 0.1 * min(len(self.unasked(question, self.section)), 2) + 0.05 * len(terms(self.row) - question.terms)
        return round(found - extra - 0.2 * (not self.row), 2)

    @property
    def quantity(self) -> Cited | None:
        """Its figure as the checks read it, with the scale and the unit that the table gives it."""
        cells = (cited for cited in offer_of([self.citation]).quantities if cited.is_cell)
        return next((cited for cited in cells if cited.column == self.index), None)

    @property
    def value(self) -> str:
        """Its text, with the currency, scale and percent sign that the table prints elsewhere."""
        text = re.sub(r"(?<=[$€£¥(]) +| +(?=[)%])", "", SUPERSCRIPT.sub("", self.text).strip())
        if not is_figure(text) or not (cited := self.quantity):
            return text
        printed, reading = cited.figure.readings[0], cited.readings[0]
        if reading.unit == PERCENT and not printed.unit:
            return f"{text}%"
        scale = 0 if printed.scale or self._may_be_unscaled(cited) else reading.scale
        # A currency that is only seen nearby may not be this figure's, unless the table's scale applies to it too.
        if reading.unit and reading.unit.currencies and not printed.unit:
            stated = [
                line for line in self.citation.header.splitlines() if ELSEWHERE not in line and PRINTED not in line
            ]
            if reading.scale or currencies_in(" ".join(stated)):
                sign = next((sign for sign in "€£" if reading.unit in currencies_in(sign)), reading.unit.name)
                text = f"{sign}{' ' * sign.isalpha()}{text}"
        return f"{text} {_SCALES[scale]}" if scale in _SCALES else text

    def _may_be_unscaled(self, cited: Cited) -> bool:
        """Whether it is a count or a price, which the table's note of scale may not cover."""
        if all(reading.scale for reading in cited.readings):
            return False
        is_price = re.search(r"\.\d\d\b", self.text) or "per" in self.labels
        return bool(is_price) or not (cited.readings[0].unit or ELSEWHERE in self.citation.header)


def cells_in(passages: Sequence[Evidence], question: Question) -> list[Cell]:
    """Return the cells that could answer a question, the best match first."""
    lines = [(passage, line) for passage in passages for line in re.finditer(r"\S.*\S", passage.text)]
    rows = [(passage, line, cells) for passage, line in lines if (cells := _split(passage, line[0]))]
    rows.sort(key=lambda row: -len(terms(row[1][0]) & question.terms))
    found: list[Cell] = []
    for passage, line, cells in rows[:_MAX_ROWS]:
        citation = cite(passage, *line.span(), [other for other in passages if other.source == passage.source])
        found += _of_the_year(question, list(_cells_of_row(citation, cells, question)))
    return sorted(dict.fromkeys(found), key=lambda cell: -cell.score(question))


def _of_the_year(question: Question, row: list[Cell]) -> Iterator[Cell]:
    """Leave out the cells that are not for the question's year, if it has one."""
    for cell in row:
        if cell.years or not question.years:
            fits = question.years <= cell.years
        elif dated := {year for other in row for year in other.years}:  # Such as "Change", beside columns of years.
            fits = question.years <= dated and bool(terms(cell.column) & question.terms)
        else:
            fits = not years(cell.table) or question.years <= years(cell.table)
        if fits:
            yield cell


def _split(passage: Evidence, line: str) -> list[str]:
    if len(line) > _MAX_ROW_CHARS or is_rule(line):
        return []
    if is_table(passage) or is_row(line):
        return [plain(cell) for cell in read_cells(line, parse_context(passage.header)[2])]
    field = _FIELD.fullmatch(plain(line).lstrip("-*• "))
    return [field["label"], field["value"]] if field and not line.endswith(".") else []


def _cells_of_row(citation: Citation, cells: list[str], question: Question) -> Iterator[Cell]:
    captions, header, _ = parse_context(citation.header)
    header = [[plain(name) for name in row] for row in header if row[0] != PRINTED]
    if cells[0].endswith(":") and any(cells[1:]) and not any(map(is_figure, cells[2:])):
        header = []  # It is a form laid out as a table, where each value follows its own label.
    if any(set(cells) <= {"", *row} for row in header):
        return
    columns = labels_by_column(header, len(cells))
    # A name that stands over only one of several columns, in a row of its own, was merged over all of them.
    shared = [names.pop() for row in header if len(names := set(row[1:]) - {""}) == 1 and len(cells) > 2]
    shared = [name for name in shared if len(header) > 1]
    keys = [at for at, cell in enumerate(cells) if _is_key(cell, question)] or [0]
    row = ", ".join(cells[at] for at in keys)
    notes = [line for line in captions if not line.startswith(ELSEWHERE)]
    table = topic_of(citation, *notes, *shared, *(name for at in keys for name in columns[at]))
    section = citation.heading.rpartition(" > ")[2]
    has_years = any(years(name) for names in columns[1:] for name in names if name not in shared)
    above = [] if has_years else [*shared, section * (section != citation.sheet), *notes[::-1], section]
    period = next(filter(years, above), "")
    for at, cell in enumerate(cells):
        if at in keys or cell.lower().strip("$€£ ") in NO_VALUE or cell.endswith(":") or _is_note(cell):
            continue
        if at and cells[at - 1].endswith(":") and not header:
            yield Cell(citation, at, cell, cells[at - 1].rstrip(":"), "", section, table, years(cells[at - 1]))
            continue
        names = [name for name in dict.fromkeys(columns[at]) if name and name not in shared]
        column = " ".join(word for word in " ".join(names).split() if not is_scale_note(word) or word.isalpha())
        dated = next(filter(None, map(years, [*names[::-1], row, period])), frozenset[int]())
        yield Cell(citation, at, cell, row, column, section, table, dated, period)


def _is_note(cell: str) -> bool:
    return is_scale_note(cell) and not any(map(str.isdigit, cell))


def _is_key(cell: str, question: Question) -> bool:
    """Whether the question names the row by this cell."""
    own = essential(_ASIDE.sub(" ", cell))
    return bool(own) and not is_figure(cell) and len(own & question.terms) * 2 >= len(own)


def claim_of(cells: Sequence[Cell]) -> Claim:
    """State a cell, as in "$1,496.5 million (Total sales, 2019)", or several cells of one row."""
    first = cells[0]
    if len(cells) == 1:
        period = first.period if len(first.period) <= _MAX_PERIOD_CHARS and not years(first.row) else ""
        labels = ", ".join(filter(None, map(tidy, dict.fromkeys([first.row or first.section, first.column, period]))))
        text = f"{first.value} ({labels})" if labels else first.value
    else:
        named = (f"{tidy(cell.column)}: {cell.value}".removeprefix(": ") for cell in cells)
        text = f"{tidy(first.row)} ({'; '.join(named)})"
    return checked(text, first.citation)


def checked(text: str, row: Citation) -> Claim:
    """Return the claim, or the row itself if the checks would not accept that wording."""
    return Claim(text=row.quote if check_statement(text, [row]).faults else text, citations=[row])


def tidy(label: str) -> str:
    """Return a label without its footnote marks."""
    return re.sub(r"\s*\(\w\)|:$", "", SUPERSCRIPT.sub("", label)).strip()
