"""The agents of one team file, and who among them sees what."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from depone.core.errors import ConfigError, suggest
from depone.models import Model, build_model
from depone.runtime.agent import Agent
from depone.runtime.run import Run
from depone.runtime.tool import tool
from depone.teams import code
from depone.teams.document import Place, read_small
from depone.teams.outputs import PROSE, Types
from depone.teams.spec import ModelChoice, Role, TeamFile
from depone.teams.toolbox import Grant, Toolbox
from depone.tools import Files

IDLE = "idle"
"""The name by which steps know the agents that have nothing to read."""

_LISTS = ("grants", "sees", "directs", "reads")


@dataclass(frozen=True, slots=True)
class Part:
    """One agent's place in a step, or in several."""

    agent: Agent[Any]
    grants: tuple[Grant, ...]
    sees: tuple[str, ...] = ()
    hears: frozenset[str] = frozenset()
    """The agents whose words reach it."""
    directs: tuple[str, ...] = ()
    """What it can have other agents do."""
    reads: tuple[str, ...] = ()
    """Untrusted text that the step hands it, as opposed to what its tools fetch."""
    is_critic: bool = False


def merged(parts: Iterable[Part]) -> tuple[Part, ...]:
    """One part for each name, in the order that they first act."""
    by_name: dict[str, Part] = {}
    for part in parts:
        first = by_name.setdefault(part.agent.name, part)
        lists: dict[str, Any] = {key: tuple(dict.fromkeys(getattr(first, key) + getattr(part, key))) for key in _LISTS}
        by_name[part.agent.name] = replace(first, hears=first.hears | part.hears, **lists)
    return tuple(by_name.values())


@dataclass(slots=True)
class Cast:
    agents: dict[str, Agent[Any]] = field(default_factory=dict)
    grants: dict[str, tuple[Grant, ...]] = field(default_factory=dict)
    prose: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, spec: TeamFile, sources: Sequence[Path], root: Place) -> "Cast":
        cast, types, toolbox = cls(), Types(spec.types, root / "types"), Toolbox(sources)
        for name, role in spec.agents.items():
            cast._add(name, role, types, toolbox, root / "agents" / name)
        return cast

    def agent(self, name: str, place: Place) -> Agent[Any]:
        if name not in self.agents:
            hint = suggest(name, self.agents) or f" The agents are: {', '.join(self.agents) or 'none'}."
            raise place.error(f'agent "{name}" is not defined.{hint}')
        self.used.add(name)
        return self.agents[name]

    async def idle(self, run: Run) -> list[str]:
        """The agents whose files are allowed to be none, and are. It is recorded, since a folder can change."""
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
                budget=role.budget.budget() if role.budget else None,
            )
        except ConfigError as error:
            raise place.error(str(error)) from error
        self.grants[name] = grants
        if role.output == PROSE:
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


def text_of(wording: str | Mapping[str, str], place: Place) -> str:
    """Text that is written in place, or kept in a file."""
    if isinstance(wording, str):
        return wording.strip()
    try:
        text = read_small(file := place.path(wording["file"])).strip()
    except ConfigError as error:
        raise place.error(str(error)) from error
    if not text:  # a critic with no rules would approve, and seem to have held the draft to them
        raise place.error(f"{file} is empty.")
    return text
