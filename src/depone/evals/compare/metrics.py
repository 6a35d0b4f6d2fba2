"""The metrics of one run: those that code computes, and those that a judge model gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

from depone import Agent, Claim, Evidence, Outcome, Reason, Run, Status, Team, Usage
from depone.core.encoding import plain
from depone.core.records import Kind, Record
from depone.core.status import RETRYABLE
from depone.evals.passages import fitting
from depone.evals.words import overlap, prose, sentences, stems, words
from depone.evidence.check import check_claims
from depone.runtime.replay.resume import seconds_used

_OVER_BUDGET = RETRYABLE - {Reason.MODEL_ERROR}
_COVERED = 0.8

INSTRUCTIONS = """\
You grade an answer against the sources that its author read. Go through its numbered statements one at a time. \
A statement is supported if the passages state it or plainly imply it; that it is true elsewhere does not count. \
A statement that asserts no fact, such as a recommendation, counts as supported. A statement is contradicted if the \
passages, or another statement of the answer, say the opposite. Do not grade style, length or completeness."""

_PASSAGE_TOKENS = 12_000


@dataclass(frozen=True, slots=True)
class Metrics:
    """The metrics of one run, or their means over many runs. A metric that does not apply is None."""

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


def measure_run(outcome: Outcome[Any], records: Sequence[Record], dropped: str = "") -> Metrics:
    """Compute every metric except correctness and the judge's. The calls of a `dropped` role's stub do not count."""
    usage, completed = outcome.usage, outcome.status is Status.COMPLETED
    grounded = check_claims(outcome.claims, evidence_in(records)).passed
    return Metrics(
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
    """Return the evidence that tools returned, and that team code gave to agents."""
    bodies = (record.body.get("opening", {}) if record.kind == Kind.AGENT else record.body for record in records)
    return list(dict.fromkeys(Evidence(**passage) for body in bodies for passage in body.get("evidence", ())))


def _coverage(text: str, claims: Sequence[Claim]) -> float:
    cited = stems(" ".join(claim.text for claim in claims if claim.citations))
    parts = [(len(words(sentence)), stems(sentence)) for sentence in sentences(text)]
    covered = sum(size for size, own in parts if cited and len(own & cited) >= _COVERED * len(own))
    return covered / max(1, sum(size for size, _ in parts))


class Judgement(BaseModel):
    unsupported: list[int] = Field(description="The numbers of the statements that are not supported.")
    contradicted: list[int] = Field(description="The numbers of the statements that are contradicted.")


_JUDGE: Agent[Judgement] = Agent("judge", INSTRUCTIONS, output=Judgement)


def judge_team(outcome: Outcome[Any], evidence: Sequence[Evidence]) -> Team[Any]:
    """Return a team that grades an answer for support and contradictions. It is not told the variant."""
    answer = prose(plain(outcome.output))
    statements = dict(enumerate(sentences(answer), 1))
    quotes = [Evidence(citation.source, citation.quote) for claim in outcome.claims for citation in claim.citations]
    used = outcome.calculations
    quotes += [passage for passage in evidence if passage.kind == "calculation" and passage.text in used]

    async def judge(run: Run, task: Any) -> dict[str, float]:
        closest = sorted(evidence, key=lambda passage: -overlap(answer, passage.text))
        given = {
            "task": task,
            "statements": "\n".join(f"{number}. {text}" for number, text in statements.items()),
            "passages": fitting([*quotes, *closest], _PASSAGE_TOKENS) or "The author read nothing but the task.",
        }
        found = (await run.ask(_JUDGE, "Grade the statements.", given=given)).unwrap()
        contradicted = statements.keys() & found.contradicted
        supported = statements.keys() - contradicted - set(found.unsupported)
        return {"support": len(supported) / max(1, len(statements)), "contradictions": len(contradicted)}

    return Team(judge, agents=[_JUDGE])
