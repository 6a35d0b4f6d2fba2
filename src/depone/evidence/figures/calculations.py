"""The results of recorded calculations, as quantities that can support a claim.

A calculation counts only if its operands are accounted for. Otherwise a model could launder any number by asking the
calculator for it. The operands' scales and units are carried through the arithmetic, so that the difference of two
figures in millions is in millions, and their quotient is a plain ratio.
"""

import ast
import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation

from depone.evidence.figures.compare import rounds_to
from depone.evidence.figures.model import PERCENT, POINTS, Cited, Figure, Quantity, Unit
from depone.evidence.figures.signs import trend

COUNT_PREFIX = "count of "
"""Starts a count that a source made itself, which has no operands to account for."""

CONSTANTS = frozenset(map(Decimal, (0, 1, 2, 4, 7, 12, 24, 52, 60, 100, 365, 1000, 1024, 3600, 10**4, 10**6, 10**9)))
"""Percentages, halves and changes of unit need these, and no source would state them."""
_MAX_SCALES = 8


@dataclass(frozen=True, slots=True)
class _Term:
    """What is known of the value of part of an expression."""

    scales: frozenset[int] = frozenset({0})
    """The true value is the number times ten to one of these powers."""
    units: frozenset[Unit | None] = frozenset({None})
    open_scale: bool = False
    constant: Decimal | None = None
    """Its value, if it is a constant and nothing else."""
    sources: tuple[Cited, ...] = ()
    steps: tuple[str, ...] = ()
    trend: int = 0
    has_negative: bool = False


class _UnfoundedError(Exception):
    """Carries an operand that is neither cited, nor calculated, nor a constant."""


@dataclass(slots=True)
class Results:
    founded: list[Cited]
    unfounded: list[tuple[Cited, str]]
    """Each with the operand that is not accounted for."""


def results_of(calculations: Iterable[str], operands: Sequence[Cited], counts: Collection[int]) -> Results:
    """Work through the calculations in order. `counts` are whole numbers that they may use besides the constants."""
    results = Results([], [])
    for calculation in calculations:
        expression, _, written = calculation.rpartition("=")
        try:
            value = Decimal(written)
        except InvalidOperation:
            continue
        if not value.is_finite():
            continue
        try:
            term = _Term()
            if not expression.startswith(COUNT_PREFIX):
                text = expression.strip()
                term = _Evaluator(text, [*operands, *results.founded], counts).term(ast.parse(text, mode="eval").body)
                if not term.sources:
                    raise _UnfoundedError(text)
            results.founded.append(_result(value, term, calculation))
        except _UnfoundedError as error:
            results.unfounded.append((_result(value, _Term(open_scale=True), calculation), str(error)))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
    return results


def _result(value: Decimal, term: _Term, calculation: str) -> Cited:
    number = abs(value)
    figure = Figure(f"{value:,f}", 0, 0, readings=(Quantity(number),), sign=-1 if value < 0 else 0)
    figure.bracketed = term.has_negative
    readings = []
    for scale, unit in itertools.product(sorted(term.scales, key=abs), sorted(term.units, key=lambda unit: not unit)):
        power = scale - unit.factor.adjusted() if unit and unit.dimension == "ratio" else scale
        readings.append(Quantity(number, power, unit))
    is_ratio_open = all(source.open_unit for source in term.sources) and term.open_scale
    steps = tuple(dict.fromkeys([*term.steps, calculation]))
    cited = Cited(figure, tuple(readings), term.open_scale, is_ratio_open, steps=steps, trend=term.trend)
    cited.years = frozenset(year for source in term.sources for year in source.years)
    cited.origins = frozenset(origin for source in term.sources for origin in source.origins)
    return cited


class _Evaluator:
    def __init__(self, text: str, operands: Sequence[Cited], counts: Collection[int]) -> None:
        self._text, self._operands, self._counts = text, operands, counts

    def term(self, node: ast.expr, allowed: int | None = None) -> _Term:
        match node:
            case ast.Constant():
                return self._operand(self._text[node.col_offset : node.end_col_offset], allowed)
            case ast.UnaryOp(operand=operand):
                return self.term(operand)
            case ast.BinOp(left, ast.Add() | ast.Sub() as operator, right):
                one, other = self.term(left), self.term(right)
                total = _sum([one, other])
                if isinstance(operator, ast.Add):
                    return total
                units = frozenset(POINTS if unit == PERCENT else unit for unit in total.units) | total.units
                return replace(total, units=units, trend=one.trend if other.constant else _trend(one, other))
            case ast.BinOp(left, ast.Mult(), right):
                return _product(self.term(left), self.term(right), 1)
            case ast.BinOp(left, ast.Div() | ast.FloorDiv(), right):
                return _product(self.term(left), self.term(right, allowed=_count_of_terms(left)), -1)
            case ast.BinOp(left, _, right):
                one, other = self.term(left), self.term(right)
                return replace(_joined([one, other]), open_scale=one.scales != {0}, trend=one.trend)
            case ast.Call(func=ast.Name(id="round"), args=[value, *_]):
                return self.term(value)
            case ast.Call(func=ast.Name(id=name), args=arguments) if arguments:
                listed = arguments[0].elts if isinstance(arguments[0], ast.List) else arguments
                terms = [self.term(argument) for argument in listed]
                if name in ("sqrt", "exp", "ln"):
                    return replace(_joined(terms), open_scale=True)
                return terms[0] if len(terms) == 1 else _sum(terms)
        raise ValueError

    def _operand(self, written: str, allowed: int | None) -> _Term:
        try:
            number = Decimal(written)
        except InvalidOperation:
            raise ValueError from None
        is_constant = number in CONSTANTS or number == allowed or number in self._counts
        found = [(cited, *fit) for cited in self._operands for fit in _ways_to_read(number, cited)]
        exact = [each for each in found if each[3]]
        found = exact if exact or is_constant else found
        if not found and not is_constant:
            raise _UnfoundedError(written)
        sources = tuple(dict.fromkeys(cited for cited, *_ in found))
        if is_constant and (not found or number == allowed):
            return _Term(constant=number)
        return _Term(
            scales=frozenset(scale for _, scale, _, _ in found),
            units=frozenset(unit for _, _, unit, _ in found),
            open_scale=any(cited.open_scale for cited in sources),
            constant=number if written in ("1", "2", "100", "1000") else None,
            sources=sources,
            steps=min((cited.steps for cited in sources), key=len),
            trend=sources[0].trend,
            has_negative=any(cited.figure.bracketed if cited.steps else cited.is_negative for cited in sources),
        )


def _ways_to_read(number: Decimal, cited: Cited) -> Iterable[tuple[int, Unit | None, bool]]:
    """Yield the scale, the unit and the exactness of each way in which an operand can be a cited quantity."""
    for reading in cited.readings:
        is_ratio = reading.unit is not None and reading.unit.dimension == "ratio"
        scale = reading.scale + (reading.unit.factor.adjusted() if is_ratio and reading.unit else 0)
        is_precise = len(number.normalize().as_tuple().digits) > 2
        for shift in (0, -scale) if is_ratio else (0, 3, -3, 6, -6, 9, -9, *([2, -2] if cited.steps else [])):
            value = reading.number.scaleb(-shift)
            if shift and not is_precise and shift != -scale and not (reading.scale and value == number):
                continue
            if value == number or ((is_precise or cited.steps) and rounds_to(value, number)):
                yield scale + shift, reading.unit, value == number and not shift


def _count_of_terms(node: ast.expr) -> int:
    """Return how many values an expression adds up, which is what an average divides by."""
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _count_of_terms(left) + 1 if not isinstance(right, ast.BinOp) else _count_of_sums(node)
        case ast.Call(func=ast.Name(id="sum"), args=[ast.List(elts=values)] | values):
            return len(values)
    return 1


def _count_of_sums(node: ast.expr) -> int:
    """Count the terms of a sum whose terms may be differences or products in brackets."""
    return _count_of_sums(node.left) + 1 if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) else 1


def _joined(terms: Sequence[_Term]) -> _Term:
    return _Term(
        sources=tuple(dict.fromkeys(source for term in terms for source in term.sources)),
        steps=tuple(step for term in terms for step in term.steps),
        has_negative=any(term.has_negative for term in terms),
    )


def _sum(terms: Sequence[_Term]) -> _Term:
    measured = [term for term in terms if term.constant is None] or terms
    scales, units = [term.scales for term in measured], [term.units for term in measured]
    return replace(
        _joined(terms),
        scales=frozenset.intersection(*scales) or frozenset.union(*scales),
        units=frozenset.union(*units),
        open_scale=any(term.open_scale for term in measured),
    )


def _product(one: _Term, other: _Term, power: int) -> _Term:
    """Multiply if `power` is 1, and divide if it is -1."""
    joined = _joined([one, other])
    if one.constant is not None and other.constant is None and power > 0:
        one, other = other, one
    if other.constant is not None:
        is_power_of_ten = other.constant >= 100 and other.constant.normalize().as_tuple().digits == (1,)
        scales = one.scales
        if is_power_of_ten:  # a change of scale, unless the source has that number too
            scales = frozenset(scale - power * other.constant.adjusted() for scale in one.scales)
            is_amount = any(unit and unit.dimension != "ratio" for unit in one.units)
            scales |= one.scales if other.sources or (is_amount and other.constant == 100) else frozenset()
        # A constant may convert a unit, as 60 does, but never a currency or a percentage.
        kept = frozenset(unit if unit and unit.dimension in ("money", "ratio") else None for unit in one.units)
        if is_power_of_ten and kept != one.units:
            scales |= one.scales
        return replace(joined, scales=scales, units=kept, open_scale=one.open_scale, trend=one.trend)
    scales = frozenset(ours + power * theirs for ours in one.scales for theirs in other.scales)
    money = frozenset(unit for unit in one.units | other.units if unit and unit.currencies)
    is_ratio = power < 0 and bool(one.units & other.units and one.scales & other.scales)
    is_same_series = is_ratio and any(ours in theirs.neighbours for ours in one.sources for theirs in other.sources)
    if is_same_series or (is_ratio and one.scales == other.scales and len(scales) > 3):
        scales = frozenset({0})
    return replace(
        joined,
        scales=frozenset(sorted(scales, key=abs)[:_MAX_SCALES]),
        units=frozenset({None}) if is_ratio else money | {None},
        open_scale=(one.open_scale or other.open_scale) and not (is_ratio and one.open_scale == other.open_scale),
        trend=one.trend or (_trend(one, other) if power < 0 else 0),
    )


def _trend(one: _Term, other: _Term) -> int:
    """Return which way a figure moved, if the two terms are that figure at two times."""
    if any(len({source.figure.readings[0].number for source in term.sources}) != 1 for term in (one, other)):
        return 0
    trends = set()
    for first, second in itertools.product(one.sources, other.sources):
        if first.steps or second.steps:
            return 0
        if len(first.years) == len(second.years) == 1 and first.years != second.years:
            trends.add(trend(*sorted([first, second], key=lambda cited: min(cited.years))))
        elif {first.figure.role, second.figure.role} == {"from", "to"}:
            trends.add(trend(*sorted([first, second], key=lambda cited: cited.figure.role)))
    return trends.pop() if len(trends) == 1 else 0
