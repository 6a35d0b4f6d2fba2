"""A team to serve, on a scripted model. The first word of the task picks what it does."""

import asyncio
from pathlib import Path

from depone import Agent, Claim, Evidence, Outcome, Run, team, tool
from depone.testing import ScriptedModel, call, claim
from depone.tools import ask_user

POLICY = "Refunds take 5 business days."


@tool(effect="read")
def handbook() -> Evidence:
    return Evidence("refunds.md", POLICY, line=12)


@tool(approval=True)
def pay(ledger: str) -> str:
    with Path(ledger).open("a") as file:
        print("paid", file=file)
    return "Paid."


@tool(effect="read")
async def wait_for(flag: str) -> str:
    Path(f"{flag}.waiting").touch()
    await until(Path(flag).exists)
    return "It came."


async def until(condition):
    while not condition():
        await asyncio.sleep(0.02)


def script(request):
    word, _, rest = request.messages[0].content.partition(" ")
    steps = {
        "ask": call("ask_user", question="Which order?"),
        "pay": call("pay", ledger=rest),
        "wait": call("wait_for", flag=rest),
    }
    if len(request.messages) == 1:
        return [call("handbook"), *([steps[word]] if word in steps else [])]
    return claim(request.messages[-1].content if word in steps else "It takes 5 days.", "refunds.md", POLICY)


clerk = Agent("clerk", "Help.", tools=[handbook, pay, wait_for, ask_user], output=Claim, model=ScriptedModel(script))


@team(agents=[clerk])
async def desk(run: Run, task: str) -> Outcome[str]:
    """Answers questions about refunds."""
    found = await run.ask(clerk, task)
    return Outcome(output=found.unwrap().text, claims=found.claims)
