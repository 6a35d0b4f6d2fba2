"""`depone worker`."""

import asyncio
import contextlib
import logging
from typing import Annotated

import typer

from depone.cli import options as o
from depone.cli.running import interruptible
from depone.cli.terminal import tell
from depone.core.encoding import Json
from depone.core.errors import ConfigError
from depone.core.tasks import run_all

commands = typer.Typer()


@commands.command()
@o.with_flags("sources setting", o.MODEL, "max_tokens max_cost store")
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
    from depone.distributed.fleet import Fleet, work
    from depone.distributed.subscription import Subscription

    if not temporal and not subscribe:
        raise ConfigError("Say where the work comes from: --temporal ADDRESS, --subscribe LOG/TOPIC, or both.")
    has_budget = flags.max_tokens is not None or flags.max_cost is not None
    if not subscribe and (group or flags.model or flags.model_settings or has_budget):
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
    jobs = [work(temporal, team.name, code_for, flags.store, slots)] if temporal else []
    if subscribe:
        options = flags.options(team, launch=own)
        jobs.append(Subscription(team, log, topic, group or team.name, options, fleet).serve(slots))
    logger = logging.getLogger("depone")
    logger.addHandler(_Terminal())
    logger.setLevel(logging.INFO)
    with contextlib.suppress(asyncio.CancelledError):
        interruptible(run_all(jobs))


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(self.format(record))
