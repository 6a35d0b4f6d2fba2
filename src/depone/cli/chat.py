"""`depone chat`."""

import functools
import sys
from typing import Annotated, Any

import typer

from depone import control
from depone.cli import options as o
from depone.cli.printing import print_outcome
from depone.cli.running import ask_now, attend, with_store
from depone.cli.terminal import print_json, printable, tell
from depone.control import chats
from depone.control.advice import run_arguments
from depone.core.errors import ConfigError
from depone.core.outcome import Outcome
from depone.core.status import Reason, Status
from depone.runtime.definitions.options import Options
from depone.runtime.definitions.runnable import Runnable
from depone.runtime.run.runner import prepare
from depone.store.store import RunInfo, Store

commands = typer.Typer()


@commands.command()
@o.with_flags(o.SETUP, o.MODEL, "max_tokens max_cost max_calls store run_id tag as_json quiet")
def chat(
    reference: Annotated[str, typer.Argument(metavar="TEAM", help="Needed unless --run-id names a chat.")] = "",
    *,
    flags: o.Flags,
) -> None:
    """Talk with a team, a line at a time. Ctrl-D leaves, --run-id comes back, and /end ends it for good."""
    from depone import teams
    from depone.teams.conversation import TURNS

    asked = teams.launch(reference, flags.sources or [], flags.settings) if reference else {}
    if not asked and (flags.sources or flags.settings):
        raise ConfigError("--from, --set and --effort go with a team's name.")
    stored = _stored_launch(flags, asked)
    launch, is_new = stored or {**asked, "chat": TURNS}, stored is None
    team = teams.from_launch(launch)
    options = flags.options(team if is_new else None, launch=launch)
    for note in getattr(team, "notes", ()):
        tell(note)
    if is_new:
        prepare(team, "any task", options)  # so that a problem is reported before the person has typed anything
        if (message := _read_message()) is None or message == chats.GOODBYE:
            return
        outcome = attend(functools.partial(chats.begin, team, message), options, quiet=flags.quiet)
    else:
        outcome = attend(functools.partial(control.resume, flags.run_id or "", team), options, quiet=flags.quiet)
    _converse(team, outcome, options, flags, is_unseen=is_new)


def _converse(team: Runnable[Any], outcome: Outcome[Any], options: Options, flags: o.Flags, *, is_unseen: bool) -> None:
    replies: list[str] = []
    while outcome.status is Status.WAITING:
        item = outcome.pending[0]
        if item.kind is Reason.CLARIFICATION:
            if not is_unseen:
                tell(f"The last reply was: {item.question}")
            elif flags.as_json:
                replies.append(item.question)
            else:
                print(printable(item.question) + "\n", flush=True)
            if (message := _read_message()) is None:
                break
            step = functools.partial(control.decide, outcome.run_id, "answer", message, item.id, team)
        elif ask_now(outcome, options):
            step = functools.partial(control.resume, outcome.run_id, team)
        else:
            break
        outcome, is_unseen = attend(step, options, quiet=flags.quiet), True
    _leave(outcome, flags.store, replies if flags.as_json else None)


def _leave(outcome: Outcome[Any], store: str | None, replies: list[str] | None) -> None:
    """Leaving between turns is how a chat ordinarily stops, so it is no error."""
    is_between_turns = outcome.reason is Reason.CLARIFICATION
    if replies is not None:
        print_json({**outcome.to_json(), "replies": replies})
    elif outcome.reason and not is_between_turns:
        print_outcome(outcome, "text", store)
    if outcome.status is Status.WAITING:
        tell(f"To continue this chat: depone chat --run-id {run_arguments(outcome.run_id, store)}")
    elif not outcome.reason:
        tell("This chat has ended.")
    raise typer.Exit(0 if is_between_turns else outcome.status.exit_code)


def _read_message() -> str | None:
    """Return the next line that is not blank, or None when the person leaves."""
    while True:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        try:
            line = sys.stdin.buffer.readline()
        except KeyboardInterrupt:
            line = b""
        if not line:
            return None
        if message := line.decode("utf-8-sig", "replace").strip():
            return message


def _stored_launch(flags: o.Flags, asked: dict[str, Any]) -> dict[str, Any] | None:
    """Return how to load the team of the chat that `--run-id` names, or None for a new chat."""

    async def find(store: Store) -> RunInfo | None:
        found = await store.find(flags.run_id or "")
        return found and await store.get(await chats.turn_of(store, found.run_id))

    info = with_store(flags.store, find)
    if info is None:
        if not asked:
            raise ConfigError(
                "Name a team, as in: depone chat support --from FOLDER. Or give an earlier chat's --run-id."
            )
        return None
    launch: dict[str, Any] = info.setup.get("launch") or {}
    if not launch.get("chat") or any(value and value != launch.get(key) for key, value in asked.items()):
        raise ConfigError(
            f'Run "{info.run_id}" already exists, and is not a chat with this team and sources. Choose another run id.'
        )
    return launch
