"""The report of `depone check`: what each agent can see and do, and what could go wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from depone import Budget, ConfigError, Runnable, Toolset
from depone.teams.action import UNBOUNDED
from depone.teams.compiler import FileTeam
from depone.teams.loading import member_of
from depone.teams.registry import AgentUse


@dataclass(frozen=True, slots=True)
class Access:
    name: str
    sees: list[str]
    can: list[str]


@dataclass(frozen=True, slots=True)
class Audit:
    team: str
    agents: list[Access]
    max_calls: int | None
    """The most model calls that the steps allow, or None if Python code decides."""
    budget_calls: int
    warnings: list[str]


def audit(team: Runnable[Any]) -> Audit:
    """Describe the team. Raises ConfigError for anything that would stop a run from starting with any model."""
    member = member_of(team)
    _check_tools(team)
    budget = (team.budget if isinstance(team, FileTeam) else None) or Budget()
    calls = member.calls if member.calls < UNBOUNDED else None
    warnings = [*_injection_warnings(member.uses), *_unused(team)]
    return Audit(team.name, list(map(_access, member.uses)), calls, budget.calls, warnings)


def _check_tools(team: Runnable[Any]) -> None:
    if isinstance(team, FileTeam):
        team.check_task("any task")
    checked: set[int] = set()
    for agent in team.agents:
        for toolset in (item for item in agent.tools if isinstance(item, Toolset) and id(item) not in checked):
            checked.add(id(toolset))
            try:
                toolset.check()
            except ConfigError as error:
                if not isinstance(team, FileTeam):
                    raise
                raise (team.root / "agents" / agent.name / "tools").error(str(error)) from error


def _access(use: AgentUse) -> Access:
    sees = [*(use.sees or ["the task"]), *(grant.reads for grant in use.grants if grant.reads)]
    can = [f"{grant.name} ({grant.changes})" if grant.changes else grant.name for grant in use.grants]
    return Access(use.agent.name, sees, [*can, *use.directs])


def _injection_warnings(uses: Sequence[AgentUse]) -> Iterator[str]:
    """Warn about each agent with a write tool that untrusted text can reach, directly or through other agents."""
    reached = {source: "" for use in uses for source in use.hears if source.endswith("()")}
    for use in uses:
        if texts := [*use.reads, *(grant.reads for grant in use.grants if grant.reads)]:
            reached[use.agent.name] = f"reads untrusted text ({texts[0]})"
    while more := [use for use in uses if use.agent.name not in reached and use.hears & reached.keys()]:
        passed_by = {use.agent.name: min(use.hears & reached.keys()) for use in more}
        reached |= {name: f'can be passed untrusted text by "{other}"' for name, other in passed_by.items()}
    for use in uses:
        name, writes = use.agent.name, [grant for grant in use.grants if grant.changes]
        if name in reached and writes:
            is_guarded = all("approval" in grant.changes for grant in writes)
            yield (
                f'"{name}" {reached[name]} and holds a write tool ({", ".join(grant.name for grant in writes)}), '
                "so that text could steer the tool. "
                + ("Only the approval stands in the way." if is_guarded else "Use a quarantine, or require approval.")
            )


def _unused(team: Runnable[Any]) -> Iterator[str]:
    if isinstance(team, FileTeam):
        for name in team.registry.agents:
            if name not in team.registry.used:
                yield f'{team.root / "agents" / name}: no step uses agent "{name}".'
