"""Commands that take a run on, or stop it: `resume`, `approve`, `reject`, `answer` and `cancel`."""

import asyncio
import dataclasses
import functools
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from depone.cli import options as o
from depone.cli.printing import Format, format_from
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
def resume(
    run_id: o.RunArgument,
    team: o.TeamOption = None,
    model: o.Models = None,
    max_tokens: o.MaxTokens = None,
    max_cost: o.MaxCost = None,
    max_calls: o.MaxCalls = None,
    max_seconds: o.MaxSeconds = None,
    max_agents: o.MaxAgents = None,
    store: o.StoreOption = None,
    as_json: o.AsJson = False,
    as_markdown: o.AsMarkdown = False,
    quiet: o.Quiet = False,
) -> None:
    """Go on from where a run stopped. You may give it a larger budget or another model."""
    from depone import continuing

    options = o.options(
        model, store, tokens=max_tokens, cost=max_cost, calls=max_calls, seconds=max_seconds, agents=max_agents
    )
    code, options = with_team(run_id, team, options)
    format = format_from(as_json, as_markdown)
    finish(functools.partial(continuing.continue_run, run_id, code), options, format, quiet=quiet, team=code)


@commands.command()
def approve(
    run_id: o.RunArgument,
    pending: PendingId = None,
    team: o.TeamOption = None,
    model: o.Models = None,
    max_tokens: o.MaxTokens = None,
    max_cost: o.MaxCost = None,
    max_calls: o.MaxCalls = None,
    max_seconds: o.MaxSeconds = None,
    max_agents: o.MaxAgents = None,
    store: o.StoreOption = None,
    as_json: o.AsJson = False,
    as_markdown: o.AsMarkdown = False,
    quiet: o.Quiet = False,
) -> None:
    """Let a pending tool call run, and go on."""
    options = o.options(
        model, store, tokens=max_tokens, cost=max_cost, calls=max_calls, seconds=max_seconds, agents=max_agents
    )
    _settle(run_id, "approve", "", pending, team, options, format_from(as_json, as_markdown), quiet)


@commands.command()
def reject(
    run_id: o.RunArgument,
    why: Annotated[str, typer.Argument(metavar="WHY", help="The agent is told this.")] = "",
    pending: PendingId = None,
    team: o.TeamOption = None,
    model: o.Models = None,
    max_tokens: o.MaxTokens = None,
    max_cost: o.MaxCost = None,
    max_calls: o.MaxCalls = None,
    max_seconds: o.MaxSeconds = None,
    max_agents: o.MaxAgents = None,
    store: o.StoreOption = None,
    as_json: o.AsJson = False,
    as_markdown: o.AsMarkdown = False,
    quiet: o.Quiet = False,
) -> None:
    """Refuse a pending tool call, and go on."""
    options = o.options(
        model, store, tokens=max_tokens, cost=max_cost, calls=max_calls, seconds=max_seconds, agents=max_agents
    )
    _settle(run_id, "reject", why, pending, team, options, format_from(as_json, as_markdown), quiet)


@commands.command()
def answer(
    run_id: o.RunArgument,
    words: Annotated[list[str], typer.Argument(metavar="ANSWER", help="For an unknown effect: done, retry or failed.")],
    pending: PendingId = None,
    team: o.TeamOption = None,
    model: o.Models = None,
    max_tokens: o.MaxTokens = None,
    max_cost: o.MaxCost = None,
    max_calls: o.MaxCalls = None,
    max_seconds: o.MaxSeconds = None,
    max_agents: o.MaxAgents = None,
    store: o.StoreOption = None,
    as_json: o.AsJson = False,
    as_markdown: o.AsMarkdown = False,
    quiet: o.Quiet = False,
) -> None:
    """Answer an agent's question, and go on. Or say whether a write took effect."""
    options = o.options(
        model, store, tokens=max_tokens, cost=max_cost, calls=max_calls, seconds=max_seconds, agents=max_agents
    )
    _settle(run_id, "answer", " ".join(words), pending, team, options, format_from(as_json, as_markdown), quiet)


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


def _settle(
    run_id: str,
    decision: "Decision",
    text: str,
    pending: str | None,
    team: str | None,
    options: Options,
    format: Format,
    quiet: bool,
) -> NoReturn:
    from depone import continuing

    code, options = with_team(run_id, team, options)
    start = functools.partial(continuing.settle, run_id, decision, text, pending, code)
    finish(start, options, format, quiet=quiet, team=code)
