"""The runs of a served team: starting, deciding and following them, whatever the protocol."""

import asyncio
import contextlib
import dataclasses
import functools
import inspect
import secrets
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from depone import control
from depone.core.encoding import Json, digest, dumps, plain
from depone.core.errors import ConfigError, DeponeError, RunBusyError
from depone.core.events import Event, log
from depone.core.outcome import Outcome
from depone.core.records import Kind
from depone.core.status import Status
from depone.core.tasks import cancel_and_wait
from depone.runtime.definitions import loading
from depone.runtime.definitions.options import Options
from depone.runtime.definitions.runnable import Runnable
from depone.runtime.definitions.schemas import adapter_for
from depone.runtime.run import runner
from depone.serve.wording import sendable
from depone.store.connect import open_store
from depone.store.store import RUNNING, RunInfo, Store

DEFAULT_MAX_RUNS = 4
MAX_REQUEST_BYTES = 1_000_000
MAX_LISTED = 1_000
_POLL_SECONDS = 0.25
_LINGER_SECONDS = 2.0
_BACKLOG = 100
_WORKING = "The team is working."


class BusyError(DeponeError):
    """As many runs are in progress as the server allows."""


class Service:
    store: Store

    def __init__(self, team: Runnable[Any], options: Options, max_runs: int, allow_approvals: bool) -> None:
        if max_runs < 1:
            raise ConfigError("max_runs must be 1 or more.")
        if options.run_id:
            raise ConfigError("A served team takes no run_id: each request is a run of its own.")
        runner.preflight(team, options.over({}))
        self.team = team
        self.task_type = str if (wanted := getattr(team, "task_type", Any)) is Any else wanted
        self.allow_approvals = allow_approvals
        self._options = options
        self._launch = options.launch or loading.locate(team) or {}
        # Callers see this batch alone: not the operator's own runs, nor those of the same team over other files.
        self._batch = f"served-{team.name}-{digest(self._launch, 6)}"
        self._max_runs = max_runs
        self._slots = asyncio.Semaphore(max_runs)
        self._live: dict[str, asyncio.Task[Any]] = {}
        self._recent: dict[str, deque[str]] = {}
        """A run's latest lines of progress, for a follower who joins just after they were made."""
        self._followers: dict[str, list[asyncio.Queue[str]]] = {}

    @property
    def description(self) -> str:
        own = inspect.cleandoc(vars(self.team).get("__doc__") or "")
        return own or f"Give a task to the team {self.team.name}, and get its answer."

    @contextlib.asynccontextmanager
    async def open(self, *, durable: bool) -> AsyncIterator[None]:
        """Open the store. If `durable`, the runs that one server leaves unfinished are resumed by the next."""
        async with open_store(self._options.store) as self.store:
            for status in (RUNNING, Status.WAITING) if durable else ():
                for info in await self.store.runs(batch=self._batch, status=status, limit=2**62):
                    if await control.needs_resume(self.store, info):
                        self._spawn(info.run_id, functools.partial(self._resume, info.run_id))
            try:
                yield
            finally:
                unfinished = dict(self._live)
                await cancel_and_wait(list(unfinished.values()))
                for run_id in unfinished if durable else ():
                    await runner.leave_interrupted(self.store, run_id)

    async def start(self, task: Any, *, key: str = "", context_id: str = "") -> str:
        """Start a run, and return its id once it is stored. The same `key` and task give the same run again."""
        text = _bounded(task if isinstance(task, str) else dumps(task))
        if self.task_type is str and not text.strip():
            raise ConfigError("The task is empty.")
        task = runner.parse_task(self.team, text if self.task_type is str else task)
        runner.prepare(self.team, task, self._options)
        run_id = digest([self._batch, key, context_id, plain(task)], 24) if key else secrets.token_hex(12)
        if await self.store.find(run_id) is None and run_id not in self._live:
            self._admit()
            launch = {**self._launch, "context_id": context_id} if context_id else self._launch
            options = dataclasses.replace(self._options_for(run_id), launch=launch)
            self._spawn(run_id, lambda: control.start(self.team, task, options))
        running = self._live.get(run_id)
        while await self.store.find(run_id) is None:
            if running is None or running.done():
                raise DeponeError("The run could not start. The server's log says why.")
            await asyncio.wait([running], timeout=0.01)
        return run_id

    async def decide(self, run_id: str, decision: str, text: str = "", pending: str | None = None) -> None:
        """A caller is usually another model, so it may answer and reject, but not stand in for a person's consent."""
        if decision not in ("answer", "reject") and not self.allow_approvals:
            raise ConfigError(f"Only this server's operator can decide that. `depone show {run_id}` tells them how.")
        known = [word for words in control.DECISIONS.values() for word in words if word == decision]
        if not known:
            raise ConfigError("A decision is approve, reject, answer, done, retry or failed.")
        if known[0] not in ("answer", "reject") and not pending:
            raise ConfigError("Give the id of the pending item that this decision is for.")
        offer = await control.propose(self.store, run_id, known[0], _bounded(text), pending)
        if run_id in self._live:  # the new task will wait for the live one, which must see the decision meanwhile
            await offer.record()
        else:
            self._admit()
        task = self._spawn(run_id, lambda: control.apply(offer, self.team, self._options_for(run_id)))
        await control.wait_until_recorded(offer, task)

    async def resume(self, run_id: str) -> None:
        """Resume a run that was interrupted. One that was cancelled on purpose stays as it is."""
        if run_id not in self._live and await control.needs_resume(self.store, await self.store.get(run_id)):
            self._admit()
            self._spawn(run_id, lambda: self._resume(run_id))

    async def cancel(self, run_id: str) -> None:
        await control.cancel(self.store, run_id)
        if running := self._live.get(run_id):  # it was waiting for its turn, or is about to end
            await cancel_and_wait([running])

    def abandon(self, run_id: str) -> None:
        """Stop a run in this process, without waiting."""
        if running := self._live.get(run_id):
            running.cancel()

    async def find(self, run_id: str) -> RunInfo | None:
        is_live = run_id in self._live  # read first: the row may be from just before the run's task ended
        info = await self.store.find(run_id) if run_id.isprintable() else None
        return self._as_seen(info, is_live) if info and info.batch == self._batch else None

    async def listed(self) -> list[RunInfo]:
        found = await self.store.runs(batch=self._batch, limit=MAX_LISTED)
        return [self._as_seen(info, info.run_id in self._live) for info in found]

    async def outcome(self, info: RunInfo) -> Outcome[Any] | None:
        """Return the run's outcome, or None while it is running."""
        if info.status == RUNNING:
            return None
        outcome = Outcome.from_json(info.summary or {})
        pending = await control.open_pending(self.store, info.run_id) if outcome.status is Status.WAITING else []
        return dataclasses.replace(outcome, pending=pending)

    async def follow(self, run_id: str) -> AsyncIterator[str]:
        """Yield lines of progress until the run ends or parks, in this process or another."""
        lines: asyncio.Queue[str] = asyncio.Queue(_BACKLOG)
        for line in self._recent.get(run_id, ()):
            lines.put_nowait(line)
        self._followers.setdefault(run_id, []).append(lines)
        try:
            yield _WORKING
            while not lines.empty() or run_id in self._live or await self._runs_elsewhere(run_id):
                with contextlib.suppress(TimeoutError):
                    if line := await asyncio.wait_for(lines.get(), _POLL_SECONDS):
                        yield line
        finally:
            self._followers[run_id].remove(lines)
            if not self._followers[run_id]:
                del self._followers[run_id]

    def task_schema(self) -> Json:
        return adapter_for(self.task_type).json_schema()

    def _admit(self) -> None:
        if len(self._live) >= self._max_runs:
            raise BusyError(f"The server is at its limit of {self._max_runs} runs at once. Try again later.")

    def _spawn(self, run_id: str, work: Callable[[], Awaitable[Any]]) -> asyncio.Task[Any]:
        earlier = self._live.get(run_id)

        async def session() -> Any:
            try:
                if earlier:
                    await earlier
                async with self._slots:
                    return await work()
            except DeponeError as error:
                log.error("Run %s: %s", run_id, error)

        def ended(task: asyncio.Task[Any]) -> None:
            if self._live.get(run_id) is task:
                del self._live[run_id]
                task.get_loop().call_later(_LINGER_SECONDS, self._recent.pop, run_id, None)
            self._broadcast(run_id, "")

        self._recent[run_id] = deque(maxlen=_BACKLOG)
        self._live[run_id] = asyncio.create_task(session())
        self._live[run_id].add_done_callback(ended)
        return self._live[run_id]

    async def _resume(self, run_id: str) -> None:
        """It may have waited for a slot, and another process may have resumed or cancelled it meanwhile."""
        with contextlib.suppress(RunBusyError):
            if await control.needs_resume(self.store, await self.store.get(run_id)):
                await control.resume(run_id, self.team, self._options_for(run_id))

    async def _runs_elsewhere(self, run_id: str) -> bool:
        return await self.store.state(await self.store.get(run_id)) == RUNNING

    def _options_for(self, run_id: str) -> Options:
        def on_event(event: Event) -> None:
            if line := _progress(event):
                self._broadcast(run_id, sendable(line))
            if self._options.on_event:
                self._options.on_event(event)

        return dataclasses.replace(
            self._options, store=self.store, run_id=run_id, batch=self._batch, launch=None, on_event=on_event
        )

    def _broadcast(self, run_id: str, line: str) -> None:
        """Send a line of progress to the run's followers. An empty line only wakes them."""
        if run_id in self._recent:
            self._recent[run_id].append(line)
        for lines in self._followers.get(run_id, ()):
            with contextlib.suppress(asyncio.QueueFull):  # a slow reader misses lines, and holds nothing up
                lines.put_nowait(line)

    @staticmethod
    def _as_seen(info: RunInfo, is_live: bool) -> RunInfo:
        """Show a parked run that is about to resume as running, which the store does not say yet."""
        return dataclasses.replace(info, status=RUNNING) if is_live and info.status == Status.WAITING else info


def _bounded(text: str) -> str:
    if len(text.encode(errors="replace")) > MAX_REQUEST_BYTES:
        raise ConfigError(f"The request is larger than {MAX_REQUEST_BYTES:,} bytes.")
    return text


def _progress(event: Event) -> str:
    match event.kind:
        case Kind.AGENT:
            return f"{event.data['name']} has started."
        case Kind.OUTCOME if "name" in event.data:
            return f"{event.data['name']} has ended: {event.data.get('reason', 'completed')}."
        case "tool":
            return f"{event.data['agent']} is using {event.data['tool']}."
    return event.text if event.kind == "notice" else ""
