"""Whether a claim gives a figure the sign and the direction that its source does."""

import itertools
import re
from collections.abc import Iterator
from decimal import Decimal

from depone.evidence.figures import wording
from depone.evidence.figures.model import Cited, Figure

_CHANGE = re.compile(r"(?i)change|varia|\bvar\b|\bvs\b|\by/?o?/?y\b|growth|increase|decrease|movement|veränderung|[Δ±]")
_SIGNED_BY_NATURE = re.compile(
    r"(?i)\b(?:income|profit|earnings|gains?|margin|change|growth|return|EBIT\w*|EPS|equity|net cash|cash flows?"
    r"|rate)\b"
)
_DEDUCTION = re.compile(r"(?i)\b(?:less|tax(?:es)?|interest|deferred|non-?controlling|unearned)\b")
_SIZE_ONLY = re.compile(
    r"(?i)differ|\bgap\b|\bapart\b|(?:changed|moved|varied|swung) by|\bswing\b|absolute|unterschied|écart"
)
_OTHER_CLAUSE = re.compile(
    r"(?i)[;:—]|\.\s|,\s(?!\d{4}|(?:\w+ ){0,2}(?:from|to)\s*$)|\b(?:and|but|while|whereas|as(?! of| at)|with|und|et)\b"
)

OPPOSITE, UNKNOWN, SAME = -1, 0, 1


def sign_agreement(figure: Figure, text: str, cited: Cited) -> int:
    """Compare a figure's sign with the source's. `text` is the claim with its labels."""
    source = cited.figure
    if not source.readings[0].number:
        return SAME
    label = f"{cited.row_label} {' '.join(cited.labels)}"
    if cited.steps:
        return _calculated_sign(figure, text, cited)
    is_negative = source.sign < 0 or (source.bracketed and cited.is_cell) or source.polarity < 0
    if not is_negative:
        if source.bracketed:  # In a sentence, brackets may hold a negative amount or only an aside.
            return SAME if figure.polarity <= 0 or not source.text.endswith(")") or source.text[0] == "(" else OPPOSITE
        polarity = source.polarity or (wording.polarity_of_label(cited.row_label) if cited.is_cell else 0)
        if figure.sign < 0 or (figure.bracketed and figure.text[0] != "("):
            is_fall = source.direction < 0 and source.role == "by"
            return SAME if is_fall or polarity < 0 else UNKNOWN if _may_be_deduction(cited) else OPPOSITE
        return OPPOSITE if figure.polarity * polarity < 0 else SAME
    if figure.sign < 0 or figure.bracketed or figure.polarity < 0:
        return SAME
    if cited.is_cell and wording.uses_bracketed_word(text, label):
        return SAME
    is_deduction = source.bracketed and (_DEDUCTION.search(label) or wording.polarity_of_label(label) < 0)
    if figure.sign > 0 or (figure.polarity > 0 and not is_deduction and _has_own_sign(cited)):
        return OPPOSITE
    if wording.sounds_negative(text) or (figure.direction and figure.role == "by"):
        return SAME if figure.direction <= 0 else UNKNOWN
    if source.sign < 0 and not cited.is_cell:
        return OPPOSITE
    return OPPOSITE if _has_own_sign(cited) and not (is_deduction and _all_negative(cited)) else UNKNOWN


def _may_be_deduction(cited: Cited) -> bool:
    """Whether a positive figure is one that a writer may show with a minus sign, such as a cost in a sum."""
    if not cited.is_cell:
        return False
    words = r"(?i)\b(?:less|used|decrease|reduction|outflows?|repayments?|payments?|forfeited|cancell?ed)\b"
    return re.search(words, re.sub(r"\(.*?\)", "", cited.row_label)) is not None


def _all_negative(cited: Cited) -> bool:
    amounts = [other for other in cited.neighbours if other.years != cited.years and not _is_change(other)]
    amounts = [other for other in amounts if other.figure.readings[0].number]
    return all(other.is_negative for other in amounts)


def _has_own_sign(cited: Cited) -> bool:
    """Whether a cell's sign is part of its meaning. Accounts also put brackets around amounts that they subtract."""
    is_plain_number = cited.figure.sign < 0 and not cited.years and not cited.readings[0].scale
    if not cited.is_cell or is_plain_number or not _all_negative(cited) or _is_change(cited):
        return True
    label = f"{cited.row_label} {' '.join(cited.labels[-1:])}"
    return _SIGNED_BY_NATURE.search(label) is not None or cited.figure.text.endswith(("%", "%)"))


def _calculated_sign(figure: Figure, text: str, cited: Cited) -> int:
    """A difference may be worked out either way round, so the years of its operands count for more than its sign."""
    claimed = -1 if figure.bracketed and figure.text[0] != "(" else figure.sign
    result = cited.figure.sign or 1
    if figure.direction and figure.role == "by" and not figure.sign:
        return SAME
    if claimed:
        return SAME if claimed in (result, cited.trend) else UNKNOWN if cited.figure.bracketed else OPPOSITE
    if result > 0 or wording.sounds_negative(text) or _SIZE_ONLY.search(text):
        return SAME
    return UNKNOWN if cited.figure.bracketed or cited.trend > 0 else OPPOSITE


def direction_agreement(figure: Figure, cited: Cited, years: set[int], *, is_reversed: bool) -> int:
    """Compare a rise or a fall with the source's.

    `years` are those that the claim names, and `is_reversed` says that it compares an earlier year with a later one.
    """
    if not figure.direction or figure.sign:
        return SAME
    source = cited.figure
    if figure.role == "by":
        true = direction_of(cited)
        if true and true != figure.direction and _row_shows(cited, figure.direction):
            return SAME
    elif source.direction and source.role == figure.role:
        true = source.direction
    else:
        true = _trend_to(cited, years) if figure.role == "to" else 0
        if not true:
            return SAME
    if true == figure.direction and not is_reversed:
        return SAME
    return UNKNOWN if not true or is_reversed else OPPOSITE


def direction_of(cited: Cited) -> int:
    """Return 1 if a cited figure is the size of a rise, -1 if it is that of a fall, and 0 if that is unknown."""
    source = cited.figure
    sign = -1 if cited.is_negative else 1
    if cited.steps:
        return cited.trend or (-1 if source.sign < 0 and not source.bracketed else 0)
    if source.direction and source.role == "by":
        return source.direction
    if not cited.is_cell:
        return source.sign
    if not source.readings[0].number:
        return 0
    for label in (" ".join(cited.labels), cited.row_label):
        said, has_both = wording.directions_in(label), len(wording.directions_in(re.sub("[()]", " ", label))) > 1
        if len(said) == 1 and has_both:  # "Increase (decrease)"
            return said.pop() * sign
        if said == {-1} or (said == {1} and sign > 0):
            return said.pop()
    is_percent = any(each.unit and each.unit.dimension == "ratio" for each in source.readings)
    return sign if _is_change(cited) or (is_percent and _CHANGE.search(cited.row_label)) else source.sign * is_percent


def _is_change(cited: Cited) -> bool:
    return _CHANGE.search(" ".join(cited.labels)) is not None


def _row_shows(change: Cited, direction: int) -> bool:
    """Whether two amounts in the row move that way by that much. Some tables print a rise in costs as negative."""
    size = change.figure.readings[0].number
    dated = [other for other in change.neighbours if len(other.years) == 1 and not _is_change(other)]
    for earlier, later in itertools.permutations(dated, 2):
        before, after = earlier.figure.readings[0].number, later.figure.readings[0].number
        if min(earlier.years) < min(later.years) and before and (after - before) * direction > 0:
            moves = (abs(after - before), abs(after - before) / before * 100)
            if any(abs(move - size) <= max(size / 50, Decimal("0.5")) for move in moves):
                return True
    return False


def _trend_to(cited: Cited, years: set[int]) -> int:
    """Return which way a cell moved since the year before and since each earlier one in `years`, if they agree."""
    if not cited.is_cell or len(cited.years) != 1 or _is_change(cited):
        return 0
    (year,) = cited.years
    bases = {other for other in years if other < year} | {year - 1}
    earlier = [other for other in cited.neighbours if other.years and other.years <= bases and _alike(cited, other)]
    is_one_series = sum(other.years == cited.years and _alike(cited, other) for other in cited.neighbours) == 1
    trends = {trend(other, cited) for other in earlier}
    return trends.pop() if len(trends) == 1 and is_one_series else 0


def _alike(one: Cited, other: Cited) -> bool:
    def words(cited: Cited) -> list[str]:
        return re.findall(r"(?i)q\d|%|[^\W\d]{3,}", cited.labels[-1] if cited.labels else "")

    return not _is_change(other) and (words(one) == words(other) or len(one.neighbours) <= 3)


def trend(earlier: Cited, later: Cited) -> int:
    """Return which way a figure moved. Between two negative amounts it is unknown, since a loss that grows falls."""
    if earlier.is_negative and later.is_negative:
        return 0
    before, after = (each.readings[0].value * (-1 if each.is_negative else 1) for each in (earlier, later))
    return (after > before) - (after < before)


def runs_backwards(start: Cited, end: Cited) -> bool:
    """Whether a source has the two ends of a change the other way round: the start is the later of them."""
    if start not in end.neighbours or start is end:
        return False
    if len(start.years) == len(end.years) == 1:
        return min(start.years) > min(end.years)
    return end.figure.role == "from" and start.figure.role != "from" and len(end.neighbours) <= 3


def pairs_in_one_clause(text: str, amounts: list[Figure]) -> Iterator[tuple[Figure, Figure]]:
    """Yield the neighbouring figures that may be the two ends of one change. No figure is an end of two changes."""
    taken = None
    for first, second in itertools.pairwise(amounts):
        if first is not taken and not _OTHER_CLAUSE.search(text[first.end : second.start]):
            taken = second if {first.role, second.role} == {"from", "to"} else None
            yield first, second


def contradictions(text: str, amounts: list[Figure]) -> Iterator[tuple[Figure, Figure]]:
    """Yield each start and end of which a claim says that it rose to less than it started from, or fell to more."""
    for first, second in pairs_in_one_clause(text, amounts):
        start, end = (first, second) if first.role == "from" else (second, first)
        before, after = start.readings[0], end.readings[0]
        is_pair = sum(each.readings[0].unit == before.unit for each in amounts) == 2
        is_move = end.role == "to" and end.direction == start.direction
        is_compared = end is first and not end.role and is_pair  # "It was 5, up from 4."
        is_signed = any(each.sign or each.bracketed or each.polarity < 0 for each in (start, end))
        is_alike = before.unit == after.unit and bool(before.scale) == bool(after.scale) and not is_signed
        may_be_rank = not (before.unit or before.scale or end.noun) and start.text.isdigit() and before.number < 100
        is_reversed = (after.value - before.value) * start.direction < 0
        if start.role == "from" and (is_move or is_compared) and is_alike and is_reversed and not may_be_rank:
            yield start, end
