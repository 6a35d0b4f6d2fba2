"""`depone ask` and `depone run`."""

import functools
import os
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from depone.cli import options as o
from depone.cli.running import finish
from depone.core.errors import ConfigError
from depone.core.outcome import Outcome
from depone.runtime.options import Options
from depone.runtime.runnable import Runnable

commands = typer.Typer()

_MORE_PATHS = {"allow_extra_args": True}


@commands.command(context_settings=_MORE_PATHS)
@o.with_flags("sources effort model", o.LIMITS, "store run_id", o.OUTPUT)
def ask(
    context: typer.Context,
    question: Annotated[str, typer.Argument(metavar="QUESTION", help="In quotes. - reads stdin.")],
    flags: o.Flags,
) -> None:
    """Answer a question from your files, with checked citations."""
    from depone.runtime.runner import execute

    if not flags.sources:
        raise ConfigError('Say where to look: depone ask "QUESTION" --from FOLDER')
    question, paths = _task_and_paths(question, context.args, flags)
    if not (question := _read(question)).strip():
        raise ConfigError("The question is empty.")
    team, options = flags.load("research", paths)
    finish(functools.partial(execute, team, question), options, flags, team)


@commands.command(context_settings=_MORE_PATHS)
@o.with_flags(o.SETUP, "model", o.LIMITS, "concurrency store run_id", o.OUTPUT, o.TOTALS)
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
    from depone.runtime.runner import execute

    if not input and (output or flags.total.explicit):
        raise ConfigError("--output and --max-total-* are for batches, so they need --input.")
    if detach and not temporal:
        raise ConfigError("--detach needs --temporal.")
    if input and flags.as_markdown:
        raise ConfigError("--markdown is for one run. A batch's results go to --output.")
    task, paths = _task_and_paths(task, context.args, flags)
    team, options = flags.load(reference, paths)
    task = _read(task)
    runner: Callable[[Runnable[Any], Any, Options], Awaitable[Outcome[Any]]] = execute
    if temporal:
        from depone.cli.worker import submit_batch, submitter

        if input and detach:
            has_total = bool(flags.total.explicit)
            submit_batch(temporal, team, task, input, options, has_total=has_total, as_json=flags.as_json)
            return
        runner = submitter(temporal, detach=detach, as_json=flags.as_json)
    if input:
        from depone.cli.batch import run_batch

        run_batch(team, task, input, output, options, flags, runner)
    finish(functools.partial(runner, team, _typed(task, team)), options, flags, team)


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


def _typed(task: str, team: object) -> Any:
    """A Python team whose task is not text takes it as JSON."""
    from pydantic import ValidationError

    from depone.runtime.schemas import adapter_for, explain

    wanted = getattr(team, "task_type", Any)
    if wanted in (Any, str):
        return task
    try:
        return adapter_for(wanted).validate_json(task)
    except ValidationError as error:
        try:
            return adapter_for(wanted).validate_python(task)
        except ValidationError:
            name = getattr(wanted, "__name__", wanted)
            raise ConfigError(f"This team takes a {name} as its task, written as JSON. {explain(error)}.") from None
