"""The question that an agent was asked, and the findings that it was given."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from depone.core.claims import Claim
from depone.evidence.check import check_claims
from depone.runtime.agent.prompts import Opening

_QUESTION_CHARS = 400


@dataclass(frozen=True, slots=True)
class Brief:
    question: str
    findings: list[Claim]
    """Claims given under the label `findings`: someone has already chosen and ordered them for this question."""

    @classmethod
    def of(cls, opening: Opening) -> Self:
        findings = list(_claims([value for label, value in opening.given if label == "findings"]))
        return cls(_question(opening.task.strip()), check_claims(findings, opening.evidence).passed)


def _question(task: str) -> str:
    """Return the task or, if it is long, its last paragraph that asks something."""
    if len(task) > _QUESTION_CHARS:
        paragraphs = re.split(r"\n\s*\n", task)
        task = next((paragraph for paragraph in reversed(paragraphs) if "?" in paragraph), paragraphs[-1])
        task = task[: task.rfind("?") + 1 or None][-_QUESTION_CHARS:]
    return " ".join(task.split())


def _claims(value: Any) -> Iterator[Claim]:
    if isinstance(value, dict) and value.keys() >= {"text", "citations"}:
        with contextlib.suppress(ValueError):
            yield Claim.model_validate(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _claims(item)
