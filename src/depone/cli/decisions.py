"""Commands that take a run on, or stop it: `resume`, `approve`, `reject`, `answer` and `cancel`."""

import asyncio
import dataclasses
import functools
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from depone.cli import options as o
from depone.cli.running import finish
from depone.cli.terminal import print_json, tell
from depone.core.encoding import compact
from depone.runtime.options import Options
from depone.runtime.runnable import Runnable

if TYPE_CHECKING:
    from depone.runtime.steering import Decision

commands = typer.Typer()

PendingId = Annotated[str | None, typer.Option("--pending", metavar="ID", help="Which one, if several are pending.")]


@commands.command()
@o.with_flags(o.RESUME)
def resume(run_id: o.RunArgument, flags: o.Flags) -> None:
    """Resume a run from where it stopped. You may give it a larger budget or another model."""
    from depone import continuing

    team, options = with_team(run_id, flags.team, flags.options())
    finish(functools.partial(continuing.continue_run, run_id, team), options, flags, team)


@commands.command()
@o.with_flags(o.RESUME)
def approve(run_id: o.RunArgument, pending: PendingId = None, *, flags: o.Flags) -> None:
    """Let a pending tool call run, and resume."""
    _settle(run_id, "approve", "", pending, flags)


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
    _settle(run_id, "reject", why, pending, flags)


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
    _settle(run_id, "answer", " ".join(words), pending, flags)


@commands.command()
def cancel(run_id: o.RunArgument, store: o.StoreOption = None, as_json: o.AsJson = False) -> None:
    """Stop a run, in whichever process it is. It keeps its work, and can be resumed."""
    from depone import runs

    asyncio.run(runs.cancel(run_id, store=store))
    print_json({"cancelled": run_id}) if as_json else tell(f"Run {run_id} has stopped.")


def with_team(run_id: str, reference: str | None, options: Options) -> tuple[Runnable[Any] | None, Options]:
    """The team that `--team` names, with the sources and settings that the run had, and as a chat if it was one."""
    from depone import teams
    from depone.store.connect import open_store

    async def earlier() -> Any:
        async with open_store(options.store) as store:
            return (await store.get(run_id)).setup.get("launch") or {}

    if reference is None:
        return None, options
    was = asyncio.run(earlier())
    launch = teams.launch(reference, was.get("sources", ()), was.get("settings", {}))
    launch |= compact(chat=was.get("chat"))
    return teams.from_launch(launch), dataclasses.replace(options, launch=launch)


def _settle(run_id: str, decision: "Decision", text: str, pending: str | None, flags: o.Flags) -> NoReturn:
    from depone import continuing

    team, options = with_team(run_id, flags.team, flags.options())
    finish(functools.partial(continuing.settle, run_id, decision, text, pending, team), options, flags, team)
