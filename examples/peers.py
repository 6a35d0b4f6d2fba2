"""Three agents, each knowing something that the others do not, write to each other until a date is agreed."""

from depone import Agent, Run, team
from depone.patterns import peers

# Peers are told the first paragraph of each other's instructions. The rest is private.
organiser = Agent("organiser", "Find a day that suits everyone.")
warehouse = Agent("warehouse", "Speak for the warehouse.\n\nDeliveries arrive on Mondays and Thursdays.")
finance = Agent("finance", "Speak for finance.\n\nThe auditor can come on Thursday or Friday.")


@team
async def meeting(run: Run, task: str):
    return await peers(run, task, agents=[organiser, warehouse, finance], max_messages=12)


if __name__ == "__main__":
    outcome = meeting.run_sync("Pick a day for the stock count. It needs the auditor, and no deliveries.")
    if outcome.reason:
        raise SystemExit(f"{outcome.status}: {outcome.detail}")
    print(outcome.output)
