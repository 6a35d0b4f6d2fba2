"""What all parts of one run share while it is in this process."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import logging
import math
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from depone.core.errors import Ending
from depone.core.events import Event
from depone.core.messages import Message
from depone.core.records import Kind, Record
from depone.evidence.provenance import Provenance
from depone.models.base import Model, prepare_model
from depone.models.names import resolve
from depone.runtime.activity import Activity, cancel_and_wait
from depone.runtime.agent import Agent, by_name
from depone.runtime.budget import Ledger
from depone.runtime.family import Family
from depone.runtime.identity import Paths
from depone.runtime.inheritance import Inheritance
from depone.runtime.options import DEFAULT_CONCURRENCY, Options
from depone.runtime.people import People
from depone.runtime.prompts import Opening
from depone.runtime.settling import team_scope
from depone.runtime.tool import Tool, Toolset
from depone.store.journal import Journal
from depone.store.store import Owner, Store

if TYPE_CHECKING:
    from depone.runtime.conversation import Role
    from depone.runtime.node import Node

T = TypeVar("T")

log = logging.getLogger("depone")


class Execution:
    def __init__(
        self,
        store: Store,
        run_id: str,
        owner: Owner | None,
        records: Sequence[Record],
        options: Options,
        ledger: Ledger | None = None,
    ) -> None:
        self.store = store
        self.run_id = run_id
        self.options = options
        self.journal = Journal(store, run_id, owner, records)
        self.journal.on_record = self._on_record
        self.journal.on_failure = self.halt
        self.ledger = ledger or Ledger()
        self.activity = Activity()
        self.people = People(self.journal, self.activity)
        self.provenance = Provenance()
        for record in records:
            self.absorb(record)
        self.inheritance = Inheritance(self)
        self.family = Family(store, run_id, options.fork, records)
        self.paths = Paths(records)
        self.is_live = owner is not None
        self.slots = asyncio.Semaphore(options.concurrency or DEFAULT_CONCURRENCY)
        self.halted: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        """Why the whole run must stop now."""
        self.replays_to: Callable[[str], Ending] | None = None
        """Set in a replay: how it ends if the team asks for a path that has no recorded result."""
        self.hand_out: Callable[[Node, Agent[Any], Sequence[Message], Opening, bool], Awaitable[None]] | None = None
        """Set where other processes can run agents. If it leaves an agent without an outcome, that one runs here."""
        self.ends_at = math.inf
        """When the run's seconds are used up, on the event loop's clock."""
        self.roles: dict[tuple[Agent[Any], bool | str], Role] = {}
        self.locks: dict[tuple[str, str], asyncio.Lock] = {}
        self._context = contextvars.copy_context()
        self._context.run(team_scope.set, None)
        self._ready: dict[Any, asyncio.Future[Any]] = {}
        self._kept_alive: list[object] = []
        self._holders: list[asyncio.Task[None]] = []

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a task that is not team code. If it raises, the run halts."""
        task = asyncio.create_task(work, context=self._context.copy())
        task.add_done_callback(self._check)
        return task

    def absorb(self, record: Record) -> None:
        """Take account of a record, whether it is old, new or another worker's."""
        self.ledger.count(record)
        if record.kind == Kind.OUTCOME and "claims" in record.body:
            self.provenance.admit(record.body["claims"])

    def halt(self, cause: BaseException) -> None:
        if not self.halted.done():
            self.halted.set_result(cause)

    def live_work(self, path: str, op: str, work: Callable[[], Awaitable[Any]]) -> Callable[[], Awaitable[Any]]:
        """What to do for a request that has no recorded result. A replay does no new work."""
        if self.replays_to:
            raise self.replays_to(path)
        return work

    async def before_tool(self, path: str, tool: Tool) -> None:
        """Called when a tool call has no result, and no person's answer keeps it from running."""

    def emit(self, kind: str, path: str = "", **fields: Any) -> None:
        if listener := self.options.on_event:
            try:
                listener(Event(kind, self.run_id, path, **fields))
            except Exception:
                log.exception("The on_event listener raised.")

    def notify(self, text: str) -> None:
        """A line for the user. Safe to call from any thread."""
        if self.options.on_event:
            self.halted.get_loop().call_soon_threadsafe(lambda: self.emit("notice", text=text))
        else:
            log.warning("%s", text)

    async def model_for(self, agent: Agent[Any]) -> Model:
        choice = chosen_model(agent, self.options)
        model: Model = await self._once(choice, functools.partial(self._prepare, choice))
        return model

    async def tools_for(self, agent: Agent[Any]) -> dict[str, Tool]:
        tools: list[Tool] = []
        for item in agent.tools:
            if isinstance(item, Toolset):
                tools += await self._once(item, functools.partial(self._hold_open, item))
            else:
                tools.append(item)
        return by_name(agent.name, tools)

    async def close(self) -> None:
        await cancel_and_wait(self._holders)

    async def _once(self, thing: object, provide: Callable[[asyncio.Future[Any]], Coroutine[Any, Any, None]]) -> Any:
        """Set something up in a task of its own, so that no single agent's cancellation undoes it."""
        key = thing if isinstance(thing, str) else id(thing)
        if key not in self._ready:
            self._ready[key] = asyncio.get_running_loop().create_future()
            self._holders.append(self.spawn(provide(self._ready[key])))
            self._kept_alive.append(thing)  # or its id could be given to another
        ready = self._ready[key]
        return ready.result() if ready.done() else await asyncio.shield(ready)

    async def _prepare(self, choice: str | Model, ready: asyncio.Future[Any]) -> None:
        model = resolve(choice)
        await prepare_model(model, self.notify)
        ready.set_result(model)

    async def _hold_open(self, toolset: Toolset, ready: asyncio.Future[Any]) -> None:
        async with toolset.open(self.notify) as tools:
            ready.set_result(tools)
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                # The run is over. The toolset closes in an ordinary way, free to await.
                asyncio.current_task().uncancel()  # type: ignore[union-attr]

    def _on_record(self, record: Record) -> None:
        self.absorb(record)
        self.emit(record.kind, record.path, data=record.body)

    def _check(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self.halt(error)


def chosen_model(agent: Agent[Any], options: Options) -> str | Model:
    return options.roles.get(agent.name) or agent.model or options.model or "local"
