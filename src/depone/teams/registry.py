"""Build the agents of a team file, and track what each can see and do."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from depone import Agent, CitedDocument, ConfigError, Run, tool
from depone.core.errors import suggest
from depone.models import Model, build_model
from depone.teams import code
from depone.teams.document import Place, read_small
from depone.teams.outputs import PROSE, Types
from depone.teams.spec import ModelChoice, Role, TeamFile
from depone.teams.toolbox import Grant, Toolbox
from depone.tools import Files

IDLE = "idle"
"""The reference that gives the names of the agents that have no files to read."""

_LISTS = ("grants", "sees", "directs", "reads")


@dataclass(frozen=True, slots=True)
class AgentUse:
    """What one agent sees and can do in a step, or in several steps."""

    agent: Agent[Any]
    grants: tuple[Grant, ...]
    sees: tuple[str, ...] = ()
    hears: frozenset[str] = frozenset()
    """The agents whose output can reach it."""
    directs: tuple[str, ...] = ()
    """What it can ask other agents to do."""
    reads: tuple[str, ...] = ()
    """Untrusted text that the step gives it, as opposed to what its tools fetch."""
    is_critic: bool = False


def merge_uses(uses: Iterable[AgentUse]) -> tuple[AgentUse, ...]:
    """Combine the uses of each agent, in the order that the agents first act."""
    by_name: dict[str, AgentUse] = {}
    for use in uses:
        first = by_name.setdefault(use.agent.name, use)
        lists: dict[str, Any] = {key: tuple(dict.fromkeys(getattr(first, key) + getattr(use, key))) for key in _LISTS}
        by_name[use.agent.name] = replace(first, hears=first.hears | use.hears, **lists)
    return tuple(by_name.values())


@dataclass(slots=True)
class AgentRegistry:
    agents: dict[str, Agent[Any]] = field(default_factory=dict)
    grants: dict[str, tuple[Grant, ...]] = field(default_factory=dict)
    prose: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, spec: TeamFile, sources: Sequence[Path], root: Place) -> "AgentRegistry":
        registry, types, toolbox = cls(), Types(spec.types, root / "types"), Toolbox(sources)
        for name, role in spec.agents.items():
            registry._add(name, role, types, toolbox, root / "agents" / name)
        return registry

    def agent(self, name: str, place: Place) -> Agent[Any]:
        if name not in self.agents:
            hint = suggest(name, self.agents) or f" The agents are: {', '.join(self.agents) or 'none'}."
            raise place.error(f'agent "{name}" is not defined.{hint}')
        self.used.add(name)
        return self.agents[name]

    async def idle(self, run: Run) -> list[str]:
        """Return the agents whose optional files match nothing. The answer is recorded, since a folder can change."""
        files = {name: [g for g in grants if isinstance(g.tool, Files)] for name, grants in self.grants.items()}
        optional = {name: own for name, own in files.items() if own and all(grant.may_be_empty for grant in own)}

        def find_idle_agents() -> list[str]:
            return [name for name, own in optional.items() if not any(grant.tool.paths() for grant in own)]  # type: ignore[union-attr]

        return await run.call(tool(find_idle_agents, effect="read")) if optional else []

    def _add(self, name: str, role: Role, types: Types, toolbox: Toolbox, place: Place) -> None:
        grants = tuple(toolbox.grant(*use, place / "tools" / index) for index, use in enumerate(role.tools))
        named = [tool_name for tool_name, _ in role.tools if tool_name not in ("mcp", "remote_agent")]
        if twice := next((tool_name for tool_name, count in Counter(named).items() if count > 1), None):
            raise (place / "tools").error(f'"{twice}" is listed twice. Give it all of its options in one place.')
        checks = []
        for index, (reference, fixed) in enumerate(role.checks):
            at = place / "checks" / index / reference
            checks.append(code.as_check(code.find(reference, at), fixed, toolbox.sources, at))
        instructions = text_of(role.instructions, place / "instructions")
        output = types.output(role.output, name, place / "output")
        model = _model(role.model, place / "model") if role.model and role.model.name else None
        try:
            self.agents[name] = Agent(
                name,
                instructions,
                tools=[grant.tool for grant in dict.fromkeys(grants)],
                output=output,
                checks=checks,
                model=model,
                max_steps=role.max_steps,
                compaction=role.compaction,
                budget=role.budget.budget() if role.budget else None,
            )
        except ConfigError as error:
            raise place.error(str(error)) from error
        self.grants[name] = grants
        if role.output == PROSE or output is CitedDocument:
            self.prose.add(name)


def _model(choice: ModelChoice, place: Place) -> str | Model:
    settings = choice.model_dump(exclude_unset=True, exclude={"name"})
    if choice.extra_body:
        settings["extra_body"] = (place / "extra_body").as_json(choice.extra_body)
    try:
        model = build_model(choice.name, **settings)
    except ConfigError as error:
        raise place.error(str(error)) from error
    return model if settings else choice.name


def text_of(written: str | Mapping[str, str], place: Place) -> str:
    """Return text that is written inline, or read it from the file that is named."""
    if isinstance(written, str):
        return written.strip()
    try:
        text = read_small(file := place.path(written["file"])).strip()
    except ConfigError as error:
        raise place.error(str(error)) from error
    if not text:  # a critic with empty rules would approve, and appear to have enforced them
        raise place.error(f"{file} is empty.")
    return text
