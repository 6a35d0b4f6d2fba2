"""Whether the numbers in a claim come from its quotes, or from arithmetic on them."""

import re
from collections.abc import Iterable
from decimal import Decimal

COUNT_PREFIX = "count of lines like "
"""Starts a count that a source made itself, which has no operands to account for."""

_NUMBER = re.compile(r"\d{1,3}(?:,\d{3}(?!\d))+(?:\.\d+)?|\d+(?:\.\d+)?|(?<![\w.])\.\d+")
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_SMALL.split())} | {w: 20 + 10 * n for n, w in enumerate(_TENS.split())}
_SPELT = re.compile(
    rf"\b(?:({_TENS.replace(' ', '|')})[- ]({'|'.join(_SMALL.split()[1:10])})|({'|'.join(_WORDS)}))\b",
    re.IGNORECASE | re.ASCII,
)
# Percentages, halves and changes of unit need these, and no source would state them.
_CONSTANTS = frozenset(map(Decimal, (1, 2, 7, 12, 24, 52, 60, 100, 365, 1000, 1024, 3600, 1_000_000)))


def numbers_in(text: str) -> set[Decimal]:
    """By value: "1,200" equals "1200", and "5.0" equals "5"."""
    return {Decimal(match.replace(",", "")) for match in _NUMBER.findall(text)}


def claimed_in(text: str) -> set[Decimal]:
    """Spelling a number out does not hide it. But words up to "three" mostly count things, as in "one of"."""
    return numbers_in(text) | {number for number in _spelt(text) if number > 3}


def stated_in(quote: str) -> set[Decimal]:
    """Every number a quote can be read to state, in digits or in English words."""
    # In a row such as "7,250,red", the commas may part cells rather than thousands.
    is_row = re.search(r"[^\d\s],\S|\S,[^\d\s]", quote)
    return numbers_in(quote) | _spelt(quote) | (numbers_in(quote.replace(",", " ")) if is_row else set())


def derive(number: Decimal, stated: set[Decimal], calculations: Iterable[str]) -> list[str] | None:
    """The recorded calculations that lead from stated numbers to this one, if any do.

    A calculation counts only if its operands are accounted for too. Otherwise a model could launder
    any number by asking the calculator for it.
    """
    steps: dict[Decimal, list[str]] = {known: [] for known in stated}

    def steps_to(wanted: Decimal) -> list[str] | None:
        if wanted in stated:
            return []
        half_unit = Decimal(5).scaleb(int(wanted.as_tuple().exponent) - 1)
        return next((used for value, used in steps.items() if used and abs(value - wanted) <= half_unit), None)

    for calculation in calculations:
        expression, _, result = calculation.rpartition("=")
        if expression.startswith(COUNT_PREFIX):
            steps.setdefault(Decimal(result), [calculation])
            continue
        origins = {operand: steps_to(operand) for operand in numbers_in(expression.replace(",", " "))}
        known = [used for used in origins.values() if used is not None]
        if known and all(used is not None or operand in _CONSTANTS for operand, used in origins.items()):
            for value in numbers_in(result):
                steps.setdefault(value, list(dict.fromkeys([*(step for used in known for step in used), calculation])))
    return steps_to(number)


def _spelt(text: str) -> set[Decimal]:
    return {Decimal(sum(_WORDS[word.lower()] for word in words if word)) for words in _SPELT.findall(text)}
