"""Turn a critic's reviews of labelled drafts into rates and a verdict."""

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

_MIN_DRAFTS = 3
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
    """The result of reviewing one draft."""

    draft: str
    """The draft's id, which a good draft shares with its bad copies."""
    good: bool
    kind: str
    run_id: str
    refused_by_code: bool
    approved: bool | None
    """None if the critic gave no verdict."""
    objections: int = 0
    with_a_fix: int = 0


@dataclass(frozen=True, slots=True)
class RejectionRates:
    """The shares of a group of drafts that were rejected. For good drafts, these are the false alarm rates."""

    drafts: int
    code: Estimate | None
    critic: Estimate | None
    critic_after_code: Estimate | None
    """Among the drafts that passed the citation checks, which are the only ones that a critic sees in a real run."""
    either: Estimate | None


@dataclass(frozen=True, slots=True)
class Calibration:
    """How well a critic tells good drafts from bad ones. `calibrate` returns this."""

    critic: str
    model: str
    verdict: Grade
    balanced_accuracy: Estimate | None
    caught: RejectionRates
    by_kind: dict[str, RejectionRates]
    false_alarms: RejectionRates
    names_a_fix: Estimate | None
    """The share of objections that quote the draft and say what to change."""
    reviews: list[Review]
    notes: list[str]

    @property
    def summary(self) -> str:
        """The verdict, in a sentence or two."""
        sentence = f'"{self.critic}", with {self.model}, {_SENTENCES[self.verdict]}.'
        if accuracy := self.balanced_accuracy:
            interval = f"95% interval {accuracy.low:.0%} to {accuracy.high:.0%}"
            sentence += f" Balanced accuracy {accuracy.value:.0%} ({interval}; chance is 50%)."
        return sentence

    def to_json(self) -> Json:
        """Return the object that `depone calibrate --json` prints."""
        return {"format": FORMAT, "verdict": self.verdict, "summary": self.summary, **plain(self)}


def assess(critic: str, model: str, reviews: Sequence[Review], notes: list[str]) -> Calibration:
    bad = [review for review in reviews if not review.good]
    caught, false_alarms = _rejection_rates(bad), _rejection_rates([review for review in reviews if review.good])
    kinds = dict.fromkeys(review.kind for review in bad)
    accuracy = balanced_accuracy(caught.critic, false_alarms.critic) if caught.critic and false_alarms.critic else None
    return Calibration(
        critic=critic,
        model=model,
        verdict=_grade(caught.critic, false_alarms.critic, accuracy),
        balanced_accuracy=accuracy,
        caught=caught,
        by_kind={kind: _rejection_rates([review for review in bad if review.kind == kind]) for kind in kinds},
        false_alarms=false_alarms,
        names_a_fix=_rate(reviews, lambda review: [n < review.with_a_fix for n in range(review.objections)]),
        reviews=list(reviews),
        notes=notes,
    )


def _grade(caught: Estimate | None, false_alarms: Estimate | None, accuracy: Estimate | None) -> Grade:
    if not (caught and false_alarms and accuracy) or accuracy.count < _MIN_DRAFTS:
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


def _rejection_rates(reviews: Sequence[Review]) -> RejectionRates:
    judged = [review for review in reviews if review.approved is not None]
    return RejectionRates(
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
