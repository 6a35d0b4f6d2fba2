"""Compiling steps: the plain ones, their order, their choices and their repeats."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from typing_extensions import TypedDict

from depone.core.errors import ToolError, suggest
from depone.core.outcome import Outcome
from depone.core.status import RETRYABLE, Reason
from depone.evidence.walk import claims_in
from depone.patterns.members import assign
from depone.patterns.review import nothing_found
from depone.runtime.run import Run
from depone.runtime.tool import ToolResult
from depone.teams import code
from depone.teams.action import ITEM_NUMBERS, UNBOUNDED, Action, Site, authors, sight
from depone.teams.cast import merged
from depone.teams.references import (
    Reference,
    Values,
    choices_of,
    is_list,
    item_type,
    items_of,
    names_in,
    wording,
)
from depone.teams.shapes import SHAPES
from depone.teams.spec import Step

_OWN_LIMITS = {Reason.STEP_BUDGET, Reason.CONTEXT_LIMIT}
_BUDGETS = {
    "tokens": Reason.TOKEN_BUDGET,
    "cost": Reason.COST_BUDGET,
    "calls": Reason.CALL_BUDGET,
    "seconds": Reason.DEADLINE,
    "agents": Reason.AGENT_LIMIT,
}


def sequence(steps: Mapping[str, Step], site: Site) -> Action:
    """Steps in order. The first that does not complete ends them all, unless it is optional."""
    scope, actions = site.scope, {}
    later = {name: (site.place / name).written for name in steps}
    for name, step in steps.items():
        if name in scope.names or name in site.settings or name == "item":
            raise (site.place / name).error(f'the name "{name}" is taken. Give this step another.')
        here = replace(site, place=site.place / name, scope=replace(scope, step=name, later={**scope.later, **later}))
        actions[name] = action = compile_step(step, here)
        scope = scope.plus(name, action.output, action.authors)
        del later[name]

    async def run(run: Run, values: Values) -> Outcome[Any]:
        known = dict(values)
        for name, action in actions.items():
            outcome = await action.run(run, known)
            # With `for_each`, it is each item that is optional, and not the step.
            if outcome.reason and (steps[name].for_each or not _goes_on_after(outcome, steps[name])):
                break
            known[name] = outcome if outcome.reason else outcome.output
        return outcome

    return replace(
        action, run=run, **_together(actions.values(), sum), speakers=None if len(steps) > 1 else action.speakers
    )


def compile_step(step: Step, site: Site) -> Action:
    action = _bounded(_core(step, site), step, site.scope.step) if step.for_each is None else _for_each(step, site)

    async def run(run: Run, values: Values) -> Outcome[Any]:
        outcome = await action.run(run, values)
        if outcome.reason or claims_in(outcome.output):
            return outcome
        return nothing_found()

    return replace(action, run=run) if step.needs_claims else action


def _for_each(step: Step, site: Site) -> Action:
    items = (site / "for_each").reference(step.for_each or "")
    if not is_list(items.type):
        raise (site.place / "for_each").error(f'"{items}" is not a list.')
    scope = site.scope.plus("item", item_type(items.type), items.authors)
    action = _bounded(_core(step, replace(site, scope=scope)), step, site.scope.step)
    if "item" not in names_in({key: part for key, part in site.place.written.items() if key != "for_each"}):
        raise (site.place / "for_each").error('this step never uses the item. Put {item} in its "task".')
    return _repeated(action, items, step)


def _core(step: Step, site: Site) -> Action:
    if shape := SHAPES.get(step.kind):
        return shape(getattr(step, step.kind), step, site.task(step), site)
    if step.steps:
        return sequence(step.steps, site / "steps")
    return {"ask": _ask, "team": _team, "call": _call, "collect": _collect, "switch": _switch}[step.kind](step, site)


def _ask(step: Step, site: Site) -> Action:
    agent, seat = (site / "ask").agent(step.ask or "")
    task = site.task(step)
    given = [(site / "given" / index).reference(name) for index, name in enumerate(step.given or ())]

    async def run(run: Run, values: Values) -> Outcome[Any]:
        return await run.ask(
            agent, task.fill(values), given={str(item): item.report(values) for item in given}, key=site.key(values)
        )

    seen = [*task.references, *given]
    parts = seat.told(*sight(seen) or ["a fixed task"], hears=authors(seen))
    speakers = {"agents": [agent]} if step.task is None and not given and agent.output is str else None
    return Action(run, agent.output, seat.calls, parts, seat.authors, agent.name in site.cast.prose, speakers=speakers)


def _team(step: Step, site: Site) -> Action:
    seat, task = site.open_team(step.team or "", step.set or {}, site.place / "team"), site.task(step)

    async def run(run: Run, values: Values) -> Outcome[Any]:
        return await assign(run, seat.member, task.fill(values), key=site.key(values))

    parts = seat.told(*sight(task.references), hears=authors(task.references))
    return Action(run, seat.member.output, seat.calls, parts, seat.authors)


def _call(step: Step, site: Site) -> Action:
    fixed, live = site.arguments(step)
    tool = code.as_tool(code.find(step.call or "", site.place / "call"), fixed, site.sources, site.place / "with")
    code.require_arguments(tool.function, 0, live, site.place / "with")

    async def run(run: Run, values: Values) -> Outcome[Any]:
        result = await run.call(tool, **{name: template.fill(values) for name, template in live.items()})
        # What a source returned stays evidence, so that an agent who is given it can cite it.
        return Outcome(output=list(result.evidence) or result.text if isinstance(result, ToolResult) else result)

    written = authors(reference for template in live.values() for reference in template.references)
    written |= {f"{tool.name}()"} if tool.source else set()
    output = Any if tool.source else code.return_type(tool.function)
    return Action(run, output, UNBOUNDED if tool.context else 0, authors=written)


def _collect(step: Step, site: Site) -> Action:
    named = {label: (site / "collect" / label).reference(name) for label, name in (step.collect or {}).items()}

    async def run(run: Run, values: Values) -> Outcome[Any]:
        return Outcome(output={label: reference.value(values) for label, reference in named.items()})

    output = TypedDict("Collected", {label: item.type for label, item in named.items()})  # type: ignore[misc]
    return Action(run, output, authors=authors(named.values()))


def _switch(step: Step, site: Site) -> Action:
    cases = {key: _case(case, site / "cases" / key) for key, case in (step.cases or {}).items()}
    otherwise = _case(step.otherwise, site / "otherwise") if step.otherwise else None
    if (setting := site.settings.get(step.switch or "")) is not None:
        if chosen := cases.get(setting, otherwise):
            return chosen
        raise (site.place / "cases").error(f'there is no case for {step.switch}={setting}, and no "otherwise".')

    subject = (site / "switch").reference(step.switch or "")
    known = choices_of(subject.type)
    for key in cases if known else ():
        if key not in known:
            hint = suggest(key.lower(), known) or f" It is one of: {', '.join(known)}."
            raise (site.place / "cases" / key).error(f'"{subject}" is never "{key}".{hint}')

    async def run(run: Run, values: Values) -> Outcome[Any]:
        chosen = cases.get(wording(subject.value(values)), otherwise)
        return await chosen.run(run, values) if chosen else Outcome()

    every = [*cases.values(), *filter(None, [otherwise])]
    output = every[0].output if all(action.output == every[0].output for action in every) else Any
    written = frozenset().union(*(action.authors for action in every))
    return Action(run, output, authors=written, prose=all(action.prose for action in every), **_together(every, max))


def _case(step: Step, site: Site) -> Action:
    if step.optional and step.for_each is None:
        raise (site.place / "optional").error('"optional" belongs on the step that has the "switch".')
    return compile_step(step, site)


def _together(actions: Iterable[Action], total: Any) -> dict[str, Any]:
    actions = list(actions)
    return {
        "calls": total(action.calls for action in actions),
        "parts": merged(part for action in actions for part in action.parts),
        "rules": next((action.rules for action in actions if action.rules), None),
    }


def _bounded(action: Action, step: Step, name: str) -> Action:
    """Under the step's budget, and ending in an Outcome whatever goes wrong."""
    budget = step.budget and step.budget.budget()

    async def run(run: Run, values: Values) -> Outcome[Any]:
        try:
            return await action.run(run.scope(name, budget=budget) if budget else run, values)
        except ToolError as error:
            return Outcome.ended(Reason.TOOL_ERROR, str(error))

    calls = min(action.calls, (step.budget and step.budget.calls) or UNBOUNDED)
    return replace(action, run=run, calls=calls, speakers=None if budget else action.speakers)


def _repeated(action: Action, items: Reference, step: Step) -> Action:
    async def run(run: Run, values: Values) -> Outcome[Any]:
        listed = items_of(items, values, step.max_items)
        outer = values.get(ITEM_NUMBERS, ())
        each = ({**values, "item": item, ITEM_NUMBERS: (*outer, number)} for number, item in enumerate(listed))
        outcomes = await asyncio.gather(*(action.run(run, own) for own in each))
        for outcome in outcomes:
            if outcome.reason and not _goes_on_after(outcome, step):
                return replace(outcome, output=None)
        verdicts = {outcome.approved for outcome in outcomes}
        approved = False if False in verdicts else (verdicts == {True}) or None
        return Outcome(
            output=[outcome if outcome.reason else outcome.output for outcome in outcomes], approved=approved
        )

    calls = min(action.calls * step.max_items, UNBOUNDED)
    return replace(action, run=run, output=list[action.output], calls=calls, prose=False, speakers=None)  # type: ignore[name-defined]


def _goes_on_after(outcome: Outcome[Any], step: Step) -> bool:
    """An outage, or the end of a budget that is not the step's own, stops the run, so that it can be resumed."""
    own = _OWN_LIMITS | {_BUDGETS[unit] for unit in (step.budget.budget().explicit if step.budget else ())}
    return step.optional and outcome.reason not in (RETRYABLE - own) | {Reason.WEAK_MODEL, Reason.CANCELLED}
