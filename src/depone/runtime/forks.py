"""New work from an old run: a fork of all of it, or one step of it again."""

from collections.abc import Callable, Mapping
from typing import Any

from depone.core.encoding import compact, plain
from depone.core.errors import ConfigError, suggest
from depone.core.messages import ToolSpec
from depone.core.records import Kind
from depone.models.base import Model, Reply, Request, prepare_model
from depone.models.names import resolve
from depone.runtime.inheritance import bequest
from depone.runtime.options import Options
from depone.store.database import LOCK, Script
from depone.store.schema import run_space
from depone.store.store import RunInfo, Store
from depone.store.trace import Trace


async def create_fork(
    store: Store,
    parent: RunInfo,
    run_id: str,
    team: str,
    task: Any,
    instructions: Mapping[str, str],
    board: Mapping[str, Any],
) -> None:
    """A run that has not started, and holds its parent's records to reuse where nothing changed."""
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
    fork = compact(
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
    owner = await store.begin(run_id, "", plain(task), None, {**Options().over(parent.setup).setup(), "fork": fork})
    await store.database.write(share_contents())
    await store.append(owner, bequest(records), {})

    def name_it() -> Script[None]:
        yield "UPDATE runs SET team = ? WHERE run_id = ?", [team, run_id]

    await store.database.write(name_it())


async def step_again(
    store: Store, run_id: str, step: str, choice: str | Model | None, notify: Callable[[str], None]
) -> Reply:
    """Send one step's recorded input again: for an agent, its last step's. No tool runs and nothing is recorded."""
    trace = await Trace.load(store, run_id)
    span = trace.find(step)
    span = next((child for child in reversed(span.children) if child.kind == "model"), span)
    definition, messages = await trace.given(store, span)
    if not messages:
        raise ConfigError(f"The input of step {span.number} is not recorded.")
    model = resolve(choice or definition["model"])
    await prepare_model(model, notify)
    if model.guided:
        raise ConfigError(f"{model.name} works in guided mode, so it cannot take a whole step. Choose another model.")
    tools = [ToolSpec(**spec) for spec in definition["tools"]]
    return await model.complete(Request(definition["system"], messages, tools, definition["schema"], model.max_tokens))
