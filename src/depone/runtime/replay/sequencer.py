"""Ordered release: results reach team code one at a time, in an order that the journal keeps.

Keys alone cannot make a resume faithful. Branches race, share lists and compare-and-swap, so what team code asks
for next depends on the order in which its results arrived. Here each result is committed and then released, and the
team code runs as far as it can before the next. A resume releases the recorded results in the same way, before
anything new starts.

There is one sequencer for the team function, and one for each tool call that uses its child run.
"""

import asyncio
import contextlib
import heapq
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from depone.core.encoding import Json, compact
from depone.core.errors import Ending
from depone.core.records import Kind
from depone.core.status import Reason
from depone.core.tasks import cancel_and_wait
from depone.runtime.replay.identity import Paths
from depone.runtime.replay.supervisor import Supervisor, drain, has_timers
from depone.store.journal import Journal

Work: TypeAlias = Callable[[], Awaitable[Any]]

RESTORE = "Restore the earlier code, or guard the change with run.patched()."

_DIVERGENCE_SECONDS = 1.0
"""How long to wait for idle team code to ask for the next recorded step, before calling it diverged."""


@dataclass(slots=True)
class _Request:
    path: str
    op: str
    work: Work
    future: asyncio.Future[Any]
    task: asyncio.Task[None] | None = None


class Sequencer:
    def __init__(
        self,
        journal: Journal,
        paths: Paths,
        supervisor: Supervisor,
        live_work: Callable[[str, str, Work], Work],
        scope: str,
        marker: object,
    ) -> None:
        """`live_work` takes the path, name and work of a request that has no recorded result, and says what to do."""
        self.journal = journal
        self.paths = paths
        self.supervisor = supervisor
        self.scope = scope
        self.marker = marker
        """The value of `team_scope` in the code that this sequencer serves."""
        self._live_work = live_work
        self._ranks = {path: rank for rank, path in enumerate(journal.order.get(scope, ()))}
        self.unasked = dict.fromkeys([*self._ranks, *journal.started.get(scope, ())])
        """What the journal holds that the team code has not asked for yet."""
        self._strict = bool(scope) or not journal.reordered
        self._keeps_order = self._strict
        """Whether each recorded result still waits for all before it. Timers and threads can make that impossible."""
        self._released = 0
        self._has_released_new = False
        self._open: dict[str, _Request] = {}
        self._recorded: list[tuple[int, str]] = []
        self._held: list[_Request] = []
        self._cancelled: list[_Request] = []
        self._to_be_cancelled: dict[str, None] = {}
        self._finished: list[_Request] = []
        self._committed: deque[_Request] = deque()
        self._wakeup = asyncio.Event()
        self._closed = False
        self._pump = self.supervisor.spawn(self._run())

    def nested(self, scope: str, marker: object) -> "Sequencer":
        """Return a sequencer for the scope that a tool call opens."""
        return Sequencer(self.journal, self.paths, self.supervisor, self._live_work, scope, marker)

    def request(self, path: str, op: str, work: Work) -> asyncio.Future[Any]:
        """Return the recorded value at this path, or else the JSON value that `work` returns, once it is recorded."""
        if self._closed:
            raise asyncio.CancelledError
        request = _Request(path, op, work, asyncio.get_running_loop().create_future())
        request.future.add_done_callback(lambda _: self._on_done(request))
        if self.scope and not self._open:
            self.supervisor.shift(-1)  # the tool is now waiting for its children
        self._open[path] = request
        self.unasked.pop(path, None)
        if path in self._ranks:
            heapq.heappush(self._recorded, (self._ranks[path], path))
        else:
            self._held.append(request)
        self._wakeup.set()
        return request.future

    @property
    def is_past_records(self) -> bool:
        """Whether team code has been given a result that no earlier session gave it."""
        return self._has_released_new

    def running(self, path: str) -> asyncio.Task[None] | None:
        request = self._open.get(path)
        return request.task if request and request.task and not request.task.done() else None

    def cancel(self, paths: Iterable[str]) -> list[asyncio.Task[None]]:
        """Cancel what a nested team left unfinished, and return the tasks that are winding down."""
        requests = [self._open[path] for path in paths if path in self._open]
        for request in requests:
            request.future.cancel()
        return [request.task for request in requests if request.task]

    def divergence(self) -> Ending | None:
        """Return the error if team code has ended without asking for every recorded step."""
        return self._diverged() if self.unasked and self._strict else None

    def interrupt(self) -> None:
        """Wake the team code with a cancellation, wherever it waits."""
        self._closed = True
        self.cancel(list(self._open))

    async def close(self) -> None:
        """Stop all work without recording a result for it, so that a resume does it again."""
        self.interrupt()
        requests = list(self._open.values())
        await cancel_and_wait([self._pump, *(request.task for request in requests if request.task)])
        for request in requests:
            self._forget(request)

    async def _run(self) -> None:
        while True:
            await self._wakeup.wait()
            with self.supervisor.working():
                while self._wakeup.is_set():
                    await drain(self.marker)
                    self._wakeup.clear()
                    await self._advance()

    async def _advance(self) -> None:
        """Take one step. Recorded results come first, then starting new work, then releasing new results."""
        # Only once the team code has drained is it known whether an `unwrap()` wants calls in flight finished.
        while self._cancelled:
            if task := self._cancelled.pop().task:
                task.cancel()
        if self._recorded and (self._recorded[0][0] == self._released or not self._keeps_order):
            self._released += 1
            self._replay(self._open[heapq.heappop(self._recorded)[1]])
        elif self._recorded or self._to_be_cancelled or (self.unasked and self._strict):
            await self._wait_for_team()
        else:
            held, self._held = self._held, []
            for request in held:
                self._start(request)
            if self._committed:
                self._has_released_new = True
                self._release(self._committed.popleft())
            elif self._finished:
                self._committed, self._finished = deque(self._finished), []
                await self.journal.flush()
                self._wakeup.set()

    def _replay(self, request: _Request) -> None:
        if self._release_at(request.path).get("cancelled") and not request.future.cancelled():
            # The team code has to do that again, as it will when its `wait_for` expires. If other results were held
            # back meanwhile, their timers would expire too.
            self._to_be_cancelled[request.path] = None
            self._keeps_order = False
            self._wakeup.set()
        else:
            self._release(request)

    async def _wait_for_team(self) -> None:
        while not self._wakeup.is_set():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_DIVERGENCE_SECONDS):
                    await self._wakeup.wait()
            await drain(self.marker)
            if not self._wakeup.is_set() and self._open and not has_timers(self.marker):
                if not self._recorded:
                    raise self._diverged()
                # It may only be asking in another order. Nothing new starts until it has asked for everything.
                self._keeps_order = False
                self._wakeup.set()

    def _diverged(self) -> Ending:
        path = next(iter(self.unasked or self._to_be_cancelled))
        instead = f" It asks for {self._held[0].path}, which is not recorded." if self._held else ""
        what = f"no longer asks for {path}" if self.unasked else f"no longer cancels {path}"
        return Ending(Reason.DIVERGED, f"The team {what}.{instead} {RESTORE}")

    def _start(self, request: _Request) -> None:
        if request.future.cancelled():
            self._record(request, {"cancelled": True})
            return
        request.work = self._live_work(request.path, request.op, request.work)
        self.supervisor.shift(1)
        request.task = self.supervisor.spawn(self._perform(request))
        request.task.add_done_callback(lambda task: self._after(request, task))

    async def _perform(self, request: _Request) -> None:
        value = await request.work()
        self._record(request, {} if value is None else {"value": value})

    def _after(self, request: _Request, task: asyncio.Task[None]) -> None:
        self.supervisor.shift(-1)
        if task.cancelled():
            self._record(request, {"cancelled": True})

    def _record(self, request: _Request, body: Json) -> None:
        if not self._closed and not self.supervisor.halted.done():
            self.journal.add(request.path, Kind.RELEASE, {**compact(scope=self.scope), "op": request.op, **body})
            self._finished.append(request)
            self._wakeup.set()

    def _release(self, request: _Request) -> None:
        release = self._release_at(request.path)
        if release.get("cancelled"):
            request.future.cancel()
        elif not request.future.done():
            request.future.set_result(release.get("value"))
        self._forget(request)
        self._wakeup.set()

    def _release_at(self, path: str) -> Json:
        return self.journal.get(path, Kind.RELEASE) or {}

    def _forget(self, request: _Request) -> None:
        if self._open.pop(request.path, None) and self.scope and not self._open:
            self.supervisor.shift(1)

    def _on_done(self, request: _Request) -> None:
        if request.future.cancelled() and not self._closed:
            if request.path in self._to_be_cancelled:
                del self._to_be_cancelled[request.path]
                self._forget(request)
            self._cancelled.append(request)
            self._wakeup.set()
