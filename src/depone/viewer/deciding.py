"""Decisions made in the browser, and the runs that go on in this process because of them."""

import asyncio
import logging
from collections import Counter

from depone import continuing
from depone.core.encoding import Json, compact
from depone.core.errors import AlreadyDecidedError, DeponeError
from depone.core.outcome import Outcome
from depone.core.status import RESUMABLE, Reason, Status
from depone.runtime import steering
from depone.runtime.activity import cancel_and_wait
from depone.runtime.options import Options
from depone.store.store import INTERRUPTED, RUNNING, RunInfo, Store

_POLL_SECONDS = 0.02

log = logging.getLogger("depone")


class Decisions:
    def __init__(self, store: Store, location: str | None) -> None:
        self._store = store
        self._location = location
        self._tasks: set[asyncio.Task[object]] = set()
        self._going_on: Counter[str] = Counter()
        self._obstacles: dict[str, str] = {}

    async def make(self, run_id: str, pending: str, decision: steering.Decision, text: str) -> None:
        """Returns once the decision is stored. The run goes on in the background, if it can from here."""
        store = self._store
        item = await steering.find_pending(store, run_id, pending)
        wanted = steering.check_decision(run_id, item, decision, text)
        self._obstacles.pop(run_id, None)
        options = Options(store=store, leaves_on_workers=True)
        if await store.state(info := await store.get(run_id)) == RUNNING and not info.is_on_workers:
            await steering.decide(store, run_id, decision, text, item.id)
            task = asyncio.create_task(self._resume_if_unheard(run_id, item.id, options))
        else:
            task = asyncio.create_task(continuing.settle(run_id, decision, text, item.id, None, options))
        self._tasks.add(task)
        self._going_on[run_id] += 1
        task.add_done_callback(lambda _: self._ended(run_id, task))
        while True:
            has_given_up = task.done()
            if stored := (await store.signals(run_id)).get(item.id):
                if stored != wanted:
                    raise AlreadyDecidedError(f"Someone else has just settled {item.id}. Their decision stands.")
                return
            if has_given_up:
                outcome = None if task.cancelled() or task.exception() else task.result()
                if isinstance(outcome, Outcome) and outcome.reason is Reason.DIVERGED:
                    raise DeponeError(outcome.detail)
                # The team, its model or a key is missing here. If the decision itself is at fault, this raises.
                await steering.decide(store, run_id, decision, text, item.id)
                return
            await asyncio.wait([task], timeout=_POLL_SECONDS)

    def advice(self, info: RunInfo, state: str, *, has_pending: bool) -> Json:
        """Whether the run is about to go on here, or else the command that takes it on."""
        if self._going_on[info.run_id]:
            return {"is_going_on": True}
        if has_pending or not (state in (INTERRUPTED, Status.WAITING) or info.reason in RESUMABLE):
            return {}
        detail = (info.summary or {}).get("detail", "")
        team = "" if info.setup.get("launch") else " --team FILE.py:NAME"
        command = steering.how_to_go_on(steering.run_in(info.run_id, self._location) + team, info.reason, detail)
        return compact(command=command, obstacle=state == Status.WAITING and self._obstacles.get(info.run_id))

    async def close(self) -> None:
        """Runs that are going on here stop as `cancelled`, and can be resumed."""
        await cancel_and_wait(list(self._tasks))

    async def _resume_if_unheard(self, run_id: str, pending: str, options: Options) -> object:
        """The run's own process applies the decision, unless it parks first. How it ends there is left as it is."""
        await steering.wait_until_idle(self._store, run_id)
        info = await self._store.get(run_id)
        if info.status == Status.WAITING and any(item["id"] == pending for item in (info.summary or {})["pending"]):
            return await continuing.continue_run(run_id, None, options)
        return None

    def _ended(self, run_id: str, task: asyncio.Task[object]) -> None:
        self._tasks.discard(task)
        self._going_on[run_id] -= 1
        if not task.cancelled() and (error := task.exception()):
            self._obstacles[run_id] = str(error)
            if not isinstance(error, DeponeError):
                log.error('Run "%s" could not go on.', run_id, exc_info=error)
