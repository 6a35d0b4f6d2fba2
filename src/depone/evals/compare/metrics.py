"""The marks that code gives one run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from depone.core.claims import Claim, Evidence
from depone.core.encoding import plain
from depone.core.outcome import Outcome
from depone.core.records import Kind, Record
from depone.core.status import RETRYABLE, Reason, Status
from depone.core.usage import Usage
from depone.evals.words import prose, sentences, stems, words
from depone.evidence.check import check_claims
from depone.runtime.recovery import seconds_used

_OVER_BUDGET = RETRYABLE - {Reason.MODEL_ERROR}
_COVERED = 0.8


@dataclass(frozen=True, slots=True)
class Marks:
    """For one run, or the means over many. None where a mark does not apply."""

    correctness: float | None = None
    groundedness: float | None = None
    """The share of claims whose quotes and numbers are in what the run's sources returned."""
    citation_coverage: float | None = None
    """The share of the output's words that are in cited claims."""
    completed: float | None = None
    invalid_tool_calls: float | None = None
    within_budget: float | None = None
    calls: float | None = None
    tokens: float | None = None
    cost: float | None = None
    seconds: float | None = None
    model_judged_support: float | None = None
    model_judged_contradictions: float | None = None


def mark(outcome: Outcome[Any], records: Sequence[Record], dropped: str = "") -> Marks:
    """All but correctness and the judge's marks. The stand-in for a `dropped` role makes no real calls."""
    usage, completed = outcome.usage, outcome.status is Status.COMPLETED
    grounded = check_claims(outcome.claims, evidence_in(records)).passed
    return Marks(
        groundedness=len(grounded) / len(outcome.claims) if completed and outcome.claims else None,
        citation_coverage=_coverage(prose(plain(outcome.output)), outcome.claims) if completed else None,
        completed=float(completed),
        invalid_tool_calls=sum(r.kind == Kind.RESULT and r.body.get("error") == "invalid" for r in records),
        within_budget=float(outcome.reason not in _OVER_BUDGET),
        calls=usage.calls - usage.by_agent.get(dropped, Usage()).calls,
        tokens=usage.tokens,
        cost=usage.cost if usage.tokens else 0.0,
        seconds=seconds_used(records),
    )


def evidence_in(records: Sequence[Record]) -> list[Evidence]:
    """What tools returned as sources, and what team code handed to agents as such."""
    bodies = (record.body.get("opening", {}) if record.kind == Kind.AGENT else record.body for record in records)
    return list(dict.fromkeys(Evidence(**passage) for body in bodies for passage in body.get("evidence", ())))


def _coverage(text: str, claims: Sequence[Claim]) -> float:
    cited = stems(" ".join(claim.text for claim in claims if claim.citations))
    parts = [(len(words(sentence)), stems(sentence)) for sentence in sentences(text)]
    covered = sum(size for size, own in parts if cited and len(own & cited) >= _COVERED * len(own))
    return covered / max(1, sum(size for size, _ in parts))
