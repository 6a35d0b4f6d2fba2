"""A team's code as one process has it: the agents that can be found by name, and a fingerprint to compare."""

import functools
import inspect
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import depone
from depone.core.encoding import Json, compact, digest, plain
from depone.runtime.agent import Agent
from depone.runtime.runnable import Runnable
from depone.runtime.team import Team
from depone.runtime.tool import Tool

SOURCES = "the names of the sources"

_PACKAGE = Path(depone.__file__).resolve().parent


class Code:
    def __init__(self, team: Runnable[Any], launch: Json | None = None) -> None:
        """Make it as soon as the team is loaded, before its files can change."""
        self.team = team
        self.agents: dict[str, Agent[Any]] = {}
        """By a key that is the same in every process that has this code."""
        alike: Counter[str] = Counter()
        for agent in _reachable([team, team._module or {}], set()):
            alike[description := _describe(agent)] += 1
            self.agents[f"{description}.{alike[description]}"] = agent
        self.keys = {agent: key for key, agent in self.agents.items()}
        self.fingerprint = {**_fingerprint(team), **(_launched(launch) if launch else {})}
        """A hash for each part, by a name that a message can use."""

    def differences(self, other: Mapping[str, str]) -> list[str]:
        """A part that only one side knows of, such as how the team was launched, is not compared."""
        return [part for part, hash in self.fingerprint.items() if other.get(part, hash) != hash]


def _reachable(value: Any, seen: set[int]) -> Iterator[Agent[Any]]:
    if id(value) in seen or not isinstance(value, Runnable | list | tuple | dict):
        return
    seen.add(id(value))
    if isinstance(value, Agent):
        yield value
        return
    if isinstance(value, dict):
        inside = [item for name, item in value.items() if name != "__builtins__"]
    else:
        inside = list(value.agents if isinstance(value, Runnable) else value)
    for item in inside:
        yield from _reachable(item, seen)


def _describe(agent: Agent[Any]) -> str:
    tools = [
        [plain(item.spec), item.effect, item.approval] if isinstance(item, Tool) else type(item).__name__
        for item in agent.tools
    ]
    model = getattr(agent.model, "name", agent.model)
    return digest([agent.name, agent._fingerprint, tools, model, agent.max_steps, plain(agent.budget)], 16)


@functools.lru_cache(16)
def _fingerprint(team: Runnable[Any]) -> dict[str, str]:
    functions = [
        *([team.function] if isinstance(team, Team) else []),
        *(item.function for agent in team.agents for item in agent.tools if isinstance(item, Tool)),
        *(check for agent in team.agents for check in agent.checks),
    ]
    files: dict[Path, None] = {}
    for namespace in [team._module or {}, *map(_namespace_of, functions)]:
        if (file := _file_of(namespace)) and not file.is_relative_to(_PACKAGE):
            _gather(namespace, file.parent, files)
    by_name: dict[str, list[str]] = {}
    for file in files:
        by_name.setdefault(file.name, []).append(_hash_of(file))
    return {
        "the version of Depone": depone.__version__,
        "the team's name": team.name,
        "the agents": digest([_describe(agent) for agent in team.agents], 16),
        **{name: digest(sorted(hashes), 16) for name, hashes in by_name.items()},
        "the team's Python files": digest(sorted(hash for hashes in by_name.values() for hash in hashes), 16),
    }


def _gather(namespace: Mapping[str, Any], folder: Path, files: dict[Path, None]) -> None:
    """The module's file, and those that it imports from in or below the folder, apart from installed packages."""
    file = _file_of(namespace)
    if not file or file in files or not file.is_relative_to(folder) or file.is_relative_to(_PACKAGE):
        return
    if "site-packages" not in file.relative_to(folder).parts:
        files[file] = None
        for value in list(namespace.values()):
            _gather(_namespace_of(value), folder, files)


def _namespace_of(value: Any) -> Mapping[str, Any]:
    if isinstance(value, Runnable):
        return value._module or {}
    if isinstance(value, Tool | functools.partial):
        return _namespace_of(value.function if isinstance(value, Tool) else value.func)
    if inspect.isfunction(value) or inspect.isclass(value) or inspect.ismethod(value):
        value = sys.modules.get(value.__module__)
    return vars(value) if inspect.ismodule(value) else {}


def _file_of(namespace: Mapping[str, Any]) -> Path | None:
    file = namespace.get("__file__")
    return Path(file).resolve() if isinstance(file, str) and Path(file).is_file() else None


def _launched(launch: Json) -> dict[str, str]:
    """Sources may be mounted elsewhere on a worker, so only their names count."""
    file = Path(launch["team"])
    parts = {
        "the team file": file.suffix.lower() in (".yaml", ".yml") and file.is_file() and _hash_of(file),
        SOURCES: "sources" in launch and digest([Path(p).name for p in launch["sources"]], 16),
    }
    return compact(**parts)


def _hash_of(file: Path) -> str:
    return digest(file.read_bytes().replace(b"\r\n", b"\n").hex(), 16)
