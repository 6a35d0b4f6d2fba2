"""Judging each figure in a claim: it is supported, or wrong, or beyond what code can tell."""

import functools
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from depone.core.claims import Citation
from depone.evidence.faults import Fault
from depone.evidence.figures import columns, messages, periods, signs
from depone.evidence.figures.calculations import Results, results_of
from depone.evidence.figures.cited import offer_of
from depone.evidence.figures.compare import fit
from depone.evidence.figures.model import Cited, Figure, Quantity
from depone.evidence.figures.moments import judge_moment
from depone.evidence.figures.notes import scales_in, units_in
from depone.evidence.figures.numerals import Style, style_of
from depone.evidence.figures.reading import LOCATOR, read_figures

_MAX_RESULTS = 5
_WHAT_DIFFERS = {
    "scale": "has the wrong scale",
    "unit": "has another unit than in the source",
    "currency": "has the wrong currency",
}


@dataclass(frozen=True, slots=True)
class Grounds:
    """All that a claim's figures may rest on."""

    citations: Sequence[Citation]
    question: str = ""
    labels: Sequence[str] = ()
    """For a cell of a table, the labels of its row and its column."""
    calculations: Sequence[str] = ()
    counts: Collection[int] = ()
    years_read: Collection[int] | None = None
    """The claim's years that stand anywhere in what was read of the cited sources. None if that is not known."""
    may_assume_scale: bool = True
    """False if nothing that was read names a scale, so that any scale in the claim is the model's own."""


@dataclass(slots=True)
class Judgement:
    faults: list[Fault] = field(default_factory=list)
    unverified: list[str] = field(default_factory=list)
    calculations: list[str] = field(default_factory=list)
    has_figures: bool = False
    supporting: set[int] = field(default_factory=set)
    """The positions of the citations that its quantities come from."""


class _Option(NamedTuple):
    """A cited quantity that has a figure's value, and what else speaks for or against it."""

    cited: Cited
    faults: list[Fault]
    doubts: list[str]

    def rank(self, figure: Figure) -> tuple[int, int, bool, bool]:
        """The lowest is the best. A recorded calculation is better support than a conversion between units."""
        ours, theirs = figure.readings[0].unit, self.cited.readings[0].unit
        is_converted = bool(ours and theirs and ours.factor != theirs.factor)
        return len(self.faults), len(self.doubts), is_converted, not self.cited.quoted


def judge_figures(text: str, grounds: Grounds) -> Judgement:
    figures = claimed_figures(text, [citation.source for citation in grounds.citations])
    return _Judge(text, figures, grounds).run() if figures else Judgement()


def claimed_figures(text: str, sources: Sequence[str] = ()) -> list[Figure]:
    """Return the figures in a claim. The digits in a source's name, such as `2024-report.md`, are not among them."""
    for source in sources:
        text = text if source.isdigit() or not source else text.replace(source, " " * len(source))
    style = style_of(text)
    # A writer in German or French may copy "394,328" from an English source, so both readings are kept.
    figures = read_figures(text, Style(style.language, ",." if "," in style.decimal_marks else style.decimal_marks))
    for figure in figures:
        if figure.readings and figure.readings[0].scale and "," not in figure.text:
            # With a scale, the other reading of "6.230 million" would let an error of a thousand times through.
            figure.readings = tuple(each for each in figure.readings if each.number == figure.readings[0].number)
    return figures


class _Judge:
    def __init__(self, text: str, figures: list[Figure], grounds: Grounds) -> None:
        self._text, self._figures, self._grounds = text, figures, grounds
        self._labels = " ; ".join(grounds.labels)
        self._offer = offer_of(grounds.citations)
        self._asked = read_figures(grounds.question)
        self._amounts = [figure for figure in figures if figure.kind == "quantity" and not figure.optional]
        row_labels = {cited.row_label for cited in self._offer.quantities}
        self._years = periods.years_of_figures(periods.without_labels(text, row_labels), figures)
        self._judgement = Judgement()
        self._supports: dict[Figure, list[Cited]] = {}
        labelled = [{year for each in read_figures(label) for year in each.years} for label in grounds.labels]
        single = frozenset(year for years in labelled if len(years) == 1 for year in years)
        self._named_years = {year for figure in figures for year in figure.years}
        self._default_years = single if len(single) == 1 and not self._named_years else frozenset()
        for figure in self._amounts:
            self._apply_notes(figure)

    def run(self) -> Judgement:
        judgement = self._judgement
        for figure in self._figures:
            if figure.kind == "name" or (figure.name and self._is_known_name(figure)):
                self._judge_name(figure)
            elif figure.kind == "quantity":
                self._judge_quantity(figure)
            else:
                self._judge_moment(figure)
        if not any(fault.kind == "direction" for fault in judgement.faults):
            for start, end in signs.contradictions(self._text, self._amounts):
                true = "a fall" if start.direction > 0 else "a rise"
                message = f"From {start.text} to {end.text} is {true}, but the claim says the opposite."
                judgement.faults.append(Fault("direction", end.text, message))
            judgement.faults += self._reversed_changes()
        return judgement

    def _reversed_changes(self) -> Iterator[Fault]:
        """Find a change from one figure to another that the source has the other way round."""
        for pair in signs.pairs_in_one_clause(self._text, self._amounts) if not self._named_years else ():
            start, end = sorted(pair, key=lambda figure: figure.role)
            if (start.role, end.role) == ("from", "to") and end.direction and not self._judgement.faults:
                ways = list(itertools.product(self._supports.get(start, ()), self._supports.get(end, ())))
                if ways and all(signs.runs_backwards(*way) for way in ways):
                    later, earlier = map(messages.with_place, ways[0])
                    yield Fault("direction", end.text, f"The change went the other way: from {earlier} to {later}.")

    def _apply_notes(self, figure: Figure) -> None:
        """Give a figure the scale and the unit that its labels, the claim's own note or the question give it."""
        first = figure.readings[0]
        if first.unit and first.unit.dimension != "money":
            return
        of_labels = [] if first.scale else scales_in(self._labels)
        noted = [] if first.scale else of_labels + scales_in(self._text) + scales_in(self._grounds.question)
        units = [] if first.unit else [unit for label in self._grounds.labels for unit in units_in(label)]
        is_exempt = not of_labels or re.search(r"(?i)\bper\b|except|EPS|price|number|employees", self._labels)
        figure.readings = tuple(
            Quantity(each.number, scale, unit)
            for each in figure.readings
            for unit in (units if units else (each.unit,))
            for scale in ([0] if unit and unit.dimension == "ratio" else [*([each.scale] if is_exempt else []), *noted])
        ) + tuple(each for each in figure.readings if units and is_exempt and not all(u.currencies for u in units))

    def _is_known_name(self, figure: Figure) -> bool:
        others = [*self._offer.others, *self._asked]
        return any((other.name, other.text) == (figure.name, figure.text) for other in others)

    def _judge_name(self, figure: Figure) -> None:
        """A name is not a figure, so it is refused only if the source has the same name with another number."""
        known = f"{self._offer.text}\n{self._grounds.question}\n{self._labels}".lower()
        stem = re.sub(r"-[a-z]{3,}$", "", figure.text).lower()  # "M2" of "M2-powered"
        if LOCATOR.fullmatch(figure.name) or re.search(rf"(?<!\d){re.escape(stem)}(?!\.?\d)", known):
            return
        written = f"{figure.name} {figure.text}".strip()
        rivals = [other for other in self._offer.others if figure.name and other.name == figure.name]
        if rivals and not any(other.text.startswith(f"{figure.text}.") for other in rivals):
            true = f"{figure.name} {rivals[0].text}"
            message = f'"{written}" is not in the cited text, which has "{true}".'
            self._judgement.faults.append(Fault("figure", written, message, true))
        elif not re.fullmatch(r"[QH][1-4]|10-[KQ]s?", figure.text):
            self._doubt(written, "is taken for a name, and is not in the cited text")

    def _judge_moment(self, figure: Figure) -> None:
        labelled = [each for label in self._grounds.labels for each in read_figures(label)]
        fault, doubt = judge_moment(figure, self._offer, [*self._asked, *labelled], self._grounds.years_read)
        may_be_amount = figure.readings and not re.search(r"(?i)\b(?:in|since|until) $", self._text[: figure.start])
        if fault and may_be_amount and any(not option.faults for option in self._options(figure, calculated=True)):
            self._judge_quantity(figure)  # It only looks like a year, as in "2000 units".
            return
        self._judgement.has_figures = True
        self._judgement.faults += [fault] if fault else []
        if doubt:
            self._doubt(figure.text, doubt)

    def _judge_quantity(self, figure: Figure) -> None:
        judgement = self._judgement
        options = list(self._options(figure, calculated=False))
        # The first number of "20-21%" may match a plain 20 by chance, so calculations are tried for it as well.
        is_range = len({reading.unit for reading in figure.readings}) > 1
        if is_range or not any(option.rank(figure) < (0, 0, True) for option in options):
            options += self._options(figure, calculated=True)
        best = min(options, key=lambda option: option.rank(figure), default=None)
        if best and not best.faults:
            judgement.has_figures |= not figure.optional
            self._supports[figure] = [option.cited for option in options if not option.faults]
            equals = [option.cited for option in options if option.rank(figure)[:3] == best.rank(figure)[:3]]
            judgement.supporting.update(at for cited in equals if not figure.optional for at in cited.origins)
            # A rounded figure, such as one end of a range, may stand for several results.
            for cited in [each for each in equals if each.steps][:_MAX_RESULTS]:
                judgement.calculations += cited.steps
            for doubt in best.doubts:
                self._doubt(figure.text, doubt)
        elif figure.optional:
            if figure.readings[0].unit and figure.readings[0].unit.dimension == "ratio":
                self._doubt(figure.text, "is not a figure in the cited text")
        elif self._is_count(figure):
            judgement.has_figures = True
            if figure.readings[0].number not in self._grounds.counts and not figure.is_duration:
                self._doubt(figure.text, "is taken for a count of what is cited or listed")
        elif best:
            judgement.faults += best.faults
        elif any(not fit(figure, cited).mismatch for cited in self._asked_quantities):
            judgement.has_figures = True
            self._doubt(figure.text, "comes from the question, and not from the cited text")
        elif figure.name and not any(cited.is_cell for cited in self._offer.quantities if not figure.text.isdigit()):
            self._judge_name(figure)
        else:
            judgement.faults.append(self._unsupported(figure))

    def _doubt(self, text: str, doubt: str) -> None:
        self._judgement.unverified.append(f'"{text}" {doubt}.')

    @functools.cached_property
    def _asked_quantities(self) -> list[Cited]:
        return [Cited(figure, figure.readings) for figure in self._asked if figure.kind == "quantity"]

    @functools.cached_property
    def _bare_numbers(self) -> list[Cited]:
        """Years and the numbers in names. They support a bare number, as "INV-1234" supports "invoice 1234"."""
        return [Cited(other, other.readings, quoted=False) for other in self._offer.others if other.kind != "quantity"]

    @functools.cached_property
    def _matches(self) -> dict[Figure, list[Cited]]:
        offered = self._offer.quantities
        return {figure: [cited for cited in offered if not fit(figure, cited).mismatch] for figure in self._amounts}

    @functools.cached_property
    def _spans(self) -> set[int]:
        """The numbers of years that the cited or named years cover."""
        years = sorted(self._offer.years | self._named_years)[-20:]
        return {last - first + extra for first, last in itertools.combinations(years, 2) for extra in (0, 1)}

    @functools.cached_property
    def _results(self) -> Results:
        operands = [*self._offer.quantities, *self._asked_quantities, *self._bare_numbers]
        days = {moment.day for other in self._offer.others for moment in other.moments if moment.day}
        counts = {*self._grounds.counts, *self._offer.counts, *self._spans, *days}
        return results_of(self._grounds.calculations, operands, counts)

    def _is_count(self, figure: Figure) -> bool:
        number, scale, unit = figure.readings[0]
        if scale or figure.sign or (figure.direction and not unit) or number != number.to_integral_value():
            return False
        counts = {*self._grounds.counts, *self._offer.counts}
        if unit:
            return (unit.name == "year" and number in self._spans) or (unit.name == "quarter" and number in counts)
        listed = re.split(r"[,;]\s*(?:and |or )?|\s(?:and|or)\s", self._text[figure.end :].partition(":")[2])
        return number in counts or (len(listed) > 1 and number == len(listed))

    def _options(self, figure: Figure, *, calculated: bool) -> Iterator[_Option]:
        offered = list(self._offer.quantities)
        if not figure.noun or figure.kind == "year":
            offered += [cited for cited in self._bare_numbers if cited.readings[:1] == figure.readings[:1]]
        elif figure.readings[0].number > 1000:
            offered += [cited for cited in self._bare_numbers if cited.figure.kind == "year"]
        for cited in [*offered, *(self._results.founded if calculated else ())]:
            mismatch, doubt = fit(figure, cited, may_assume_scale=self._grounds.may_assume_scale)
            if not mismatch and (figure.kind != "year" or cited.readings[0].number // 1 == figure.readings[0].number):
                option = _Option(cited, [], [doubt] if doubt else [])
                self._check_sign(figure, option)
                self._check_place(figure, option)
                yield option

    def _check_sign(self, figure: Figure, option: _Option) -> None:
        cited = option.cited
        bases = [max(date.years) for date in self._figures if date.years and periods.is_base(self._text, date)]
        is_reversed = len(cited.years | self._named_years) > 1 and bases == [max(cited.years | self._named_years)]
        direction = signs.direction_agreement(figure, cited, self._named_years, is_reversed=is_reversed)
        sign = signs.sign_agreement(figure, f"{self._text} ; {self._labels}", cited)
        if signs.OPPOSITE in (direction, sign):
            true = messages.with_place(cited)
            if direction == signs.OPPOSITE:
                said, shown = ("a rise", "a fall") if figure.direction > 0 else ("a fall", "a rise")
                message = f'The claim gives "{figure.text}" as {said}, but the source shows {shown}: {true}.'
            else:
                is_negative = cited.figure.sign < 0 if cited.steps else cited.is_negative or cited.figure.polarity < 0
                advice = 'negative. Write a minus sign, or a word such as "loss"' if is_negative else "not negative"
                message = f'"{figure.text}" has the wrong sign. The source has {true}, which is {advice}.'
            kind = "direction" if direction == signs.OPPOSITE else "sign"
            option.faults.append(Fault(kind, figure.text, message, messages.in_full(cited)))  # type: ignore[arg-type]
        elif direction == signs.UNKNOWN:
            option.doubts.append("is given as a rise or a fall, which could not be confirmed")
        elif sign == signs.UNKNOWN:
            option.doubts.append("has another sign in the source, which may only mark a deduction")

    def _check_place(self, figure: Figure, option: _Option) -> None:
        cited, offered = option.cited, self._offer.quantities
        if cited.steps:
            return
        years = self._years.get(figure, self._default_years)
        # "The three months" names a period, and is not another amount that the claim gives.
        matches = {each: cells for each, cells in self._matches.items() if each is figure or not each.is_duration}
        rival = (
            columns.rival_by_year(years, cited, offered)
            or columns.rival_by_label(self._text, self._labels, figure, matches, cited, offered)
            or columns.rival_by_noun(self._text, figure, self._amounts, cited)
        )
        if rival:
            message = (
                f'"{figure.text}" belongs to something else: the source has {messages.with_place(cited)}. '
                f"For what the claim names, it has {messages.with_place(rival)}."
            )
            option.faults.append(Fault("column", figure.text, message, messages.in_full(rival)))
        elif figure.noun and cited.figure.noun and cited.figure.noun[:4] not in self._text:
            option.doubts.append(f"is a number of {cited.figure.noun} in the source")

    def _unsupported(self, figure: Figure) -> Fault:
        number = figure.readings[0].number
        text, offered = figure.text, [*self._offer.quantities, *self._results.founded]
        for kind, difference in _WHAT_DIFFERS.items():
            for cited in sorted(offered, key=lambda cited: not cited.quoted):
                mismatch = fit(figure, cited, may_assume_scale=self._grounds.may_assume_scale).mismatch
                if mismatch == kind and not cited.figure.optional:
                    message = f'"{text}" {difference}. The source has {messages.with_place(cited)}.'
                    return Fault(mismatch, text, message, messages.in_full(cited))
        message = f'"{text}" is unfounded: the number {number:f} is not in its quotes, nor calculated from them.'
        for result, operand in self._results.unfounded:
            if fit(figure, result).mismatch != "figure":
                advice = f"The calculation {result.steps[-1]} uses {operand}. Cite the passage that states it too."
                return Fault("figure", text, f"{message} {advice}")
        if working := messages.working_for(figure, self._offer.quantities):
            return Fault("figure", text, f"{message} If it is {working}, run that in the calculator, or leave it out.")
        closest = messages.nearest(figure, offered)
        hint = f" The nearest figure there is {messages.with_place(closest)}." if closest else ""
        message += f"{hint} Correct it, cite the passage that states it, or leave it out."
        return Fault("figure", text, message, messages.in_full(closest) if closest else "")
