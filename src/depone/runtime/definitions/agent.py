"""An agent: a role, its tools and the type of its answer. It holds no run state."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeAlias, TypeVar, cast, overload

from depone.core.errors import ConfigError
from depone.core.messages import Message
from depone.core.outcome import Outcome
from depone.core.usage import Budget
from depone.models.base import Model
from depone.runtime.definitions.middleware import Middleware, as_middleware
from depone.runtime.definitions.runnable import Runnable, defining_module
from depone.runtime.definitions.schemas import OutputType
from depone.runtime.definitions.tool import Tool, ToolLike, Toolset, as_tool

T = TypeVar("T")

Check: TypeAlias = Callable[[Any], "str | bool | Awaitable[str | bool | None] | None"]
"""Refuses an output by returning a reason or False, or by raising ValueError or AssertionError."""

Instructions: TypeAlias = str | Callable[[Any], str | Awaitable[str]]
"""Text, or a function of the Context that is called once, when the agent starts."""
Compaction: TypeAlias = bool | Callable[[list[Message]], Sequence[Message] | Awaitable[Sequence[Message]]]
"""Whether to make room when the context window is nearly full, or a function that returns the messages to keep."""


@dataclass(frozen=True, eq=False, init=False)
class Agent(Runnable[T]):
    """A model with a role: instructions, tools, and the type of its answer. One agent can serve many runs at once."""

    name: str
    instructions: Instructions = field(repr=False)
    tools: tuple[Tool | Toolset, ...] = field(repr=False)
    output: Any
    checks: tuple[Check, ...] = field(repr=False)
    model: str | Model | None
    max_steps: int
    budget: Budget | None
    compaction: Compaction = field(repr=False)
    middleware: tuple[Middleware, ...] = field(repr=False)
    hold_text: bool = field(repr=False)
    """Whether a stream gets the answer's text only once it has passed its checks."""
    output_type: OutputType = field(init=False, repr=False)

    @overload
    def __init__(
        self: Agent[str],
        name: str,
        instructions: Instructions,
        *,
        tools: Iterable[ToolLike] = (),
        checks: Iterable[Check] = (),
        model: str | Model | None = None,
        max_steps: int = 20,
        budget: Budget | None = None,
        compaction: Compaction = True,
        middleware: Iterable[Middleware] = (),
        hold_text: bool = False,
    ) -> None: ...
    @overload
    def __init__(
        self,
        name: str,
        instructions: Instructions,
        *,
        tools: Iterable[ToolLike] = (),
        output: type[T],
        checks: Iterable[Check] = (),
        model: str | Model | None = None,
        max_steps: int = 20,
        budget: Budget | None = None,
        compaction: Compaction = True,
        middleware: Iterable[Middleware] = (),
        hold_text: bool = False,
    ) -> None: ...
    @overload
    def __init__(
        self: Agent[Any],
        name: str,
        instructions: Instructions,
        *,
        tools: Iterable[ToolLike] = (),
        output: object,
        checks: Iterable[Check] = (),
        model: str | Model | None = None,
        max_steps: int = 20,
        budget: Budget | None = None,
        compaction: Compaction = True,
        middleware: Iterable[Middleware] = (),
        hold_text: bool = False,
    ) -> None: ...
    def __init__(
        self,
        name: str,
        instructions: Instructions,
        *,
        tools: Iterable[ToolLike] = (),
        output: Any = str,
        checks: Iterable[Check] = (),
        model: str | Model | None = None,
        max_steps: int = 20,
        budget: Budget | None = None,
        compaction: Compaction = True,
        middleware: Iterable[Middleware] = (),
        hold_text: bool = False,
    ) -> None:
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise ConfigError(f"An agent needs a name, not {name!r}.")
        if not isinstance(instructions, str) and not callable(instructions):
            raise ConfigError(f'Agent "{name}": instructions must be text, or a function that takes a Context.')
        if not isinstance(max_steps, int) or max_steps < 1:
            raise ConfigError(f'Agent "{name}": max_steps must be a whole number, 1 or more.')
        if compaction and compaction is not True and not callable(compaction):
            raise ConfigError(f'Agent "{name}": compaction must be True, False or a function, not {compaction!r:.80}.')
        if not isinstance(tools, Iterable) or not isinstance(checks, Iterable):
            raise ConfigError(f'Agent "{name}": tools and checks each take a list.')
        own_tools = tuple(item if isinstance(item, Toolset) else as_tool(item) for item in tools)
        by_name(name, (item for item in own_tools if isinstance(item, Tool)))
        output_type = OutputType.of(output)
        vars(self).update(
            name=name,
            instructions=instructions,
            tools=own_tools,
            output=output,
            checks=tuple(checks),
            model=model,
            max_steps=max_steps,
            budget=budget,
            compaction=compaction,
            middleware=as_middleware(name, middleware),
            hold_text=hold_text,
            module_globals=defining_module(),
            output_type=output_type,
        )

    def replace(self, **changes: Any) -> Agent[Any]:
        """A copy with some arguments changed."""
        arguments = {each.name: getattr(self, each.name) for each in fields(self) if each.init}
        return Agent(**{**arguments, **changes})

    @property
    def agents(self) -> tuple[Agent[Any], ...]:
        return (self,)

    @property
    def description(self) -> str:
        """Its instructions or, if a function makes those, that function's docstring."""
        return self.instructions if isinstance(self.instructions, str) else inspect.getdoc(self.instructions) or ""

    @property
    def cites(self) -> bool:
        """Whether its output can hold claims."""
        return self.output_type.cites

    def check_task(self, task: Any) -> None:
        if task is None or (isinstance(task, str) and not task.strip()):
            raise ConfigError(f'"{self.name}" needs a task.')

    async def enter(self, run: Any, task: Any) -> Outcome[T]:
        return cast("Outcome[T]", await run.ask(self, task, history=run.history))


def by_name(agent: str, tools: Iterable[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for item in tools:
        if named.setdefault(item.name, item) is not item:
            raise ConfigError(f'Agent "{agent}" has two tools named "{item.name}". Rename one, or merge them.')
    return named
