"""Questions that compare the cells of a table, such as "In which year were sales highest?".

Code answers those that compare the years of one row. A search returns a row whole, but may return part of a column.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from depone.core.claims import Claim
from depone.evidence.figures.model import Cited, Quantity
from depone.evidence.figures.reading import read_figures
from depone.guided.cells import Cell, checked, tidy
from depone.guided.words import Question, terms, years

_COMPARES = re.compile(
    r"\b(?:(?P<up>(?:high|larg|great|bigg)e(?:r|st)|most|more|above)|(?:low|small|few)e(?:r|st)|least|less|below)\b"
    r"(?P<than>(?: than)? \W?\d.*)?",
    re.IGNORECASE,
)


class Comparison(NamedTuple):
    words: frozenset[str]
    direction: int
    """1 for the highest or for more than the limit, and -1 for the opposite."""
    limit: Quantity | None


def asks_which_year(question: Question) -> bool:
    return re.search(r"\b(?:which|what) (?:\w+ )?(?:years?|FY)\b", question.text, re.IGNORECASE) is not None


def find_comparison(question: Question, cell: Cell) -> Comparison | None:
    """Return the comparison that a question makes, unless its words are only part of the cell's labels."""
    for found in _COMPARES.finditer(question.text):
        if not terms(found[0].split()[0]) <= cell.labels:
            limits = [figure.readings[0] for figure in read_figures(found["than"] or "") if figure.kind == "quantity"]
            return Comparison(terms(found[0]), 1 if found["up"] else -1, next(iter(limits), None))
    return None


def compare_years(question: Question, comparison: Comparison, cells: Sequence[Cell]) -> Claim | None:
    """Return the years in which the best matching row meets the comparison, if there is no doubt of them."""
    dated = [cell for cell in cells if years(cell.column) and len(cell.years) == 1]
    row = [cell for cell in dated if cell.score(question) == dated[0].score(question)]
    row = [cell for cell in row if cell.citation == row[0].citation]
    figures = {cell: cited for cell in row if (cited := cell.quantity)}
    if not 1 < len(row) == len(figures) == len({cell.years for cell in row}):
        return None
    missing = question.required - comparison.words - row[0].known
    # Where costs stand in brackets, the larger cost is the lower number, so it is unclear which is meant.
    if len(missing) > 1 or row[0].is_barely_named(question) or all(cited.is_negative for cited in figures.values()):
        return None
    values = {cell: _value(cited, comparison.limit) * comparison.direction for cell, cited in figures.items()}
    if limit := comparison.limit:
        chosen = [cell for cell in row if values[cell] > float(limit.number.scaleb(limit.scale)) * comparison.direction]
    else:
        chosen = [cell for cell in row if values[cell] == max(values.values())]
    if not 0 < len(chosen) < len(row):
        return None
    text = " and ".join(f"{min(cell.years)} ({tidy(cell.row)}: {cell.value})" for cell in chosen)
    return checked(text.replace("(: ", "("), row[0].citation)


def _value(cited: Cited, limit: Quantity | None) -> float:
    """A limit with no scale, such as "below 500", is taken to be in the table's own."""
    reading = cited.readings[0]
    number = reading.number if limit and not limit.scale else reading.number.scaleb(reading.scale)
    return float(-number if cited.is_negative else number)
