"""`depone runs` and `depone show`."""

import asyncio
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from depone.cli import options as o
from depone.cli.printing import describe
from depone.cli.terminal import STATUS_STYLES, console, one_line, print_json, styled, table, tell
from depone.core.encoding import Json, as_text, plain
from depone.core.errors import ConfigError
from depone.core.outcome import Pending
from depone.core.status import Status
from depone.core.usage import Usage
from depone.store.connect import open_store
from depone.store.store import INTERRUPTED, RUNNING

commands = typer.Typer()


@commands.command()
def runs(
    status: Annotated[str | None, typer.Option(metavar="STATUS", help="Only these, such as waiting.")] = None,
    team: Annotated[str | None, typer.Option(metavar="NAME", help="Only this team's.")] = None,
    batch: Annotated[str | None, typer.Option(metavar="ID", help="Only this batch's.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, metavar="N")] = 20,
    store: o.StoreOption = None,
    as_json: o.AsJson = False,
) -> None:
    """List runs, newest first, with what each is waiting for."""
    states = [*Status, RUNNING, INTERRUPTED]
    if status and status not in states:
        raise ConfigError(f'There is no status "{status}". Choose from: {", ".join(states)}.')
    rows = asyncio.run(_rows(store, status, team, batch, limit))
    if as_json:
        print_json(rows)
    elif rows:
        _print_rows(rows)
    else:
        tell("No runs." if status or team or batch else 'No runs yet. Try: depone ask "QUESTION" --from FOLDER')


@commands.command()
def show(
    run_id: o.RunArgument,
    step: Annotated[
        str | None, typer.Argument(metavar="[STEP]", help="A number from the tree, or a name such as writer/1.")
    ] = None,
    board: Annotated[bool, typer.Option("--board", help="Every version on the blackboard.")] = False,
    messages: Annotated[bool, typer.Option("--messages", help="Messages and events. STEP is a message's id.")] = False,
    diagnose: Annotated[bool, typer.Option("--diagnose", help="What went wrong or was wasted.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the viewer's page as one file.")] = None,
    store: o.StoreOption = None,
    as_json: o.AsJson = False,
) -> None:
    """Show a run as a tree, or one step of it in full."""
    from depone.cli import showing

    async def look() -> None:
        async with open_store(store) as opened:
            await opened.get(run_id)
            if html:
                await showing.write_page(opened, run_id, html)
            elif diagnose:
                await showing.show_diagnosis(opened, run_id, as_json)
            elif board:
                await showing.show_board(opened, run_id, as_json)
            elif messages:
                await showing.show_messages(opened, run_id, step, as_json)
            elif step is not None:
                await showing.show_step(opened, run_id, step, as_json)
            else:
                await showing.show_run(opened, run_id, as_json, store)

    if board + messages + diagnose + bool(html) > 1:
        raise ConfigError("Choose one of --board, --messages, --diagnose and --html.")
    asyncio.run(look())


async def _rows(
    location: str | None, status: str | None, team: str | None, batch: str | None, limit: int
) -> list[Json]:
    from depone.runtime.steering import open_pending

    rows: list[Json] = []
    async with open_store(location) as store:
        stored = RUNNING if status == INTERRUPTED else status
        for info in await store.runs(status=stored, team=team, batch=batch, limit=limit):
            state = await store.state(info)
            pending = await open_pending(store, info.run_id) if info.status in (RUNNING, Status.WAITING) else []
            if status in (None, state):
                rows.append(
                    {
                        "run_id": info.run_id,
                        "team": info.team,
                        "task": info.task,
                        "batch": info.batch,
                        "status": state,
                        "reason": info.reason,
                        "created": datetime.fromtimestamp(info.created).astimezone().isoformat(timespec="seconds"),
                        "usage": info.summary and info.summary["usage"],
                        "pending": plain(pending),
                    }
                )
    return rows


def _print_rows(rows: list[Json]) -> None:
    out, grid = console(), table("run", "started", "team", "status", "tokens", "task", right=("tokens",))
    grid.columns[0].no_wrap = True
    for row in rows:
        grid.add_row(
            styled(row["run_id"]),
            row["created"][5:16].replace("T", " "),
            styled(row["team"]),
            styled(": ".join(filter(None, [row["status"], row["reason"]])), STATUS_STYLES.get(row["status"], "")),
            f"{Usage.from_plain(row['usage']).tokens:,}" if row["usage"] else "",
            one_line(as_text(row["task"]), 50),
        )
    out.print(grid)
    for row in rows:
        for item in map(Pending.from_plain, row["pending"]):
            out.print(styled(f"\nRun {row['run_id']}, pending {item.id}. {describe(item)}"))
