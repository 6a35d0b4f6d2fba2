"""The workers behind one Temporal address, as callers see them."""

from collections.abc import Callable
from typing import Any, TypeVar, Unpack

from depone.control import workers_at
from depone.core.encoding import Json
from depone.core.errors import ConfigError, require
from depone.core.outcome import Outcome
from depone.distributed.code import Code
from depone.runtime.definitions.options import RunOptions
from depone.runtime.definitions.runnable import NO_TASK, Runnable, options_from
from depone.store.connect import Location, open_store

T = TypeVar("T")
Task = TypeVar("Task")

DEFAULT_SLOTS = 16


class Fleet:
    """`address` is Temporal's HOST:PORT. The namespace, TLS and the API key come from the TEMPORAL_* variables."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._workers = workers_at(address)

    async def run(self, team: Runnable[T, Task], task: Task = NO_TASK, **options: Unpack[RunOptions]) -> Outcome[T]:
        """Like `team.run`, but on the workers. Models must be given by name. Cancelling this cancels the run."""
        return await self._workers.run(team, task, options_from(options))

    async def submit(self, team: Runnable[Any, Task], task: Task = NO_TASK, **options: Unpack[RunOptions]) -> str:
        """Start the run, and return its id at once. `depone.runs.resume` waits for its outcome."""
        return await self._workers.submit(team, task, options_from(options))

    async def work(
        self, team: Runnable[Any], *, store: Location = None, slots: int = DEFAULT_SLOTS, deps: Any = None
    ) -> None:
        """Be one of the team's workers until cancelled, running up to `slots` agents and team functions at once."""
        code = Code(team)
        await work(self.address, team.name, lambda launch: code, store, slots, deps)


async def work(
    address: str, team: str, code_for: Callable[[Json], Code], store: Location, slots: int, deps: Any = None
) -> None:
    """Be a worker until cancelled. `code_for` returns the team's code for a run's sources and settings."""
    require("temporalio", "temporal")
    from depone.distributed.connection import connect
    from depone.distributed.worker import serve

    if slots < 1:
        raise ConfigError("A worker needs 1 slot or more.")
    async with open_store(store) as opened:
        await serve(await connect(address), opened, team, code_for, slots=slots, deps=deps)
