"""Forking: a new run that reuses whatever a change leaves as it was."""

from collections.abc import Mapping
from typing import Any

from depone.control.run import load_team, resume
from depone.core.encoding import compact, plain
from depone.core.errors import ConfigError, RunBusyError, suggest
from depone.core.outcome import Outcome
from depone.core.records import Kind
from depone.runtime.definitions.options import Options
from depone.runtime.definitions.runnable import Runnable
from depone.runtime.replay.fork import reusable_records
from depone.runtime.run import runner
from depone.store.connect import open_store
from depone.store.database import LOCK, Script, query
from depone.store.schema import run_space
from depone.store.store import RUNNING, RunInfo, Store


async def fork(
    parent: str,
    team: Runnable[Any] | None,
    task: Any,
    instructions: Mapping[str, str],
    board: Mapping[str, Any],
    options: Options,
) -> Outcome[Any]:
    async with open_store(options.store) as store:
        info = await store.get(parent)
        still_running = RunBusyError(f'Run "{parent}" is still running. Wait for it or cancel it, then fork it.')
        if await store.state(info) == RUNNING:
            raise still_running
        team, run_id = team or load_team(info), options.run_id or runner.new_run_id()
        runner.preflight(team, options.over(info.setup))
        await _create(store, info, run_id, team.name, info.task if task is None else task, instructions, board)
        # A parent that was resumed in the meantime may have looked for its forks too early to find this one.
        if await store.state(await store.get(parent)) == RUNNING:
            await store.delete([run_id])
            raise still_running
        return await resume(run_id, team, options)


async def _create(
    store: Store,
    parent: RunInfo,
    run_id: str,
    team: str,
    task: Any,
    instructions: Mapping[str, str],
    board: Mapping[str, Any],
) -> None:
    """Store a run that has not started, with the records that it may reuse from its parent."""
    records = await store.records(parent.run_id)
    agents = {record.body["name"] for record in records if record.kind == Kind.AGENT}
    for name in instructions.keys() - agents:
        raise ConfigError(f'No agent "{name}" took part in run "{parent.run_id}".{suggest(name, agents)}')
    written = {entry.key for entry in await store.board(run_space(parent.run_id)).entries()}
    for key in board.keys() - written:
        raise ConfigError(f'The blackboard of run "{parent.run_id}" has no entry "{key}".{suggest(key, written)}')
    if await store.find(run_id):
        raise ConfigError(f'Run "{run_id}" already exists. Choose another id for the fork.')

    earlier = parent.setup.get("fork", {})
    changes = compact(
        parent=parent.run_id,
        origin=earlier.get("origin", parent.run_id),
        instructions={**earlier.get("instructions", {}), **instructions},
        board={**earlier.get("board", {}), **plain(board)},
    )

    def share_contents() -> Script[None]:
        yield LOCK, ["contents"]
        sql = "INSERT INTO content_uses SELECT ?, hash FROM content_uses WHERE run_id = ? ON CONFLICT DO NOTHING"
        yield sql, [run_id, parent.run_id]

    # Until its inheritance is stored, the run has a name that no team has, so nothing can start it without that.
    owner = await store.begin(run_id, "", plain(task), None, {**Options().over(parent.setup).setup(), "fork": changes})
    await store.database.write(share_contents())
    await store.append(owner, reusable_records(records), {})
    await store.database.write(query("UPDATE runs SET team = ? WHERE run_id = ?", team, run_id))
