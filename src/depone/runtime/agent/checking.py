"""Checking an agent's final reply: first its form, then its claims, then the user's own checks."""

import inspect
from dataclasses import dataclass, field
from typing import Any

from depone.core.claims import Claim
from depone.evidence.check import check_claims
from depone.runtime.agent.transcript import Transcript
from depone.runtime.definitions.agent import Agent, Check


@dataclass(frozen=True, slots=True)
class Answer:
    output: Any = None
    problems: list[str] = field(default_factory=list)
    """What the model is told to fix. The answer is accepted only if there are none."""
    claims: list[Claim] | None = None
    """The claims that passed their checks, or None if the reply did not get as far as those."""


async def check_answer(agent: Agent[Any], text: str, transcript: Transcript, *, with_user_checks: bool) -> Answer:
    try:
        output = agent.output_type.parse(text)
    except ValueError as error:
        return Answer(problems=[str(error)])
    claims = None
    if not isinstance(output, str):
        checked = check_claims(output, transcript.evidence)
        if checked.problems and await transcript.load_older_evidence():
            checked = check_claims(output, transcript.evidence)
        output, claims = checked.output, checked.passed
        if checked.problems:
            return Answer(problems=checked.problems, claims=claims)
    objections = [await _objection(check, output) for check in agent.checks] if with_user_checks else []
    return Answer(output, list(filter(None, objections)), claims)


async def _objection(check: Check, output: Any) -> str:
    try:
        verdict = check(output)
        verdict = await verdict if inspect.isawaitable(verdict) else verdict
    except (ValueError, AssertionError) as error:
        verdict = str(error) or False
    if verdict is False:
        return f'It fails the check "{getattr(check, "__name__", check)}".'
    return verdict if isinstance(verdict, str) else ""
