"""Taking a stored run further, wherever it lives. `depone.runs`, the commands and the servers share this."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from depone.core.errors import ConfigError, RunBusyError, require
from depone.core.outcome import Outcome, Pending
from depone.core.status import Reason
from depone.runtime import forks, runner, steering
from depone.runtime.options import Options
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


async def continue_run(run_id: str, team: Runnable[Any] | None, options: Options) -> Outcome[Any]:
    async with open_store(options.store) as store:
        info = await store.get(run_id)
        if TEMPORAL in info.setup:
            outcome: Outcome[Any] = await workers().go_on(store, info, options, team)
            return outcome
        team = team_of(info, team)
        return await runner.execute(
            team, runner.task_of(info, team), dataclasses.replace(options, store=store, run_id=run_id)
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
        item = steering.choose(run_id, await steering.open_pending(store, run_id), pending)
        if TEMPORAL in (info := await store.get(run_id)).setup:
            await workers().connect_to(info)
            await _decide(store, run_id, item, decision, text)
            return await continue_run(run_id, team, options)
        team = team_of(info, team)
        if await store.state(info) != RUNNING:  # so that a missing key or model does not use the decision up
            runner.preflight(team, options.over(info.setup))
        await _decide(store, run_id, item, decision, text)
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
            raise RunBusyError(f'Run "{parent}" is still running. Wait for it or cancel it, then fork it.')
        team = team_of(info, team)
        runner.preflight(team, options.over(info.setup))
        run_id = options.run_id or runner.new_run_id()
        await forks.create_fork(
            store, info, run_id, team.name, info.task if task is None else task, instructions, board
        )
        return await continue_run(run_id, team, options)


def workers() -> Any:
    return require("depone.distributed.client", "temporal")


async def _decide(store: Store, run_id: str, item: Pending, decision: steering.Decision, text: str) -> None:
    if decision == "answer" and item.kind is Reason.UNKNOWN_EFFECT:
        word, _, note = text.strip().partition(" ")
        decision = next(
            (known for known in steering.DECISIONS[item.kind] if known == word.lower().rstrip(":,.")), decision
        )
        text = note.strip()
    await steering.decide(store, run_id, decision, text, item.id)
