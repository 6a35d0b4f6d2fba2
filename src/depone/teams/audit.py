"""What `depone check` says of a team: who can see what, who can do what, and what could go wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from depone.core.errors import ConfigError
from depone.core.usage import Budget
from depone.runtime.runnable import Runnable
from depone.runtime.tool import Toolset
from depone.teams.action import UNBOUNDED
from depone.teams.cast import Part
from depone.teams.compiler import FileTeam
from depone.teams.loading import seat_of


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
    """The most model calls that its steps allow. None where Python decides."""
    budget_calls: int
    warnings: list[str]


def audit(team: Runnable[Any]) -> Audit:
    """Raises ConfigError for what would stop a run from starting, whatever the model."""
    seat = seat_of(team)
    parts: dict[str, list[Part]] = {}
    for part in seat.parts:
        parts.setdefault(part.agent.name, []).append(part)
    _check_tools(team)
    budget = (team.budget if isinstance(team, FileTeam) else None) or Budget()
    agents = [_access(name, own) for name, own in parts.items()]
    calls = seat.calls if seat.calls < UNBOUNDED else None
    return Audit(team.name, agents, calls, budget.calls, [*_exposures(parts), *_unused(team)])


def _check_tools(team: Runnable[Any]) -> None:
    if isinstance(team, FileTeam):
        team._check("any task")
    checked: set[int] = set()
    for agent in team.agents:
        for toolset in (item for item in agent.tools if isinstance(item, Toolset) and id(item) not in checked):
            checked.add(id(toolset))
            try:
                toolset.check()
            except ConfigError as error:
                if not isinstance(team, FileTeam):
                    raise
                raise (team._root / "agents" / agent.name / "tools").error(str(error)) from error


def _access(name: str, parts: Sequence[Part]) -> Access:
    grants = [grant for part in parts for grant in part.grants]
    sees = [*(item for part in parts for item in part.sees or ["the task"]), *(g.reads for g in grants if g.reads)]
    can = [f"{grant.name} ({grant.changes})" if grant.changes else grant.name for grant in grants]
    can += [item for part in parts for item in part.directs]
    return Access(name, list(dict.fromkeys(sees)), list(dict.fromkeys(can)))


def _exposures(parts: dict[str, list[Part]]) -> Iterator[str]:
    """Text that gives orders can reach an agent directly, or in the words of any agent that it has reached."""
    reached: dict[str, str] = {}
    for name, own in parts.items():
        texts = [text for part in own for text in (*part.reads, *(grant.reads for grant in part.grants)) if text]
        if texts:
            reached[name] = f"reads untrusted text ({texts[0]})"
    hears = {name: {other for part in own for other in part.hears} for name, own in parts.items()}
    while more := {name: heard for name in parts if name not in reached and (heard := hears[name] & reached.keys())}:
        reached |= {name: f'can be passed untrusted text by "{min(heard)}"' for name, heard in more.items()}
    for name, own in parts.items():
        writes = dict.fromkeys(grant.name for part in own for grant in part.grants if grant.changes)
        if name in reached and writes:
            is_guarded = all("approval" in grant.changes for part in own for grant in part.grants if grant.changes)
            advice = (
                "Only the approval stands in the way." if is_guarded else "Use a quarantine step, or ask for approval."
            )
            yield (
                f'"{name}" {reached[name]} and holds a write tool ({", ".join(writes)}), '
                f"so that text could steer the tool. {advice}"
            )


def _unused(team: Runnable[Any]) -> Iterator[str]:
    if isinstance(team, FileTeam):
        for name in team._cast.agents:
            if name not in team._cast.used:
                yield f'{team._root / "agents" / name}: no step uses agent "{name}".'
