"""Experts work on shared entries, and a controller wakes whichever has something new to read."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from depone import ConfigError, Outcome, Reason, Run, StaleWriteError
from depone.helpers import plain, typed_if_possible
from depone.patterns.members import Member, assign
from depone.patterns.nesting import StepKey, pattern

Condition: TypeAlias = Callable[[Mapping[str, Any]], object]
"""A pure function of the board's values, which are JSON, by key."""


@dataclass(frozen=True, slots=True)
class Expert:
    """An agent that is shown the entries it `reads`, and whose output becomes the entry it `writes`.

    It is ready `when` a condition holds: by default, once all that it reads exists. After acting, it sleeps
    until someone else changes one of those entries.
    """

    agent: Member
    writes: str
    reads: Sequence[str] = ()
    when: Condition | None = None

    def __post_init__(self) -> None:
        if isinstance(self.reads, str) or not isinstance(self.writes, str):
            raise ConfigError(f'Expert "{self.agent.name}": `reads` is a list of keys, and `writes` is one key.')

    def is_ready(self, values: Mapping[str, Any]) -> bool:
        return bool(self.when(values)) if self.when else all(key in values for key in self.reads)


@pattern
async def blackboard(
    run: Run,
    task: Any,
    *,
    experts: Sequence[Expert],
    goal: str | Condition,
    result: str | None = None,
    max_rounds: int = 10,
    prefix: str = "",
    key: StepKey = None,
) -> Outcome[Any]:
    """Wake the experts that are ready, round after round, until the `goal` key exists or its condition holds.

    The output is the `result` entry: by default the goal's key, or else every entry. The entries are those of
    `run.board` under `prefix`, which keeps apart controllers that run at the same time.
    """
    if not experts or max_rounds < 1:
        raise ConfigError("blackboard needs at least one expert, and max_rounds of 1 or more.")
    holds = (lambda values: goal in values) if isinstance(goal, str) else goal
    result = result or (goal if isinstance(goal, str) else None)
    output_type = next((expert.agent.output for expert in experts if expert.writes == result), Any)
    seen: dict[int, dict[str, int]] = {}

    async def act(number: int, values: Mapping[str, Any], versions: Mapping[str, int]) -> None:
        expert = experts[number]
        given = {key: values[key] for key in expert.reads if key in values}
        output = (await assign(run, expert.agent, task, given, key=expert.writes)).unwrap()
        key, current = expert.writes, dict(versions)
        # If someone outside the controller wrote the key meanwhile, the expert stays awake and works from that.
        with contextlib.suppress(StaleWriteError):
            # Read back as today's type, or an optional field added since would pass for a change.
            if key not in values or plain(typed_if_possible(values[key], expert.agent.output)) != plain(output):
                board = run.scope(expert.agent.name).board  # so that the entry's author is the expert
                current[key] = (await board.write(prefix + key, output, expect=versions.get(key, 0))).version
            seen[number] = _versions_read(expert, current)

    for round in range(max_rounds + 1):
        entries = {k.removeprefix(prefix): e for k, e in (await run.board.entries()).items() if k.startswith(prefix)}
        values = {key: entry.value for key, entry in entries.items()}
        versions = {key: entry.version for key, entry in entries.items()}
        output = values if result is None else typed_if_possible(values.get(result), output_type)
        if holds(values):
            return Outcome(output=output)
        # One writer for each key in a round: a second would only be refused as stale.
        ready: dict[str, int] = {}
        for number, expert in enumerate(experts):
            if seen.get(number) != _versions_read(expert, versions) and expert.is_ready(values):
                ready.setdefault(expert.writes, number)
        if not ready:
            detail = f"No expert can act, and the goal does not hold. The board has: {', '.join(values) or 'nothing'}."
            return Outcome.ended(Reason.NO_PROGRESS, detail, output=output)
        if round < max_rounds:
            await asyncio.gather(*(act(number, values, versions) for number in ready.values()))
    detail = f"The goal does not hold after {max_rounds} rounds. Raise max_rounds in the team's code or file."
    return Outcome.ended(Reason.STEP_BUDGET, detail, output=output)


def _versions_read(expert: Expert, versions: Mapping[str, int]) -> dict[str, int]:
    return {key: versions.get(key, 0) for key in expert.reads}
