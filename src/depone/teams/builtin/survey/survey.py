"""Puts the surveyors' answers into one table."""

from pydantic import BaseModel
from pydantic.json_schema import SkipJsonSchema

from depone import Claim, tool
from depone.teams import Failure

SUBJECT = "subject"

Conflict = Claim | SkipJsonSchema[str]
"""A model is asked for a claim, so that its figures are checked. Runs of earlier versions recorded plain text."""


class Question(BaseModel):
    column: str


class Plan(BaseModel):
    subjects: list[str]
    questions: list[Question]


class Answer(BaseModel):
    column: str
    answer: Claim


class Report(BaseModel):
    answers: list[Answer]
    conflicts: list[Conflict]


class Doubt(BaseModel):
    subject: str
    column: str


class Survey(BaseModel):
    table: list[dict[str, Claim | str]]
    conflicts: list[str]
    gaps: list[str]


@tool(effect="read")
def table(
    plan: Plan, reports: list[Report | Failure], doubts: list[Doubt] | Failure, follow_ups: list[Report | Failure]
) -> Survey:
    """A row for each subject. A follow-up's answer takes the place of the first one."""
    survey = Survey(table=[], conflicts=[], gaps=[])
    if isinstance(doubts, Failure):
        survey.gaps.append(f"The reports were not checked for conflicts ({doubts.reason}).")
        doubts = []
    for subject, report in zip(plan.subjects, reports, strict=True):
        cells: dict[str, Claim] = {}
        if isinstance(report, Failure):
            survey.gaps.append(f"{subject}: the surveyor did not finish ({report.reason}).")
        else:
            cells = {_key(item.column): item.answer for item in report.answers}
            survey.conflicts += [f"{subject}: {_with_places(conflict)}" for conflict in report.conflicts]
        for doubt, second in zip(doubts, follow_ups, strict=True):
            if _key(doubt.subject) == _key(subject):
                survey.conflicts.append(f"{subject}, {doubt.column}: {_settle(cells, _key(doubt.column), second)}")
        missing = "not surveyed" if isinstance(report, Failure) else "not found"
        columns = {question.column: cells.get(_key(question.column), missing) for question in plan.questions}
        survey.table.append({SUBJECT: subject} | {name: cell for name, cell in columns.items() if name != SUBJECT})
    return survey


def _settle(cells: dict[str, Claim], column: str, second: Report | Failure) -> str:
    answers = [] if isinstance(second, Failure) else [item for item in second.answers if _key(item.column) == column]
    if isinstance(second, Failure) or not answers:
        return "in doubt, and a follow-up did not settle it."
    cells[column] = answers[0].answer
    return " ".join(["the table has the follow-up's answer.", *map(_with_places, second.conflicts)])


def _with_places(conflict: Conflict) -> str:
    if isinstance(conflict, str):
        return conflict
    return f"{conflict.text} ({'; '.join(dict.fromkeys(citation.place for citation in conflict.citations))})"


def _key(name: str) -> str:
    return " ".join(name.casefold().split())
