"""Whether a claim's date, time or year is one that its citations give."""

import re
from collections.abc import Collection, Sequence

from depone.evidence.faults import Fault
from depone.evidence.figures.cited import Offer
from depone.evidence.figures.model import Figure, Moment

_ANOTHER_YEAR = re.compile(
    r"(?i)(?:prior|previous|preceding|last|next|following)[ -](?:fiscal )?year|year[ -](?:ago|earlier|before|later)"
    r"|year[ -]o(?:ver|n)[ -]year|\byoy\b|vorjahr|année précédente|同比|去年|上年"
)


def judge_moment(
    figure: Figure, offer: Offer, asked: Sequence[Figure], years_read: Collection[int] | None
) -> tuple[Fault | None, str]:
    """Return what is wrong with a date or a year, or else what is in doubt about it."""
    cited = [other for other in offer.others if other.moments]
    years = offer.years | {year for other in asked for year in other.years}
    if figure.kind == "year":
        return _judge_year(figure, offer, years, years_read)
    agreeing = [other for other in cited if _agree(figure, other, years)]
    if agreeing:
        is_ambiguous = all(len({moment.month for moment in other.moments}) > 1 for other in agreeing)
        return None, "may have its day and month the other way round in the source" if is_ambiguous else ""
    if any(_agree(figure, other, set(figure.years)) for other in cited):  # The source gives no year.
        return _judge_year(figure, offer, years, years_read)
    if any(_agree(figure, other, years) for other in asked):
        return None, "comes from the question, and not from the cited text"
    claimed = figure.moments[0]
    is_time = claimed.hour is not None
    alike = [other for other in cited if other.kind == "date" and (other.moments[0].hour is not None) == is_time]
    if not alike:
        has_month = claimed.month and not claimed.day and figure.years <= years
        if has_month and re.search(r"(?i)quarter|\b[QH][1-4]\b|fiscal|\bFY", offer.text):
            return None, "has a month that the cited text does not give"
        message = f'"{figure.text}" is not in the cited text. Cite the passage that gives it, or leave it out.'
        return Fault("date", figure.text, message), ""
    swapped = claimed._replace(month=claimed.day, day=claimed.month)
    true = max(alike, key=lambda other: (swapped[1:] in [each[1:] for each in other.moments], _overlap(claimed, other)))
    why = "has its day and month swapped" if swapped[1:] in [each[1:] for each in true.moments] else "is not cited"
    written = " ".join(true.text.split())
    return Fault("date", figure.text, f'"{figure.text}" {why}. The source has "{written}".', written), ""


def _overlap(claimed: Moment, other: Figure) -> int:
    return sum(ours is not None and ours == theirs for ours, theirs in zip(claimed, other.moments[0], strict=True))


def _agree(figure: Figure, other: Figure, years: set[int]) -> bool:
    """A header often has "December 31," in one row and the years in another, so a missing year may be any of them."""
    for claimed in figure.moments:
        for stated in other.moments:
            if stated.year is None and claimed.year in years:
                stated = stated._replace(year=claimed.year)
            if all(ours is None or ours == theirs for ours, theirs in zip(claimed, stated, strict=True)):
                return True
    return False


def _judge_year(
    figure: Figure, offer: Offer, years: set[int], years_read: Collection[int] | None
) -> tuple[Fault | None, str]:
    if figure.years & years or any(other.text in map(str, figure.years) for other in offer.others):
        return None, ""
    year = max(figure.years)
    is_next = years & {year - 1, year + 1} and _ANOTHER_YEAR.search(offer.text)
    is_implied = is_next or (years and min(years) < year < max(years))
    stated = {each for other in offer.others if other.text in offer.passages for each in other.years}
    is_nearby = bool(offer.passages) if years_read is None else year in years_read
    if is_implied or (is_nearby and not stated) or (not years and not figure.readings and offer.passages):
        return None, "is not in the cited text itself"
    nearest = ", ".join(map(str, sorted(sorted(offer.years, key=lambda other: abs(other - year))[:4])))
    message = f'The year in "{figure.text}" is not in the cited text' + (f", which has {nearest}." if nearest else ".")
    return Fault("date", figure.text, f"{message} Cite the passage that gives it, or leave it out.", nearest), ""
