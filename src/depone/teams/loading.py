"""From what a user names on the command line to a team, now or in another process."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from depone.core.encoding import Json
from depone.core.errors import ConfigError
from depone.runtime import origin
from depone.runtime.runnable import Runnable


def load(
    reference: str | Path, *, sources: Iterable[str | Path] = (), settings: Mapping[str, str] | None = None
) -> Runnable[Any]:
    """The team that a built-in name, a YAML file, `file.py:name` or `package.module:name` stands for."""
    if reference == "research":
        from depone.teams.first import research

        return research([Path(source) for source in sources])
    return origin.load(str(reference))


def launch(
    reference: str | Path, sources: Iterable[str | Path] = (), settings: Mapping[str, str] | None = None
) -> Json:
    """What is stored with a run, so that `from_launch` can load its team again from any folder."""
    where, colon, name = str(reference).rpartition(":")
    if not colon or not name.isidentifier():
        where, colon, name = str(reference), "", ""
    if where.lower().endswith((".py", ".yaml", ".yml")):
        where = str(Path(where).expanduser().absolute())
    paths = [str(Path(source).expanduser().absolute()) for source in sources]
    return {"team": where + colon + name, "sources": paths, "settings": dict(settings or {})}


def from_launch(stored: Json) -> Runnable[Any]:
    if not stored.get("team"):
        raise ConfigError("The run does not say where its team is.")
    return load(stored["team"], sources=stored.get("sources", ()), settings=stored.get("settings"))
