"""A researcher finds cited facts, a writer drafts from them, and a critic checks the draft."""

from pathlib import Path

from depone import Agent, Claim, Run, team
from depone.patterns import review
from depone.tools import files

handbook = files(Path(__file__).parent / "handbook")
researcher = Agent("researcher", "Find the facts that answer the question.", tools=[handbook], output=list[Claim])
writer = Agent("writer", "Answer the question from the findings, in plain words.", output=list[Claim])
critic = Agent("critic", "Check that each quote supports its claim.")


@team
async def answer(run: Run, question: str):
    return await review(run, question, researcher=researcher, writer=writer, critic=critic)


if __name__ == "__main__":
    outcome = answer.run_sync("How long do refunds take?")
    if outcome.reason:
        raise SystemExit(f"{outcome.status}: {outcome.detail}")
    for claim in outcome.claims:
        print(claim, [citation.place for citation in claim.citations])
