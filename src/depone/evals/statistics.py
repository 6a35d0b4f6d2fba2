"""Intervals and verdicts. The unit is always the case: repeats of one case are averaged before they get here."""

import itertools
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import Literal, TypeAlias

Verdict: TypeAlias = Literal["wins", "loses", "unclear"]

ALPHA = 0.05
MIN_CASES = 6
"""With fewer, a variant that is better on every case could still be a fair coin's doing."""

_RESAMPLES = 2_000
_EXACT_UP_TO = 12
_EPSILON = 1e-9


@dataclass(frozen=True, slots=True)
class Estimate:
    """A mean over `count` cases, and its 95% interval."""

    value: float
    low: float
    high: float
    count: int


@dataclass(frozen=True, slots=True)
class Gap:
    """One variant's scores minus another's, case by case."""

    difference: Estimate
    p: float
    """The chance of a gap this large, in either direction, if the two were the same."""

    def verdict(self, comparisons: int = 1) -> Verdict:
        """Looking at several gaps gives luck several chances, so each must then be that much less likely."""
        if self.p * comparisons > ALPHA:
            return "unclear"
        return "wins" if self.difference.low > 0 else "loses" if self.difference.high < 0 else "unclear"


def gap(scores: Sequence[float], others: Sequence[float]) -> Gap:
    differences = [score - other for score, other in zip(scores, others, strict=True)]
    # Where every case shows the same gap, the doubt is whether unseen ones would show it the other way round.
    same = differences[0] if len(differences) >= MIN_CASES and _are_alike(differences) else 0.0
    floor, ceiling = -same if same > _EPSILON else -1.0, -same if same < -_EPSILON else 1.0
    found = bootstrap(differences, floor, ceiling)
    # Where a few cases differ, all one way, no resample can cross zero. Unseen cases could.
    reach = _unseen(found.count) * (max(map(abs, differences)) + abs(found.value))
    low = min(0.0, found.value - reach) if abs(found.low) < _EPSILON else found.low
    high = max(0.0, found.value + reach) if abs(found.high) < _EPSILON else found.high
    return Gap(Estimate(found.value, low, high, found.count), _sign_flip(differences))


def against_the_best(gaps: Sequence[Gap]) -> Verdict:
    """The best baseline is known only after looking. So a win must be over each, and a loss allows for the choice."""
    if all(each.verdict() == "wins" for each in gaps):
        return "wins"
    return "loses" if any(each.verdict(len(gaps)) == "loses" for each in gaps) else "unclear"


def bootstrap(values: Sequence[float], floor: float = 0.0, ceiling: float = 1.0) -> Estimate:
    """A percentile interval, widened as Student's t widens the normal one."""
    count, mean = len(values), fmean(values)
    if _are_alike(values) or count < MIN_CASES:
        unseen, low, high = _unseen(count), min(values), max(values)  # resampling would claim certainty
        return Estimate(mean, low - unseen * (low - floor), high + unseen * (ceiling - high), count)
    dice = random.Random(0)
    means = sorted(sum(dice.choices(values, k=count)) / count for _ in range(_RESAMPLES))
    tail = int(_RESAMPLES * NormalDist().cdf(-_student(count - 1) * math.sqrt(count / (count - 1))))
    return Estimate(mean, means[tail], means[-1 - tail], count)


def rate(groups: Sequence[Sequence[bool]]) -> Estimate | None:
    """A share, with Wilson's interval. Trials in one group are not independent, so a group counts as one."""
    shares = [fmean(group) for group in groups if group]
    if not shares:
        return None
    count, share, z = len(shares), fmean(shares), NormalDist().inv_cdf(1 - ALPHA / 2)
    centre = share + z * z / (2 * count)
    spread = z * math.sqrt(share * (1 - share) / count + z * z / (4 * count * count))
    scale = 1 + z * z / count
    return Estimate(share, max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale), count)


def balanced_accuracy(caught: Estimate, false_alarms: Estimate) -> Estimate:
    """The mean of the shares right on bad and on good drafts, with Newcombe's interval. Chance is one half."""
    lead = caught.value - false_alarms.value
    low = lead - math.hypot(caught.value - caught.low, false_alarms.high - false_alarms.value)
    high = lead + math.hypot(caught.high - caught.value, false_alarms.value - false_alarms.low)
    return Estimate((1 + lead) / 2, (1 + low) / 2, (1 + high) / 2, min(caught.count, false_alarms.count))


def _unseen(count: int) -> float:
    """The share of all cases that could be unlike every one of those seen."""
    return float(1 - (ALPHA / 2) ** (1 / count))


def _are_alike(values: Sequence[float]) -> bool:
    return max(values) - min(values) < _EPSILON


def _sign_flip(differences: Sequence[float]) -> float:
    """If two variants are the same, each case's difference is as likely to have had the other sign."""
    sizes = [abs(difference) for difference in differences if abs(difference) > _EPSILON]
    seen = abs(sum(differences)) - _EPSILON
    if len(sizes) <= _EXACT_UP_TO:
        totals = [sum(signed) for signed in itertools.product(*((size, -size) for size in sizes))]
    else:
        dice = random.Random(0)
        totals = [sum(size if dice.getrandbits(1) else -size for size in sizes) for _ in range(_RESAMPLES)]
        totals.append(sum(differences))
    return sum(abs(total) >= seen for total in totals) / len(totals)


def _student(degrees: int) -> float:
    """The t distribution's upper quantile, by its series around the normal's: within 0.005 from 5 degrees up."""
    z = NormalDist().inv_cdf(1 - ALPHA / 2)
    terms = ((z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return z + sum(term / degrees**power for power, term in enumerate(terms, 1))
