"""How a cited figure is put to the model that must correct a claim."""

import itertools
import math
from collections.abc import Sequence
from decimal import Decimal

from depone.core.encoding import shorten
from depone.evidence.figures.compare import rounds_to
from depone.evidence.figures.model import Cited, Figure

_SCALE_NAMES = {3: "thousand", 6: "million", 9: "billion", 12: "trillion"}
_MAX_PAIRED = 12


def in_full(cited: Cited) -> str:
    """Write a figure with the scale and the unit that its table or its operands give it."""
    figure, reading = cited.figure, cited.readings[0]
    if not cited.steps and (reading == figure.readings[0] or not cited.is_cell):
        return " ".join(figure.text.split())
    number, unit = reading.number, reading.unit
    is_percentage = bool(cited.steps) and reading.scale < 0  # It is shown as the calculator gave it.
    if reading.scale and reading.scale not in _SCALE_NAMES and not is_percentage:
        number = number.scaleb(reading.scale)
    if cited.steps:
        number = round(number, max(2, 3 - number.adjusted())).normalize() if number.adjusted() < 20 else number
    name = unit.name if unit else ""
    sign = "-" if figure.sign < 0 or (figure.bracketed and not cited.steps) else ""
    text = " ".join(filter(None, [f"{number:,f}", _SCALE_NAMES.get(reading.scale)]))
    return sign + {"$": f"${text}", "percent": f"{text}%", "": text}.get(name, f"{text} {name}")


def with_place(cited: Cited) -> str:
    if cited.steps:
        return f"{in_full(cited)} (from {shorten(cited.steps[-1].rpartition(' =')[0], 80)})"
    labels = [cited.row_label, " ".join(dict.fromkeys(filter(None, cited.labels)))]
    place = ", ".join(shorten(label, 60) for label in labels if label) or ", ".join(map(str, sorted(cited.years)))
    counted = f" {cited.figure.noun}" if cited.figure.noun else ""
    counted += f" per {cited.figure.per.name}" if cited.figure.per else ""
    return in_full(cited) + counted + (f" ({place})" if place else "")


def nearest(figure: Figure, offered: Sequence[Cited]) -> Cited | None:
    """Return the cited quantity that a figure was most likely meant to be: of its kind, and close to it in size."""
    claimed = figure.readings[0]

    def distance(cited: Cited) -> tuple[bool, float]:
        stated = cited.readings[0]
        differs = (claimed.unit and claimed.unit.dimension) != (stated.unit and stated.unit.dimension)
        pairs = [(claimed.value, stated.value), (claimed.number, stated.number)]
        return differs, min(abs(math.log((float(ours) + 1e-9) / (float(theirs) + 1e-9))) for ours, theirs in pairs)

    return min((cited for cited in offered if not cited.figure.optional), key=distance, default=None)


def working_for(figure: Figure, offered: Sequence[Cited]) -> str:
    """Return a simple expression over two cited numbers that gives the figure, if it seems worked out by hand."""
    claimed = figure.readings[0]
    is_percent = claimed.unit is not None and claimed.unit.name == "percent"
    quoted = [cited.readings[0] for cited in offered if cited.quoted and cited.readings[0].number][:_MAX_PAIRED]
    for one, other in itertools.permutations(quoted, 2):
        a, b = one.number, other.number
        size = one.size / claimed.size
        results: dict[str, Decimal] = {f"{a:f} - {b:f}": (a - b) * size, f"{a:f} + {b:f}": (a + b) * size}
        if is_percent:
            results |= {f"({a:f} - {b:f}) / {b:f} * 100": abs(a - b) / b * 100, f"{a:f} / {b:f} * 100": a / b * 100}
        for expression, value in results.items():
            if one.size == other.size and value > 0 and rounds_to(value, claimed.number):
                return expression
    return ""
