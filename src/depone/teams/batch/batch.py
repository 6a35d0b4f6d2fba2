"""From a file of rows to a file of results."""

import asyncio
import dataclasses
import itertools
import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, Unpack

from depone.core.encoding import Json, as_text, digest, dumps
from depone.core.errors import ConfigError
from depone.core.outcome import Outcome
from depone.core.status import Reason
from depone.core.tasks import shielded
from depone.core.usage import Budget
from depone.runtime.definitions.options import Options, RunOptions
from depone.runtime.definitions.runnable import Runnable, options_from
from depone.runtime.definitions.schemas import adapter_for
from depone.runtime.run.runner import parse_task, prepare
from depone.store.batches import NOT_RUN, BatchRow, replace_rows
from depone.store.connect import open_store
from depone.teams.batch.identity import batch_name
from depone.teams.batch.results import Results
from depone.teams.batch.rows import Row, Table, read_table
from depone.teams.batch.schedule import Job, RunRow, Schedule, Tally
from depone.teams.batch.template import columns_in, fill

_ROWS_A_READ = 200
_CELL_CHARS, _LABEL_CHARS = 80, 240


async def run_batch(
    team: Runnable[Any],
    template: str,
    input: str | Path,
    output: str | Path,
    *,
    total: Budget | None = None,
    on_progress: Callable[[Tally], None] | None = None,
    **options: Unpack[RunOptions],
) -> Tally:
    """Run the team once for each row of `input`, with `{column}` in the template filled in, and write `output`.

    `budget` is each row's and `total` the whole batch's. `concurrency` is the rows in flight, and `run_id` names the
    batch. Calling it again resumes where it stopped. If it is cancelled, it first writes what it has.
    """
    return await execute_batch(team, template, Path(input), Path(output), options_from(options), total, on_progress)


async def execute_batch(
    team: Runnable[Any],
    template: str,
    input: Path,
    output: Path,
    options: Options,
    total: Budget | None = None,
    on_progress: Callable[[Tally], None] | None = None,
    run_row: RunRow | None = None,
) -> Tally:
    input, output, options = input.expanduser(), output.expanduser(), over_own_budget(team, options)
    if not template and not _takes_rows(team):
        template = "{task}"
    table = read_table(input, columns_in(template) if template else [])
    if output.exists() and output.samefile(input):
        raise ConfigError(f"{output} is the input, and would be overwritten. Choose another name for the results.")
    results = Results(output, team.output)
    check_ready(team, options, total)
    tally = Tally("")
    keys: set[str] = set()

    # The rows are copied aside, so that all are read before any is paid for, and the input may be edited meanwhile.
    with tempfile.TemporaryFile("w+", encoding="ascii") as spool:
        for entry in _entries(table, template, team):
            spool.write(dumps(entry) + "\n")
            tally.total += 1
            if "problem" in entry:
                tally.statuses["failed"] += 1
            else:
                keys.add(entry["key"])
        results.check_room(tally.total)
        jobs = (
            Job(f"{tally.batch}-{entry['key']}", team, parse_task(team, entry["task"]), options)
            for entry in _reread(spool)
            if "problem" not in entry
        )
        async with open_store(options.store) as store:
            tally.batch = options.run_id or await batch_name(store, team, template, input, keys, options)
            schedule = Schedule(
                store, tally, total=total, concurrency=options.concurrency, run_row=run_row, on_progress=on_progress
            )
            try:
                await schedule.run(
                    jobs,
                    lambda: replace_rows(store, tally.batch, team.name, _listed(spool, tally.batch, schedule.refused)),
                )
            except asyncio.CancelledError:
                await shielded(_write(results, table, spool, schedule, tally))
                raise
            await shielded(_write(results, table, spool, schedule, tally))
    return tally


def over_own_budget(team: Runnable[Any], options: Options) -> Options:
    """Return the options with the team file's budget as their default. A share of the total must not exceed it."""
    own: Budget = getattr(team, "budget", None) or Budget()
    return options.over({"budget": own.explicit})


def check_ready(team: Runnable[Any], options: Options, total: Budget | None) -> None:
    """Check the setup before any run starts. A limit on the total cost needs prices, as a run's own limit does."""
    limits = {**(total.explicit if total else {}), **(options.budget.explicit if options.budget else {})}
    prepare(team, "a row", dataclasses.replace(options, budget=Budget(**limits)))


def _entries(table: Table, template: str, team: Runnable[Any]) -> Iterator[Json]:
    """A run's id comes from its task, not its place, so that rows can be added, removed and sorted."""
    seen: Counter[str] = Counter()
    for row in table.rows:
        entry = {"values": row.values, "label": _label(template, row)}
        try:
            task = _filled(template, row)
            parse_task(team, task)
        except (ValueError, ConfigError) as error:
            yield {**entry, "problem": f"{row.place}: {error}"}
            continue
        key = digest(task, 16)
        seen[key] += 1
        yield {**entry, "task": task, "key": f"{key}-{seen[key]}" if seen[key] > 1 else key}


def _label(template: str, row: Row) -> str:
    """Return the cells that the row's task is made from, or all of its cells if those are empty."""
    used = [row.get(name) for name in columns_in(template)] if template else []
    cells = [
        as_text(cell)[:_CELL_CHARS] for cell in (used if any(used) else row.values.values()) if cell not in (None, "")
    ]
    return " · ".join(cells)[:_LABEL_CHARS]


def _listed(spool: IO[str], batch: str, refused: Mapping[str, str]) -> Iterator[BatchRow]:
    for position, entry in enumerate(_reread(spool), 1):
        run_id = f"{batch}-{entry['key']}" if "key" in entry else None
        yield BatchRow(position, run_id, entry["label"], refused.get(run_id, "") if run_id else entry["problem"])


def _takes_rows(team: Runnable[Any]) -> bool:
    """Return whether its task has fields, which a row's columns can fill without a template."""
    wanted = getattr(team, "task_type", str)
    return wanted not in (str, Any) and adapter_for(wanted).json_schema().get("type") == "object"


def _filled(template: str, row: Row) -> str:
    if row.problem:
        raise ValueError(row.problem)
    if not template:
        return dumps(row.values)
    values = {name: row.get(name) for name in columns_in(template)}
    if all(value is None or not str(value).strip() for value in values.values()):
        raise ValueError(f"there is nothing under {' or '.join(map(json.dumps, values))}.")
    return fill(template, values)


def _reread(spool: IO[str]) -> Iterator[Json]:
    spool.seek(0)
    yield from map(json.loads, spool)


async def _write(results: Results, table: Table, spool: IO[str], schedule: Schedule, tally: Tally) -> None:
    async def outcome_of(entry: Json) -> Outcome[Any] | None:
        if "problem" in entry:
            return Outcome.ended(Reason.INVALID_INPUT, entry["problem"])
        return await schedule.outcome(f"{tally.batch}-{entry['key']}")

    entries = _reread(spool)
    tally.statuses.clear()
    with results.open(table.columns) as write:
        while chunk := list(itertools.islice(entries, _ROWS_A_READ)):
            for entry, outcome in zip(chunk, await asyncio.gather(*map(outcome_of, chunk)), strict=True):
                write(entry["values"], outcome)
                tally.statuses[outcome.status.value if outcome else NOT_RUN] += 1
