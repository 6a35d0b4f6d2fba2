"""One session of a run: from entering the team function until the run ends, parks or is stopped."""

import asyncio
import contextvars
import dataclasses
from typing import Any

from depone.core.attachments import attachments_in
from depone.core.errors import Ending
from depone.core.outcome import Outcome
from depone.core.records import Kind
from depone.core.status import RESUMABLE, Reason
from depone.core.tasks import cancel_and_wait, shielded
from depone.core.usage import Budget, Limit
from depone.runtime.definitions.runnable import Runnable
from depone.runtime.replay.node import Node
from depone.runtime.replay.supervisor import has_timers, team_scope
from depone.runtime.run import endings
from depone.runtime.run.execution import Execution
from depone.runtime.run.run import enter
from depone.store.store import CANCEL

_POLL_SECONDS = 0.2
_DEADLOCK_SECONDS = 0.25
_BRIEF_SLEEP_SECONDS = 2.0
"""A branch in an `asyncio.sleep` that ends this soon is waited for before the run parks."""

CANCELLED = "The run was cancelled."


def out_of_time(budget: Budget) -> Ending:
    return Ending(Reason.DEADLINE, f"The run has used its {budget.seconds:g} seconds.")


class Session:
    def __init__(self, execution: Execution, target: Runnable[Any], task: Any, seconds_used: float = 0.0) -> None:
        self.error: BaseException | None = None
        """What ended the session, if the team function did not return."""
        self.execution = execution
        self._target = target
        self._task = task
        self._budget = execution.options.budget or Budget()
        self._seconds_left = self._budget.seconds - seconds_used
        self.root = Node(execution.sequencer("", self), "", target.name, (Limit.of("", self._budget),))

    async def run(self) -> Outcome[Any]:
        """Always gives an outcome. If the caller was cancelled, `error` says so and the caller re-raises it."""
        execution = self.execution
        execution.ledger.ends_at = asyncio.get_running_loop().time() + self._seconds_left
        context = contextvars.copy_context()
        context.run(team_scope.set, self)
        team = asyncio.create_task(self._enter(), context=context)
        watchers = [
            execution.supervisor.spawn(watch()) for watch in (self._watch_clock, self._watch_store, self._watch_stall)
        ]
        ends: list[asyncio.Future[Any]] = [team, execution.supervisor.halted]
        try:
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError as cancelled:
            self.error = cancelled
        outcome = self._conclude(team)
        execution.supervisor.halt(Ending(Reason.CANCELLED, CANCELLED))
        try:
            await shielded(self._wind_down([team, *watchers]))
        except asyncio.CancelledError as cancelled:
            self.error = cancelled
        return outcome if outcome.reason in RESUMABLE else self._unless_undecided(outcome)

    def _unless_undecided(self, outcome: Outcome[Any]) -> Outcome[Any]:
        """A run does not end for good while a write that a cancelled branch began may or may not have acted."""
        if pending := self.execution.approvals.undecided_writes():
            return Outcome.ended(Reason.UNKNOWN_EFFECT, pending[0].question, pending=pending)
        return outcome

    async def _enter(self) -> Outcome[Any]:
        try:
            with self.execution.supervisor.working():
                await self.execution.history.load()
                # Team code cannot wait for the store, so the bytes that it may ask for are loaded beforehand.
                journal = self.execution.journal
                results = [journal.get(path, Kind.RESULT) for path in journal.all(Kind.CALL)]
                await journal.load_attachments([self._task, *attachments_in(results)])
            return await enter(self._target, self._task, self.root, self.execution.services)
        except Exception:
            self.root.drains = True
            raise
        finally:
            self.root.sequencer.interrupt()  # at once, or a branch left running could start something after the end

    def _conclude(self, team: asyncio.Task[Outcome[Any]]) -> Outcome[Any]:
        execution = self.execution
        if self.error or (team.cancelled() and not execution.supervisor.halted.done()):
            return Outcome.ended(Reason.CANCELLED, CANCELLED)
        if execution.supervisor.halted.done():
            self.error = execution.supervisor.halted.result()
            outcome = endings.from_error(self.error)
            self.root.drains = outcome.reason not in (Reason.CANCELLED, Reason.DEADLINE, Reason.STORE_ERROR)
            return dataclasses.replace(outcome, pending=execution.approvals.pending)
        self.error = team.exception()
        outcome = endings.from_error(self.error) if self.error else team.result()
        if diverged := self.root.sequencer.divergence():
            cause = f" It ended with {outcome.detail}" if outcome.reason is Reason.TEAM_ERROR else ""
            return Outcome.ended(diverged.reason, diverged.detail + cause)
        return outcome

    async def _wind_down(self, tasks: list[asyncio.Task[Any]]) -> None:
        self.root.ended = True
        await self.root.sequencer.close()
        await cancel_and_wait(tasks)
        await self.execution.close()

    async def _watch_clock(self) -> None:
        if self._seconds_left > 0:
            await asyncio.sleep(self._seconds_left)
        raise out_of_time(self._budget)

    async def _watch_store(self) -> None:
        while self.execution.journal.is_live:
            await asyncio.sleep(_POLL_SECONDS)
            await self._listen()

    async def _listen(self) -> None:
        if not self.execution.journal.is_live:
            return
        store, run_id = self.execution.host.store, self.execution.host.run_id
        await self.execution.approvals.expire_overdue(store, run_id)
        signals = await store.signals(run_id)
        if CANCEL in signals:
            raise Ending(Reason.CANCELLED, CANCELLED)
        self.execution.approvals.add_decisions(signals)

    async def _watch_stall(self) -> None:
        supervisor, approvals = self.execution.supervisor, self.execution.approvals
        while True:
            await supervisor.stalled()
            seen = supervisor.changes
            await (self._listen() if approvals.pending else asyncio.sleep(_DEADLOCK_SECONDS))
            await supervisor.stalled()
            if supervisor.changes != seen:
                continue
            pending = approvals.pending
            if pending and not has_timers(self, within=_BRIEF_SLEEP_SECONDS):
                raise Ending(pending[0].kind, pending[0].question)
            if not pending and not has_timers(self):
                raise Ending(Reason.NO_PROGRESS, "Every branch is waiting for another, and nothing is in flight.")
