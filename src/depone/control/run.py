"""Starting, resuming and cancelling a run."""

import asyncio
import dataclasses
import time
from typing import Any

from depone.control.workers import Workers, workers_of
from depone.core.encoding import Json, compact
from depone.core.errors import ConfigError, RunBusyError
from depone.core.outcome import Outcome
from depone.core.records import Kind, Record
from depone.core.status import Reason, Status
from depone.runtime.agent.approvals import Offer
from depone.runtime.definitions.options import Options
from depone.runtime.definitions.runnable import Runnable
from depone.runtime.run import runner
from depone.runtime.run.endings import outcome_record
from depone.runtime.run.session import CANCELLED
from depone.store.connect import open_store
from depone.store.store import CANCEL, RUNNING, RunInfo, Store
from depone.store.trace import Trace

_POLL_SECONDS = 0.1


async def start(team: Runnable[Any], task: Any, options: Options, *, workers: Workers | None = None) -> Outcome[Any]:
    """Run a team on a task, here or on workers. The id of an existing run resumes it, or returns its result."""
    return await (workers.run if workers else runner.execute)(team, task, options)


async def resume(run_id: str, team: Runnable[Any] | None, options: Options, offer: Offer | None = None) -> Outcome[Any]:
    """Resume a stored run where it last ran. Without a `team`, the run's own is loaded."""
    async with open_store(options.store) as store:
        info = await store.get(run_id)
        if workers := workers_of(info):
            return await workers.resume(store, info, team, options)
        team, options = team or load_team(info), dataclasses.replace(options, store=store, run_id=run_id)
        if team.name != info.team and info.team:
            raise ConfigError(
                f'Run "{run_id}" belongs to the team "{info.team}", so it cannot continue with "{team.name}". '
                "Give its own team, or fork the run to use this one."
            )
        return await runner.execute(team, runner.task_of(info, team), options, offer)


def load_team(info: RunInfo) -> Runnable[Any]:
    if not info.setup.get("launch"):
        raise ConfigError(
            f'Run "{info.run_id}" does not say where its team, {info.team}, is. '
            "Name it with --team FILE.py:NAME, or with team= in Python."
        )
    from depone import teams  # slow to import, and most callers pass their team

    return teams.from_launch(info.setup["launch"])


def relaunch(info: RunInfo, reference: str) -> Json:
    """Return the launch for a run's team at another place. It keeps its sources and settings, and stays a chat."""
    from depone import teams

    was = info.setup.get("launch") or {}
    return teams.launch(reference, was.get("sources", ()), was.get("settings")) | compact(chat=was.get("chat"))


async def wait_until_idle(store: Store, run_id: str) -> RunInfo:
    """Wait until no process is running it, and return it as it then is."""
    while await store.state(await store.get(run_id)) == RUNNING:
        await asyncio.sleep(_POLL_SECONDS)
    return await store.get(run_id)


async def cancel(store: Store, run_id: str) -> None:
    """Stop a run wherever it is, and return once it has stopped. It keeps its records, and can be resumed."""
    if (info := await store.get(run_id)).is_on_workers and (workers := workers_of(info)):
        await workers.cancel(store, info)
    if (info := await store.get(run_id)).is_final:
        raise ConfigError(f'Run "{run_id}" has already ended, as {info.status}.')
    while not info.is_final and info.reason != Reason.CANCELLED:
        await store.signal(run_id, CANCEL, {})
        await wait_until_idle(store, run_id)
        try:
            await mark_cancelled(store, run_id)
        except RunBusyError:
            await asyncio.sleep(_POLL_SECONDS)
        info = await store.get(run_id)


async def mark_cancelled(store: Store, run_id: str) -> None:
    """Record a parked or interrupted run as cancelled. A run that ended in another way stays as it ended."""
    async with runner.own(store, run_id):
        info = await store.get(run_id)
        if info.status not in (RUNNING, Status.WAITING):
            if not info.is_final and info.reason != Reason.CANCELLED:
                raise ConfigError(f'Run "{run_id}" is not running: it ended as {info.status}: {info.reason}.')
            return
        usage = (await Trace.load(store, run_id)).root.usage
        outcome = Outcome.ended(Reason.CANCELLED, CANCELLED, run_id=run_id, usage=usage)
        owner, now = await store.begin(run_id, info.team, info.task, info.batch, info.setup), time.time()
        records = [
            Record("", Kind.SESSION, {"name": info.team}, now),
            Record("", Kind.OUTCOME, outcome_record(outcome), now),
        ]
        await store.append(owner, records, {}, outcome.to_json())
