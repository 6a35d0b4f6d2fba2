"""Figures as data."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, NamedTuple


class Unit(NamedTuple):
    dimension: str
    """Such as "money", "ratio", "mass" or "time". Only units of one dimension can be compared."""
    name: str
    factor: Decimal = Decimal(1)
    """Its size in the dimension's base unit."""
    currencies: frozenset[str] = frozenset()
    """The currencies that it may mean: "$" is any dollar. Empty if it does not say, as "cents" does not."""


PERCENT = Unit("ratio", "percent", Decimal("0.01"))
POINTS = Unit("ratio", "percentage points", Decimal("0.01"))
BASIS_POINTS = Unit("ratio", "basis points", Decimal("0.0001"))


class Quantity(NamedTuple):
    number: Decimal
    """As written, without its sign. Its exponent gives the precision to which it is stated."""
    scale: int = 0
    """A power of ten: 6 for "million"."""
    unit: Unit | None = None

    @property
    def size(self) -> Decimal:
        """What the number must be multiplied by to give a value in the base unit."""
        return (self.unit.factor if self.unit else Decimal(1)).scaleb(self.scale)

    @property
    def value(self) -> Decimal:
        return self.number * self.size


class Moment(NamedTuple):
    """A date or a time of day, with None for each part that is not given."""

    year: int | None = None
    month: int | None = None
    day: int | None = None
    hour: int | None = None
    minute: int | None = None
    second: int | None = None


@dataclass(slots=True, eq=False)
class Figure:
    """A number in a text, with what the words around it say about it."""

    text: str
    start: int
    end: int
    kind: Literal["quantity", "year", "date", "name"] = "quantity"
    readings: tuple[Quantity, ...] = ()
    """The likeliest first. "5m" may be five million, five metres or five minutes."""
    moments: tuple[Moment, ...] = ()
    """The readings of a date or a year: "03/05/2024" has two."""
    sign: int = 0
    """-1 or 1 if a sign is written."""
    bracketed: bool = False
    """It stands in brackets, which in accounts mean a negative amount or merely a deduction."""
    polarity: int = 0
    """-1 in "a loss of 5", and 1 in "a profit of 5"."""
    direction: int = 0
    """1 if something rose by, to or from this figure, and -1 if it fell."""
    role: Literal["", "by", "to", "from"] = ""
    bound: Literal["", "about", "nearly", "over", "under", "either"] = ""
    per: Unit | None = None
    """What it is a rate of: the month in "$5 a month", and the kilogram in "2 mg/kg"."""
    noun: str = ""
    """What it counts, if a plural noun follows it."""
    name: str = ""
    """The word that it may form a name with, as in "iPhone 14"."""
    optional: bool = False
    """It may be no figure at all, as in "one of" or "a third party", so it is never refused."""

    @property
    def is_duration(self) -> bool:
        return any(each.unit and each.unit.dimension == "duration" for each in self.readings[:1])

    @property
    def years(self) -> set[int]:
        return {moment.year for moment in self.moments if moment.year}


@dataclass(slots=True, eq=False)
class Cited:
    """A quantity that a citation or a calculation offers in support of a claim."""

    figure: Figure
    readings: tuple[Quantity, ...]
    """The figure's readings, with the scale and the unit that its table gives them."""
    open_scale: bool = False
    """It stands in a table whose scale is not known."""
    open_unit: bool = False
    """Nothing shows that it is not a percentage."""
    quoted: bool = True
    """It lies within the quote, and not only in the sentence around it."""
    row_label: str = ""
    labels: tuple[str, ...] = ()
    """Its column's header cells, from top to bottom."""
    years: frozenset[int] = frozenset()
    """The years that its column, its row or its sentence gives it."""
    neighbours: list["Cited"] = field(default_factory=list)
    """All the quantities of its row or sentence, itself included."""
    is_cell: bool = False
    column: int = 0
    about: str = ""
    """The caption and headings of its table."""
    steps: tuple[str, ...] = ()
    """For the result of a calculation, the calculations that lead to it."""
    origins: frozenset[int] = frozenset()
    """The positions, among the claim's citations, of those that it stands in or was calculated from."""
    trend: int = 0
    """For a calculated change: 1 if the later figure is the higher, -1 if it is the lower, and 0 if that is unknown."""

    @property
    def is_negative(self) -> bool:
        return self.figure.sign < 0 or self.figure.bracketed
