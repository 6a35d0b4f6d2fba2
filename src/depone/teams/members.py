"""The agents of a team, even of a Python team that does not declare them."""

import builtins
import contextlib
import dis
import inspect
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any

from depone import Agent, Runnable, Team


def agents_of(team: Runnable[Any], *, whole_module: bool = False) -> tuple[Agent[Any], ...]:
    """Return the agents that a team declares or else those that its function names, in the order it mentions them.

    `whole_module` adds any others at the top level of its module. An agent built while the team runs is never found.
    """
    return tuple(dict.fromkeys(_reach([team, team.module_globals if whole_module else {}], set())))


def builds_agents(team: Runnable[Any]) -> bool:
    """Return whether the team's own function creates agents."""
    code = getattr(inspect.unwrap(team.function), "__code__", None) if isinstance(team, Team) else None
    return code is not None and "Agent" in _names(code, ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD"))


def _reach(value: Any, seen: set[int]) -> Iterator[Agent[Any]]:
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, Runnable) and value.agents:
        yield from value.agents
    elif isinstance(value, Team):
        yield from _reach(inspect.unwrap(value.function), seen)
    elif isinstance(value, FunctionType):
        for item in _mentioned(value):
            # Only the team's own module is followed: a library's functions lead everywhere.
            if not isinstance(item, FunctionType) or item.__globals__ is value.__globals__:
                yield from _reach(item, seen)
    elif isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            if isinstance(item, Runnable | list | tuple | dict) and item is not vars(builtins):
                yield from _reach(item, seen)


def _mentioned(function: FunctionType) -> Iterator[Any]:
    known = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            known[name] = cell.cell_contents

    yield from (known[name] for name in _names(function.__code__, ("LOAD_GLOBAL", "LOAD_DEREF")) if name in known)
    yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())


def _names(code: CodeType, operations: tuple[str, ...]) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _names(step.argval, operations)
        elif step.opname in operations:
            yield step.argval
