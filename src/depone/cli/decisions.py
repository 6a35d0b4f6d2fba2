"""Commands that resume or stop a run: `resume`, `approve`, `reject`, `answer` and `cancel`."""

import functools
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NoReturn

import typer
from pydantic import TypeAdapter

from depone import control
from depone.cli import options as o
from depone.cli.running import finish, with_store
from depone.cli.terminal import print_json, tell
from depone.core.encoding import Json
from depone.core.errors import ConfigError
from depone.core.outcome import Outcome
from depone.runtime.definitions.options import Options
from depone.runtime.definitions.runnable import Runnable

commands = typer.Typer()

PendingId = Annotated[str | None, typer.Option("--pending", metavar="ID", help="Which one, if several are pending.")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who decides, for the record.")]


@commands.command()
@o.with_flags(o.RESUME)
def resume(run_id: o.RunArgument, flags: o.Flags) -> None:
    """Resume a run from where it stopped. You may give it a larger budget or another model."""
    finish_stored(run_id, flags, functools.partial(control.resume, run_id))


@commands.command()
@o.with_flags(o.RESUME)
def approve(
    run_id: o.RunArgument,
    pending: PendingId = None,
    by: By = None,
    arguments: Annotated[
        str | None, typer.Option(metavar="JSON", help="""Arguments to change, such as '{"amount": 80}'.""")
    ] = None,
    *,
    flags: o.Flags,
) -> None:
    """Let a pending tool call run, and resume."""
    try:
        changes = None if arguments is None else TypeAdapter(Json).validate_json(arguments)
    except ValueError:
        raise ConfigError("""--arguments takes a JSON object, such as '{"amount": 80}'.""") from None
    decide = functools.partial(control.decide, run_id, "approve", "", pending, by=by, arguments=changes)
    finish_stored(run_id, flags, decide)


@commands.command()
@o.with_flags(o.RESUME)
def reject(
    run_id: o.RunArgument,
    why: Annotated[str, typer.Argument(metavar="WHY", help="The agent is told this.")] = "",
    pending: PendingId = None,
    by: By = None,
    *,
    flags: o.Flags,
) -> None:
    """Refuse a pending tool call, and resume."""
    finish_stored(run_id, flags, functools.partial(control.decide, run_id, "reject", why, pending, by=by))


@commands.command()
@o.with_flags(o.RESUME)
def answer(
    run_id: o.RunArgument,
    words: Annotated[list[str], typer.Argument(metavar="ANSWER", help="For an unknown effect: done, retry or failed.")],
    pending: PendingId = None,
    by: By = None,
    *,
    flags: o.Flags,
) -> None:
    """Answer an agent's question or say whether a write took effect, and resume."""
    finish_stored(run_id, flags, functools.partial(control.decide, run_id, "answer", " ".join(words), pending, by=by))


@commands.command()
def cancel(run_id: o.RunArgument, store: o.StoreOption = None, as_json: o.AsJson = False) -> None:
    """Stop a run, in whichever process it is. It keeps its work, and can be resumed."""
    with_store(store, lambda opened: control.cancel(opened, run_id))
    print_json({"cancelled": run_id}) if as_json else tell(f"Run {run_id} has stopped.")


def finish_stored(
    run_id: str, flags: o.Flags, action: Callable[[Runnable[Any] | None, Options], Awaitable[Outcome[Any]]]
) -> NoReturn:
    """Take a stored run to its next outcome, under the team that `--team` names or else its own."""
    team, launch = named_team(run_id, flags)
    finish(functools.partial(action, team), flags.options(launch=launch), flags, team)


def named_team(run_id: str, flags: o.Flags) -> tuple[Runnable[Any] | None, Json | None]:
    """Return the team that `--team` names, if any, and the launch that loads it."""
    if flags.team is None:
        return None, None
    from depone import teams

    launch = control.relaunch(with_store(flags.store, lambda store: store.get(run_id)), flags.team)
    return teams.from_launch(launch), launch
