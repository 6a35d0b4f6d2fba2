"""Trying code or a model against a stored run. Nothing is written, and no tool runs."""

from collections.abc import Callable
from typing import Any

from depone.control.run import load_team
from depone.core.errors import ConfigError, StoreError
from depone.core.events import log
from depone.core.messages import ToolSpec
from depone.core.outcome import Outcome
from depone.core.status import Reason, Status
from depone.models.base import Model, Reply, Request, prepare_model
from depone.models.names import resolve
from depone.runtime.definitions.options import Options
from depone.runtime.definitions.runnable import Runnable
from depone.runtime.run import runner
from depone.store.store import RUNNING, RunInfo, Store
from depone.store.trace import Trace


async def replay(store: Store, run_id: str, team: Runnable[Any] | None) -> Outcome[Any]:
    """Run the team over its journal. The outcome is `diverged` if it asks for something else, or ends otherwise."""
    info = await store.get(run_id)
    team = team or load_team(info)
    outcome = await runner.replay_run(store, info, team, runner.task_of(info, team), Options())
    if info.status == RUNNING or not (then := info.summary) or outcome.reason is Reason.DIVERGED:
        return outcome
    now = outcome.to_json()
    for field in ("status", "reason", "output", "approved"):
        if now[field] != then[field]:
            detail = f"Every step matched, but the {field} is now {now[field]!r:.200} and was {then[field]!r:.200}."
            return Outcome.ended(Reason.DIVERGED, detail, output=outcome.output, run_id=run_id, usage=outcome.usage)
    return outcome


async def check_waiting(store: Store, team_for: Callable[[RunInfo], Runnable[Any] | None]) -> dict[str, str | None]:
    """Return, by run id, why today's code could not resume each unfinished run, or None if it could.

    `team_for` returns today's code for a run, or None if the run belongs to another team.
    """
    problems: dict[str, str | None] = {}
    for status in (RUNNING, Status.WAITING, Status.STOPPED, Status.FAILED):
        for info in await store.runs(status=status, limit=2**62):
            try:
                if not info.is_final and (team := team_for(info)):
                    problems[info.run_id] = await runner.rehearse(store, info, team, Options())
            except StoreError:
                raise
            except ConfigError as error:
                problems[info.run_id] = str(error)
    return problems


async def step_again(store: Store, run_id: str, step: str, choice: str | Model | None) -> Reply:
    """Send one step's recorded input again: for an agent, its last step's. No tool runs and nothing is recorded."""
    trace = await Trace.load(store, run_id)
    span = trace.find(step)
    span = next((child for child in reversed(span.children) if child.kind == "model"), span)
    definition, messages = await trace.given(store, span)
    if not messages:
        raise ConfigError(f"The input of step {span.number} is not recorded.")
    model = resolve(choice or definition["model"])
    await prepare_model(model, log.warning)
    if model.guided:
        raise ConfigError(f"{model.name} works in guided mode, so it cannot take a whole step. Choose another model.")
    tools = [ToolSpec(**spec) for spec in definition["tools"]]
    return await model.complete(Request(definition["system"], messages, tools, definition["schema"], model.max_tokens))
