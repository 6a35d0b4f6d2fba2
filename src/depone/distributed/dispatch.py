"""The driver's side of its agents' jobs: handing them out, reading their records back, and calling them off."""

import asyncio
import contextlib
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from temporalio.client import WorkflowHandle
from temporalio.service import RPCError

from depone.core.errors import Ending
from depone.core.records import Kind, Record, lineage
from depone.core.status import Reason
from depone.core.tasks import shielded
from depone.distributed import agent_activity, jobs
from depone.distributed.code import Code
from depone.distributed.connection import attended
from depone.distributed.jobs import Job
from depone.distributed.part import Part
from depone.distributed.workflow import Posted, RunWorkflow
from depone.runtime.agent.prompts import Assignment
from depone.runtime.definitions.agent import Agent
from depone.runtime.replay.node import Node

_STOP_SECONDS = 1.0
"""How long a job that was called off may take, before Temporal is asked whether anyone is running it."""


@dataclass(slots=True)
class _Live:
    job: Job
    since: float = field(default_factory=time.monotonic)
    """When it was handed out or, if it has been called off, last asked about."""
    order: str = jobs.OPEN
    told: bool = False


class Dispatcher:
    """Team code only changes its state and waits. All the I/O is in `exchange`, which one task calls in turn."""

    def __init__(
        self,
        part: Part,
        code: Code,
        workflow: WorkflowHandle[Any, Any],
        known: Sequence[Job],
        records: Sequence[Record],
    ) -> None:
        self.poked = asyncio.Event()
        self.until = math.inf
        """When the run's time is up."""
        self.awaited: set[str] = set()
        """The paths at which a branch is waiting for a job to end by itself."""
        self.handed_out_at = self.last_ending_at = time.monotonic()
        self.seen = 0
        self._part = part
        self._code = code
        self._workflow = workflow
        self._last = max((job.number for job in known), default=0)
        self._live = {job.path: _Live(job) for job in known if job.state != jobs.PAST}
        self._stopping: dict[str, _Live] = {}
        self._may_have_orphans = True
        self._endings: dict[str, int] = {}
        self._waiters: dict[str, asyncio.Future[None]] = {}
        self._unposted: list[Job] = []
        self._announced = 0 if self._live else self._last
        self._seq = records[-1].seq if records else 0
        self._own: set[tuple[str, str, float]] = set()
        self._taken_back = ""
        self._has_given_up = False
        self._has_written = any(record.kind in (Kind.INTENT, Kind.ATTEMPT) for record in records)
        for path in self._live:
            self._count_start(path)

    def on_record(self, record: Record) -> None:
        """Note a record that the driver made, so that it is not taken for another worker's when it is read back."""
        self._own.add((record.path, record.kind, record.at))
        self._may_have_orphans |= record.kind == Kind.RELEASE and "cancelled" in record.body

    @property
    def posted(self) -> Posted:
        numbers = (live.job.number for live in self._live.values())
        return Posted(min(numbers, default=self._last + 1) - 1, self._last - len(self._unposted))

    @property
    def size(self) -> int:
        """About how many records a replay of the team must go through. A live job counts for those of its start."""
        return self._seq + 2 * len(self._live)

    @property
    def is_settled(self) -> bool:
        """Whether every awaited job is one that the workflow will tell of, so that the driver may leave."""
        return self._announced == self._last and self.awaited <= self._live.keys()

    async def hand_out(self, node: Node, agent: Agent[Any], assignment: Assignment) -> None:
        """Returns once no other worker is running the agent. If it has no outcome by then, it runs here."""
        path, part = node.path, self._part
        if path not in self._live and path not in self._endings:
            key = self._code.keys.get(agent)
            if key is None or part.journal.get(path, Kind.OUTCOME) is not None or not await self._may_leave(node):
                return
            self._count_start(path)
            self._last += 1
            spec = agent_activity.describe(node, key, assignment, self.until)
            self._unposted.append(Job(self._last, path, jobs.OPEN, spec=spec))
            self._live[path] = _Live(Job(self._last, path, jobs.OPEN))
            self.handed_out_at = time.monotonic()
        self.awaited.add(path)
        try:
            await self._wait_for(path)
        except asyncio.CancelledError:
            self.awaited.discard(path)
            if path in self._live and not part.supervisor.halted.done():
                self.call_off([path], drain=node.is_draining())
                await shielded(self._wait_for(path))
            raise

    def call_off(self, paths: Iterable[str] | None = None, *, drain: bool = False) -> None:
        for live in self._live.values() if paths is None else map(self._live.__getitem__, paths):
            if live.order == jobs.OPEN:
                live.order = jobs.DRAIN if drain else jobs.STOP
                self._stopping[live.job.path] = live
                self.poked.set()

    async def exchange(self) -> bool:
        """Bring the store, the workflow and the waiting branches up to date. Says whether any job is still live."""
        await self._post()
        if self._live:
            await self._pass_on_orders()
            await self._read_endings()
            with contextlib.suppress(RPCError):
                await self._seize_unattended()
        await self._announce()
        # In the order they ended, so that a race has its true winner.
        for path in sorted(self._waiters.keys() & self._endings.keys(), key=self._endings.__getitem__):
            self.awaited.discard(path)
            if not (waiter := self._waiters.pop(path)).done():
                waiter.set_result(None)
        return bool(self._live)

    async def take_one_back(self, waited: float) -> None:
        """For a driver that must keep its slot, which the jobs may need: run one that nobody has claimed in it."""
        journal, earlier, now = self._part.journal, self._taken_back, time.monotonic()
        if earlier in self._endings and not (journal.get(earlier, Kind.OUTCOME) or journal.get(earlier, Kind.RELEASE)):
            return
        for path, live in reversed(self._live.items()):
            if path in self.awaited and now - live.since > waited:
                self._taken_back, live.since = path, now
                await self._part.write(jobs.call_off, [live.job.number], jobs.OPEN)
                return

    def give_up(self) -> None:
        """No exchange will follow, so nothing may wait for one."""
        self._has_given_up = True
        for waiter in self._waiters.values():
            waiter.cancel()

    async def _may_leave(self, node: Node) -> bool:
        journal = self._part.journal
        # What a fork reuses, and the warning before a write that is made again, both need the whole run in view.
        if (
            self._part.execution.options.fork
            or (journal.reordered and self._has_written)
            or await self._part.execution.family.relatives()
        ):
            return False
        # A worker knows the middleware of the team and of the agent, but not of what lies between them.
        if any(above.middleware for above in node.lineage()[1:-1]):
            return False
        # Under a `write` the driver could not park, because the tool would have to be entered again.
        if any(journal.get(above.path, Kind.INTENT) for above in node.lineage()):
            return False
        try:
            self._part.ledger.admit(node.limits, node.path)
        except Ending:
            return False
        return True

    def _count_start(self, path: str) -> None:
        self._part.ledger.count(Record(path, Kind.AGENT, {}, 0.0))

    async def _wait_for(self, path: str) -> None:
        self._waiters[path] = waiter = asyncio.get_running_loop().create_future()
        self.poked.set()
        if self._has_given_up:
            waiter.cancel()
        await waiter

    async def _post(self) -> None:
        if posting := list(self._unposted):
            await self._part.journal.flush()  # a job may rely on any record or content that came before it
            await self._part.write(jobs.post, posting)
            del self._unposted[: len(posting)]

    async def _announce(self) -> None:
        if self._announced < self._last - len(self._unposted):
            posted = self.posted
            with contextlib.suppress(RPCError):  # Temporal is away, and is told at a later exchange
                await self._workflow.signal(RunWorkflow.post, posted)
                self._announced = posted.last

    async def _pass_on_orders(self) -> None:
        part, posted = self._part, self._last - len(self._unposted)
        if self._may_have_orphans:
            # The team can cancel a branch in this turn before it has got as far as that branch's job.
            self._may_have_orphans = False
            self.call_off(
                [path for path in self._live if any(part.journal.get(p, Kind.RELEASE) for p in lineage(path))]
            )
        for order in (jobs.STOP, jobs.DRAIN):
            stopping = [live for live in self._stopping.values() if live.order == order and not live.told]
            if untold := [live for live in stopping if live.job.number <= posted]:
                await part.write(jobs.call_off, [live.job.number for live in untold], order)
                self._announced = 0  # so that the workflow skips those that have just closed
                for live in untold:
                    live.told, live.since = True, time.monotonic()

    async def _seize_unattended(self) -> None:
        """A dead worker's job would close at its next attempt, but that may need the slot that the driver holds."""
        part, now = self._part, time.monotonic()
        if not (slow := [live for live in self._stopping.values() if live.told and now - live.since > _STOP_SECONDS]):
            return
        for live in slow:
            live.since = now
        running = await attended(self._workflow)
        if unattended := [live.job for live in slow if f"agent-{live.job.number}" not in running]:
            await part.write(jobs.seize, [job.number for job in unattended])
            records = [r for job in unattended for r in await part.store.records(part.run_id, under=job.path)]
            await self._read_records()
            await part.charge_lost_calls(records)

    async def _read_endings(self) -> None:
        part = self._part
        ended = await part.store.database.read(jobs.ended_after(part.run_id, self.seen))
        await self._read_records()  # second, so that a job that has ended has no record still to come
        for job in ended:
            self.seen, self.last_ending_at = job.ended, time.monotonic()
            if job.state != jobs.PAST:
                self._endings[job.path] = job.ended
                del self._live[job.path]
                self._stopping.pop(job.path, None)
            if job.spec:
                part.supervisor.halt(Ending(Reason(job.spec["reason"]), job.spec["detail"]))

    async def _read_records(self) -> None:
        part = self._part
        for record in await part.store.records(part.run_id, after=self._seq):
            self._seq = record.seq
            if (record.path, record.kind, record.at) not in self._own:
                part.journal.apply(record)
                part.execution.count(record)
