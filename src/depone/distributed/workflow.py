"""The one workflow of a run. It only schedules, and only ids and counters cross Temporal.

The driver, an activity, runs the team function and posts a numbered job for each agent that it dispatches. The
workflow gives every job an activity, and runs the driver again when jobs have ended that it has not seen.

Temporal replays this code over the histories of runs in progress, so a change needs `workflow.patched`.
"""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy

T = TypeVar("T")

DRIVER = "depone.driver"
AGENT = "depone.agent"

_MAX_EVENTS = 10_000
"""A fifth of Temporal's limit. Past it no job starts until the workflow has continued with a fresh history."""
_RETRIES = RetryPolicy(initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=10))


@dataclass
class Plan:
    run_id: str
    sequence: int
    """The number of the last activity. With Temporal's attempt, it makes an activity's epoch."""
    window: int
    """How many jobs may have an activity at once."""
    takeover_seconds: float
    launched: int = 0
    posted: int = 0


@dataclass(frozen=True)
class Turn:
    """The input of an activity."""

    run_id: str
    sequence: int
    job: int = 0


@dataclass(frozen=True)
class Posted:
    """Every job up to `closed` is over, and there are jobs up to `last`."""

    closed: int = 0
    last: int = 0


@dataclass(frozen=True)
class Report:
    """How a driver's turn ended."""

    ended: bool = False
    posted: Posted = Posted()
    seen: int = 0
    """How many jobs it has seen end."""
    rest: float = 0.0
    """How long to let further jobs end before its next turn, since each turn replays the team."""
    wake_after: float | None = None
    sequence: int = 0
    """Set if its epoch was too low: the number from which the sequence must continue."""


@workflow.defn(name="depone.run", sandboxed=False)
class RunWorkflow:
    @workflow.init
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._woken = False
        self._endings = 0
        self._running: set[asyncio.Task[None]] = set()

    @workflow.signal
    def wake(self) -> None:
        """Someone has changed the run in the store."""
        self._woken = True

    @workflow.signal
    def post(self, posted: Posted) -> None:
        self._plan.launched = max(self._plan.launched, posted.closed)
        self._plan.posted = max(self._plan.posted, posted.last)
        self._launch()

    @workflow.run
    async def run(self, plan: Plan) -> None:
        self._launch()
        while True:
            self._woken = False
            report = await self._perform(DRIVER, Report)
            self._plan.sequence = max(self._plan.sequence, report.sequence)
            self.post(report.posted)
            if report.ended:
                await _until(lambda: not self._running, 1)  # so that those just closing can report it
                if not self._woken:
                    return
            else:
                await self._rest(report)
            if self._is_long() and not self._running:
                workflow.continue_as_new(self._plan)

    async def _rest(self, report: Report) -> None:
        def is_due() -> bool:
            return self._woken or not self._running

        if await _until(lambda: is_due() or self._endings > report.seen, report.wake_after):
            await _until(is_due, report.rest)

    def _launch(self) -> None:
        plan = self._plan
        while plan.launched < plan.posted and len(self._running) < plan.window and not self._is_long():
            plan.launched += 1
            self._running.add(asyncio.create_task(self._run_job(plan.launched)))

    async def _run_job(self, number: int) -> None:
        ending = await self._perform(AGENT, int, number)
        self._endings = max(self._endings, ending)
        self._running.discard(asyncio.current_task())
        self._launch()

    async def _perform(self, name: str, result: type[T], job: int = 0) -> T:
        plan = self._plan
        plan.sequence += 1
        value: T = await workflow.execute_activity(
            name,
            Turn(plan.run_id, plan.sequence, job),
            result_type=result,
            activity_id=f"agent-{job}" if job else f"driver-{plan.sequence}",
            # The run's own budget limits its time. Temporal only has to notice a worker that falls silent.
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=timedelta(seconds=plan.takeover_seconds),
            retry_policy=_RETRIES,
        )
        return value

    def _is_long(self) -> bool:
        return workflow.info().get_current_history_length() > _MAX_EVENTS


async def _until(condition: Callable[[], bool], seconds: float | None) -> bool:
    if not condition() and seconds != 0:
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(condition, timeout=seconds)
    return condition()
