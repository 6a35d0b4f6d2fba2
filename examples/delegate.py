"""A lead splits a question as it sees fit, and briefs a worker for each part."""

from pathlib import Path

from depone import Agent, Budget, Claim, Run, team
from depone.patterns import Findings, delegate
from depone.tools import files

lead = Agent("lead", "Answer the question from your workers' reports.", output=list[Claim])
worker = Agent(
    "worker",
    "Search the company handbook, and report what it says on your objective.",
    tools=[files(Path(__file__).parent / "handbook")],
    output=Findings,
    max_steps=8,
    budget=Budget(tokens=30_000),
)


@team
async def survey(run: Run, question: str):
    return await delegate(run, question, lead=lead, worker=worker, max_starts=5)


if __name__ == "__main__":
    outcome = survey.run_sync("Who gets their money sooner: a customer, or an employee with expenses?")
    if outcome.reason:
        raise SystemExit(f"{outcome.status}: {outcome.detail}")
    for claim in outcome.claims:
        print(claim, [citation.place for citation in claim.citations])
