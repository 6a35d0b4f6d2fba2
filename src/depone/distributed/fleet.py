"""The workers behind one Temporal address, as callers see them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from depone.core.encoding import Json
from depone.core.errors import ConfigError, require
from depone.core.outcome import Outcome
from depone.distributed.code import Code
from depone.runtime.options import Options, RunOptions
from depone.runtime.runnable import Runnable, options_from
from depone.store.connect import Location, open_store

if TYPE_CHECKING:
    from temporalio.client import Client

T = TypeVar("T")

DEFAULT_SLOTS = 16


class Fleet:
    """`address` is Temporal's HOST:PORT. The namespace, TLS and the API key come from the TEMPORAL_* variables."""

    def __init__(self, address: str) -> None:
        require("temporalio", "temporal")
        self.address = address
        self._client: Client | None = None

    async def run(self, team: Runnable[T], task: Any = "", **options: Unpack[RunOptions]) -> Outcome[T]:
        """Like `team.run`, but on the workers. Models must be given by name. Cancelling this cancels the run."""
        return await self._execute(team, task, options_from(options))

    async def submit(self, team: Runnable[Any], task: Any = "", **options: Unpack[RunOptions]) -> str:
        """Start the run, and return its id at once. `depone.runs.resume` waits for its outcome."""
        return await self._submit(team, task, options_from(options))

    async def work(
        self, team: Runnable[Any], *, store: Location = None, slots: int = DEFAULT_SLOTS, deps: Any = None
    ) -> None:
        """Be one of the team's workers until cancelled, running up to `slots` agents and team functions at once."""
        code = Code(team)
        await self._work(team.name, lambda launch: code, store, slots, deps)

    # What follows is shared with the command line, which has more to say in Options.

    async def _execute(self, team: Runnable[T], task: Any, options: Options, *, cancels: bool = True) -> Outcome[T]:
        from depone.distributed import client

        return await client.execute(await self._connect(), team, task, options, cancels=cancels)

    async def _submit(self, team: Runnable[Any], task: Any, options: Options) -> str:
        from depone.distributed import client

        return await client.submit(await self._connect(), team, task, options)

    async def _work(
        self, team: str, code_for: Callable[[Json], Code], store: Location, slots: int, deps: Any = None
    ) -> None:
        from depone.distributed.worker import serve

        if slots < 1:
            raise ConfigError("A worker needs 1 slot or more.")
        async with open_store(store) as opened:
            await serve(await self._connect(), opened, team, code_for, slots=slots, deps=deps)

    async def _connect(self) -> Client:
        from depone.distributed.connection import connect

        self._client = self._client or await connect(self.address)
        return self._client
