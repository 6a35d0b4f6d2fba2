"""`depone ask` and `depone run`."""

import asyncio
import functools
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from depone import control
from depone.cli import options as o
from depone.cli.running import finish
from depone.cli.terminal import print_json, printable, tell
from depone.control.advice import run_arguments
from depone.core.errors import ConfigError
from depone.runtime.run.runner import parse_task

commands = typer.Typer()

_MORE_PATHS = {"allow_extra_args": True}


@commands.command(context_settings=_MORE_PATHS)
@o.with_flags("sources effort", o.MODEL, o.LIMITS, "store run_id", o.OUTPUT)
def ask(
    context: typer.Context,
    question: Annotated[str, typer.Argument(metavar="QUESTION", help="In quotes. - reads stdin.")],
    flags: o.Flags,
) -> None:
    """Answer a question from your files, with checked citations."""
    if not flags.sources:
        raise ConfigError('Say where to look: depone ask "QUESTION" --from FOLDER')
    question, paths = _task_and_paths(question, context.args, flags)
    if not (question := _read(question)).strip():
        raise ConfigError("The question is empty.")
    team, options = flags.load("research", paths)
    finish(functools.partial(control.start, team, question), options, flags, team)


@commands.command(context_settings=_MORE_PATHS)
@o.with_flags(o.SETUP, o.MODEL, o.LIMITS, "concurrency store run_id", o.OUTPUT, o.TOTALS)
def run(
    context: typer.Context,
    reference: o.TeamArgument,
    task: Annotated[str, typer.Argument(metavar="TASK", help="With --input, a template. - reads stdin.")] = "",
    *,
    flags: o.Flags,
    input: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Run once for each row of a CSV, XLSX or JSON Lines file.")
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Where a batch's results go.")] = None,
    temporal: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on Temporal workers.")] = None,
    detach: Annotated[bool, typer.Option("--detach", help="With --temporal: submit, and do not wait.")] = False,
) -> None:
    """Run a team on a task, or on every row of a spreadsheet."""
    if not input and (output or flags.total.explicit):
        raise ConfigError("--output and --max-total-* are for batches, so they need --input.")
    if detach and not temporal:
        raise ConfigError("--detach needs --temporal.")
    if input and flags.as_markdown:
        raise ConfigError("--markdown is for one run. A batch's results go to --output.")
    task, paths = _task_and_paths(task, context.args, flags)
    team, options = flags.load(reference, paths)
    task = _read(task)
    workers = control.workers_at(temporal) if temporal else None
    if input:
        from depone.cli import batch

        if workers and detach:
            batch.submit_batch(workers, team, task, input, options, flags)
        batch.run_batch(workers, team, task, input, output, options, flags)
    elif workers and detach:
        run_id = asyncio.run(workers.submit(team, parse_task(team, task), options))
        print_json({"run_id": run_id, "status": "running"}) if flags.as_json else print(printable(run_id))
        tell(f"Submitted. To wait for its outcome: depone resume {run_arguments(run_id)}")
    else:
        finish(functools.partial(control.start, team, parse_task(team, task), workers=workers), options, flags, team)


def _task_and_paths(first: str, more: list[str], flags: o.Flags) -> tuple[str, list[Path]]:
    """`--from a b`, as a shell's `*` gives it, means `--from a --from b`, whether the task is before or after it."""
    is_path = os.path.exists  # Path.exists raises for a text as long as a task can be
    task, *paths = (
        [more[-1], first, *more[:-1]] if more and is_path(first) and not is_path(more[-1]) else [first, *more]
    )
    for path in paths:
        if not flags.sources or not is_path(path):
            raise ConfigError(f'"{path}" is not a file or folder. If it is part of the task, put the task in quotes.')
    return task, list(map(Path, paths))


def _read(task: str) -> str:
    return sys.stdin.buffer.read().decode("utf-8-sig", "replace").strip() if task == "-" else task
