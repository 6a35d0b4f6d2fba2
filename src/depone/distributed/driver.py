"""One turn of a run's driver: the team function, from the journal, until the run ends or only waits for jobs."""

import asyncio
import contextlib
import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from temporalio.client import WorkflowHandle

from depone.core.errors import Ending
from depone.core.messages import Message
from depone.core.records import Kind, Record, lineage
from depone.core.status import Reason, Status
from depone.core.usage import Budget
from depone.distributed import jobs, ledger
from depone.distributed.code import Code
from depone.distributed.dispatch import Dispatcher
from depone.distributed.part import Leaving, Part
from depone.distributed.workflow import Report
from depone.runtime import recovery, runner
from depone.runtime.activity import cancel_and_wait, wait_regardless
from depone.runtime.agent import Agent
from depone.runtime.node import Node
from depone.runtime.options import Options
from depone.runtime.prompts import Opening
from depone.runtime.runnable import Runnable
from depone.runtime.session import CANCELLED, Session
from depone.runtime.settling import has_timers
from depone.store.database import write_afresh
from depone.store.store import CANCEL, RUNNING, TEMPORAL, RunInfo, Store

_POLL_SECONDS = (0.02, 0.25)
_REPLAY_SECONDS_A_RECORD = 0.0002
_REPLAYS_TO_REST = 5
_LINGER_SECONDS = 10.0
"""How long it waits for news in a slot that nothing else wants."""
_LEND_SECONDS = 2.0


async def drive(
    store: Store,
    info: RunInfo,
    code: Code,
    options: Options,
    epoch: int,
    workflow: WorkflowHandle[Any, Any],
    is_full: Callable[[], bool],
) -> Report:
    run_id, database = info.run_id, store.database
    owner = await write_afresh(database, functools.partial(jobs.claim_root, info, epoch))
    if owner is None:  # if this is a stale attempt, Temporal ignores what it says
        return Report(wake_after=0, sequence=await database.read(jobs.fresh_sequence(run_id)))
    # Jobs first: one that is not live here has all its records below, and the others see to their own lost calls.
    known = await database.read(jobs.of_session(run_id))
    records = await store.records(run_id)
    part = Part(store, owner, records, options)
    signals = await store.signals(run_id)
    part.people.hear(signals)

    opened = next((record for record in reversed(records) if record.kind == Kind.SESSION), None)
    if opened and TEMPORAL in opened.body and part.journal.get("", Kind.OUTCOME) is None:
        dispatcher = Dispatcher(part, code, workflow, known, records)
        live = {job.path for job in known if not job.ended}
        await part.charge_lost_calls(record for record in records if live.isdisjoint(lineage(record.path)))
        used = recovery.seconds_used([*records, Record("", Kind.NOTE, {}, time.time())])
        earlier = records[opened.seq :]
    else:
        await part.write(ledger.reopen, records)
        dispatcher = Dispatcher(part, code, workflow, await database.read(jobs.of_session(run_id)), records)
        runner.open_session(part, code.team, records, {TEMPORAL: True})
        await part.journal.flush()
        used, earlier = recovery.seconds_used(records), []
    dispatcher.until = time.time() + (options.budget or Budget()).seconds - used
    if CANCEL in signals:
        part.halt(Ending(Reason.CANCELLED, CANCELLED))
    session = Session(part, code.team, runner.task_of(info, code.team), used)
    return await _Turn(part, dispatcher, session, earlier, is_full).run(code.team)


async def has_work(store: Store, info: RunInfo) -> bool:
    """A waiting run has work if it was answered or cancelled just as it parked."""
    if TEMPORAL not in info.setup or info.status not in (RUNNING, Status.WAITING):
        return False
    awaited = [CANCEL, *(item["id"] for item in (info.summary or {}).get("pending", ()))]
    return info.status == RUNNING or not (await store.signals(info.run_id)).keys().isdisjoint(awaited)


class _Turn:
    def __init__(
        self,
        part: Part,
        dispatcher: Dispatcher,
        session: Session,
        earlier: Sequence[Record],
        is_full: Callable[[], bool],
    ) -> None:
        self._part = part
        self._dispatcher = dispatcher
        self._session = session
        self._is_full = is_full
        self._wants_budget = False
        self._is_over = False
        self._ages: dict[str, float] = {}
        """How long ago earlier turns of this session began each path."""
        now = time.time()
        for record in earlier:
            self._ages.setdefault(record.path, now - record.at)
        part.hand_out = self._hand_out

    async def run(self, team: Runnable[Any]) -> Report:
        turn = asyncio.create_task(self._run(team))
        try:
            return await asyncio.shield(turn)
        except asyncio.CancelledError:  # the worker is stopping, and the run is not
            self._part.halt(Leaving())
            await wait_regardless([turn])
            raise

    async def _run(self, team: Runnable[Any]) -> Report:
        part, dispatcher, session = self._part, self._dispatcher, self._session
        watcher = part.spawn(self._watch())

        async def close_jobs() -> None:
            """Before the session concludes, which it cannot while a write is in flight elsewhere."""
            if isinstance(session.error, Leaving):
                await cancel_and_wait([watcher])
                return
            self._is_over = True
            dispatcher.call_off(drain=session.root.drains)
            dispatcher.poked.set()
            await watcher

        part.before_close = close_jobs
        outcome = await session.run()
        await part.leave()
        if not (leaves := isinstance(session.error, Leaving)):
            await runner.store_outcome(session, team, outcome)
            await part.journal.flush()  # raises if the outcome could not be stored
        rest = dispatcher.size * _REPLAY_SECONDS_A_RECORD * _REPLAYS_TO_REST
        wake_after = max(rest, _LEND_SECONDS) if self._wants_budget else None
        return Report(not leaves, dispatcher.posted, dispatcher.seen, rest, wake_after)

    async def _hand_out(
        self, node: Node, agent: Agent[Any], history: Sequence[Message], opening: Opening, has_data: bool
    ) -> None:
        # Each turn makes its nodes anew, which must not set their clocks back.
        if node.deadline < math.inf:
            node.deadline = min(above.deadline - self._ages.get(above.path, 0) for above in node.lineage())
        await self._dispatcher.hand_out(node, agent, history, opening, has_data)

    async def _watch(self) -> None:
        part, dispatcher = self._part, self._dispatcher
        shortest, longest = _POLL_SECONDS
        try:
            while True:
                dispatcher.poked.clear()
                changes = part.activity.changes
                if not await dispatcher.exchange() and self._is_over:
                    return
                quiet = time.monotonic() - max(dispatcher.handed_out_at, dispatcher.heard_at)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(max(shortest, quiet / 10), longest)):
                        await dispatcher.poked.wait()
                if not (dispatcher.poked.is_set() or part.halted.done()) and part.activity.changes == changes:
                    await self._spare_the_slot()
        finally:
            dispatcher.give_up()

    async def _spare_the_slot(self) -> None:
        """Park if all that the team does is wait for other workers, who may in turn be waiting for this slot."""
        part, dispatcher = self._part, self._dispatcher
        for_budget = part.ledger.waiting if part.ledger.refused_since else 0
        waiting = len(dispatcher.awaited) + for_budget
        if not waiting or not dispatcher.is_settled:
            return
        if part.activity.busy > waiting or has_timers(self._session):
            await dispatcher.take_one_back(_LEND_SECONDS)
            return
        # Waiting for as long as a replay takes never costs more than twice the better choice.
        since, linger = dispatcher.handed_out_at, dispatcher.size * _REPLAY_SECONDS_A_RECORD
        if not self._is_full():
            since, linger = max(since, dispatcher.heard_at), max(linger, _LINGER_SECONDS)
        if for_budget:
            since, linger = max(since, part.ledger.refused_since or 0), max(linger, _LEND_SECONDS)
        if time.monotonic() - since > linger:
            self._wants_budget = bool(for_budget)
            part.halt(Leaving())
