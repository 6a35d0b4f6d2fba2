"""Triage passes a conversation to a specialist, who keeps it for the next turn."""

from pathlib import Path

from depone import Agent, Run, team
from depone.patterns import active_agent, handoff
from depone.tools import files

policies = files(Path(__file__).parent / "handbook" / "policies")
agents = [
    Agent("triage", "Pass each customer to the right specialist."),
    Agent("refunds", "Answer questions about returns and refunds.", tools=[policies]),
    Agent("shipping", "Answer questions about delivery.", tools=[policies]),
]
routes = {"triage": ["refunds", "shipping"], "refunds": ["shipping"], "shipping": ["refunds"]}


@team
async def desk(run: Run, script: str) -> str:
    """Each line of the task is one turn. For a live conversation, see `depone.patterns.converse`."""
    history, transcript = [], []
    for said in script.splitlines():
        turn = await handoff(run, said, agents=agents, routes=routes, history=history)
        history = turn.messages
        transcript += [f"customer: {said}", f"{active_agent(agents, history).name}: {turn.unwrap()}"]
    return "\n".join(transcript)


if __name__ == "__main__":
    outcome = desk.run_sync("Can I return a tent that I never used?\nAnd when would I get my money?")
    if outcome.reason:
        raise SystemExit(f"{outcome.status}: {outcome.detail}")
    print(outcome.output)
