"""The question that an agent was asked, and the facts that it was given."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from depone.core.claims import Claim, Evidence
from depone.evidence.check import check_claims
from depone.guided.facts import Fact, facts_in, subject_of
from depone.runtime.agent.prompts import Opening

_QUESTION_CHARS = 400


@dataclass(frozen=True, slots=True)
class Brief:
    question: str
    findings: list[Fact]
    """Claims given under the label `findings`: someone has already chosen and ordered them for this question."""
    facts: list[Fact]
    """Every claim and passage that was given."""

    @classmethod
    def of(cls, opening: Opening) -> Self:
        findings: list[Fact] = []
        claimed: list[Fact] = []
        for label, value in opening.given:
            found = _checked(value, opening.evidence)
            claimed += found
            findings += found if label == "findings" else []
        quoted = {citation.quote for fact in claimed for citation in fact.citations}
        passages = facts_in(passage for passage in opening.evidence if passage.text not in quoted)
        return cls(_question(opening.task.strip()), findings, [*dict.fromkeys(claimed), *passages])


def _question(task: str) -> str:
    """Of a long task, the last paragraph that asks something, or else the last."""
    if len(task) > _QUESTION_CHARS:
        paragraphs = re.split(r"\n\s*\n", task)
        task = next((paragraph for paragraph in reversed(paragraphs) if "?" in paragraph), paragraphs[-1])
        task = task[: task.rfind("?") + 1 or None][-_QUESTION_CHARS:]
    return " ".join(task.split())


def _checked(value: Any, evidence: Sequence[Evidence]) -> list[Fact]:
    claims = check_claims(list(_claims(value)), evidence).passed
    return [Fact(claim.text, tuple(claim.citations), subject_of(claim.citations[0].source)) for claim in claims]


def _claims(value: Any) -> Iterator[Claim]:
    if isinstance(value, dict) and value.keys() >= {"text", "citations"}:
        with contextlib.suppress(ValueError):
            yield Claim.model_validate(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _claims(item)
