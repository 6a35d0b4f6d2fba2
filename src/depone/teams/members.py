"""The agents of a team, even of a Python team that does not declare them."""

import contextlib
import dis
import inspect
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any

from depone.runtime.agent import Agent
from depone.runtime.runnable import Runnable
from depone.runtime.team import Team


def agents_of(team: Runnable[Any]) -> tuple[Agent[Any], ...]:
    """Those that it declares, or else those that its function can reach by name, in the order it mentions them.

    An agent that is built while the team runs cannot be found.
    """
    return tuple(dict.fromkeys(_reach(team, set())))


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
            if isinstance(item, Runnable | list | tuple):
                yield from _reach(item, seen)


def _mentioned(function: FunctionType) -> Iterator[Any]:
    known = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            known[name] = cell.cell_contents

    def names(code: CodeType) -> Iterator[str]:
        for step in dis.get_instructions(code):
            if isinstance(step.argval, CodeType):
                yield from names(step.argval)
            elif step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                yield step.argval

    yield from (known[name] for name in names(function.__code__) if name in known)
    yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
