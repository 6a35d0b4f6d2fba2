"""Agents say what they read and write. A controller wakes them until the notice is approved."""

from pathlib import Path

from depone import Agent, Run, team
from depone.patterns import Expert, Findings, Verdict, blackboard
from depone.tools import files

handbook = files(Path(__file__).parent / "handbook")
researcher = Agent("researcher", "Find the rules that bear on the task.", tools=[handbook], output=Findings)
writer = Agent("writer", "Write the notice from the rules. If there is a verdict, mend what it faults.")
editor = Agent("editor", "Approve the notice if it is true to the rules.", output=Verdict)

experts = [
    Expert(researcher, writes="rules"),
    Expert(writer, writes="notice", reads=["rules", "notice", "verdict"], when=lambda board: "rules" in board),
    Expert(editor, writes="verdict", reads=["rules", "notice"]),
]


def is_approved(board):
    return "verdict" in board and board["verdict"]["approved"]


@team
async def notice(run: Run, task: str):
    return await blackboard(run, task, experts=experts, goal=is_approved, result="notice")


if __name__ == "__main__":
    outcome = notice.run_sync("Write a two-line notice for customers about how long refunds take.")
    if outcome.reason:
        raise SystemExit(f"{outcome.status}: {outcome.detail}")
    print(outcome.output)
