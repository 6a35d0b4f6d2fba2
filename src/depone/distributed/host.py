"""What the driver's activity and an agent's activity share: a host that writes as one path's owner."""

import asyncio
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from depone.core.encoding import Json
from depone.core.records import Kind, Record
from depone.core.tasks import wait_regardless
from depone.distributed import ledger
from depone.distributed.jobs import as_owner
from depone.runtime.agent.host import Host
from depone.runtime.definitions.options import Options
from depone.runtime.run.execution import Execution
from depone.store.charges import lost_calls
from depone.store.database import Script, write_with_retry
from depone.store.store import Owner, Store, appending

T = TypeVar("T")


class Suspend(Exception):  # noqa: N818 - not an error
    """Halts an activity that gives up its slot. Nothing has ended, and it resumes later from the journal."""


class ActivityHost(Host):
    owner: Owner

    def __init__(self, store: Store, owner: Owner, records: Sequence[Record], options: Options) -> None:
        super().__init__(store, owner.run_id, owner)
        self._releasing: asyncio.Task[None] | None = None
        self.execution = Execution(self, records, options)
        self.journal, self.supervisor = self.execution.journal, self.execution.supervisor

    def make_ledger(self, concurrency: int) -> ledger.SharedLedger:
        self.ledger = ledger.SharedLedger(self.store.database, self.owner, concurrency, self._on_release)
        return self.ledger

    async def write(self, script: Callable[..., Script[T]], *arguments: Any) -> T:
        """Run `script(owner, *arguments)`."""
        return await write_with_retry(self.store.database, functools.partial(script, self.owner, *arguments))

    async def charge_lost_calls(self, records: Iterable[Record]) -> None:
        """Pass only records of paths that this host has taken over. Another owner's calls may still be in flight."""
        for path, error in lost_calls(records).items():
            self.journal.add(path, Kind.ERROR, error)
        await self.journal.flush()
        await self.write(ledger.drop_stale_holds)

    async def flush(self) -> None:
        """Commit all of this host's work. Raise StoreError if that fails, as it does after a takeover."""
        await wait_regardless([self._releasing] if self._releasing else [])
        await self.journal.flush()

    async def commit(
        self, owner: Owner, records: Sequence[Record], contents: Mapping[str, str], summary: Json | None
    ) -> None:
        # Each of these was released after its charge was added, so that is in this commit or an earlier one.
        released, self.ledger.released = self.ledger.released, []

        def script(owner: Owner) -> Script[None]:
            yield from appending(owner, records, contents, summary)
            yield from ledger.charge(owner.run_id, records, released)

        await self.write(script)

    def _on_release(self) -> None:
        if not self._releasing or self._releasing.done():
            self._releasing = self.supervisor.spawn(self._release())

    async def _release(self) -> None:
        """Remove the holds that were released too late for the commit of their charge."""

        def script(owner: Owner, holds: Sequence[str]) -> Script[None]:
            yield from as_owner(owner)
            yield from ledger.charge(owner.run_id, (), holds)

        while waiting := set(self.ledger.released):
            await self.journal.flush()
            if missed := [hold for hold in self.ledger.released if hold in waiting]:
                self.ledger.released = [hold for hold in self.ledger.released if hold not in waiting]
                await self.write(script, missed)
