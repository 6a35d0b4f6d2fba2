"""The steps that are patterns. Each calls the function in `depone.patterns` that a Python user would."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from depone.core.encoding import as_text, digest, plain
from depone.core.errors import suggest
from depone.core.outcome import Outcome
from depone.core.status import Reason
from depone.patterns import Expert, blackboard, delegate, fan_out, handoff, peers, quarantine, review
from depone.patterns.members import reads_files
from depone.patterns.review import Verdict, is_empty, nothing_found, write_and_review
from depone.runtime.agent import Agent
from depone.runtime.run import Run
from depone.runtime.tool import Tool
from depone.teams import code, spec
from depone.teams.action import Action, Member, Seat, Site, authors, sight
from depone.teams.cast import IDLE, Part, text_of
from depone.teams.references import Template, Values, field_types, is_list, items_of

NOTHING_TO_READ = "{task}\n\nThese have no files to read, and so take no part: {names}."


def _review(shape: spec.Review, step: spec.Step, task: Template, site: Site) -> Action:
    at = site / "review"
    writer, writing = (at / "writer").agent(shape.writer)
    critic, judging = (at / "critic").agent(shape.critic)
    rules = None if shape.rules is None else text_of(shape.rules, at.place / "rules")
    if shape.researcher is not None:
        researcher, finding = (at / "researcher").agent(shape.researcher)
        origin, findings = finding.authors, None
    else:
        findings = (at / "findings").reference(shape.findings or "")
        origin, finding = findings.authors, Seat(writer, 0, ())
    options: dict[str, Any] = {"writer": writer, "critic": critic, "rounds": shape.rounds, "rules": rules}

    async def run(run: Run, values: Values) -> Outcome[Any]:
        if findings is None:
            return await review(run, task.fill(values), researcher=researcher, **options, **_keyed(site, values))
        # The writer's test of emptiness: one that must cite cannot start from findings with no claim.
        if is_empty(findings.value(values), writer):
            return nothing_found()
        return await write_and_review(run, task.fill(values), findings.report(values), **options)

    sees, hears = [*sight(task.references), *(["the rules"] if rules else [])], authors(task.references)
    (verdict,) = judging.told(*sees, "the draft", "its quotes" if writer.cites else "the findings", hears=[writer.name])
    parts = (
        *finding.told(*sight(task.references), hears=hears),
        *writing.told(*sees, "the findings", "the critic's defects", hears=hears | origin | {critic.name}),
        dataclasses.replace(verdict, agent=critic.replace(output=Verdict), is_critic=True),
    )
    calls = finding.calls + shape.rounds * (writing.calls + judging.calls)
    return Action(run, writer.output, calls, parts, writing.authors, writer.name in site.cast.prose, rules)


def _fan_out(shape: spec.FanOut, step: spec.Step, task: Template, site: Site) -> Action:
    at = site / "fan_out"
    workers = _members(shape.workers, at / "workers")
    lead, leading = (at / "lead").agent(shape.lead)
    if reads_files(lead):
        raise (at.place / "lead").error(
            f'"{lead.name}" must answer from the reports alone. Give its files to a worker.'
        )
    items = None if shape.items is None else (at / "items").reference(shape.items)
    if items and not is_list(items.type):
        raise (at.place / "items").error(f'"{items}" is not a list.')

    async def run(run: Run, values: Values) -> Outcome[Any]:
        busy, told = _without_idle([seat.member for seat in workers], task.fill(values), values)
        listed = items_of(items, values, step.max_items) if items else None
        if not busy:
            return _all_idle()
        return await fan_out(
            run, told, workers=busy, lead=lead, items=listed, concurrency=shape.concurrency, **_keyed(site, values)
        )

    sees, given = sight(task.references), [*task.references, *filter(None, [items])]
    own = [*sees, f"one of {items}"] if items else sees
    parts = [part for seat in workers for part in seat.told(*own, hears=authors(given))]
    parts += leading.told(*sees, _reports(workers), hears=authors(given).union(*(seat.authors for seat in workers)))
    calls = sum(seat.calls for seat in workers) * (step.max_items if items else 1) + leading.calls
    return Action(run, lead.output, calls, tuple(parts), leading.authors, lead.name in site.cast.prose)


def _delegate(shape: spec.Delegate, step: spec.Step, task: Template, site: Site) -> Action:
    at = site / "delegate"
    lead, leading = (at / "lead").agent(shape.lead)
    specialists = _members(shape.specialists, at / "specialists")
    worker, working = (None, None) if shape.worker is None else (at / "worker").agent(shape.worker)
    if shape.worker in shape.specialists:
        raise (at.place / "worker").error(f'"{shape.worker}" is a specialist already.')
    seats = [*specialists, *filter(None, [working])]

    async def run(run: Run, values: Values) -> Outcome[Any]:
        busy, told = _without_idle([seat.member for seat in seats], task.fill(values), values)
        if not busy:
            return _all_idle()
        named, briefed = [member for member in busy if member is not worker], worker if worker in busy else None
        return await delegate(
            run, told, lead=lead, specialists=named, worker=briefed, max_starts=shape.max_starts, **_keyed(site, values)
        )

    parts = [part for seat in seats for part in seat.told(f"what {lead.name} asks of it", hears=[lead.name])]
    hears = authors(task.references).union(*(seat.authors for seat in seats))
    directs = (f"ask {_names(seats)}, {shape.max_starts} times in all",)
    parts += leading.told(*sight(task.references), _reports(seats), hears=hears, directs=directs)
    calls = leading.calls + shape.max_starts * max(seat.calls for seat in seats)
    return Action(run, lead.output, calls, tuple(parts), leading.authors, lead.name in site.cast.prose)


def _handoff(shape: spec.Handoff, step: spec.Step, task: Template, site: Site) -> Action:
    at = site / "handoff"
    agents, seats = _agents(shape.agents, at / "agents")
    routes = {shape.agents[0]: shape.agents[1:]} if shape.routes is None else shape.routes
    for source, targets in routes.items():
        for name in (source, *targets):
            if name not in shape.agents:
                problem = f'"{name}" is not among this step\'s agents.{suggest(name, shape.agents)}'
                raise (at.place / "routes" / source).error(problem)
        if source in targets:
            raise (at.place / "routes" / source).error(f'"{source}" cannot hand over to itself.')
    options: dict[str, Any] = {"agents": agents, "routes": routes, "max_handoffs": shape.max_handoffs}

    async def run(run: Run, values: Values) -> Outcome[Any]:
        return await handoff(run, task.fill(values), **options, **_keyed(site, values))

    everyone = authors(task.references).union(shape.agents)
    parts: list[Part] = []
    for name, seat in zip(shape.agents, seats, strict=True):
        directs = (f"hand over to {', '.join(routes[name])}",) if routes.get(name) else ()
        parts += seat.told(*sight(task.references), "the whole conversation", hears=everyone, directs=directs)
    output = agents[-1].output if all(agent.output == agents[-1].output for agent in agents) else Any
    turns = 1 + min(shape.max_handoffs, sum(map(len, routes.values())))
    speakers = options if step.task is None else None
    return Action(run, output, turns * max(seat.calls for seat in seats), tuple(parts), everyone, speakers=speakers)


def _peers(shape: spec.Peers, step: spec.Step, task: Template, site: Site) -> Action:
    agents, seats = _agents(shape.agents, site / "peers" / "agents")
    if len(agents) < 2:
        raise (site.place / "peers" / "agents").error("peers needs at least two agents.")

    async def run(run: Run, values: Values) -> Outcome[Any]:
        return await peers(
            run, task.fill(values), agents=agents, max_messages=shape.max_messages, **_keyed(site, values)
        )

    sees, everyone = [*sight(task.references), "the messages sent to it"], authors(task.references).union(shape.agents)
    parts = [part for seat in seats[::-1] for part in seat.told(*sees, hears=everyone, directs=("message its peers",))]
    calls = (1 + shape.max_messages) * max(seat.calls for seat in seats)
    return Action(run, agents[0].output, calls, tuple(parts), everyone, agents[0].name in site.cast.prose)


def _quarantine(shape: spec.Quarantine, step: spec.Step, task: Template, site: Site) -> Action:
    at = site / "quarantine"
    untrusted = (at / "untrusted").reference(shape.untrusted)
    reader, reading = (at / "reader").agent(shape.reader)
    actor, acting = (at / "actor").agent(shape.actor)
    _refuse_leaks(shape, reader, actor, at)
    for used in task.references:
        if f"{untrusted}.".startswith(f"{used}.") or f"{used}.".startswith(f"{untrusted}."):
            problem = f'the actor would read "{untrusted}" in its task. Give this step a "task" without {{{used}}}.'
            raise (site.place / "task").error(problem)
    fixed, live = site.arguments(step)
    check = None
    if shape.check is not None:
        check = code.bind(code.find(shape.check, at.place / "check"), fixed, site.sources, site.place / "with")
        code.require_arguments(check, 1, live, site.place / "with")
    elif step.with_:
        raise (site.place / "with").error('"with" gives arguments to "check", and there is none.')
    options = shape.model_dump(include={"checked", "trusted", "strict", "reveal"})

    async def run(run: Run, values: Values) -> Outcome[Any]:
        bound = check and code.with_values(check, {name: template.fill(values) for name, template in live.items()})
        text = untrusted.value(values)
        return await quarantine(
            run,
            task.fill(values),
            untrusted=text,
            reader=reader,
            actor=actor,
            check=bound,
            **options,
            **_keyed(site, values),
        )

    sees, hears = sight(task.references), authors(task.references)
    fields = "placeholders" if shape.strict else "checked fields, with other text as placeholders"
    parts = (*reading.told(*sees, str(untrusted), reads=(str(untrusted),)), *acting.told(*sees, fields, hears=hears))
    written = acting.authors | reading.authors if shape.reveal else acting.authors
    return Action(run, actor.output, reading.calls + acting.calls, parts, written)


def _refuse_leaks(shape: spec.Quarantine, reader: Agent[Any], actor: Agent[Any], at: Site) -> None:
    if reader.tools:
        raise (at.place / "reader").error(f'"{reader.name}" has tools, which untrusted text could command.')
    if reader.output is str:
        raise (at.place / "reader").error(f'"{reader.name}" needs an "output" with fields.')
    if shape.checked and shape.check is None:
        raise (at.place / "checked").error('these are the fields that "check" vouches for, so it needs one.')
    fields = field_types(reader.output) or {}
    for name in shape.checked:
        if name not in fields:
            raise (at.place / "checked").error(f'"{reader.name}" has no field "{name}".{suggest(name, fields)}')
    tools = [item.name for item in actor.tools if isinstance(item, Tool)]
    for name in shape.trusted if len(tools) == len(actor.tools) else ():
        if name not in tools:
            raise (at.place / "trusted").error(f'"{actor.name}" has no tool "{name}".{suggest(name, tools)}')


def _blackboard(shape: spec.Blackboard, step: spec.Step, task: Template, site: Site) -> Action:
    at = site / "blackboard"
    seats = [(at / "experts" / index / "agent").member(own.agent) for index, own in enumerate(shape.experts)]
    writers = {own.writes: seat for own, seat in zip(shape.experts, seats, strict=True)}

    def entry(key: str, where: Site) -> str:
        if key not in writers:
            raise where.place.error(f'no expert writes "{key}".{suggest(key, writers)}')
        return key

    def condition(reference: str, where: Site) -> Callable[..., Any]:
        return code.as_check(code.find(reference, where.place), {}, site.sources, where.place)

    experts: list[Expert] = []
    parts: list[Part] = []
    for index, (own, seat) in enumerate(zip(shape.experts, seats, strict=True)):
        reads = [entry(key, at / "experts" / index / "reads") for key in own.reads]
        when = None if own.when is None else condition(own.when, at / "experts" / index / "when")
        experts.append(Expert(seat.member, own.writes, reads, when))
        heard = [other.authors for them, other in zip(shape.experts, seats, strict=True) if them.writes in reads]
        parts += seat.told(*sight(task.references), *reads, hears=authors(task.references).union(*heard))
    _refuse_deadlock(shape.experts, at)
    goal = (condition if code.is_reference(shape.goal) else entry)(shape.goal, at / "goal")
    result = goal if shape.result is None else entry(shape.result, at / "result")
    options: dict[str, Any] = {"experts": experts, "goal": goal, "result": shape.result, "max_rounds": shape.max_rounds}
    name = site.scope.step

    async def run(run: Run, values: Values) -> Outcome[Any]:
        told = task.fill(values)
        own = site.key(values) if await run.patched("board-prefix-by-step") else plain(told)
        return await blackboard(run, told, prefix=f"{name}/{digest(own, 6)}/", **options, **_keyed(site, values))

    output = writers[result].member.output if isinstance(result, str) else dict[str, Any]
    calls = shape.max_rounds * sum(seat.calls for seat in seats)
    return Action(run, output, calls, tuple(parts), frozenset().union(*(seat.authors for seat in seats)))


def _refuse_deadlock(experts: Sequence[spec.Expert], at: Site) -> None:
    written: set[str] = set()
    while ready := {own.writes for own in experts if own.when or written.issuperset(own.reads)} - written:
        written |= ready
    if stuck := [own.agent for own in experts if own.writes not in written]:
        raise (at.place / "experts").error(f"{', '.join(stuck)} can never start: what they read forms a cycle.")


SHAPES: dict[str, Callable[[Any, spec.Step, Template, Site], Action]] = {
    "review": _review,
    "fan_out": _fan_out,
    "delegate": _delegate,
    "handoff": _handoff,
    "peers": _peers,
    "quarantine": _quarantine,
    "blackboard": _blackboard,
}


def _keyed(site: Site, values: Values) -> dict[str, Any]:
    return {"key": site.key(values)}


def _members(names: Sequence[str], site: Site) -> list[Seat]:
    seats = [(site / index).member(name) for index, name in enumerate(names)]
    _refuse_repeats([seat.member.name for seat in seats], site)
    return seats


def _agents(names: Sequence[str], site: Site) -> tuple[list[Agent[Any]], list[Seat]]:
    pairs = [(site / index).agent(name) for index, name in enumerate(names)]
    _refuse_repeats(names, site)
    return [agent for agent, _ in pairs], [seat for _, seat in pairs]


def _refuse_repeats(names: Sequence[str], site: Site) -> None:
    for index, name in enumerate(names):
        if names.index(name) < index:
            raise (site.place / index).error(f'"{name}" is listed twice.')


def _without_idle(members: Sequence[Member], task: Any, values: Values) -> tuple[list[Member], Any]:
    """The members who have something to read, and a task that names the others."""
    idle = [member.name for member in members if isinstance(member, Agent) and member.name in values[IDLE]]
    told = NOTHING_TO_READ.format(task=as_text(plain(task)), names=", ".join(idle)) if idle else task
    return [member for member in members if member.name not in idle], told


def _all_idle() -> Outcome[Any]:
    return Outcome.ended(Reason.MISSING_EVIDENCE, "The sources hold no file for any of the agents to read.")


def _names(seats: Sequence[Seat]) -> str:
    return ", ".join(seat.member.name for seat in seats)


def _reports(seats: Sequence[Seat]) -> str:
    return f"the reports of {_names(seats)}"
