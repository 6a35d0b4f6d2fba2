"""Telling whether a team has changed.

`definition_hash` covers what a team is told to do, and decides whether a batch's results are stale. `code_hashes`
covers its files too, and decides whether a worker has the same code. A comparison uses both. Neither decides whether a
run can resume: its journal does that.
"""

import contextlib
import functools
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import depone
from depone import Agent, Runnable, Team, Tool
from depone.core.encoding import Json, compact, digest, plain
from depone.runtime.agent.resources import chosen_model
from depone.runtime.definitions.options import Options
from depone.teams.compiler import FileTeam
from depone.teams.members import agents_of, builds_agents

SOURCES = "the names of the sources"

_LIMITS = ("budget", "concurrency", "max_items")
_PACKAGE = Path(depone.__file__).resolve().parent


def definition_hash(team: Runnable[Any], options: Options) -> str:
    """Return a hash of what makes results stale: instructions, steps, output types, models, sources and settings."""
    # Agents that a team builds as it runs cannot be seen beforehand, so its source stands for them.
    agents, code = agents_of(team), source_of(team) if builds_agents(team) else ""
    models = [chosen_model(agent, options) for agent in agents]
    if code or not agents:
        models += [chosen_model(Agent("unseen", "Any agent without a model."), options), *options.roles.values()]
    names = [getattr(model, "name", model) for model in models]
    roles = [[agent.name, _wording_hash(agent)] for agent in agents]
    spec = team.spec.model_dump(mode="json", exclude_defaults=True) if isinstance(team, FileTeam) else {}
    steps = code or _without_limits(spec.get("steps"))
    return digest([team.name, roles, names, steps, getattr(team, "rules", None), options.launch])


def code_hashes(team: Runnable[Any], launch: Json | None = None) -> dict[str, str]:
    """Return a hash for each part of the team's code, under a name that a message can use."""
    hashes = _python_hashes(team)
    if not launch:
        return hashes
    # Sources may be mounted elsewhere on a worker, so only their names count.
    file = Path(launch["team"])
    parts = {
        "the team file": file.suffix.lower() in (".yaml", ".yml") and file.is_file() and _hash_of(file),
        SOURCES: "sources" in launch and digest([Path(p).name for p in launch["sources"]], 16),
    }
    return hashes | compact(**parts)


def source_of(team: Runnable[Any]) -> str:
    """Return the source of a team's function, or "" if it cannot be had."""
    with contextlib.suppress(OSError, TypeError):
        return inspect.getsource(team.function) if isinstance(team, Team) else ""
    return ""


def agent_hash(agent: Agent[Any]) -> str:
    tools = [
        [plain(item.spec), item.effect, bool(item.approval)] if isinstance(item, Tool) else type(item).__name__
        for item in agent.tools
    ]
    model = getattr(agent.model, "name", agent.model)
    return digest([agent.name, _wording_hash(agent), tools, model, agent.max_steps, plain(agent.budget)], 16)


def _wording_hash(agent: Agent[Any]) -> str:
    return digest([agent.description, agent.output_type.schema])


@functools.lru_cache(16)
def _python_hashes(team: Runnable[Any]) -> dict[str, str]:
    functions = [
        *([team.function] if isinstance(team, Team) else []),
        *(item.function for agent in team.agents for item in agent.tools if isinstance(item, Tool)),
        *(check for agent in team.agents for check in agent.checks),
    ]
    files: dict[Path, None] = {}
    for namespace in [team.module_globals, *map(_namespace_of, functions)]:
        if (file := _file_of(namespace)) and not file.is_relative_to(_PACKAGE):
            _gather(namespace, file.parent, files)
    by_name: dict[str, list[str]] = {}
    for file in files:
        by_name.setdefault(file.name, []).append(_hash_of(file))
    return {
        "the version of Depone": depone.__version__,
        "the team's name": team.name,
        "the agents": digest([agent_hash(agent) for agent in team.agents], 16),
        **{name: digest(sorted(hashes), 16) for name, hashes in by_name.items()},
        "the team's Python files": digest(sorted(hash for hashes in by_name.values() for hash in hashes), 16),
    }


def _gather(namespace: Mapping[str, Any], folder: Path, files: dict[Path, None]) -> None:
    """Add the module's file, and those that it imports from in or below the folder, apart from installed packages."""
    file = _file_of(namespace)
    if not file or file in files or not file.is_relative_to(folder) or file.is_relative_to(_PACKAGE):
        return
    if "site-packages" not in file.relative_to(folder).parts:
        files[file] = None
        for value in list(namespace.values()):
            _gather(_namespace_of(value), folder, files)


def _namespace_of(value: Any) -> Mapping[str, Any]:
    if isinstance(value, Runnable):
        return value.module_globals
    if isinstance(value, Tool | functools.partial):
        return _namespace_of(value.function if isinstance(value, Tool) else value.func)
    if inspect.isfunction(value) or inspect.isclass(value) or inspect.ismethod(value):
        value = sys.modules.get(value.__module__)
    return vars(value) if inspect.ismodule(value) else {}


def _file_of(namespace: Mapping[str, Any]) -> Path | None:
    file = namespace.get("__file__")
    return Path(file).resolve() if isinstance(file, str) and Path(file).is_file() else None


def _hash_of(file: Path) -> str:
    return digest(file.read_bytes().replace(b"\r\n", b"\n").hex(), 16)


def _without_limits(steps: Any) -> Any:
    """Raising a limit lets stopped rows continue, and must not run the finished ones again."""
    if not isinstance(steps, dict):
        return steps
    return [[key, _without_limits(value)] for key, value in steps.items() if key not in _LIMITS]
