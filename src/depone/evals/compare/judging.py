"""The marks that only a model can give. It is never told which variant it is reading."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field

from depone.core.claims import Evidence
from depone.core.encoding import plain
from depone.core.outcome import Outcome
from depone.evals.passages import fitting
from depone.evals.words import overlap, prose, sentences
from depone.runtime.agent import Agent
from depone.runtime.run import Run
from depone.runtime.team import Team

INSTRUCTIONS = """\
You grade an answer against the sources that its author read. Go through its numbered statements one at a time. \
A statement is supported if the passages state it or plainly imply it; that it is true elsewhere does not count. \
A statement that asserts no fact, such as a recommendation, counts as supported. A statement is contradicted if the \
passages, or another statement of the answer, say the opposite. Do not grade style, length or completeness."""

_PASSAGE_TOKENS = 12_000


class Judgement(BaseModel):
    unsupported: list[int] = Field(description="The numbers of the statements that are not supported.")
    contradicted: list[int] = Field(description="The numbers of the statements that are contradicted.")


_JUDGE: Agent[Judgement] = Agent("judge", INSTRUCTIONS, output=Judgement)


def judging(outcome: Outcome[Any], evidence: Sequence[Evidence]) -> Team[Any]:
    """A team whose output is the share of the answer that is supported, and the number of contradictions."""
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
