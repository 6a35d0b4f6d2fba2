"""Whether a claim gives a figure under the label of another column or row."""

import re
from collections.abc import Iterable, Mapping, Sequence

from depone.documents.blocks import SUPERSCRIPT
from depone.evidence.figures.model import Cited, Figure
from depone.evidence.figures.notes import scales_in
from depone.evidence.figures.periods import is_respective

_CLAUSE = re.compile(
    r"(?i)[;—]|[,.]\s(?!\d{4}\b)|\b(?:and|but|versus|vs|than|against|compared|while|whereas|from|which|including|as|so"
    r"|with|thanks|due|driven|led|helped|because|despite|after|before|ahead|behind|above|below|exclud\w+|und|et)\b"
)
_OPENING = re.compile(r"(?i)(?:in|for|at|on|under|within)\b[^,;.]*,")
_QUARTERS = {"first": "q1", "second": "q2", "third": "q3", "fourth": "q4", "1st": "q1", "2nd": "q2", "3rd": "q3"}
_SAME_WORD = {"3": "three", "6": "six", "9": "nine", "12": "twelve", "4th": "fourth"}
_TOO_COMMON = re.compile(
    "the|of|and|in|for|at|as|to|on|by|per|an?|from|with|end|ended|endin|year|fisca|fy|total|net|amoun|value|other|note"
    "|numbe|no|chang|incre|decre|balan|perio|perce|actua|all|item|name|usd|eur|quart|month"
)
"""Beginnings of words that a claim may use without meaning the column that they label."""


def rival_by_year(years: frozenset[int], cited: Cited, others: Iterable[Cited]) -> Cited | None:
    """Return the figure that the source gives for the claim's year, if that is not the year of the cited one."""
    if not years or not cited.years or years & cited.years or any(str(year) in cited.row_label for year in years):
        return None
    candidates = [*cited.neighbours, *(other for other in others if other.is_cell and other.labels == cited.labels)]
    rivals = [other for other in candidates if other.years & years and (cited.is_cell or _same_kind(cited, other))]
    return max(rivals, key=lambda other: len(set(other.labels) & set(cited.labels)), default=None)


def rival_by_label(
    text: str, labels: str, figure: Figure, matches: Mapping[Figure, Sequence[Cited]], cited: Cited, others: list[Cited]
) -> Cited | None:
    """Return the cell whose label the claim gives to a figure, if it says nothing of the cited cell's own label.

    `matches` has every amount in the claim, with the cited quantities that have its value.
    """
    if not cited.is_cell:
        return None
    amounts = list(matches)
    for pair in {pair for other in others for pair in re.findall(r"\w+ and \w+", other.row_label)}:
        # The "and" of a label, as in "sales and marketing", does not end a clause.
        text = re.sub(rf"(?a){pair}", pair.replace(" and ", "  &  "), text, flags=re.IGNORECASE)

    def is_mislabelled(theirs: str, ours: str, shared: set[str], owners: list[Figure]) -> bool:
        """`owners` are the claim's other figures that do belong under the label `theirs`."""
        named = _words(f"{_scope(text, figure, amounts)} {labels}")
        if not _names_only(named, theirs, ours, shared):
            return False
        if owners:  # The label may be meant for one of them, so only an exchange of two labels is certain.
            return any(_names_only(_words(_scope(text, each, amounts)), ours, theirs, shared) for each in owners)
        return _names_only(_words(f"{text} {labels}"), theirs, ours, shared)

    stated = [(each, cell) for each in amounts if each is not figure for cell in matches[each] if cell.is_cell]
    for other in cited.neighbours:
        if other is not cited and _same_kind(cited, other) and len(other.labels) == len(cited.labels):
            shared = _words(f"{cited.row_label} {cited.about}")
            for ours, theirs in zip(cited.labels, other.labels, strict=True):
                if is_mislabelled(theirs, ours, shared, [each for each, cell in stated if theirs in cell.labels]):
                    return other
    shared = _words(f"{' '.join(cited.labels)} {cited.about}")
    for other in others:
        if other.is_cell and (other.column, other.labels) == (cited.column, cited.labels):
            owners = [each for each, cell in stated if cell.row_label == other.row_label]
            if is_mislabelled(other.row_label, cited.row_label, shared, owners):
                return other
    return None


def _names_only(scope: set[str], theirs: str, ours: str, shared: set[str]) -> bool:
    if scales_in(theirs) and scales_in(ours) and theirs.split()[0] == ours.split()[0]:
        return False
    their_words, our_words = _words(theirs), _words(ours)
    telling = {word for word in their_words - our_words - shared if not _TOO_COMMON.fullmatch(word)}
    own = our_words - their_words - shared - {"of", "the", "and", "in"}
    return bool(telling and own) and telling <= scope and not own & scope


def _scope(text: str, figure: Figure, amounts: list[Figure]) -> str:
    """Return the words that plainly speak of one figure: its clause, and an opening such as "In Europe,"."""
    if is_respective(text):
        return text
    start = max((other.end for other in amounts if other.end <= figure.start), default=0)
    end = min((other.start for other in amounts if other.start >= figure.end), default=None)
    before, after = _CLAUSE.split(text[start : figure.start]), _CLAUSE.split(text[figure.end : end])
    opening = _OPENING.match(text, 0, figure.start) if not start else None
    # Words between two figures of one clause may speak of either.
    own = [before[-1] if not start or before[1:] else "", after[0] if end is None or after[1:] else ""]
    return " ".join([opening[0] if opening else "", *own])


def _words(text: str) -> set[str]:
    """Return the beginnings of a text's words, so that "returns" and "returned" are the same."""
    text = SUPERSCRIPT.sub("", text.lower())
    text = re.sub(r"\b(\d{1,2}(?=[ -]months?)|4th)", lambda match: _SAME_WORD.get(match[1], match[1]), text)
    text = re.sub(r"\b(\w+)[ -](?:fiscal )?quarter", lambda match: _QUARTERS.get(match[1], match[0]), text)
    text = re.sub(r"\b(level|tier|class|phase|series|non)[ -](\w)", r"\2\1", text.replace("u.s.", "us"))
    words = re.findall(r"[^\W_]*[^\W\d_][^\W_]*", text)
    return {word.removesuffix("s")[:5] if len(word) > 3 else word for word in words if not re.match(r"fy?\d", word)}


def _same_kind(one: Cited, other: Cited) -> bool:
    def kind(cited: Cited) -> tuple[str, bool]:
        first = cited.readings[0]
        return first.unit.dimension if first.unit else "", bool(first.scale) and cited.is_cell

    return kind(one) == kind(other) and one.figure.noun == other.figure.noun


def rival_by_noun(text: str, figure: Figure, amounts: list[Figure], cited: Cited) -> Cited | None:
    """Return the figure that the sentence gives for what the claim counts, as in "25 stores and 300 employees"."""
    counted = cited.figure.noun
    if not figure.noun or not counted or counted == figure.noun:
        return None
    # "30 patients were women" may well follow from "120 patients, including 30 women".
    if text.count(counted[:4]) > sum(other.noun == counted for other in amounts):
        return None
    return next((other for other in cited.neighbours if other.figure.noun == figure.noun), None)
