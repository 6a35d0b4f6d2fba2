"""Decisions made in the browser, and the runs that resume in this process because of them."""

import asyncio
from typing import Any

from depone import control
from depone.control.advice import resume_command, run_arguments
from depone.core.encoding import Json, compact
from depone.core.errors import DeponeError
from depone.core.events import log
from depone.core.status import RESUMABLE, Status
from depone.core.tasks import cancel_and_wait
from depone.runtime.definitions.options import Options
from depone.store.store import INTERRUPTED, RunInfo, Store


class Decisions:
    def __init__(self, store: Store, location: str | None) -> None:
        self._store = store
        self._location = location
        self._resuming: dict[asyncio.Task[Any], str] = {}
        self._obstacles: dict[str, str] = {}

    async def make(
        self, run_id: str, pending: str, decision: control.Decision, text: str, by: str | None, arguments: Json | None
    ) -> None:
        """Return once the decision is stored. The run resumes in the background, if it can from here."""
        offer = await control.propose(self._store, run_id, decision, text, pending, by=by)
        self._obstacles.pop(run_id, None)
        options = Options(store=self._store, leaves_on_workers=True)
        offer = await control.with_changes(offer, arguments, None, options)
        task = asyncio.create_task(control.apply(offer, None, options, take_over=False))
        self._resuming[task] = run_id
        task.add_done_callback(self._on_done)
        await control.wait_until_recorded(offer, task)

    def advice(self, info: RunInfo, state: str, *, has_pending: bool) -> Json:
        """Return whether the run is about to resume here, or else the command that resumes it."""
        if info.run_id in self._resuming.values():
            return {"is_going_on": True}
        if has_pending or not (state in (INTERRUPTED, Status.WAITING) or info.reason in RESUMABLE):
            return {}
        run = run_arguments(info.run_id, self._location) + ("" if info.setup.get("launch") else " --team FILE.py:NAME")
        command = resume_command(run, info.reason, (info.summary or {}).get("detail", ""))
        return compact(command=command, obstacle=state == Status.WAITING and self._obstacles.get(info.run_id))

    async def close(self) -> None:
        """Stop the runs in this process as `cancelled`. They can be resumed."""
        await cancel_and_wait(list(self._resuming))

    def _on_done(self, task: asyncio.Task[Any]) -> None:
        run_id = self._resuming.pop(task)
        if not task.cancelled() and (error := task.exception()):
            self._obstacles[run_id] = str(error)
            if not isinstance(error, DeponeError):
                log.error('Run "%s" could not be resumed.', run_id, exc_info=error)
