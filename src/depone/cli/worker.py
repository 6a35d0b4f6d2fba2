"""`depone worker`, and the `--temporal` side of `depone run`."""

import asyncio
import contextlib
import logging
import shlex
import tempfile
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from depone.cli import options as o
from depone.cli.running import interruptible
from depone.cli.terminal import print_json, printable, tell
from depone.core.encoding import Json
from depone.core.errors import ConfigError
from depone.core.outcome import Outcome
from depone.runtime.activity import cancel_and_wait
from depone.runtime.options import Options
from depone.runtime.runnable import Runnable

commands = typer.Typer()


@commands.command()
@o.with_flags("sources setting model max_tokens max_cost store")
def worker(
    reference: o.TeamArgument,
    temporal: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Take the team's work from Temporal.")] = None,
    subscribe: Annotated[
        str | None, typer.Option(metavar="LOG/TOPIC", help="Start a run for each event of this shared topic.")
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="NAME", help="The consumer group. The default is the team's name.")
    ] = None,
    slots: Annotated[int, typer.Option(min=1, metavar="N", help="How many agents and runs it takes at once.")] = 16,
    *,
    flags: o.Flags,
) -> None:
    """Run a team's work from Temporal, or start a run for each event of a topic."""
    from depone import teams
    from depone.distributed.code import Code
    from depone.distributed.fleet import Fleet
    from depone.distributed.subscription import Subscription

    if not temporal and not subscribe:
        raise ConfigError("Say where the work comes from: --temporal ADDRESS, --subscribe LOG/TOPIC, or both.")
    if not subscribe and (group or flags.model or flags.max_tokens is not None or flags.max_cost is not None):
        raise ConfigError("--group, --model and --max-* need --subscribe. A submitted run brings its model and budget.")
    log, _, topic = (subscribe or "").partition("/")
    if subscribe and not (log and topic):
        raise ConfigError(f'--subscribe takes LOG/TOPIC, such as shop/orders, not "{subscribe}".')
    own = teams.launch(reference, flags.sources or (), flags.settings)
    team = teams.from_launch(own)
    own_code = Code(team, own)

    def code_for(launch: Json) -> Code:
        """The code is always the worker's own. Its sources and settings, if it has any, stand in for the run's."""
        paths, chosen = own["sources"] or launch.get("sources", []), {**launch.get("settings", {}), **own["settings"]}
        wanted = {**own, "sources": paths, "settings": chosen}
        return own_code if wanted == own else Code(teams.from_launch(wanted), wanted)

    fleet = Fleet(temporal) if temporal else None
    duties = [fleet._work(team.name, code_for, flags.store, slots)] if fleet else []
    if subscribe:
        options = flags.options(team, launch=own)
        duties.append(Subscription(team, log, topic, group or team.name, options, fleet).serve(slots))
    logger = logging.getLogger("depone")
    logger.addHandler(_Terminal())
    logger.setLevel(logging.INFO)
    with contextlib.suppress(asyncio.CancelledError):
        interruptible(_together(duties))


def submitter(
    address: str, *, detach: bool, as_json: bool = False
) -> Callable[[Runnable[Any], Any, Options], Awaitable[Outcome[Any]]]:
    """What `depone run --temporal` calls in place of `runner.execute`, for one run or for each row of a batch."""
    from depone.distributed.fleet import Fleet

    fleet = Fleet(address)

    async def submit(team: Runnable[Any], task: Any, options: Options) -> Outcome[Any]:
        run_id = await fleet._submit(team, task, options)
        if as_json:
            print_json({"run_id": run_id, "status": "running"})
        else:
            print(printable(run_id))
        tell(f"Submitted. To wait for its outcome: depone resume {shlex.quote(run_id)}")
        raise typer.Exit

    return submit if detach else fleet._execute


def submit_batch(
    address: str, team: Runnable[Any], template: str, input: Path, options: Options, *, has_total: bool, as_json: bool
) -> None:
    """`depone run --input --temporal --detach`."""
    from depone.distributed.fleet import Fleet
    from depone.teams.batch.batch import execute_batch

    if has_total:
        raise ConfigError("A batch's total budget is kept by the command that follows it, so leave out --detach.")
    fleet, submitted = Fleet(address), 0

    async def submit(team: Runnable[Any], task: Any, options: Options) -> Outcome[Any]:
        nonlocal submitted
        await fleet._submit(team, task, options)
        submitted += 1
        return Outcome()

    async def submit_all(unwanted: Path) -> str:
        await fleet._connect()  # or every row would be tried, and fail alike
        return (await execute_batch(team, template, input, unwanted, options, run_row=submit)).batch

    with tempfile.TemporaryDirectory() as folder:
        try:
            batch = interruptible(submit_all(Path(folder, "results.jsonl")))
        except asyncio.CancelledError:
            raise ConfigError(f"Interrupted after {submitted:,} rows. The same command submits the rest.") from None
    if as_json:
        print_json({"batch": batch, "status": "running", "submitted": submitted})
    else:
        print(printable(batch))
    tell(f"Submitted {submitted:,} rows. The same command without --detach waits for them, and writes the results.")


async def _together(duties: Sequence[Coroutine[Any, Any, None]]) -> None:
    tasks = [asyncio.create_task(duty) for duty in duties]
    try:
        await asyncio.gather(*tasks)
    finally:
        await cancel_and_wait(tasks)


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(self.format(record))
