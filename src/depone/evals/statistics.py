"""Confidence intervals and verdicts. Each sample is one case, whose repeats are already averaged."""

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
"""With fewer cases, even a variant that is better on every one is not significantly better."""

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

    @property
    def excludes_zero(self) -> bool:
        return not self.low <= 0 <= self.high


@dataclass(frozen=True, slots=True)
class Gap:
    """One variant's scores minus another's, case by case."""

    difference: Estimate
    p: float
    """The two-sided p-value of the difference."""

    def verdict(self, comparisons: int = 1) -> Verdict:
        """Judge the difference, with a Bonferroni correction for the number of comparisons."""
        if self.p * comparisons > ALPHA:
            return "unclear"
        return "wins" if self.difference.low > 0 else "loses" if self.difference.high < 0 else "unclear"


def gap(scores: Sequence[float], others: Sequence[float]) -> Gap:
    """Compare two variants' scores on the same cases."""
    differences = [score - other for score, other in zip(scores, others, strict=True)]
    # If every case shows the same difference, allow for unseen cases that show the opposite one.
    same = differences[0] if len(differences) >= MIN_CASES and _all_equal(differences) else 0.0
    floor, ceiling = -same if same > _EPSILON else -1.0, -same if same < -_EPSILON else 1.0
    found = bootstrap(differences, floor, ceiling)
    # If only a few cases differ, all in one direction, no resample can cross zero, but unseen cases could.
    reach = _unseen(found.count) * (max(map(abs, differences)) + abs(found.value))
    low = min(0.0, found.value - reach) if abs(found.low) < _EPSILON else found.low
    high = max(0.0, found.value + reach) if abs(found.high) < _EPSILON else found.high
    return Gap(Estimate(found.value, low, high, found.count), _sign_flip(differences))


def verdict_against_baselines(gaps: Sequence[Gap]) -> Verdict:
    """A win must be over every baseline. A loss may be to any, so it is corrected for multiple comparisons."""
    if all(each.verdict() == "wins" for each in gaps):
        return "wins"
    return "loses" if any(each.verdict(len(gaps)) == "loses" for each in gaps) else "unclear"


def bootstrap(values: Sequence[float], floor: float = 0.0, ceiling: float = 1.0) -> Estimate:
    """Return the mean with a percentile bootstrap interval, widened for small samples using Student's t."""
    count, mean = len(values), fmean(values)
    if _all_equal(values) or count < MIN_CASES:
        unseen, low, high = _unseen(count), min(values), max(values)  # resampling would claim certainty
        return Estimate(mean, low - unseen * (low - floor), high + unseen * (ceiling - high), count)
    rng = random.Random(0)
    means = sorted(sum(rng.choices(values, k=count)) / count for _ in range(_RESAMPLES))
    tail = int(_RESAMPLES * NormalDist().cdf(-_student(count - 1) * math.sqrt(count / (count - 1))))
    return Estimate(mean, means[tail], means[-1 - tail], count)


def rate(groups: Sequence[Sequence[bool]]) -> Estimate | None:
    """Return a proportion with its Wilson interval. A group's trials are not independent, so it is one sample."""
    shares = [fmean(group) for group in groups if group]
    if not shares:
        return None
    count, share, z = len(shares), fmean(shares), NormalDist().inv_cdf(1 - ALPHA / 2)
    centre = share + z * z / (2 * count)
    spread = z * math.sqrt(share * (1 - share) / count + z * z / (4 * count * count))
    scale = 1 + z * z / count
    return Estimate(share, max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale), count)


def balanced_accuracy(caught: Estimate, false_alarms: Estimate) -> Estimate:
    """Average the accuracy on bad drafts and on good drafts, with Newcombe's interval. Chance is 0.5."""
    lead = caught.value - false_alarms.value
    low = lead - math.hypot(caught.value - caught.low, false_alarms.high - false_alarms.value)
    high = lead + math.hypot(caught.high - caught.value, false_alarms.value - false_alarms.low)
    return Estimate((1 + lead) / 2, (1 + low) / 2, (1 + high) / 2, min(caught.count, false_alarms.count))


def _unseen(count: int) -> float:
    """Return an upper bound on the share of cases that could differ from all `count` that were seen."""
    return float(1 - (ALPHA / 2) ** (1 / count))


def _all_equal(values: Sequence[float]) -> bool:
    return max(values) - min(values) < _EPSILON


def _sign_flip(differences: Sequence[float]) -> float:
    """Return the p-value of a sign-flip permutation test, which is exact for a few cases and sampled for more."""
    sizes = [abs(difference) for difference in differences if abs(difference) > _EPSILON]
    seen = abs(sum(differences)) - _EPSILON
    if len(sizes) <= _EXACT_UP_TO:
        totals = [sum(signed) for signed in itertools.product(*((size, -size) for size in sizes))]
    else:
        rng = random.Random(0)
        totals = [sum(size if rng.getrandbits(1) else -size for size in sizes) for _ in range(_RESAMPLES)]
        totals.append(sum(differences))
    return sum(abs(total) >= seen for total in totals) / len(totals)


def _student(degrees: int) -> float:
    """Approximate the upper quantile of Student's t. The error is below 0.005 from 5 degrees of freedom up."""
    z = NormalDist().inv_cdf(1 - ALPHA / 2)
    terms = ((z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return z + sum(term / degrees**power for power, term in enumerate(terms, 1))
