"""Three specialists read their own folders at once, and a lead answers from their cited facts."""

from pathlib import Path

from depone import Agent, Claim, Run, team
from depone.patterns import Findings, fan_out
from depone.tools import files

handbook = Path(__file__).parent / "handbook"
specialists = [
    Agent(name, f"Report what the {name} pages say.", tools=[files(handbook / name)], output=Findings)
    for name in ("policies", "people", "it")
]
lead = Agent("lead", "Weigh the reports and answer the question.", output=list[Claim])


@team
async def deadlines(run: Run, question: str):
    return await fan_out(run, question, workers=specialists, lead=lead)


if __name__ == "__main__":
    outcome = deadlines.run_sync("Which deadlines must a new employee know?")
    if outcome.reason:
        raise SystemExit(f"{outcome.status}: {outcome.detail}")
    for claim in outcome.claims:
        print(claim, [citation.place for citation in claim.citations])
