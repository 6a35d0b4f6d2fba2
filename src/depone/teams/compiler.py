"""Compile a team file into a Team."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from depone.core.errors import ConfigError
from depone.core.outcome import Outcome
from depone.core.usage import Budget
from depone.evidence.walk import claims_in
from depone.patterns.review import nothing_found
from depone.runtime.definitions.team import Team
from depone.runtime.run.run import Run
from depone.teams.action import Action, Member, StepEnv
from depone.teams.document import Place
from depone.teams.references import Scope, to_text, with_failures
from depone.teams.registry import IDLE, AgentRegistry
from depone.teams.spec import Step, TeamFile
from depone.teams.steps import sequence


class FileTeam(Team[Any]):
    """A team that was read from a file. `budget` and `task` are the file's defaults."""

    def __init__(
        self,
        spec: TeamFile,
        root: Place,
        settings: Mapping[str, str],
        sources: Sequence[Path],
        open_team: Callable[[str, Mapping[str, str], Place], Member],
    ) -> None:
        self.spec, self.root, self.sources = spec, root, tuple(sources)
        self.registry = registry = AgentRegistry.of(spec, sources, root)
        scope = Scope({}).plus("task", Any).plus(IDLE, list[str])
        self.action = action = sequence(
            _steps(spec, root), StepEnv(root / "steps", scope, registry, settings, sources, open_team)
        )
        self.task = spec.task.strip()
        self.budget: Budget | None = spec.budget.budget() if spec.budget else None
        self.rules = action.rules
        self.notes: tuple[str, ...] = ()
        """What a person who starts the team should be told."""
        # In the order that they act, but with critics last, so that the answer's author is easy to find.
        agents = [use.agent for use in sorted(action.uses, key=lambda use: use.is_critic)]
        name = spec.name or _name_of(root.file)
        super().__init__(self._run_steps, name=name, agents=agents, output=str if action.prose else action.output)
        self.__doc__ = spec.description
        self.module_globals = {}

    async def _run_steps(self, run: Run, task: Any) -> Outcome[Any]:
        values = {"task": self.task if _is_blank(task) else task, IDLE: await self.registry.idle(run)}
        return _finished(await self.action.run(run, values), self.action)

    def check_task(self, task: Any) -> None:
        for source in self.sources:
            if not os.path.exists(source):  # noqa: PTH110 - Path.exists raises where a parent is closed to us
                is_own = source in map(self.root.path, self.spec.sources)
                where = f"{self.root / 'sources'}: there" if is_own else "There"
                raise ConfigError(f"{where} is no folder or file at {source}.")
        if _is_blank(task) and not self.task and any("the task" in use.sees for use in self.action.uses):
            example = f' For example: "{self.spec.example}"' if self.spec.example else ""
            raise ConfigError(f"{self.name} needs a task.{example}")


def _steps(spec: TeamFile, root: Place) -> Mapping[str, Step]:
    if spec.steps:
        return spec.steps
    if len(spec.agents) == 1:
        return {"answer": Step(ask=next(iter(spec.agents)))}
    if spec.agents:
        raise root.error('"steps" is missing. Only a team of one agent can do without it.')
    raise root.error('the team has no "agents" and no "steps".')


def _finished(outcome: Outcome[Any], action: Action) -> Outcome[Any]:
    """Turn the last step's outcome into the team's. Prose becomes one text, with its claims beside it."""
    output = with_failures(outcome.output)
    if not action.prose or not isinstance(output, list) or output != (claims := claims_in(output)):
        return dataclasses.replace(outcome, output=output)
    if not claims:
        return nothing_found()
    return dataclasses.replace(outcome, output=to_text(claims), claims=claims)


def _name_of(file: Path) -> str:
    return (file.absolute().parent.name if file.stem == "team" else "") or file.stem


def _is_blank(task: Any) -> bool:
    return task is None or (isinstance(task, str) and not task.strip())
