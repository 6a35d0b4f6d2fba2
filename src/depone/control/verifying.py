"""Starting a check of a draft, for the command line and the viewer."""

import dataclasses
import os
from collections.abc import Iterable
from typing import Any

from depone import teams
from depone.control.run import start
from depone.core.errors import ConfigError
from depone.core.outcome import Outcome
from depone.runtime.definitions.options import Options
from depone.runtime.definitions.runnable import Runnable
from depone.teams.verify.claims import split
from depone.teams.verify.draft import Draft, draft_from_bytes, read_draft

__all__ = ["Draft", "draft_from_bytes", "prepare", "read_draft", "verify"]


def prepare(draft: Draft, sources: Iterable[str | os.PathLike[str]], options: Options) -> tuple[Runnable[Any], Options]:
    """Return the team and the options for a run whose task is `draft`. Raises ConfigError if it cannot be checked."""
    split(draft)
    launch = teams.launch("verify", sources)
    if not launch["sources"]:
        raise ConfigError("Say what to check the draft against: depone verify DRAFT --from FOLDER")
    if {os.path.realpath(source) for source in launch["sources"]} == {draft.path}:
        raise ConfigError("A draft cannot be its own source. Give --from the files that it should rest on.")
    return teams.from_launch(launch), dataclasses.replace(options, launch=launch)


async def verify(draft: Draft, sources: Iterable[str | os.PathLike[str]], options: Options) -> Outcome[Any]:
    """Check a draft against files and folders. The output is a Verification, also if the run stops early."""
    team, options = prepare(draft, sources, options)
    return await start(team, draft, options)
