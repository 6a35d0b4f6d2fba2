"""Compile a team file into a Team, and its steps into actions. The steps that are patterns are in pattern_steps.py."""

import asyncio
import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from typing_extensions import TypedDict

from depone import Budget, CitedDocument, ConfigError, Outcome, Reason, Run, Team, ToolError, ToolResult
from depone.core.errors import suggest
from depone.core.status import RETRYABLE
from depone.evidence.walk import claims_in
from depone.helpers import return_type
from depone.patterns.members import assign
from depone.patterns.review import nothing_found
from depone.teams import code
from depone.teams.action import ITEM_NUMBERS, UNBOUNDED, Action, Member, StepEnv, authors
from depone.teams.document import Place
from depone.teams.pattern_steps import PATTERN_STEPS
from depone.teams.references import Scope, Values, choices_of, item_type, items_of, names_in, to_text, with_failures
from depone.teams.registry import IDLE, AgentRegistry, merge_uses
from depone.teams.spec import Step, TeamFile

_OWN_LIMITS = {Reason.STEP_BUDGET, Reason.CONTEXT_LIMIT}
_BUDGETS = {
    "tokens": Reason.TOKEN_BUDGET,
    "cost": Reason.COST_BUDGET,
    "calls": Reason.CALL_BUDGET,
    "seconds": Reason.DEADLINE,
    "agents": Reason.AGENT_LIMIT,
}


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
    """Turn the last step's outcome into the team's. Prose or a document becomes one text, with its claims beside it."""
    output = with_failures(outcome.output)
    if action.prose and isinstance(output, CitedDocument):
        return as_text_outcome(outcome, output)
    if not action.prose or not isinstance(output, list) or output != (claims := claims_in(output)):
        return dataclasses.replace(outcome, output=output)
    if not claims:
        return nothing_found()
    return dataclasses.replace(outcome, output=to_text(claims), claims=claims)


def as_text_outcome(outcome: Outcome[Any], document: CitedDocument) -> Outcome[Any]:
    """Return the outcome with a document's text as its output. A document that cites nothing is no answer."""
    if not document.claims:
        return nothing_found()
    return dataclasses.replace(outcome, output=document.text, claims=document.claims, document=document)


def _name_of(file: Path) -> str:
    return (file.absolute().parent.name if file.stem == "team" else "") or file.stem


def _is_blank(task: Any) -> bool:
    return task is None or (isinstance(task, str) and not task.strip())


def sequence(steps: Mapping[str, Step], env: StepEnv) -> Action:
    """Compile steps that run in order. The first that does not complete ends the sequence, unless it is optional."""
    scope, actions = env.scope, {}
    later = {name: (env.place / name).written for name in steps}
    for name, step in steps.items():
        if name in scope.names or name in env.settings or name == "item":
            raise (env.place / name).error(f'the name "{name}" is taken. Give this step another.')
        here = replace(env, place=env.place / name, scope=replace(scope, step=name, later={**scope.later, **later}))
        actions[name] = action = compile_step(step, here)
        scope = scope.plus(name, action.output, action.authors)
        del later[name]

    async def run(run: Run, values: Values) -> Outcome[Any]:
        known = dict(values)
        for name, action in actions.items():
            outcome = await action.run(run, known)
            # With `for_each`, it is each item that is optional, and not the step.
            if outcome.reason and (steps[name].for_each or not _continues_after(outcome, steps[name])):
                break
            known[name] = outcome if outcome.reason else outcome.output
        return outcome

    return replace(action, run=run, **_combine(actions.values(), sum), chat=None if len(steps) > 1 else action.chat)


def compile_step(step: Step, env: StepEnv) -> Action:
    action = _with_budget(_body(step, env), step, env.scope.step) if step.for_each is None else _for_each(step, env)

    async def run(run: Run, values: Values) -> Outcome[Any]:
        outcome = await action.run(run, values)
        if outcome.reason or claims_in(outcome.output):
            return outcome
        return nothing_found()

    return replace(action, run=run) if step.needs_claims else action


def _for_each(step: Step, env: StepEnv) -> Action:
    items = (env / "for_each").list_reference(step.for_each or "")
    scope = env.scope.plus("item", item_type(items.type), items.authors)
    action = _with_budget(_body(step, replace(env, scope=scope)), step, env.scope.step)
    if "item" not in names_in({key: value for key, value in env.place.written.items() if key != "for_each"}):
        raise (env.place / "for_each").error('this step never uses the item. Put {item} in its "task".')

    async def run(run: Run, values: Values) -> Outcome[Any]:
        listed = items_of(items, values, step.max_items)
        outer = values.get(ITEM_NUMBERS, ())
        per_item = ({**values, "item": item, ITEM_NUMBERS: (*outer, number)} for number, item in enumerate(listed))
        outcomes = await asyncio.gather(*(action.run(run, own) for own in per_item))
        for outcome in outcomes:
            if outcome.reason and not _continues_after(outcome, step):
                return replace(outcome, output=None)
        verdicts = {outcome.approved for outcome in outcomes}
        approved = False if False in verdicts else (verdicts == {True}) or None
        return Outcome(output=[each if each.reason else each.output for each in outcomes], approved=approved)

    calls = min(action.calls * step.max_items, UNBOUNDED)
    return replace(action, run=run, output=list[action.output], calls=calls, prose=False, chat=None)  # type: ignore[name-defined]


def _body(step: Step, env: StepEnv) -> Action:
    if compile_pattern := PATTERN_STEPS.get(step.kind):
        return compile_pattern(getattr(step, step.kind), step, env.task(step), env)
    if step.steps:
        return sequence(step.steps, env / "steps")
    return {"ask": _ask, "team": _team, "call": _call, "collect": _collect, "switch": _switch}[step.kind](step, env)


def _ask(step: Step, env: StepEnv) -> Action:
    agent, member = (env / "ask").agent(step.ask or "")
    task = env.task(step)
    given = [(env / "given" / index).reference(name) for index, name in enumerate(step.given or ())]
    takes_message = step.task is None and not given

    async def run(run: Run, values: Values) -> Outcome[Any]:
        data = {str(item): item.report(values) for item in given}
        history = run.history if takes_message else ()
        return await run.ask(agent, task.fill(values), given=data, history=history, key=env.key(values))

    seen = [*task.references, *given]
    uses = member.seeing(*[item.label for item in seen] or ["a fixed task"], hears=authors(seen))
    chat = {"agents": [agent]} if takes_message and agent.output is str else None
    return Action(run, agent.output, member.calls, uses, member.authors, member.prose, chat=chat)


def _team(step: Step, env: StepEnv) -> Action:
    member, task = env.open_team(step.team or "", step.set or {}, env.place / "team"), env.task(step)

    async def run(run: Run, values: Values) -> Outcome[Any]:
        return await assign(run, member.target, task.fill(values), key=env.key(values))

    uses = member.seeing(*task.inputs, hears=task.authors)
    return Action(run, member.target.output, member.calls, uses, member.authors)


def _call(step: Step, env: StepEnv) -> Action:
    fixed, live = env.arguments(step)
    tool = code.as_tool(code.find(step.call or "", env.place / "call"), fixed, env.sources, env.place / "with")
    code.require_arguments(tool.function, 0, live, env.place / "with")

    async def run(run: Run, values: Values) -> Outcome[Any]:
        result = await run.call(tool, **{name: template.fill(values) for name, template in live.items()})
        # Keep a source's result as evidence, so that an agent that is given it can cite it.
        return Outcome(output=list(result.evidence) or result.text if isinstance(result, ToolResult) else result)

    written = authors(live.values()) | ({f"{tool.name}()"} if tool.source else set())
    declared = return_type(tool.function)
    output = Any if tool.source or declared is type(None) else declared
    return Action(run, output, UNBOUNDED if tool.context else 0, authors=written)


def _collect(step: Step, env: StepEnv) -> Action:
    named = {label: (env / "collect" / label).reference(name) for label, name in (step.collect or {}).items()}

    async def run(run: Run, values: Values) -> Outcome[Any]:
        return Outcome(output={label: reference.value(values) for label, reference in named.items()})

    output = TypedDict("Collected", {label: item.type for label, item in named.items()})  # type: ignore[misc]
    return Action(run, output, authors=authors(named.values()))


def _switch(step: Step, env: StepEnv) -> Action:
    cases = {key: _case(case, env / "cases" / key) for key, case in (step.cases or {}).items()}
    otherwise = _case(step.otherwise, env / "otherwise") if step.otherwise else None
    if (setting := env.settings.get(step.switch or "")) is not None:
        if chosen := cases.get(setting, otherwise):
            return chosen
        raise (env.place / "cases").error(f'there is no case for {step.switch}={setting}, and no "otherwise".')

    subject = (env / "switch").reference(step.switch or "")
    known = choices_of(subject.type)
    for key in cases if known else ():
        if key not in known:
            hint = suggest(key.lower(), known) or f" It is one of: {', '.join(known)}."
            raise (env.place / "cases" / key).error(f'"{subject}" is never "{key}".{hint}')

    async def run(run: Run, values: Values) -> Outcome[Any]:
        chosen = cases.get(to_text(subject.value(values)), otherwise)
        return await chosen.run(run, values) if chosen else Outcome()

    every = [*cases.values(), *filter(None, [otherwise])]
    output = every[0].output if all(action.output == every[0].output for action in every) else Any
    prose = all(action.prose for action in every)
    return Action(run, output, authors=authors(every), prose=prose, **_combine(every, max))


def _case(step: Step, env: StepEnv) -> Action:
    if step.optional and step.for_each is None:
        raise (env.place / "optional").error('"optional" belongs on the step that has the "switch".')
    return compile_step(step, env)


def _combine(actions: Iterable[Action], total: Any) -> dict[str, Any]:
    actions = list(actions)
    return {
        "calls": total(action.calls for action in actions),
        "uses": merge_uses(use for action in actions for use in action.uses),
        "rules": next((action.rules for action in actions if action.rules), None),
    }


def _with_budget(action: Action, step: Step, name: str) -> Action:
    """Run the action under the step's budget, and turn a ToolError into an Outcome."""
    budget = step.budget and step.budget.budget()

    async def run(run: Run, values: Values) -> Outcome[Any]:
        try:
            return await action.run(run.scope(name, budget=budget) if budget else run, values)
        except ToolError as error:
            return Outcome.ended(Reason.TOOL_ERROR, str(error))

    calls = min(action.calls, (step.budget and step.budget.calls) or UNBOUNDED)
    return replace(action, run=run, calls=calls, chat=None if budget else action.chat)


def _continues_after(outcome: Outcome[Any], step: Step) -> bool:
    """An outage, or an exhausted budget other than the step's own, stops the run so that it can be resumed."""
    own = _OWN_LIMITS | {_BUDGETS[unit] for unit in (step.budget.budget().explicit if step.budget else ())}
    return step.optional and outcome.reason not in (RETRYABLE - own) | {Reason.WEAK_MODEL, Reason.CANCELLED}
