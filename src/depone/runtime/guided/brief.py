"""What an agent was asked and given, read back from the message that opened its turn."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from depone.core.claims import Claim, Evidence
from depone.core.messages import Message
from depone.evidence.check import check_claims
from depone.runtime.guided.facts import Fact, facts_in, subject_of

_DATA = re.compile(r"<data([^>\n]*)>\n(.*?)\n</data>\s*", re.DOTALL)
_QUESTION_CHARS = 400


@dataclass(frozen=True, slots=True)
class Brief:
    question: str
    findings: list[Fact]
    """Claims given under the label `findings`: someone has already chosen and ordered them for this question."""
    facts: list[Fact]
    """Every claim and passage that was given."""

    @classmethod
    def of(cls, opening: Message) -> Self:
        findings: list[Fact] = []
        claimed: list[Fact] = []
        end = 0
        while block := _DATA.match(opening.content, end):
            end = block.end()
            with contextlib.suppress(ValueError, RecursionError):
                found = _checked(json.loads(block[2]), opening.evidence)
                claimed += found
                findings += found if block[1] == ' name="findings"' else []
        quoted = {citation.quote for fact in claimed for citation in fact.citations}
        passages = facts_in(passage for passage in opening.evidence if passage.text not in quoted)
        return cls(_question(opening.content[end:].strip()), findings, [*dict.fromkeys(claimed), *passages])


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
