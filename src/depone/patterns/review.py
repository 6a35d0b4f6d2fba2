"""Research, draft, then review and revise."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, Self

from pydantic import BaseModel, Field, model_validator

from depone import Agent, Claim, ConfigError, Outcome, Reason, Run
from depone.helpers import as_text, claims_in, map_claims, plain, typed
from depone.patterns.nesting import pattern

CRITIQUE = """\
Review the draft against the task below and the material that you were given. Where it makes claims, code has \
confirmed that each quote is real, but not that the quote supports its claim: judge that. Approve unless there is a \
defect that would mislead the reader, leave the task unmet, or break a stated rule. For each defect, copy the \
sentence at fault and say exactly how to mend it. Matters of taste are not defects.

The task was:
{task}"""

REVISE = """\
Revise your draft. Mend each defect that is listed, keep what was not faulted, and reply with the whole new draft.

The task was:
{task}"""

_NOTHING = re.compile(r"\W*(none|nothing|n/a|no (notes|findings|evidence|facts))?\W*", re.IGNORECASE)


class Defect(BaseModel):
    """One fault in a draft, and its fix."""

    sentence: str = Field(min_length=1, description="The sentence at fault. For an omission, the one nearest to it.")
    fix: str = Field(min_length=1, description="What is wrong with it, and exactly what to change.")


class Verdict(BaseModel):
    """A critic's judgment of a draft."""

    approved: bool
    defects: list[Defect] = []

    @model_validator(mode="after")
    def _is_actionable(self) -> Self:
        if not self.approved and not self.defects:
            raise ValueError("a rejection must list at least one defect, with its sentence and its fix")
        return self


@pattern
async def review(
    run: Run,
    task: Any,
    *,
    researcher: Agent[Any],
    writer: Agent[Any],
    critic: Agent[Any],
    rounds: int = 2,
    rules: str | None = None,
) -> Outcome[Any]:
    """A draft, written from the researcher's findings and reviewed up to `rounds` times.

    The critic's output is always a Verdict. `rules` go to the writer and the critic. The board gets `findings`,
    `draft` and `verdict`. A draft that is never approved ends as `blocked: not_approved`, and is kept as the output.
    """
    if rounds < 1:
        raise ConfigError("A review needs at least one round.")
    research = await run.scope("research", share=0.7).ask(researcher, task, key="research")
    if research.reason in (Reason.NO_PROGRESS, Reason.REPEATED_ACTION) and not research.evidence:
        return nothing_found()
    # A researcher whose answer was refused for one bad citation still has its good ones.
    if research.claims and research.reason is Reason.INVALID_OUTPUT:
        findings = await _post(run, "findings", research.claims, list[Claim])
    else:
        findings = await _post(run, "findings", research.unwrap(), researcher.output)
    if is_empty(findings, researcher):
        return nothing_found()
    return await write_and_review(run, task, findings, writer=writer, critic=critic, rounds=rounds, rules=rules)


async def write_and_review(
    run: Run,
    task: Any,
    findings: Any,
    *,
    writer: Agent[Any],
    critic: Agent[Any],
    rounds: int = 2,
    rules: str | None = None,
) -> Outcome[Any]:
    """The second half of `review`, for findings that were gathered some other way."""
    house = {"rules": rules} if rules else {}
    written = await run.ask(writer, task, given={**house, "findings": findings}, key=["draft", findings])
    draft = await _post(run, "draft", written.unwrap(), writer.output)
    if is_empty(draft, writer):
        return nothing_found()
    if await run.is_guided(critic):
        return Outcome(output=draft)  # such a model judges at chance, so only code's checks have reviewed this

    for round in range(1, rounds + 1):
        judged = await judge(run, task, draft, critic=critic, notes=findings, rules=rules)
        if judged.output is None:
            return dataclasses.replace(judged, output=draft, approved=False)
        verdict = await _post(run, "verdict", judged.output, Verdict)
        if verdict.approved:
            return Outcome(output=map_claims(draft, _mark_reviewed), approved=True)
        if round < rounds:
            given = {**house, "findings": findings, "draft": draft, "defects": verdict.defects}
            written = await run.ask(
                writer, REVISE.format(task=as_text(plain(task))), given=given, key=["revise", draft]
            )
            if written.reason:
                return dataclasses.replace(written, output=draft, claims=[], approved=False)
            draft = await _post(run, "draft", written.output, writer.output)
            if is_empty(draft, writer):
                return nothing_found()
    detail = "The critic still objects: " + " ".join(defect.fix for defect in verdict.defects)
    return Outcome.ended(Reason.NOT_APPROVED, detail, output=draft, approved=False)


async def judge(
    run: Run, task: Any, draft: Any, *, critic: Agent[Any], notes: Any = None, rules: str | None = None
) -> Outcome[Verdict]:
    """One review. The critic sees the draft and each claim's quotes or, for a draft without claims, the notes."""
    claims = claims_in(draft)
    given: dict[str, Any] = {"rules": rules} if rules else {}
    given["draft"] = without_citations(plain(draft))
    if claims:
        given["claims and their quotes"] = _claim_map(claims)
    elif notes is not None:
        given["notes"] = notes
    return await run.ask(
        critic.replace(output=Verdict), CRITIQUE.format(task=as_text(plain(task))), given=given, key=["critique", draft]
    )


def is_empty(output: Any, agent: Agent[Any]) -> bool:
    """An output that can hold claims is empty without any. Plain notes are empty if they say nothing."""
    if agent.cites:
        return not claims_in(output)
    return _NOTHING.fullmatch(output) is not None if isinstance(output, str) else not output


async def _post(run: Run, key: str, value: Any, type: Any) -> Any:
    """The next role works from the board's entry, so a fork that changes the entry changes what it sees."""
    entry = await run.board.write(key, value)
    return value if entry.value == plain(value) else typed(entry.value, type)


def nothing_found() -> Outcome[Any]:
    return Outcome.ended(Reason.MISSING_EVIDENCE, "Nothing in the sources answers this.")


def _mark_reviewed(claim: Claim) -> Claim:
    return claim.model_copy(update={"checks": [*claim.checks, "critic"]})


def without_citations(value: Any) -> Any:
    """A plain value with each claim as its text, beside any fields that a subclass of Claim adds."""
    if isinstance(value, dict):
        value = {key: without_citations(item) for key, item in value.items()}
        if isinstance(value.get("text"), str) and isinstance(value.get("citations"), list):
            value = {key: item for key, item in value.items() if key not in Claim.model_fields or key == "text"}
            return value["text"] if len(value) == 1 else value
    return [without_citations(item) for item in value] if isinstance(value, list) else value


def _claim_map(claims: Sequence[Claim]) -> str:
    lines: list[str] = []
    for number, claim in enumerate(claims, 1):
        lines.append(f"{number}. {claim.text}")
        lines += [f'   {citation.place}: "{citation.quote}"' for citation in claim.citations]
        lines += [f"   calculated: {calculation}" for calculation in claim.calculations]
    return "\n".join(lines)
