"""Any team as a conversation: one run, which parks after each reply with that reply as its question."""

from typing import Any

from depone.core.encoding import plain
from depone.core.outcome import Outcome
from depone.core.status import RESUMABLE, Reason
from depone.patterns import converse
from depone.patterns.members import assign
from depone.runtime.agent import Agent
from depone.runtime.run import Run
from depone.runtime.runnable import Runnable
from depone.runtime.team import Team
from depone.teams.compiler import FileTeam
from depone.teams.references import wording

GOODBYE = "/end"
TURNS_RECALLED = 10

FOLLOW_UP = """\
{message}

That message continues a conversation. The earlier turns, which only say what it refers to, were:
{turns}"""


class _Chat(Team[Any]):
    """It keeps what the team's file says about starting a run."""

    def __init__(self, function: Any, team: Runnable[Any]) -> None:
        super().__init__(function, name=f"chat with {team.name}", agents=team.agents)
        self.budget, self.notes = getattr(team, "budget", None), getattr(team, "notes", ())
        self._team = team

    def check_task(self, task: Any) -> None:
        self._team.check_task(task)


def conversation(team: Runnable[Any]) -> Team[Any]:
    """Agents that answer in text keep their whole history. Any other team starts afresh, told of the last turns."""
    assert isinstance(team, Agent | Team)
    speakers = team._action.speakers if isinstance(team, FileTeam) else None
    if isinstance(team, Agent) and team.output is str:
        speakers = {"agents": [team]}
    is_cited = any(agent.cites for agent in (speakers or {}).get("agents", ()))

    async def chat(run: Run, message: str) -> Outcome[Any]:
        if speakers and not is_cited:
            return await converse(run, message, goodbye=GOODBYE, **speakers)
        turns: list[str] = []
        while True:
            recalled = "\n".join(turns[-TURNS_RECALLED:])
            outcome = await assign(
                run, team, FOLLOW_UP.format(message=message, turns=recalled) if turns else message, key=message
            )
            if outcome.reason in RESUMABLE | {Reason.WEAK_MODEL}:
                return outcome
            turns.append(f"User: {message}\nTeam: {_answer(outcome)}")
            message = ""
            while not message:
                message = (
                    await run.clarify(_answer(outcome) + _sources(outcome), key=[outcome.reason, outcome.output])
                ).strip()
            if message == GOODBYE:
                return Outcome(output=plain(outcome.output), claims=outcome.claims, approved=outcome.approved)

    return _Chat(chat, team)


def _answer(outcome: Outcome[Any]) -> str:
    said = "" if outcome.output is None else wording(outcome.output)
    return f"{said}\n({outcome.status}: {outcome.reason}. {outcome.detail})".strip() if outcome.reason else said


def _sources(outcome: Outcome[Any]) -> str:
    citations = dict.fromkeys(citation for claim in outcome.claims for citation in claim.citations)
    return "".join(f'\n  {citation.place}: "{" ".join(citation.quote.split())}"' for citation in citations)
