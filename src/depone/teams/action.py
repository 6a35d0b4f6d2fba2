"""What a step compiles to, and what compiling one has to hand."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from depone.core.outcome import Outcome
from depone.runtime.agent import Agent
from depone.runtime.run import Run
from depone.runtime.team import Team
from depone.teams import code
from depone.teams.cast import Cast, Part
from depone.teams.document import Key, Place
from depone.teams.references import Reference, Scope, Template, Values
from depone.teams.spec import Step

Member: TypeAlias = Agent[Any] | Team[Any]

ITEM_NUMBERS = "item numbers"
"""In a step's values: its item's position in each `for_each` around it. No reference can have this name."""

UNBOUNDED = 10**15
"""The calls of a team whose code is not known. Only the budget bounds it."""


@dataclass(frozen=True, slots=True)
class Action:
    """A function over the public Run API, and what is known of it without running it."""

    run: Callable[[Run, Values], Awaitable[Outcome[Any]]]
    output: Any
    calls: int = 0
    """The most model calls that it can make."""
    parts: tuple[Part, ...] = ()
    authors: frozenset[str] = frozenset()
    """The agents whose words its output may hold."""
    prose: bool = False
    rules: str | None = None
    speakers: Mapping[str, Any] | None = None
    """The arguments of `converse`, if this is one turn of a conversation and no more."""


@dataclass(frozen=True, slots=True)
class Seat:
    """An agent or a team, ready to be put in a pattern."""

    member: Member
    calls: int
    parts: tuple[Part, ...]

    @property
    def authors(self) -> frozenset[str]:
        return frozenset(part.agent.name for part in self.parts)

    def told(self, *sees: str, hears: Iterable[str] = (), **more: Any) -> tuple[Part, ...]:
        """Its parts, once a step has said what it sees."""
        return tuple(replace(p, sees=p.sees or sees, hears=p.hears.union(hears), **more) for p in self.parts)


@dataclass(frozen=True, slots=True)
class Site:
    """Where a step stands: its place in the file, and the names that it can use there."""

    place: Place
    scope: Scope
    cast: Cast
    settings: Mapping[str, str]
    sources: Sequence[Path]
    open_team: Callable[[str, Mapping[str, str], Place], Seat] = field(repr=False)

    def __truediv__(self, key: Key) -> "Site":
        return replace(self, place=self.place / key)

    def agent(self, name: str) -> tuple[Agent[Any], Seat]:
        agent = self.cast.agent(name, self.place)
        return agent, Seat(agent, most_calls(agent), (Part(agent, self.cast.grants[name]),))

    def member(self, name: str) -> Seat:
        """An agent of this file, or a team in another."""
        if code.is_reference(name) or name.lower().endswith((".yaml", ".yml")):
            return self.open_team(name, {}, self.place)
        return self.agent(name)[1]

    def reference(self, written: str) -> Reference:
        return self.scope.reference(written, self.place)

    def task(self, step: Step) -> Template:
        if step.task is not None and not step.task.strip():
            raise (self.place / "task").error('"task" is empty.')
        return self.scope.template((step.task or "{task}").strip(), self.place / "task")

    def key(self, values: Values) -> list[Any]:
        """What identifies the step in a run, whatever its wording: its name, and which item it is working on."""
        return [self.scope.step, values.get(ITEM_NUMBERS, ())]

    def arguments(self, step: Step) -> tuple[dict[str, Any], dict[str, Template]]:
        """A step's `with`: the arguments that are known now, and those that are filled in when it runs."""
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


def sight(references: Iterable[Reference]) -> list[str]:
    return ["the task" if str(reference) == "task" else str(reference) for reference in references]


def authors(references: Iterable[Reference]) -> frozenset[str]:
    return frozenset().union(*(reference.authors for reference in references))
