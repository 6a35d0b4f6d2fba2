"""A table's rows as cells, each with the labels that a reader would give it and its figure as the checks read it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from depone.core.claims import Citation, Claim
from depone.documents.blocks import SUPERSCRIPT
from depone.documents.headers import NO_VALUE, is_figure, is_scale_note, parse_context
from depone.evidence.check import check_statement
from depone.evidence.figures.cited import offer_of
from depone.evidence.figures.grids import labels_by_column
from depone.evidence.figures.model import PERCENT, Cited
from depone.evidence.figures.notes import ELSEWHERE, PRINTED, currencies_in
from depone.evidence.figures.reading import years_in

_SCALES = {3: "thousand", 6: "million", 9: "billion", 12: "trillion"}
_MAX_PERIOD_CHARS = 50


@dataclass(frozen=True, slots=True)
class Cell:
    citation: Citation
    """Its whole row, with the table's header."""
    index: int
    text: str
    row: str
    column: str
    section: str
    caption: str
    """What the table says of all the cells in its row."""
    period: str
    """The caption or heading that dates it, if no column has a year."""
    years: frozenset[int]

    @property
    def quantity(self) -> Cited | None:
        cells = (cited for cited in offer_of([self.citation]).quantities if cited.is_cell)
        return next((cited for cited in cells if cited.column == self.index), None)

    @property
    def value(self) -> str:
        """Its text, with the currency, scale or percent sign that the table prints elsewhere."""
        text = re.sub(r"(?<=[$€£¥(]) +| +(?=[)%])", "", SUPERSCRIPT.sub("", self.text).strip())
        if not is_figure(text) or not (cited := self.quantity):
            return text
        printed, reading = cited.figure.readings[0], cited.readings[0]
        if reading.unit == PERCENT and not printed.unit:
            return f"{text}%"
        # A currency that is only seen nearby may not be this figure's, unless the table's scale applies to it too.
        is_money = reading.scale or currencies_in(" ".join(printed_header(self.citation)))
        if reading.unit and reading.unit.currencies and is_money and not printed.unit:
            sign = next((sign for sign in "€£" if reading.unit in currencies_in(sign)), reading.unit.name)
            text = f"{sign}{' ' * sign.isalpha()}{text}"
        is_scaled = reading.scale in _SCALES and not printed.scale and not self._may_be_unscaled(cited)
        return f"{text} {_SCALES[reading.scale]}" if is_scaled else text

    def _may_be_unscaled(self, cited: Cited) -> bool:
        """Whether it is a count or a price, which the table's note of scale may not cover."""
        if all(reading.scale for reading in cited.readings):
            return False
        is_price = re.search(r"(?i)\.\d\d\b|\bper\b", f"{self.text} {self.section} {self.row} {self.column}")
        return bool(is_price) or not (cited.readings[0].unit or ELSEWHERE in self.citation.header)

    def claim(self, answer: str, *labels: str) -> Claim:
        """Return a claim such as "$1,496.5 million (Total sales, 2019)", or the row if the checks would refuse that."""
        if not labels:
            is_dated = years_in(self.row) or len(self.period) > _MAX_PERIOD_CHARS
            labels = (self.row or self.section, self.column, "" if is_dated else self.period)
        named = ", ".join(filter(None, map(without_marks, dict.fromkeys(labels))))
        text = f"{without_marks(answer)} ({named})" if named else answer
        is_refused = check_statement(text, [self.citation]).faults
        return Claim(text=self.citation.quote if is_refused else text, citations=[self.citation])


def cells_of_row(citation: Citation, texts: list[str], is_label: Callable[[str], bool]) -> Iterator[Cell]:
    """Yield a cited row's cells. Those for which `is_label` holds name the row, or else the first does."""
    captions, header, _ = parse_context(citation.header)
    header = [[name.strip("*`") for name in row] for row in header if row[0] != PRINTED]
    if texts[0].endswith(":") and any(texts[1:]) and not any(map(is_figure, texts[2:])):
        header = []  # It is a form laid out as a table, where each value follows its own label.
    if any(set(texts) <= {"", *row} for row in header):
        return
    columns = labels_by_column(header, len(texts))
    # A name that stands over only one of several columns, in a row of its own, was merged over all of them.
    lone = [found.pop() for row in header if len(found := set(row[1:]) - {""}) == 1]
    shared = lone if len(header) > 1 and len(texts) > 2 else []
    keys = [at for at, text in enumerate(texts) if is_label(text)] or [0]
    row = ", ".join(texts[at] for at in keys)
    notes = [line for line in captions if not line.startswith(ELSEWHERE)]
    caption = ", ".join(filter(None, dict.fromkeys([*notes, *shared, *(name for at in keys for name in columns[at])])))
    section = citation.heading.rpartition(" > ")[2]
    has_years = any(years_in(name) for names in columns[1:] for name in names if name not in shared)
    above = [] if has_years else [*shared, "" if section == citation.sheet else section, *notes[::-1], section]
    period = next(filter(years_in, above), "")
    for at, text in enumerate(texts):
        is_note = text.endswith(":") or (is_scale_note(text) and not any(map(str.isdigit, text)))
        if at in keys or is_note or text.lower().strip("$€£ ") in NO_VALUE:
            continue
        label = texts[at - 1] if at and texts[at - 1].endswith(":") and not header else row
        names = [name for name in dict.fromkeys(columns[at]) if name and name not in shared]
        column = " ".join(word for word in " ".join(names).split() if word.isalpha() or not is_scale_note(word))
        years = next(filter(None, map(years_in, [*names[::-1], label, period])), frozenset[int]())
        yield Cell(citation, at, text, label, column, section, caption, period, years)


def printed_header(citation: Citation) -> list[str]:
    """Return the lines of a row's header that stand in the source, without those that the checks added."""
    return [line for line in citation.header.splitlines() if not line.lstrip("| ").startswith((ELSEWHERE, PRINTED))]


def without_marks(label: str) -> str:
    """Return a label without its footnote marks or its colon."""
    return re.sub(r"(?<=\w)\s*\(\w\)|:$", "", SUPERSCRIPT.sub("", label)).strip()
