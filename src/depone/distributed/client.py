"""Starting a run on workers, following it, going on with it and cancelling it."""

import asyncio
import contextlib
import dataclasses
import functools
import math
import os
import time
from datetime import timedelta
from typing import Any

from temporalio.client import Client, WorkflowFailureError, WorkflowHandle
from temporalio.service import RPCError

from depone.core.encoding import Json, plain
from depone.core.errors import ConfigError, RunBusyError
from depone.core.events import Event
from depone.core.outcome import Outcome
from depone.distributed import jobs
from depone.distributed.code import Code
from depone.distributed.connection import PROBLEM, attended, connect, pending_activities, queue_of, workflow_id
from depone.distributed.workflow import Plan, RunWorkflow
from depone.runtime import origin, runner, steering
from depone.runtime.activity import cancel_and_wait, shielded
from depone.runtime.options import DEFAULT_CONCURRENCY, Options
from depone.runtime.runnable import Runnable
from depone.store.conflicts import write_afresh
from depone.store.connect import open_store
from depone.store.store import CANCEL, RUNNING, TEMPORAL, RunInfo, Store

TAKEOVER_SECONDS = 20.0

_POLL_SECONDS = 0.2
_INSPECT_SECONDS = 2.0
_MAX_WINDOW = 1_000
"""Half of the activities that Temporal lets one workflow have pending."""
_UNATTENDED = "The run was cancelled while no worker was running it."


async def submit(client: Client, team: Runnable[Any], task: Any, options: Options) -> str:
    """Start the run on workers, or take it up again there, and return its id."""
    origin.refuse_while_loading()
    run_id = options.run_id or runner.new_run_id()
    async with open_store(options.store) as store:
        await _start(client, store, run_id, team, team.name, task, options)
    return run_id


async def execute(client: Client, team: Runnable[Any], task: Any, options: Options, *, cancels: bool) -> Outcome[Any]:
    """As `runner.execute`, but on workers. `cancels` says whether cancelling the caller cancels the run."""
    origin.refuse_while_loading()
    async with open_store(options.store) as store:
        run_id = options.run_id or runner.new_run_id()
        started = await _start(client, store, run_id, team, team.name, task, options)
        return await _follow(client, store, *started, team, options, cancels=cancels)


async def go_on(store: Store, info: RunInfo, options: Options, team: Runnable[Any] | None) -> Outcome[Any]:
    """Continue a run where it lives. Given a team, workers must from now on have that code."""
    client = await connect_to(info)
    started = await _start(client, store, info.run_id, team, info.team, info.task, options)
    return await _follow(client, store, *started, team, options, cancels=not options.leaves_on_workers)


async def cancel(store: Store, info: RunInfo) -> None:
    """Returns once the run is no longer running on workers."""
    if info.is_on_workers:
        await _cancel(await connect_to(info), store, info)


async def connect_to(info: RunInfo) -> Client:
    return await connect(info.setup[TEMPORAL]["address"], info.setup[TEMPORAL]["namespace"])


async def _start(
    client: Client, store: Store, run_id: str, team: Runnable[Any] | None, name: str, task: Any, options: Options
) -> tuple[RunInfo, int]:
    """The run, and how many records it had before."""
    # Others may be waking the same run, and need no lock for that.
    is_live = (found := await store.find(run_id)) and found.is_on_workers
    async with contextlib.nullcontext() if is_live else runner.own(store, run_id):
        if before := found if is_live else await store.find(run_id):
            runner.require_same(before, name, task)
            if runner.is_final(before):
                return before, before.last_seq
        if not (before and before.is_on_workers):
            await store.begin(run_id, name, plain(task), options.batch, _setup(client, before, team, task, options))
        elif before.setup[TEMPORAL]["namespace"] != client.namespace:
            raise RunBusyError(f'Run "{run_id}" is already running, in another namespace of Temporal.')
        info = await store.get(run_id)
    await _wake(client, store, info)
    return info, before.last_seq if before else 0


def _setup(client: Client, before: RunInfo | None, team: Runnable[Any] | None, task: Any, options: Options) -> Json:
    earlier = before.setup if before else runner.first_setup(team) if team else {}
    options = dataclasses.replace(options.over(earlier), needs_deps=False)  # workers have their own
    if any(not isinstance(model, str | None) for model in (options.model, *options.roles.values())):
        raise ConfigError("A model object cannot be sent to workers. Name the model, or set it on the agent.")
    if options.deps is not None:
        raise ConfigError("deps cannot be sent to workers. Give them to each worker instead.")
    if team:
        options = dataclasses.replace(options, launch=options.launch or origin.locate(team))
        team._check(task)
        runner.preflight(team, options, here=False)
    where = {
        "address": client.service_client.config.target_host,
        "namespace": client.namespace,
        "code": Code(team, options.launch).fingerprint if team else earlier[TEMPORAL]["code"],
        "takeover_seconds": _takeover_seconds(earlier.get(TEMPORAL, {}).get("takeover_seconds", TAKEOVER_SECONDS)),
    }
    return {**options.setup(), TEMPORAL: where}


def _takeover_seconds(default: float) -> float:
    written = os.environ.get("DEPONE_TAKEOVER_SECONDS") or default
    with contextlib.suppress(ValueError):
        if 1 <= float(written) < math.inf:
            return float(written)
    raise ConfigError(f'DEPONE_TAKEOVER_SECONDS must be a number, 1 or more, not "{written}".')


async def _wake(client: Client, store: Store, info: RunInfo) -> None:
    """Start the run's workflow or, if it is running, have it look at the store again."""
    takeover = info.setup[TEMPORAL]["takeover_seconds"]
    # Agents in their tools make no model call, so more of them may run than there may be calls.
    window = min(2 * max(info.setup.get("concurrency", 0), DEFAULT_CONCURRENCY), _MAX_WINDOW)
    plan = Plan(info.run_id, await store.database.read(jobs.fresh_sequence(info.run_id)), window, takeover)
    try:
        await client.start_workflow(
            RunWorkflow.run,
            plan,
            id=workflow_id(info),
            task_queue=queue_of(info.team),
            task_timeout=timedelta(seconds=min(max(takeover, 3), 10)),
            start_signal="wake",
        )
    except RPCError as error:
        raise ConfigError(
            f'Temporal did not take run "{info.run_id}": {error.message.rstrip(".")}. `depone resume` tries again.'
        ) from error


async def _follow(
    client: Client,
    store: Store,
    info: RunInfo,
    seq: int,
    team: Runnable[Any] | None,
    options: Options,
    *,
    cancels: bool,
) -> Outcome[Any]:
    """As with a run in this process, the listener hears every record."""
    watcher = _Watcher(store, info, seq, options)
    if options.recap and seq and not runner.is_final(info):
        watcher.tell("recap", data={"records": (await store.records(info.run_id))[:seq]})
    try:
        while not runner.is_final(info):
            await watcher.until_closed(client.get_workflow_handle(workflow_id(info)))
            if (info := await store.get(info.run_id)).status != RUNNING:
                break
            if TEMPORAL not in info.setup:
                raise RunBusyError(f'Run "{info.run_id}" has been taken up on one machine.')
            await asyncio.sleep(_POLL_SECONDS)  # someone has just resumed it, or is about to mark it as cancelled
    except asyncio.CancelledError:
        if cancels:
            await shielded(_cancel(client, store, info))
            watcher.tell("done", outcome=await runner.recall(store, await store.get(info.run_id)))
        raise
    outcome = await runner.recall(store, info, team, runner.task_of(info, team))
    watcher.tell("done", outcome=outcome)
    return outcome


class _Watcher:
    def __init__(self, store: Store, info: RunInfo, seq: int, options: Options) -> None:
        self._store = store
        self._info = info
        self._seq = seq
        self._listener = options.on_event
        self._notice = functools.cache(lambda text: self.tell("notice", text=text))  # each thing once

    def tell(self, kind: str, path: str = "", **fields: Any) -> None:
        if self._listener:
            self._listener(Event(kind, self._info.run_id, path, **fields))

    async def until_closed(self, workflow: WorkflowHandle[Any, Any]) -> None:
        closed = asyncio.create_task(self._closed(workflow))
        inspected, first = time.monotonic(), self._seq
        try:
            while self._listener and not closed.done():
                await asyncio.wait([closed], timeout=_POLL_SECONDS)
                for record in await self._store.records(self._info.run_id, after=self._seq):
                    self._seq = record.seq
                    self.tell(record.kind, record.path, data=record.body)
                if time.monotonic() - inspected > _INSPECT_SECONDS and not closed.done():
                    inspected = time.monotonic()
                    with contextlib.suppress(RPCError):
                        await self._inspect(workflow, has_begun=self._seq > first or self._info.last_seq > 0)
            await closed
        finally:
            await cancel_and_wait([closed])

    async def _inspect(self, workflow: WorkflowHandle[Any, Any], *, has_begun: bool) -> None:
        activities = await pending_activities(workflow)
        for failure in (item.last_failure for item in activities):
            if failure.application_failure_info.type == PROBLEM:
                self._notice(failure.message)
        if not activities and not has_begun:
            self._notice(f'Waiting for a worker of "{self._info.team}". `depone worker` starts one.')

    async def _closed(self, workflow: WorkflowHandle[Any, Any]) -> None:
        run_id = self._info.run_id
        while True:
            try:
                await workflow.result()
            except WorkflowFailureError as error:
                if str(error.cause) != _UNATTENDED and (await self._store.get(run_id)).status == RUNNING:
                    raise ConfigError(
                        f'The workflow of run "{run_id}" was ended in Temporal: {error.cause}. '
                        "Nothing is lost, and `depone resume` starts another."
                    ) from error
            except RPCError as error:
                self._notice(f"Temporal does not answer ({error.message.rstrip('.')}). Still waiting for the run.")
                await asyncio.sleep(_INSPECT_SECONDS)
                if (await self._store.get(run_id)).status == RUNNING:
                    continue
            return


async def _cancel(client: Client, store: Store, info: RunInfo) -> None:
    """Workers stop the run when they see the signal. If no worker is at it, it is taken from them and ended here."""
    run_id, workflow = info.run_id, client.get_workflow_handle(workflow_id(info))
    await store.signal(run_id, CANCEL, {})
    with contextlib.suppress(RPCError):
        await workflow.signal(RunWorkflow.wake)
    attended_at = time.monotonic()
    while (await store.get(run_id)).is_on_workers:
        await asyncio.sleep(_POLL_SECONDS)
        with contextlib.suppress(RPCError):
            if await attended(workflow):
                attended_at = time.monotonic()
        if time.monotonic() - attended_at > _INSPECT_SECONDS:
            with contextlib.suppress(RPCError):
                await workflow.terminate(reason=_UNATTENDED)
            await write_afresh(store.database, functools.partial(jobs.clear, run_id))
            with contextlib.suppress(ConfigError):  # it has just ended in some other way, or another canceller has it
                await steering.mark_cancelled(store, run_id)
