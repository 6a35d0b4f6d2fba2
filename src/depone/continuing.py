"""Taking a stored run further, wherever it lives. `depone.runs`, the commands and the servers share this."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from depone.core.errors import ConfigError, RunBusyError, StoreError, require
from depone.core.outcome import Outcome
from depone.core.status import Reason, Status
from depone.runtime import forks, runner, steering
from depone.runtime.options import Options
from depone.runtime.people import Offer
from depone.runtime.runnable import Runnable
from depone.store.connect import open_store
from depone.store.store import RUNNING, TEMPORAL, RunInfo, Store


def team_of(info: RunInfo, team: Runnable[Any] | None = None) -> Runnable[Any]:
    if team:
        return team
    if not info.setup.get("launch"):
        raise ConfigError(
            f'Run "{info.run_id}" does not say where its team, {info.team}, is. '
            "Name it with --team FILE.py:NAME, or with team= in Python."
        )
    from depone import teams

    return teams.from_launch(info.setup["launch"])


async def continue_run(
    run_id: str, team: Runnable[Any] | None, options: Options, offer: Offer | None = None
) -> Outcome[Any]:
    async with open_store(options.store) as store:
        info = await store.get(run_id)
        if TEMPORAL in info.setup:
            outcome: Outcome[Any] = await workers().go_on(store, info, options, team)
            return outcome
        team = team_of(info, team)
        return await runner.execute(
            team, runner.task_of(info, team), dataclasses.replace(options, store=store, run_id=run_id), offer
        )


async def settle(
    run_id: str,
    decision: steering.Decision,
    text: str,
    pending: str | None,
    team: Runnable[Any] | None,
    options: Options,
) -> Outcome[Any]:
    async with open_store(options.store) as store:
        item = await steering.find_pending(store, run_id, pending)
        offer = Offer(store, run_id, item, steering.check_decision(run_id, item, decision, text))
        if TEMPORAL in (info := await store.get(run_id)).setup:
            await workers().connect_to(info)
            if (
                team
                and not info.is_on_workers
                and (problem := await runner.rehearse(store, info, team, options, offer))
            ):
                return offer.declined(problem)
            await offer.record()
            return await continue_run(run_id, team, options)
        team = team_of(info, team)
        if await store.state(info) != RUNNING:
            runner.preflight(team, options.over(info.setup))
            # Whether a write took effect is a fact, whatever today's code does next.
            if item.kind is not Reason.UNKNOWN_EFFECT:
                with contextlib.suppress(RunBusyError):
                    return await continue_run(run_id, team, options, offer)
        await offer.record()
        while True:
            # A live owner hears the decision by itself, unless it parks first. Either way, go on when it is done.
            await steering.wait_until_idle(store, run_id)
            if (info := await store.get(run_id)).reason == Reason.CANCELLED:
                return Outcome.from_json(info.summary or {})
            try:
                return await continue_run(run_id, team, options)
            except RunBusyError:
                continue


async def fork_run(
    parent: str,
    team: Runnable[Any] | None,
    task: Any,
    instructions: Mapping[str, str],
    board: Mapping[str, Any],
    options: Options,
) -> Outcome[Any]:
    async with open_store(options.store) as store:
        info = await store.get(parent)
        if await store.state(info) == RUNNING:
            raise _still_running(parent)
        team = team_of(info, team)
        runner.preflight(team, options.over(info.setup))
        run_id = options.run_id or runner.new_run_id()
        await forks.create_fork(
            store, info, run_id, team.name, info.task if task is None else task, instructions, board
        )
        # A parent that was resumed in the meantime may have looked for its forks too early to find this one.
        if await store.state(await store.get(parent)) == RUNNING:
            await store.delete([run_id])
            raise _still_running(parent)
        return await continue_run(run_id, team, options)


def _still_running(run_id: str) -> RunBusyError:
    return RunBusyError(f'Run "{run_id}" is still running. Wait for it or cancel it, then fork it.')


def workers() -> Any:
    return require("depone.distributed.client", "temporal")


async def check_waiting(store: Store, team: Callable[[RunInfo], Runnable[Any] | None]) -> dict[str, str | None]:
    """By run id, why today's code could not resume each unfinished run, or None if it could.

    `team` gives today's code for a run, or None if the run belongs to another team.
    """
    problems: dict[str, str | None] = {}
    for status in (RUNNING, Status.WAITING, Status.STOPPED, Status.FAILED):
        for info in await store.runs(status=status, limit=2**62):
            try:
                if not runner.is_final(info) and (code := team(info)):
                    problems[info.run_id] = await runner.rehearse(store, info, code, Options())
            except StoreError:
                raise
            except ConfigError as error:
                problems[info.run_id] = str(error)
    return problems
