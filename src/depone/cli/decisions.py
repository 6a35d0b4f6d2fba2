"""Commands that resume or stop a run: `resume`, `approve`, `reject`, `answer` and `cancel`."""

import asyncio
import dataclasses
import functools
from typing import Annotated, Any, NoReturn

import typer

from depone import control
from depone.cli import options as o
from depone.cli.running import finish
from depone.cli.terminal import print_json, tell
from depone.core.encoding import Json
from depone.runtime.options import Options
from depone.runtime.runnable import Runnable
from depone.store.connect import open_store

commands = typer.Typer()

PendingId = Annotated[str | None, typer.Option("--pending", metavar="ID", help="Which one, if several are pending.")]


@commands.command()
@o.with_flags(o.RESUME)
def resume(run_id: o.RunArgument, flags: o.Flags) -> None:
    """Resume a run from where it stopped. You may give it a larger budget or another model."""
    team, options = with_team(run_id, flags.team, flags.options())
    finish(functools.partial(control.resume, run_id, team), options, flags, team)


@commands.command()
@o.with_flags(o.RESUME)
def approve(run_id: o.RunArgument, pending: PendingId = None, *, flags: o.Flags) -> None:
    """Let a pending tool call run, and resume."""
    _decide(run_id, "approve", "", pending, flags)


@commands.command()
@o.with_flags(o.RESUME)
def reject(
    run_id: o.RunArgument,
    why: Annotated[str, typer.Argument(metavar="WHY", help="The agent is told this.")] = "",
    pending: PendingId = None,
    *,
    flags: o.Flags,
) -> None:
    """Refuse a pending tool call, and resume."""
    _decide(run_id, "reject", why, pending, flags)


@commands.command()
@o.with_flags(o.RESUME)
def answer(
    run_id: o.RunArgument,
    words: Annotated[list[str], typer.Argument(metavar="ANSWER", help="For an unknown effect: done, retry or failed.")],
    pending: PendingId = None,
    *,
    flags: o.Flags,
) -> None:
    """Answer an agent's question or say whether a write took effect, and resume."""
    _decide(run_id, "answer", " ".join(words), pending, flags)


@commands.command()
def cancel(run_id: o.RunArgument, store: o.StoreOption = None, as_json: o.AsJson = False) -> None:
    """Stop a run, in whichever process it is. It keeps its work, and can be resumed."""
    from depone import runs

    asyncio.run(runs.cancel(run_id, store=store))
    print_json({"cancelled": run_id}) if as_json else tell(f"Run {run_id} has stopped.")


def with_team(run_id: str, reference: str | None, options: Options) -> tuple[Runnable[Any] | None, Options]:
    """Return the team that `--team` names, if any, and the options with its new place."""
    if reference is None:
        return None, options
    from depone import teams

    async def launch_for_run() -> Json:
        async with open_store(options.store) as store:
            return control.relaunch(await store.get(run_id), reference)

    launch = asyncio.run(launch_for_run())
    return teams.from_launch(launch), dataclasses.replace(options, launch=launch)


def _decide(run_id: str, decision: control.Decision, text: str, pending: str | None, flags: o.Flags) -> NoReturn:
    team, options = with_team(run_id, flags.team, flags.options())
    finish(functools.partial(control.decide, run_id, decision, text, pending, team), options, flags, team)
