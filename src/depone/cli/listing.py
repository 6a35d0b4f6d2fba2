"""`depone runs` and `depone show`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from depone import control
from depone.cli import options as o
from depone.cli import showing
from depone.cli.printing import describe
from depone.cli.running import is_missing, with_store
from depone.cli.terminal import STATUS_STYLES, console, one_line, print_json, styled, table, tell
from depone.core.attachments import labelled_text
from depone.core.encoding import Json, compact, plain
from depone.core.errors import ConfigError
from depone.core.outcome import Pending
from depone.core.status import Status
from depone.core.usage import Usage
from depone.store.store import RUNNING, Store

commands = typer.Typer()

_LEAST_OF_A_TASK, _MOST_OF_A_TASK = 12, 50


@commands.command()
def runs(
    status: Annotated[str | None, typer.Option(metavar="STATUS", help="Only these, such as waiting.")] = None,
    team: Annotated[str | None, typer.Option(metavar="NAME", help="Only this team's.")] = None,
    batch: Annotated[str | None, typer.Option(metavar="ID", help="Only this batch's.")] = None,
    conversation: Annotated[str | None, typer.Option(metavar="ID", help="Only this conversation's turns.")] = None,
    tag: o.TagFilter = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many to list.")] = 20,
    store: o.StoreOption = None,
    as_json: o.AsJson = False,
) -> None:
    """List runs, newest first, with what each is waiting for."""
    filters = compact(status=status, team=team, batch=batch, conversation=conversation, tags=o.pairs(tag, "--tag"))
    if is_missing(store):
        tell(f"There is no store at {store}, and so no runs.")
        if as_json:
            print_json([])
        return
    rows = with_store(store, lambda opened: _rows(opened, filters, limit))
    if as_json:
        print_json(rows)
    elif rows:
        _print_rows(rows)
    else:
        tell("No runs." if filters else 'No runs yet. Try: depone ask "QUESTION" --from FOLDER')


@commands.command()
def show(
    run_id: o.RunArgument,
    step: Annotated[
        str | None, typer.Argument(metavar="STEP", help="A number from the tree, or a name such as writer/1.")
    ] = None,
    board: Annotated[bool, typer.Option("--board", help="Every version on the blackboard.")] = False,
    messages: Annotated[bool, typer.Option("--messages", help="Messages and events. STEP is a message's id.")] = False,
    diagnose: Annotated[bool, typer.Option("--diagnose", help="What went wrong or was wasted.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the viewer's page as one file.")] = None,
    output: o.AnswerFile = None,
    store: o.StoreOption = None,
    as_json: o.AsJson = False,
) -> None:
    """Show a run as a tree, or one step of it in full."""

    async def look(opened: Store) -> None:
        await opened.get(run_id)
        if html:
            await showing.write_page(opened, run_id, html)
        elif output:
            await showing.write_answer(opened, run_id, output)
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

    if board + messages + diagnose + bool(html) + bool(output) > 1:
        raise ConfigError("Choose one of --board, --messages, --diagnose, --html and --output.")
    if step is not None and (board or diagnose or html or output):
        raise ConfigError("--board, --diagnose, --html and --output cover the whole run, so they take no STEP.")
    if is_missing(store):
        raise ConfigError(f'There is no store at {store}, and so no run "{run_id}".')
    with_store(store, look)


async def _rows(store: Store, filters: Json, limit: int) -> list[Json]:
    rows: list[Json] = []
    async for info, state in control.list_runs(store, **filters):
        pending = await control.open_pending(store, info.run_id) if info.status in (RUNNING, Status.WAITING) else []
        created = datetime.fromtimestamp(info.created).astimezone().isoformat(timespec="seconds")
        row = {"run_id": info.run_id, "team": info.team, "task": info.task, "batch": info.batch, "status": state}
        row |= {"tags": info.setup.get("tags", {}), "conversation": info.conversation}
        usage = info.summary and info.summary["usage"]
        rows.append({**row, "reason": info.reason, "created": created, "usage": usage, "pending": plain(pending)})
        if len(rows) == limit:
            break
    return rows


def _print_rows(rows: list[Json]) -> None:
    """A line for each run. A narrow terminal gets fewer columns rather than broken words."""
    out = console()
    columns = {
        "run": [row["run_id"] for row in rows],
        "started": [row["created"][5:16].replace("T", " ") for row in rows],
        "team": [one_line(row["team"], 24) for row in rows],
        "status": [": ".join(filter(None, [row["status"], row["reason"]])) for row in rows],
        "tokens": [f"{Usage.from_plain(row['usage']).tokens:,}" if row["usage"] else "" for row in rows],
    }

    def room() -> int:
        return out.width - sum(2 + max(map(len, [name, *cells])) for name, cells in columns.items())

    for name in ("tokens", "started", "team"):
        if room() < _LEAST_OF_A_TASK:
            del columns[name]
    width = max(_LEAST_OF_A_TASK, min(room(), _MOST_OF_A_TASK))
    columns["task"] = [one_line(labelled_text(row["task"]), width) for row in rows]
    grid = table(*columns, right=("tokens",))
    grid.columns[0].no_wrap = True
    for index, row in enumerate(rows):
        styles = {"status": STATUS_STYLES.get(row["status"], "")}
        grid.add_row(*(styled(cells[index], styles.get(name, "")) for name, cells in columns.items()))
    out.print(grid)
    for row in rows:
        for item in map(Pending.from_plain, row["pending"]):
            out.print(styled(f"\nRun {row['run_id']}, pending {item.id}. {describe(item)}"))
