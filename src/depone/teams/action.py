"""What a step compiles to, and the environment in which it is compiled."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from depone import Agent, Outcome, Run, Team
from depone.teams import code
from depone.teams.document import Key, Place
from depone.teams.references import Reference, Scope, Template, Values, is_list
from depone.teams.registry import AgentRegistry, AgentUse
from depone.teams.spec import Step

AgentOrTeam: TypeAlias = Agent[Any] | Team[Any]

ITEM_NUMBERS = "item numbers"
"""In a step's values: its item's position in each `for_each` around it. No reference can have this name."""

UNBOUNDED = 10**15
"""The call count of a team whose code is not known. Only the budget limits it."""


@dataclass(frozen=True, slots=True)
class Action:
    """A compiled step: a function over the public Run API, and what is known about it without running it."""

    run: Callable[[Run, Values], Awaitable[Outcome[Any]]]
    output: Any
    calls: int = 0
    """The most model calls that it can make."""
    uses: tuple[AgentUse, ...] = ()
    authors: frozenset[str] = frozenset()
    """The agents whose words its output may hold."""
    prose: bool = False
    rules: str | None = None
    chat: Mapping[str, Any] | None = None
    """The arguments of `converse`, if the step is exactly one turn of a conversation."""


@dataclass(frozen=True, slots=True)
class Member:
    """An agent or a team that a step uses, with the most model calls that it can make."""

    target: AgentOrTeam
    calls: int
    uses: tuple[AgentUse, ...]
    prose: bool = False

    @property
    def authors(self) -> frozenset[str]:
        return frozenset(use.agent.name for use in self.uses)

    def seeing(self, *sees: str, hears: Iterable[str] = (), **more: Any) -> tuple[AgentUse, ...]:
        """Return its agents' uses, with what the step shows them and whose words that may hold."""
        return tuple(replace(p, sees=p.sees or sees, hears=p.hears.union(hears), **more) for p in self.uses)


@dataclass(frozen=True, slots=True)
class StepEnv:
    """A step's position in the team file, and the agents, settings and names that it can use."""

    place: Place
    scope: Scope
    registry: AgentRegistry
    settings: Mapping[str, str]
    sources: Sequence[Path]
    open_team: Callable[[str, Mapping[str, str], Place], Member] = field(repr=False)

    def __truediv__(self, key: Key) -> "StepEnv":
        return replace(self, place=self.place / key)

    def agent(self, name: str) -> tuple[Agent[Any], Member]:
        agent = self.registry.agent(name, self.place)
        use = AgentUse(agent, self.registry.grants[name])
        return agent, Member(agent, most_calls(agent), (use,), name in self.registry.prose)

    def member(self, name: str) -> Member:
        """Look up an agent of this file, or open a team in another file."""
        if code.is_reference(name) or name.lower().endswith((".yaml", ".yml")):
            return self.open_team(name, {}, self.place)
        return self.agent(name)[1]

    def reference(self, written: str) -> Reference:
        return self.scope.reference(written, self.place)

    def list_reference(self, written: str) -> Reference:
        if not is_list((items := self.reference(written)).type):
            raise self.place.error(f'"{items}" is not a list.')
        return items

    def task(self, step: Step) -> Template:
        if step.task is not None and not step.task.strip():
            raise (self.place / "task").error('"task" is empty.')
        return self.scope.template((step.task or "{task}").strip(), self.place / "task")

    def key(self, values: Values) -> list[Any]:
        """What identifies the step in a run, whatever its wording: its name, and which item it is working on."""
        return [self.scope.step, values.get(ITEM_NUMBERS, ())]

    def arguments(self, step: Step) -> tuple[dict[str, Any], dict[str, Template]]:
        """Split a step's `with` into the arguments that are known now and those that are filled in when it runs."""
        fixed, live = {}, {}
        for name, written in (step.with_ or {}).items():
            template = self.scope.template(written, self.place / "with" / name) if isinstance(written, str) else None
            if template and template.references:
                live[name] = template
            else:
                fixed[name] = template.fill({}) if template else written
        return fixed, live


def most_calls(agent: Agent[Any]) -> int:
    return min(agent.max_steps, agent.budget.explicit.get("calls", UNBOUNDED) if agent.budget else UNBOUNDED)


def authors(sources: Iterable[Reference | Template | Member | Action]) -> frozenset[str]:
    return frozenset().union(*(source.authors for source in sources))
