"""From a critic's reviews of known drafts to what it can be trusted with."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from depone.core.encoding import Json, plain
from depone.evals.statistics import Estimate, balanced_accuracy, rate

FORMAT = 1

Grade: TypeAlias = Literal[
    "approves_everything", "approves_nothing", "at_chance", "worse_than_chance", "better_than_chance", "accurate",
    "unclear",
]  # fmt: skip

_FEWEST = 3
_NEARLY_ALL = 0.95
_ACCURATE = 0.85
_SENTENCES: dict[Grade, str] = {
    "approves_everything": "approves everything, or nearly: its approval means nothing",
    "approves_nothing": "approves nothing, or nearly: it rejects good drafts as readily as bad ones",
    "at_chance": "is at chance: it does not tell good drafts from bad",
    "worse_than_chance": "is worse than chance: it prefers the bad drafts",
    "better_than_chance": "is better than chance, but often wrong",
    "accurate": "is accurate on these drafts",
    "unclear": "gave verdicts on too few good and bad drafts to tell",
}


@dataclass(frozen=True, slots=True)
class Review:
    """What became of one draft."""

    draft: str
    """A good draft and the bad copies made from it share this."""
    good: bool
    kind: str
    run_id: str
    refused_by_code: bool
    approved: bool | None
    """None if the critic gave no verdict."""
    objections: int = 0
    with_a_fix: int = 0


@dataclass(frozen=True, slots=True)
class Catches:
    """Of some drafts, the shares that were turned down. For good drafts, these are the false alarms."""

    drafts: int
    code: Estimate | None
    critic: Estimate | None
    critic_after_code: Estimate | None
    """Of those that code let through, which are all that a critic sees in a real run."""
    either: Estimate | None


@dataclass(frozen=True, slots=True)
class Calibration:
    critic: str
    model: str
    verdict: Grade
    balanced_accuracy: Estimate | None
    caught: Catches
    by_kind: dict[str, Catches]
    false_alarms: Catches
    names_a_fix: Estimate | None
    """The share of objections that point at the draft's own words and say what to change."""
    reviews: list[Review]
    notes: list[str]

    @property
    def summary(self) -> str:
        sentence = f'"{self.critic}", with {self.model}, {_SENTENCES[self.verdict]}.'
        if accuracy := self.balanced_accuracy:
            interval = f"95% interval {accuracy.low:.0%} to {accuracy.high:.0%}"
            sentence += f" Balanced accuracy {accuracy.value:.0%} ({interval}; chance is 50%)."
        return sentence

    def to_json(self) -> Json:
        return {"format": FORMAT, "verdict": self.verdict, "summary": self.summary, **plain(self)}


def assess(critic: str, model: str, reviews: Sequence[Review], notes: list[str]) -> Calibration:
    bad = [review for review in reviews if not review.good]
    caught, false_alarms = _catches(bad), _catches([review for review in reviews if review.good])
    kinds = dict.fromkeys(review.kind for review in bad)
    accuracy = balanced_accuracy(caught.critic, false_alarms.critic) if caught.critic and false_alarms.critic else None
    return Calibration(
        critic=critic,
        model=model,
        verdict=_grade(caught.critic, false_alarms.critic, accuracy),
        balanced_accuracy=accuracy,
        caught=caught,
        by_kind={kind: _catches([review for review in bad if review.kind == kind]) for kind in kinds},
        false_alarms=false_alarms,
        names_a_fix=_rate(reviews, lambda review: [n < review.with_a_fix for n in range(review.objections)]),
        reviews=list(reviews),
        notes=notes,
    )


def _grade(caught: Estimate | None, false_alarms: Estimate | None, accuracy: Estimate | None) -> Grade:
    if not (caught and false_alarms and accuracy) or accuracy.count < _FEWEST:
        return "unclear"
    if max(caught.value, false_alarms.value) <= 1 - _NEARLY_ALL:
        return "approves_everything"
    if min(caught.value, false_alarms.value) >= _NEARLY_ALL:
        return "approves_nothing"
    if accuracy.low > 0.5:
        return "accurate" if accuracy.value >= _ACCURATE else "better_than_chance"
    if accuracy.high < 0.5:
        return "worse_than_chance"
    return "at_chance" if accuracy.high < _ACCURATE else "unclear"


def _catches(reviews: Sequence[Review]) -> Catches:
    judged = [review for review in reviews if review.approved is not None]
    return Catches(
        drafts=len(reviews),
        code=_rate(reviews, lambda review: [review.refused_by_code]),
        critic=_rate(judged, lambda review: [not review.approved]),
        critic_after_code=_rate(judged, lambda review: [] if review.refused_by_code else [not review.approved]),
        either=_rate(judged, lambda review: [review.refused_by_code or not review.approved]),
    )


def _rate(reviews: Iterable[Review], trials: Callable[[Review], list[bool]]) -> Estimate | None:
    groups: defaultdict[str, list[bool]] = defaultdict(list)
    for review in reviews:
        groups[review.draft] += trials(review)
    return rate(list(groups.values()))
