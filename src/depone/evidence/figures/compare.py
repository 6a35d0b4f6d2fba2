"""Whether one cited quantity has the value, the scale and the unit of a claim's figure."""

from decimal import Decimal
from typing import Literal, NamedTuple

from depone.evidence.figures.model import PERCENT, POINTS, Cited, Figure, Quantity

_ASSUMED_SCALES = (3, 6, 9)
_LARGEST_ASSUMED = Decimal("5e12")
"""A table's unknown scale is not assumed to make an amount larger than this."""
_HEDGE = Decimal("0.12")
_CONVERSION = Decimal("0.05")

Mismatch = Literal["figure", "scale", "unit", "currency"]


class Fit(NamedTuple):
    mismatch: Mismatch | None = None
    """"figure" if the two are different numbers, and otherwise what keeps the same number from fitting."""
    doubt: str = ""
    """What had to be assumed for it to fit."""


def fit(figure: Figure, cited: Cited, *, may_assume_scale: bool = True) -> Fit:
    """Return the best fit between any reading of the figure and any reading of the cited quantity."""
    fits = []
    has_money = any(_dimension(each) == "money" for each in cited.readings)
    # "5 pounds" is not a weight beside an amount of money.
    for claimed in [each for each in figure.readings if has_money and _dimension(each) == "money"] or figure.readings:
        alike = [each for each in cited.readings if _dimension(each) == _dimension(claimed)]
        # If the source names a currency, a reading without one must not let another currency through.
        for stated in alike if alike and _dimension(claimed) == "money" else cited.readings:
            fits.append(_fit(figure, claimed, cited, stated, may_assume_scale))
    if figure.per and cited.figure.per and figure.per != cited.figure.per:
        fits = [each if each.mismatch else Fit("unit") for each in fits]
    order = (None, "currency", "scale", "unit", "figure")
    return min(fits, key=lambda each: (order.index(each.mismatch), bool(each.doubt)), default=Fit("figure"))


def _dimension(quantity: Quantity) -> str:
    return quantity.unit.dimension if quantity.unit else ""


def _fit(figure: Figure, claimed: Quantity, cited: Cited, stated: Quantity, may_assume_scale: bool) -> Fit:
    if _dimension(claimed) != _dimension(stated):
        return _fit_across_dimensions(figure, claimed, cited, stated, may_assume_scale)
    if not claimed.unit or not stated.unit:
        return _fit_value(figure, claimed, cited, stated, may_assume_scale)
    names = {claimed.unit.name, stated.unit.name}
    if names == {"celsius", "fahrenheit"}:
        degrees = -stated.number if cited.figure.sign < 0 else stated.number
        converted = (degrees - 32) / Decimal("1.8") if claimed.unit.name == "celsius" else degrees * Decimal("1.8") + 32
        fits = rounds_to(abs(converted), claimed.number, figure.bound)
        return Fit() if fits else Fit("unit" if claimed.number == stated.number else "figure")
    result = _fit_value(figure, claimed, cited, stated, may_assume_scale)
    ours, theirs = claimed.unit.currencies, stated.unit.currencies
    if ours and theirs and not ours & theirs:
        return result if result.mismatch == "figure" else Fit("currency")
    if claimed.unit.factor != stated.unit.factor:
        if result.mismatch:
            return Fit("unit") if result.mismatch == "scale" or claimed.number == stated.number else result
        is_coarse = abs(stated.value - claimed.value) > stated.value * _CONVERSION and not figure.bound
        return Fit("figure") if is_coarse and _dimension(claimed) == "duration" else result
    if not result.mismatch and {claimed.unit, stated.unit} == {PERCENT, POINTS}:
        # Tables print a change in points as "%", and a difference of percentages is often called a percentage.
        if (claimed.unit == PERCENT and not cited.steps) or not (cited.is_cell or cited.steps):
            return Fit("unit")
        return Fit(doubt="may be in percent or in percentage points")
    return result


def _fit_across_dimensions(
    figure: Figure, claimed: Quantity, cited: Cited, stated: Quantity, may_assume_scale: bool
) -> Fit:
    as_written = _fit_value(figure, claimed._replace(unit=None), cited, stated._replace(unit=None), may_assume_scale)
    refused = Fit("figure" if as_written.mismatch else "unit")
    if not claimed.unit:
        if (
            _dimension(stated) == "ratio"
            and not claimed.scale
            and rounds_to(stated.value, claimed.number, figure.bound)
        ):
            return Fit() if claimed.number and not figure.noun and figure.bound in ("", "about") else refused
        return refused if figure.noun and stated.unit and stated.unit.name not in figure.noun else as_written
    if stated.unit:
        return refused
    if _dimension(claimed) == "ratio":
        is_fraction = stated.number != stated.number.to_integral_value() or cited.steps
        if (
            is_fraction
            and not cited.figure.noun
            and rounds_to(stated.value / claimed.size, claimed.number, figure.bound)
        ):
            return Fit()
        if cited.open_unit and rounds_to(stated.number, claimed.number, figure.bound):
            return Fit(doubt="is not marked as a percentage in the source")
        return refused
    if cited.figure.noun or cited.figure.optional or (cited.figure.kind != "quantity" and not cited.is_cell):
        return refused
    if _dimension(claimed) == "money" and claimed.unit.factor != 1 and as_written.mismatch:
        return _fit_value(figure, claimed, cited, stated, may_assume_scale)
    if as_written.mismatch or as_written.doubt or cited.steps:
        return as_written
    return Fit(doubt=f"has no {'currency' if _dimension(claimed) == 'money' else 'unit'} in the source")


def _fit_value(figure: Figure, claimed: Quantity, cited: Cited, stated: Quantity, may_assume_scale: bool) -> Fit:
    def fits(power: int = 0) -> bool:
        return rounds_to(stated.value.scaleb(power) / claimed.size, claimed.number, figure.bound)

    if fits():
        return Fit()
    is_open = cited.open_scale and may_assume_scale and (claimed.scale or claimed.number >= 1000)
    if is_open and any(fits(power) and stated.value.scaleb(power) < _LARGEST_ASSUMED for power in _ASSUMED_SCALES):
        return Fit(doubt="has a scale that the cited table does not give")
    is_from_note = stated.scale and (cited.steps or not cited.figure.readings[0].scale)
    if is_from_note and not claimed.scale and not claimed.unit and fits(-stated.scale):
        return Fit(doubt="leaves out the scale that the source gives it")
    is_exact = not cited.steps and claimed.number == stated.number
    has_digits = len(claimed.number.normalize().as_tuple().digits) > 1
    if is_exact or (has_digits and any(fits(power) for power in (-9, -6, -3, -2, -1, 1, 2, 3, 6, 9))):
        return Fit("scale")
    if figure.bound in ("over", "under", "either") and claimed.number and _dimension(claimed) == _dimension(stated):
        ratio = stated.value / claimed.value
        if (figure.bound != "under" and 1 < ratio < 10) or (figure.bound != "over" and Decimal("0.1") < ratio < 1):
            return Fit(doubt="is only a loose bound on the source's figure")
    return Fit("figure")


def rounds_to(value: Decimal, written: Decimal, bound: str = "") -> bool:
    """Whether a writer who knows a value may give it as `written`, after a word such as "about" or "over"."""
    if not written:
        return not value or (not bound and abs(value) * 2 < _step(written) < 1)
    gap, step = value - written, _step(written)
    significant = written.normalize().as_tuple() if step >= 1 else written.as_tuple()
    coarse = Decimal(1).scaleb(int(significant.exponent))
    if not bound:
        # Zeros may stand for digits that were rounded away, as in "21,000,000", but not in "20" or "120".
        is_round = len(significant.digits) > 1 and coarse >= 100
        return abs(gap) * 2 <= (coarse if is_round else step)
    near = max(step / 2, min(coarse * (Decimal("2.5") if significant.digits[-1] == 5 else 1), written * _HEDGE))
    far = max(step, min(coarse * 5, written / 2))
    zero = Decimal(0)
    ranges = {"over": (zero, far), "under": (-far, zero), "nearly": (-near, step / 2), "either": (-far, far)}
    low, high = ranges.get(bound, (-near, near))
    return low <= gap <= high and (abs(gap) != step or bound != "about" or step < coarse)


def _step(written: Decimal) -> Decimal:
    return Decimal(1).scaleb(int(written.as_tuple().exponent))
