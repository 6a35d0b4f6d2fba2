"""The figures that a citation offers: those of its sentence or row, with what its header says about each."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from depone.core.claims import Citation
from depone.documents.cells import is_row, is_rule, read_cells
from depone.documents.headers import Grid, is_figure, parse_context
from depone.evidence.figures.grids import labels_by_column, spaced_cells, spaced_header
from depone.evidence.figures.model import PERCENT, Cited, Figure, Quantity, Unit
from depone.evidence.figures.notes import ELSEWHERE, PRINTED, currencies_in, scales_in, units_in
from depone.evidence.figures.numerals import Style, style_of
from depone.evidence.figures.periods import is_base, years_of_figures
from depone.evidence.figures.reading import read_figures
from depone.evidence.figures.wording import direction_of_cell
from depone.evidence.sentences import sentence_ends

_PER_ITEM = re.compile(r"(?i)\bper\b|\bEPS\b|price|je aktie|par action|每股")
_UNSCALED = re.compile(
    r"(?i)\b(?:number|employees|headcount|(?:days|years)(?! end)|ratio|rate|shares|options|units|average)\b"
)
_CURRENCY_AS_UNIT = re.compile(
    r"[$€£¥₹]|(?:[(\[_]|\b(?:in|en) |, )(?:[A-Z]{3}|(?i:(?:\w+ )?(?:dollar|euro|yen|franc)))"
)
_VALUE = re.compile(r"(?i)\b(?:value|cost|proceeds) (?:of|from)\b")
_COUNTED = re.compile(r"(?i)\b(?:shares|number|units|options|employees)\b")
_ONLY_COUNTS = re.compile(r"(?i)(?:\(|^)(?:number of )?(?:shares?|units|options)(?: \w+)? in \w+(?:,? except[^)]*)?\)")
_RATIO = re.compile(
    r"(?i)%|percent|pct|\b(?:rate|margin|yield|ratio|share of|volatility|return on|growth|change|increase|decrease"
    r"|variance|yoy|marge|quote|anteil|taux)s?\b|率"
)
_NAMED_CELL = re.compile(r"(.*[^\d\s].*?): (.+)")
_KEY = re.compile(r"""([\w ()%$€£/-]{1,60})["']?\s?[:=]\s*["']?$""")
_DASH = re.compile(r"[$€£¥]?\s*(?:[-–—−]\s?){1,3}%?|(?i:nil|none)")
# Words that state a length of time without a number.
_PERIODS = {
    r"\b(?:an?|each|every|per|one)\s(hour|day|week|month|year|decade)\b": r"1 \1",
    r"\bquarter(?:ly)?\b|\bQ[1-4]\b": "3 months",
    r"\bhalf[- ]year|\b(?:first|second) half|\bH[12]\b": "6 months",
    r"\bannual(?:ly)?\b|\b(?:years? end(?:ed|ing)|fiscal year|full[- ]year)\b": "12 months",
    r"\bfortnight": "2 weeks",
}


@dataclass(slots=True)
class Offer:
    """All that a claim's citations offer."""

    quantities: list[Cited] = field(default_factory=list)
    others: list[Figure] = field(default_factory=list)
    """Dates, years and names."""
    counts: set[int] = field(default_factory=set)
    """How many rows, cells or listed items were cited."""
    passages: str = ""
    """The cited sentences and rows, with their tables' headers."""
    text: str = ""
    """The same, with their headings and the names of their sources."""

    @property
    def years(self) -> set[int]:
        return {year for figure in self.others for year in figure.years}


def offer_of(citations: Sequence[Citation]) -> Offer:
    offer = Offer()
    elsewhere = [line for citation in citations for line in citation.passage.splitlines() if _is_note(line)]
    rows = 0
    for index, citation in enumerate(citations):
        known = len(offer.quantities)
        rows += _add_citation(offer, citation, elsewhere)
        for cited in offer.quantities[known:]:
            cited.origins = frozenset({index})
    offer.counts |= {rows, len(citations), len({citation.source for citation in citations})}
    offer.counts.discard(0)
    return offer


def _is_note(line: str) -> bool:
    return bool(scales_in(line))


def _add_citation(offer: Offer, citation: Citation, elsewhere: list[str]) -> int:
    """Add one citation's figures, and return the number of its rows."""
    captions, header, delimiter = parse_context(citation.header)
    is_csv = bool(header) and delimiter != "|"
    shown = f"{citation.passage}\n{citation.header}".split("\n")
    style = style_of("\n".join(cell for line in shown for cell in (read_cells(line, delimiter) if is_csv else [line])))
    around = [
        *citation.heading.split(" > "),
        *captions,
        *(cell for row in header for cell in row),
        citation.sheet or "",
    ]
    around = list(dict.fromkeys(text for text in around if text and not text.startswith((ELSEWHERE, PRINTED))))
    name = re.sub(r"[_./\\]", " ", citation.source)
    offer.passages += f"\n{citation.passage}\n{citation.header}"
    offer.text += "\n".join(["", citation.passage, *around, name])
    offer.others += [figure for figure in read_figures(name) if figure.kind != "quantity"]
    offer.others += [Figure(digits, 0, 0, "name") for digits in re.findall(r"\d+", name)]
    for text in around:
        offer.quantities += _prose(offer, text, style, quote="", notes="")
    table = _Table(citation, captions, header, elsewhere, style)

    def cells_of(line: str) -> list[str]:
        if is_csv:
            return read_cells(line, delimiter)
        return read_cells(line) if is_row(line) else spaced_cells(line) if style.language != "fr" else []

    rows = 0
    lines = [(line, cells_of(line)) for line in citation.passage.split("\n") if not is_rule(line)]
    for are_rows, group in itertools.groupby(lines, lambda each: bool(each[1])):
        if not are_rows:
            text = "\n".join(line for line, _ in group)
            for start, end in itertools.pairwise([0, *sentence_ends(text), len(text)]):
                offer.quantities += _prose(offer, text[start:end], style, citation.quote, table.notes)
            continue
        for line, cells in group:
            rows += any(map(is_figure, cells))
            offer.quantities += table.row(offer, cells, is_spaced=not is_row(line) and not header)
    for pattern, period in _PERIODS.items():
        for match in itertools.islice(re.finditer(pattern, offer.text, re.IGNORECASE), 4):
            (figure,) = read_figures(match.expand(period).lower())
            figure.text, figure.optional = match[0], True
            offer.quantities.append(Cited(figure, figure.readings, quoted=False))
    return rows


def _prose(offer: Offer, text: str, style: Style, quote: str, notes: str) -> list[Cited]:
    figures = read_figures(text, style, spaces_group=style.language not in ("", "en"))
    years = years_of_figures(text, figures)
    if re.search(r"\d \d{3}\b|\S,\d{3},\S*[^\d\s]|[^\d\s],\d+,\d{3}", text):
        # The spaces may group digits after all, and in a line such as "a,7,250,red" the commas may part cells.
        known = {figure.text for figure in figures}
        spaced = text if re.search(r"\d \d{3}\b", text) else text.replace(",", ";")
        figures += [figure for figure in read_figures(spaced, style) if figure.text not in known]
    offer.others += [figure for figure in figures if figure.kind != "quantity" or figure.name]
    offer.counts |= _lengths_of_lists(text)
    found: list[Cited] = []
    noted = scales_in(text) + scales_in(notes)
    for figure in figures:
        if figure.kind != "quantity":
            continue
        cited = Cited(figure, figure.readings, quoted=figure.text in quote, neighbours=found)
        cited.years = years.get(figure, frozenset())
        first = figure.readings[0]
        if not first.scale and (not first.unit or first.unit.dimension == "money"):
            key = match[1] if (match := _KEY.search(text, max(figure.start - 70, 0), figure.start)) else ""
            units = [first.unit] if first.unit else [*units_in(key.strip()), None]
            cited.readings += tuple(Quantity(first.number, scale, unit) for scale in [*noted, 0] for unit in units)
            is_rate = _RATIO.search(text, max(figure.start - 60, 0), figure.start) and not figure.noun
            cited.open_unit = not first.unit and first.number >= 1 and bool(is_rate or key)
            cited.open_scale = bool(key) and not noted
        found.append(cited)
    return found + list(_shares(text, found))


def _shares(text: str, found: list[Cited]) -> Iterator[Cited]:
    """Yield the percentage that words such as "one in five" state."""
    for part, whole in itertools.pairwise(cited.figure for cited in found):
        some, every = part.readings[0], whole.readings[0]
        if text[part.end : whole.start] in (" in ", " out of ", " in every ") and 0 < some.value < every.value <= 100:
            readings = (Quantity(some.value / every.value * 100, 0, PERCENT),)
            yield Cited(Figure(text[part.start : whole.end], part.start, whole.end, readings=readings), readings)


def _lengths_of_lists(text: str) -> set[int]:
    """Return how many items a sentence may be listing. An "and" may part two items, or stand inside one."""
    listed = text.rpartition(":")[2].strip(" \n.;,")
    lengths = set()
    for separator in (r"[,;、]\s*(?:and |or )?|\s(?:and|or|und|et)\s", r"[,;、]\s*"):
        items = re.split(separator, listed)
        if len(items) > 1 and all(len(item.split()) <= 6 for item in items[1:-1]):
            lengths.add(len(items))
    return lengths


class _Table:
    """The header of a cited table, ready to be applied to its rows."""

    def __init__(self, citation: Citation, captions: list[str], header: Grid, elsewhere: list[str], style: Style):
        self._quote, self._captions, self._style = citation.quote, captions, style
        self._header = [row for row in header if row[0] != PRINTED]
        self._printed = next((row for row in header if row[0] == PRINTED), [])
        self._section = citation.heading.rpartition(" > ")[2]
        self._about = "\n".join([citation.heading, *captions, *(row[0] for row in self._header)])
        own = [line for line in captions if not line.startswith(ELSEWHERE)]
        cells = [cell for row in self._header for cell in row]
        # From the nearest place to the furthest.
        places = [*cells, *own[::-1], *citation.heading.split(" > ")[::-1]]
        far = [*(line for line in captions if line not in own), *elsewhere]
        self._is_noted_here = any(map(_is_note, places))
        self._note = next(filter(_is_note, [*places, *far]), "")
        self._header_scales = {scale for cell in cells for scale in scales_in(cell)[:1]}
        noted = [self._note] if self._is_noted_here else []
        self._currencies = next(filter(None, map(currencies_in, [*noted, *places, *self._printed, *far])), [])
        self._says_percent = any(PERCENT in units_in(line) for line in [*own, *(row[0] for row in self._header)])
        self.notes = "\n".join(filter(_is_note, [*places, *captions]))

    def row(self, offer: Offer, cells: list[str], *, is_spaced: bool) -> list[Cited]:
        header = spaced_header(self._captions, cells) if is_spaced else self._header
        labels = labels_by_column(header, len(cells))
        if not header and all(named := [_NAMED_CELL.fullmatch(cell) for cell in cells]):  # as SQL's rows are written
            labels, cells = [(match[1],) for match in named if match], [match[2] for match in named if match]
            offer.others += [each for (label,) in labels for each in read_figures(label) if each.kind != "quantity"]
        amounts = {at: figure for at, cell in enumerate(cells) if (figure := self._amount(cell))}
        # A change may be spread over two cells, as in "down | 4%".
        ways = {at - 1: way for at in amounts if at > 1 and (way := direction_of_cell(cells[at - 1]))}
        for at, way in ways.items():
            amounts[at + 1].direction, amounts[at + 1].role = way, "by"
        words = [cell for at, cell in enumerate(cells) if at not in amounts and at not in ways]
        row_label = " ".join(filter(None, words))
        row: list[Cited] = []
        for column, figure in amounts.items():
            cited = Cited(figure, (), quoted=figure.text in self._quote, neighbours=row, is_cell=True, column=column)
            cited.row_label, cited.labels, cited.about = row_label, labels[column], self._about
            cited.years = _years(labels[column]) or _years(words[:1])
            self._add_readings(cited, [each.readings[0].unit for each in amounts.values()])
            row.append(cited)
        offer.counts |= {len(row), sum(bool(cited.years) for cited in row)}
        others = [cited for cell in words for cited in _prose(offer, cell, self._style, self._quote, self.notes)]
        return row + others + list(self._years_as_amounts(cells, labels))

    def _amount(self, cell: str) -> Figure | None:
        """Return the cell's figure, if that is all that it holds."""
        cell = re.sub(r"(?<=[$€£(]) +| +(?=\))", "", cell)
        figures = read_figures("0" if _DASH.fullmatch(cell) else cell, self._style)
        figures = figures[:1] + [figure for figure in figures[1:] if not figure.optional]
        if len(figures) != 1 or figures[0].kind != "quantity" or figures[0].name or len(cell) > 40:
            return None
        figure = figures[0]
        rest = re.sub(r"\^\{.*\}|\(\w\)", "", cell).replace(figure.text, "")
        if len(re.findall(r"[^\W\d]", rest)) > len(re.findall(r"[^\W\d]", figure.text)) + 4:
            return None
        figure.text, figure.optional = " ".join(cell.split()), False
        return figure

    def _years_as_amounts(self, cells: list[str], labels: list[tuple[str, ...]]) -> Iterator[Cited]:
        """A cell such as "2019" may as well be an amount that has no separator."""
        for column, cell in enumerate(cells):
            if column and re.fullmatch(r"\d{4}", cell) and (figure := read_figures(cell)[0]).kind == "year":
                cited = Cited(figure, (), labels=labels[column], is_cell=True, column=column, row_label=cells[0])
                self._add_readings(cited, [])
                yield cited

    def _add_readings(self, cited: Cited, row_units: list[Unit | None]) -> None:
        first, column = cited.figure.readings[0], " ".join(cited.labels)
        if first.unit and first.unit.dimension != "money":
            cited.readings = cited.figure.readings
            return
        printed = units_in(self._printed[cited.column]) if cited.column < len(self._printed) else []
        of_column = [unit for label in cited.labels for unit in self._units_in(label)]
        labelled = of_column + self._units_in(cited.row_label)
        if first.unit:
            # A header may say which dollar "$" is.
            named = [unit for unit in [*labelled, *self._currencies] if unit.currencies]
            units: list[Unit | None] = [next((u for u in named if u.currencies < first.unit.currencies), first.unit)]
        elif of_column == [PERCENT] and not any(map(scales_in, cited.labels)):
            cited.readings = tuple(each._replace(unit=PERCENT) for each in cited.figure.readings)
            return
        else:
            money = [unit for unit in labelled + printed if unit.currencies]
            money = money or [unit for unit in row_units if unit and unit.currencies] or self._currencies
            units = [*money[:2], *(unit for unit in labelled + printed if not unit.currencies), None]
            has_money = any(unit.currencies for unit in labelled + printed) or bool(self._note)
            is_rate = _RATIO.search(f"{cited.row_label} {column} {self._section}") or self._says_percent
            is_unmarked = not has_money and not self._currencies
            cited.open_unit = first.number < 1000 if is_rate else first.number <= 100 and is_unmarked
            if _COUNTED.search(f"{cited.row_label} {column}") and not any(unit.currencies for unit in labelled):
                units.insert(0, units.pop())
        scales = self._scales(cited) if not first.scale else []
        cited.open_scale = not scales and not first.scale
        cited.readings = tuple(
            Quantity(each.number, each.scale or scale, unit)
            for each in cited.figure.readings
            for unit in units
            for scale in (scales if scales and (not unit or unit.dimension != "ratio") else [0])
        )

    def _units_in(self, label: str) -> list[Unit]:
        """Under "In millions of CHF", the label "Zone EUR" is only a name, while "Price (EUR)" gives a unit."""
        is_name = bool(currencies_in(self._note)) and not (_CURRENCY_AS_UNIT.search(label) or scales_in(label))
        return [unit for unit in units_in(label) if not (is_name and unit.currencies)]

    def _scales(self, cited: Cited) -> list[int]:
        """Return the scales that a cell may be in, the likeliest first, or none if the table does not say."""
        number, labels = cited.figure.readings[0].number, f"{cited.row_label} {' '.join(cited.labels)}"
        if of_row := scales_in(cited.row_label):
            return of_row[:1]
        has_cents = int(number.as_tuple().exponent) <= -2
        if has_cents and number < 1000 and _PER_ITEM.search(labels):
            return [0]
        note = next(filter(_is_note, cited.labels[::-1]), "")
        if not note and len(self._header_scales) > 1:
            return [*sorted(self._header_scales), 0]
        if not (scales := scales_in(note := note or self._note)):
            return []
        labels += f" {self._section}"
        if _ONLY_COUNTS.search(note) and not _COUNTED.search(labels):  # "(shares in thousands)"
            return []
        exceptions = {word[:5] for word in re.findall(r"[a-z]{3,}", note.lower().partition("except")[2])}
        named = exceptions - {"and", "are", "for", "the", "amoun", "data"}
        is_excepted = any(re.search(rf"\b{word}", labels.lower()) for word in named)  # "per" is not in "operating"
        may_be_unscaled = has_cents or is_excepted or _PER_ITEM.search(labels) or _UNSCALED.search(labels)
        if scales[1:] and "shares" in labels.lower() and "shares" in note.lower().partition("except")[2]:
            is_their_value = cited.figure.readings[0].unit or _VALUE.search(" ".join([cited.row_label, *cited.labels]))
            return scales[:1] if is_their_value else scales[1:]
        # A bare number may be what the note excepts, unless its column is printed as money.
        is_money = any(map(currencies_in, self._printed[cited.column : cited.column + 1])) and bool(exceptions)
        is_bare = cited.figure.readings[0].unit is None and not is_money
        others = scales[1:] if is_excepted or _COUNTED.search(labels) or is_bare else []
        return [scales[0], *others, *([0] if may_be_unscaled or not self._is_noted_here else [])]


def _years(labels: Sequence[str]) -> frozenset[int]:
    """Return the years of the lowest label that has any."""
    for label in reversed(labels):
        label = re.sub(r"\b(\d) (\d) (\d) (\d)\b", r"\1\2\3\4", label)
        if dates := [figure for figure in read_figures(label) if figure.years]:
            years = frozenset(year for date in dates for year in date.years)
            # A column such as "vs. 2021" holds the change in the year after.
            return years | {max(years) + 1} if is_base(label, dates[0]) else years
    return frozenset()
