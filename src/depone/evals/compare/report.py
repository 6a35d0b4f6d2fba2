"""Turn scored runs into a result for each variant, and a verdict on the team."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from depone import ConfigError
from depone.core.encoding import Json, plain
from depone.evals.compare.metrics import Metrics
from depone.evals.compare.variants import VariantKind
from depone.evals.statistics import MIN_CASES, Estimate, Gap, Verdict, bootstrap, gap, verdict_against_baselines

FORMAT = 1

_STILL_UNCLEAR = (
    "A gap can be unclear though its interval leaves out zero: "
    "a verdict also allows for how few cases differ, and for how many variants were tried."
)


@dataclass(frozen=True, slots=True)
class Trial:
    """One run of one variant on one case."""

    variant: str
    case: str
    repeat: int
    run_id: str
    status: str
    reason: str | None
    answer: str
    """The start of the output, or the reason that there is none."""
    marks: Metrics | None
    """None if the run cannot be scored: it never ran, or an outage or the total budget ended it."""
    quality: float | None = None
    calculations: Sequence[str] = ()
    """The arithmetic behind the answer's computed numbers."""


@dataclass(frozen=True, slots=True)
class VariantResult:
    name: str
    kind: VariantKind
    quality: Estimate | None
    marks: Metrics
    scores: dict[str, float]
    """Its quality on each case, averaged over the repeats."""
    difference: Estimate | None = None
    """The team's quality minus this variant's."""
    verdict: Verdict | None = None
    """Whether the team wins against this variant."""


@dataclass(frozen=True, slots=True)
class Comparison:
    """How a team scored against its baselines and other variants. `compare` returns this."""

    team: str
    models: list[str]
    measure: str
    """The metric that is used as quality."""
    repeats: int
    cases: dict[str, Json]
    """Each case's task and expected answer, by id."""
    verdict: Verdict
    best_baseline: str | None
    cost_ratio: float | None
    """The team's spending divided by the best baseline's."""
    cost_unit: str
    """`cost`, or `tokens` where a price is unknown."""
    variants: list[VariantResult]
    runs: list[Trial]
    notes: list[str]
    finished: bool = True
    """False if some runs have no result."""

    @property
    def summary(self) -> str:
        """The verdict, in a sentence or two."""
        best = next((result for result in self.variants if result.name == self.best_baseline), None)
        if best is None or best.difference is None:
            return "No case has a result for every variant, so there is no verdict."
        lead = best.difference
        opening = {
            "wins": f"{self.team} beats its best baseline, {best.name}",
            "loses": f"{self.team} loses to its best baseline, {best.name}",
            "unclear": f"It is unclear whether {self.team} beats its best baseline, {best.name}",
        }[self.verdict]
        price = "" if self.cost_ratio is None else f", at {self.cost_ratio:.3g} times the {self.cost_unit}"
        few = f" A verdict takes at least {MIN_CASES} cases." if lead.count < MIN_CASES else ""
        return (
            f"{opening}: {lead.value:+.2f} in {self.measure} (95% interval {lead.low:+.2f} to {lead.high:+.2f}, "
            f"{lead.count} case{'s' * (lead.count != 1)}){price}.{few}"
        )

    def to_json(self) -> Json:
        """Return the object that `depone compare --json` prints."""
        return {"format": FORMAT, "verdict": self.verdict, "summary": self.summary, **plain(self)}

    def since(self, earlier: Mapping[str, float]) -> Gap:
        """Compare the team's quality with its `scores` in an earlier comparison, on the cases that both have."""
        now = self.variants[0].scores
        if not (shared := sorted(now.keys() & earlier.keys())):
            raise ConfigError("The earlier report has no case in common with this one.")
        return gap([now[case] for case in shared], [earlier[case] for case in shared])


def conclude(
    kinds: Mapping[str, VariantKind],
    trials: Sequence[Trial],
    cases: dict[str, Json],
    models: list[str],
    notes: list[str],
) -> Comparison:
    """Build the comparison. `kinds` gives the kind of each variant by name, with the team first."""
    measure, trials = _with_quality(trials)
    scored: defaultdict[tuple[str, str], list[Trial]] = defaultdict(list)
    for trial in trials:
        if trial.quality is not None:
            scored[trial.variant, trial.case].append(trial)
    # Score every variant on the same cases. Otherwise one could gain by having no result for a hard case.
    paired = [case for case in cases if all((name, case) in scored for name in kinds)]
    if paired and len(paired) < len(cases):
        notes.append(f"{len(cases) - len(paired)} of {len(cases)} cases are left out: not every variant has a score.")
    if measure != "correctness" and paired:
        notes.append(f"No case has an expected answer, so quality is only {measure}.")

    own, *others = (_result(name, kind, {case: scored[name, case] for case in paired}) for name, kind in kinds.items())
    gaps = {other.name: gap([*own.scores.values()], [*other.scores.values()]) for other in others if paired}
    peers = Counter(other.kind for other in others)
    for at, other in enumerate(others):
        if found := gaps.get(other.name):
            # The overall win requires a win over every baseline, so it needs no correction for multiple tests.
            is_win = other.kind == "baseline" and found.verdict() == "wins"
            verdict: Verdict = "wins" if is_win else found.verdict(peers[other.kind])
            others[at] = dataclasses.replace(other, difference=found.difference, verdict=verdict)

    if any(each.verdict == "unclear" and each.difference and each.difference.excludes_zero for each in others):
        notes.append(_STILL_UNCLEAR)

    baselines = [other for other in others if other.kind == "baseline" and paired]
    best = max(baselines, key=lambda each: (fmean(each.scores.values()), -(each.marks.tokens or 0)), default=None)
    unit = "cost" if own.marks.cost and all(each.marks.cost is not None for each in others) else "tokens"
    spent = getattr(best.marks, unit) if best else None
    return Comparison(
        team=own.name,
        models=models,
        measure=measure,
        repeats=max(trial.repeat for trial in trials),
        cases=cases,
        verdict=verdict_against_baselines([gaps[each.name] for each in baselines]) if baselines else "unclear",
        best_baseline=best.name if best else None,
        cost_ratio=getattr(own.marks, unit) / spent if spent else None,
        cost_unit=unit,
        variants=[own, *others],
        runs=trials,
        notes=notes,
        finished=all(trial.marks for trial in trials),
    )


def _with_quality(trials: Sequence[Trial]) -> tuple[str, list[Trial]]:
    """Score the trials by the best measure that any of them has. A run that did not complete scores 0."""
    measures: list[tuple[str, str, Callable[[Metrics], float | None]]] = [
        ("correctness", "correctness", lambda m: m.correctness),
        ("model-judged support", "model_judged_support", lambda m: m.completed and m.model_judged_support),
        ("grounded citation coverage", "groundedness", lambda m: (m.groundedness or 0) * (m.citation_coverage or 0)),
    ]
    available = (each for each in measures if any(getattr(t.marks, each[1], None) is not None for t in trials))
    measure, _, quality = next(available, ("completion", "completed", lambda m: m.completed))
    return measure, [dataclasses.replace(t, quality=quality(t.marks)) if t.marks else t for t in trials]


def _result(name: str, kind: VariantKind, by_case: Mapping[str, Sequence[Trial]]) -> VariantResult:
    scores = {case: fmean(trial.quality or 0.0 for trial in trials) for case, trials in by_case.items()}
    marks = _mean(_mean(trial.marks for trial in trials if trial.marks) for trials in by_case.values())
    return VariantResult(name, kind, bootstrap(list(scores.values())) if scores else None, marks, scores)


def _mean(many: Iterable[Metrics]) -> Metrics:
    rows = [dataclasses.asdict(marks) for marks in many]
    known = {
        field.name: [row[field.name] for row in rows if row[field.name] is not None]
        for field in dataclasses.fields(Metrics)
    }
    if len(known["cost"]) < len(rows):
        known["cost"] = []  # a mean of only the known costs would be misleading
    return Metrics(**{name: fmean(values) for name, values in known.items() if values})
