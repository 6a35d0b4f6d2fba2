"""The agents and teams that a pattern is given."""

import asyncio
import inspect
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

from depone import Agent, ConfigError, Context, Outcome, Reason, Run, Team
from depone.helpers import format_task

Member: TypeAlias = Agent[Any] | Team[Any]
M = TypeVar("M", bound=Member)


async def assign(
    run: Run, member: Member, task: Any, given: Mapping[str, Any] | None = None, *, key: Any = None
) -> Outcome[Any]:
    """Ask an agent, or nest a team. A team takes only a task, so what it is given follows that as text."""
    if not isinstance(member, Team):
        return await run.ask(member, task, given=given, key=key)
    if given:
        task = format_task("\n\n".join(["{}"] * (len(given) + 1)), task, *given.values())
        task = task.strip() if isinstance(task, str) else task
    return await run.team(member, task, key=key)


def by_name(pattern: str, members: Iterable[M]) -> dict[str, M]:
    named: dict[str, M] = {}
    for member in members:
        if not isinstance(member, Agent | Team):
            raise ConfigError(f"{pattern} takes agents, not {member!r}.")
        if member.name in named:
            raise ConfigError(f'{pattern} has two agents named "{member.name}". Rename one.')
        named[member.name] = member
    return named


def role_of(member: Member) -> str:
    """What others are told about it: the first paragraph of an agent's instructions, or of a team's docstring."""
    text = member.description if isinstance(member, Agent) else member.__doc__ or ""
    return " ".join(text.strip().split("\n\n")[0].split())[:400]


def reads_files(agent: Agent[Any]) -> bool:
    from depone.tools import Files  # slow to import

    return any(isinstance(item, Files) for item in agent.tools)


def briefed(agent: Agent[Any], rules: str, **changes: Any) -> Agent[Any]:
    """The agent, with a pattern's rules after its own instructions."""
    if isinstance(own := agent.instructions, str):
        return agent.replace(instructions=f"{own}\n\n{rules}", **changes)

    async def instructions(context: Context) -> str:
        text = await asyncio.to_thread(own, context)
        return f"{await text if inspect.isawaitable(text) else text}\n\n{rules}"

    instructions.__doc__ = agent.description
    return agent.replace(instructions=instructions, **changes)


def too_weak(agent: Agent[Any], duty: str) -> Outcome[Any]:
    return Outcome.ended(Reason.WEAK_MODEL, f'The model of "{agent.name}" is too small to {duty}. Choose a larger one.')
