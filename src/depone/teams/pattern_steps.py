"""Compile the steps that are patterns. Each calls the function in `depone.patterns` that Python code would."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from depone import Agent, Outcome, Reason, Run, Tool
from depone.core.encoding import as_text, digest, plain
from depone.core.errors import suggest
from depone.evidence.verification import Verification
from depone.patterns import Expert, blackboard, delegate, fan_out, handoff, peers, quarantine, review
from depone.patterns.critique import Verdict
from depone.patterns.members import reads_files
from depone.patterns.review import is_empty, nothing_found, write_and_review
from depone.teams import code, spec
from depone.teams.action import UNBOUNDED, Action, AgentOrTeam, Member, StepEnv, authors
from depone.teams.references import Template, Values, field_types, items_of
from depone.teams.registry import IDLE, AgentUse, text_of
from depone.teams.research.step import compile_research

NOTHING_TO_READ = "{task}\n\nThese have no files to read, and so take no part: {names}."


def _review(config: spec.Review, step: spec.Step, task: Template, env: StepEnv) -> Action:
    at = env / "review"
    writer, writing = (at / "writer").agent(config.writer)
    critic, judging = (at / "critic").agent(config.critic)
    rules = None if config.rules is None else text_of(config.rules, at.place / "rules")
    researcher, finding = None, Member(writer, 0, ())
    if config.researcher is not None:
        researcher, finding = (at / "researcher").agent(config.researcher)
    findings = None if config.findings is None else (at / "findings").reference(config.findings)
    origin = finding.authors | (findings.authors if findings else frozenset())
    options: dict[str, Any] = {"writer": writer, "critic": critic, "rounds": config.rounds, "rules": rules}
    options["researcher"] = researcher

    async def run(run: Run, values: Values) -> Outcome[Any]:
        if findings is None:
            return await review(run, task.fill(values), **options, key=env.key(values))
        # A writer that must cite its sources cannot start from findings that hold no claim.
        if is_empty(findings.value(values), writer):
            return nothing_found()
        return await write_and_review(run, task.fill(values), findings.report(values), **options)

    sees, hears = [*task.inputs, *(["the rules"] if rules else [])], task.authors
    evidence = "its quotes" if writer.cites else "the findings"
    questions = ["the critic's questions"] if config.rounds > 1 else []
    (verdict,) = judging.seeing(*sees, "the draft", evidence, hears=[writer.name])
    uses = (
        *finding.seeing(*task.inputs, *questions, hears=hears | ({critic.name} if questions else set())),
        *writing.seeing(*sees, "the findings", "the critic's defects", hears=hears | origin | {critic.name}),
        dataclasses.replace(verdict, agent=critic.replace(output=Verdict), is_critic=True),
    )
    calls = (config.rounds - bool(findings)) * finding.calls + config.rounds * (writing.calls + judging.calls)
    return Action(run, writer.output, calls, uses, writing.authors, writing.prose, rules)


def _fan_out(config: spec.FanOut, step: spec.Step, task: Template, env: StepEnv) -> Action:
    at = env / "fan_out"
    workers = _members(config.workers, at / "workers")
    lead, leading = (at / "lead").agent(config.lead)
    if reads_files(lead):
        problem = f'"{lead.name}" must answer from the reports alone. Give its files to a worker.'
        raise (at.place / "lead").error(problem)
    items = None if config.items is None else (at / "items").list_reference(config.items)
    options: dict[str, Any] = {"lead": lead, "concurrency": config.concurrency}

    async def run(run: Run, values: Values) -> Outcome[Any]:
        active, text = _without_idle(workers, task.fill(values), values)
        listed = items_of(items, values, step.max_items) if items else None
        if not active:
            return _all_idle()
        return await fan_out(run, text, workers=active, items=listed, **options, key=env.key(values))

    sees, given = task.inputs, [*task.references, *filter(None, [items])]
    own = [*sees, f"one of {items}"] if items else sees
    uses = [use for member in workers for use in member.seeing(*own, hears=authors(given))]
    uses += leading.seeing(*sees, f"the reports of {_names(workers)}", hears=authors([*given, *workers]))
    calls = sum(member.calls for member in workers) * (step.max_items if items else 1) + leading.calls
    return Action(run, lead.output, calls, tuple(uses), leading.authors, leading.prose)


def _delegate(config: spec.Delegate, step: spec.Step, task: Template, env: StepEnv) -> Action:
    at = env / "delegate"
    lead, leading = (at / "lead").agent(config.lead)
    specialists = _members(config.specialists, at / "specialists")
    worker, working = (None, None) if config.worker is None else (at / "worker").agent(config.worker)
    if config.worker in config.specialists:
        raise (at.place / "worker").error(f'"{config.worker}" is a specialist already.')
    members = [*specialists, *filter(None, [working])]
    options: dict[str, Any] = {"lead": lead, "max_starts": config.max_starts}

    async def run(run: Run, values: Values) -> Outcome[Any]:
        active, text = _without_idle(members, task.fill(values), values)
        if not active:
            return _all_idle()
        named, briefed = [each for each in active if each is not worker], worker if worker in active else None
        return await delegate(run, text, specialists=named, worker=briefed, **options, key=env.key(values))

    uses = [use for member in members for use in member.seeing(f"what {lead.name} asks of it", hears=[lead.name])]
    hears = authors([task, *members])
    directs = (f"ask {_names(members)}, {config.max_starts} times in all",)
    uses += leading.seeing(*task.inputs, f"the reports of {_names(members)}", hears=hears, directs=directs)
    calls = leading.calls + config.max_starts * max(member.calls for member in members)
    return Action(run, lead.output, calls, tuple(uses), leading.authors, leading.prose)


def _handoff(config: spec.Handoff, step: spec.Step, task: Template, env: StepEnv) -> Action:
    at = env / "handoff"
    agents, members = _agents(config.agents, at / "agents")
    routes = {config.agents[0]: config.agents[1:]} if config.routes is None else config.routes
    for source, targets in routes.items():
        for name in (source, *targets):
            if name not in config.agents:
                problem = f'"{name}" is not among this step\'s agents.{suggest(name, config.agents)}'
                raise (at.place / "routes" / source).error(problem)
        if source in targets:
            raise (at.place / "routes" / source).error(f'"{source}" cannot hand over to itself.')
    options: dict[str, Any] = {"agents": agents, "routes": routes, "max_handoffs": config.max_handoffs}

    async def run(run: Run, values: Values) -> Outcome[Any]:
        return await handoff(run, task.fill(values), **options, key=env.key(values))

    everyone = task.authors.union(config.agents)
    uses: list[AgentUse] = []
    for name, member in zip(config.agents, members, strict=True):
        directs = (f"hand over to {', '.join(routes[name])}",) if routes.get(name) else ()
        uses += member.seeing(*task.inputs, "the whole conversation", hears=everyone, directs=directs)
    output = agents[-1].output if all(agent.output == agents[-1].output for agent in agents) else Any
    turns = 1 + min(config.max_handoffs, sum(map(len, routes.values())))
    chat = options if step.task is None else None
    return Action(run, output, turns * max(member.calls for member in members), tuple(uses), everyone, chat=chat)


def _peers(config: spec.Peers, step: spec.Step, task: Template, env: StepEnv) -> Action:
    agents, members = _agents(config.agents, env / "peers" / "agents")
    if len(agents) < 2:
        raise (env.place / "peers" / "agents").error("peers needs at least two agents.")
    options: dict[str, Any] = {"agents": agents, "max_messages": config.max_messages}

    async def run(run: Run, values: Values) -> Outcome[Any]:
        return await peers(run, task.fill(values), **options, key=env.key(values))

    sees, everyone = [*task.inputs, "the messages sent to it"], task.authors.union(config.agents)
    uses = [use for peer in members[::-1] for use in peer.seeing(*sees, hears=everyone, directs=("message its peers",))]
    calls = (1 + config.max_messages) * max(member.calls for member in members)
    return Action(run, agents[0].output, calls, tuple(uses), everyone, members[0].prose)


def _quarantine(config: spec.Quarantine, step: spec.Step, task: Template, env: StepEnv) -> Action:
    at = env / "quarantine"
    untrusted = (at / "untrusted").reference(config.untrusted)
    reader, reading = (at / "reader").agent(config.reader)
    actor, acting = (at / "actor").agent(config.actor)
    _refuse_leaks(config, reader, actor, at)
    for used in task.references:
        if f"{untrusted}.".startswith(f"{used}.") or f"{used}.".startswith(f"{untrusted}."):
            problem = f'the actor would read "{untrusted}" in its task. Give this step a "task" without {{{used}}}.'
            raise (env.place / "task").error(problem)
    fixed, live = env.arguments(step)
    check = None
    if config.check is not None:
        check = code.bind(code.find(config.check, at.place / "check"), fixed, env.sources, env.place / "with")
        code.require_arguments(check, 1, live, env.place / "with")
    elif step.with_:
        raise (env.place / "with").error('"with" gives arguments to "check", and there is none.')
    options = config.model_dump(include={"checked", "trusted", "strict", "reveal"})
    options |= {"reader": reader, "actor": actor}

    async def run(run: Run, values: Values) -> Outcome[Any]:
        bound = check and code.with_values(check, {name: template.fill(values) for name, template in live.items()})
        text = untrusted.value(values)
        return await quarantine(run, task.fill(values), untrusted=text, check=bound, **options, key=env.key(values))

    sees, hears = task.inputs, task.authors
    fields = "placeholders" if config.strict else "checked fields, with other text as placeholders"
    uses = (*reading.seeing(*sees, str(untrusted), reads=(str(untrusted),)), *acting.seeing(*sees, fields, hears=hears))
    written = acting.authors | reading.authors if config.reveal else acting.authors
    return Action(run, actor.output, reading.calls + acting.calls, uses, written)


def _refuse_leaks(config: spec.Quarantine, reader: Agent[Any], actor: Agent[Any], at: StepEnv) -> None:
    if reader.tools:
        raise (at.place / "reader").error(f'"{reader.name}" has tools, which untrusted text could command.')
    if reader.output is str:
        raise (at.place / "reader").error(f'"{reader.name}" needs an "output" with fields.')
    if config.checked and config.check is None:
        raise (at.place / "checked").error('these are the fields that "check" vouches for, so it needs one.')
    fields = field_types(reader.output) or {}
    for name in config.checked:
        if name not in fields:
            raise (at.place / "checked").error(f'"{reader.name}" has no field "{name}".{suggest(name, fields)}')
    tools = [item.name for item in actor.tools if isinstance(item, Tool)]
    for name in config.trusted if len(tools) == len(actor.tools) else ():
        if name not in tools:
            raise (at.place / "trusted").error(f'"{actor.name}" has no tool "{name}".{suggest(name, tools)}')


def _blackboard(config: spec.Blackboard, step: spec.Step, task: Template, env: StepEnv) -> Action:
    at = env / "blackboard"
    members = [(at / "experts" / index / "agent").member(own.agent) for index, own in enumerate(config.experts)]
    writers = {own.writes: member for own, member in zip(config.experts, members, strict=True)}

    def entry(key: str, where: StepEnv) -> str:
        if key not in writers:
            raise where.place.error(f'no expert writes "{key}".{suggest(key, writers)}')
        return key

    def condition(reference: str, where: StepEnv) -> Callable[..., Any]:
        return code.as_check(code.find(reference, where.place), {}, env.sources, where.place)

    experts: list[Expert] = []
    uses: list[AgentUse] = []
    for index, (own, member) in enumerate(zip(config.experts, members, strict=True)):
        reads = [entry(key, at / "experts" / index / "reads") for key in own.reads]
        when = None if own.when is None else condition(own.when, at / "experts" / index / "when")
        experts.append(Expert(member.target, own.writes, reads, when))
        heard = [other for them, other in zip(config.experts, members, strict=True) if them.writes in reads]
        uses += member.seeing(*task.inputs, *reads, hears=authors([task, *heard]))
    _refuse_deadlock(config.experts, at)
    goal = (condition if code.is_reference(config.goal) else entry)(config.goal, at / "goal")
    result = goal if config.result is None else entry(config.result, at / "result")
    options = config.model_dump(include={"result", "max_rounds"})
    options |= {"experts": experts, "goal": goal}
    name = env.scope.step

    async def run(run: Run, values: Values) -> Outcome[Any]:
        text = task.fill(values)
        own = env.key(values) if await run.patched("board-prefix-by-step") else plain(text)
        return await blackboard(run, text, prefix=f"{name}/{digest(own, 6)}/", **options, key=env.key(values))

    output = writers[result].target.output if isinstance(result, str) else dict[str, Any]
    calls = config.max_rounds * sum(member.calls for member in members)
    return Action(run, output, calls, tuple(uses), authors(members))


def _refuse_deadlock(experts: Sequence[spec.Expert], at: StepEnv) -> None:
    written: set[str] = set()
    while ready := {own.writes for own in experts if own.when or written.issuperset(own.reads)} - written:
        written |= ready
    if stuck := [own.agent for own in experts if own.writes not in written]:
        raise (at.place / "experts").error(f"{', '.join(stuck)} can never start: what they read forms a cycle.")


def _verify(config: spec.Verify, step: spec.Step, task: Template, env: StepEnv) -> Action:
    from depone.teams.verify.checking import check_draft  # These load the Markdown parser.
    from depone.teams.verify.sources import files_of

    checker, member = (at := env / "verify" / "checker").agent(config.checker)
    if files_of(checker) is None:
        raise at.place.error(f'"{checker.name}" needs the files tool, to look for evidence.')
    options = {"batch_size": config.batch_size, "concurrency": config.concurrency}

    async def run(run: Run, values: Values) -> Outcome[Any]:
        return await check_draft(run, task.fill(values), checker=checker, **options)

    # The number of calls grows with the draft, so only the budget limits it.
    return Action(run, Verification, UNBOUNDED, member.seeing(*task.inputs, hears=task.authors), member.authors)


PATTERN_STEPS: dict[str, Callable[[Any, spec.Step, Template, StepEnv], Action]] = {
    "review": _review,
    "research": compile_research,
    "fan_out": _fan_out,
    "delegate": _delegate,
    "handoff": _handoff,
    "peers": _peers,
    "quarantine": _quarantine,
    "blackboard": _blackboard,
    "verify": _verify,
}


def _members(names: Sequence[str], env: StepEnv) -> list[Member]:
    members = [(env / index).member(name) for index, name in enumerate(names)]
    _refuse_repeats([member.target.name for member in members], env)
    return members


def _agents(names: Sequence[str], env: StepEnv) -> tuple[list[Agent[Any]], list[Member]]:
    pairs = [(env / index).agent(name) for index, name in enumerate(names)]
    _refuse_repeats(names, env)
    return [agent for agent, _ in pairs], [member for _, member in pairs]


def _refuse_repeats(names: Sequence[str], env: StepEnv) -> None:
    for index, name in enumerate(names):
        if names.index(name) < index:
            raise (env.place / index).error(f'"{name}" is listed twice.')


def _without_idle(members: Sequence[Member], task: Any, values: Values) -> tuple[list[AgentOrTeam], Any]:
    """Return the members that have files to read, and a task that names those that do not."""
    targets = [member.target for member in members]
    idle = [target.name for target in targets if isinstance(target, Agent) and target.name in values[IDLE]]
    text = NOTHING_TO_READ.format(task=as_text(plain(task)), names=", ".join(idle)) if idle else task
    return [target for target in targets if target.name not in idle], text


def _all_idle() -> Outcome[Any]:
    return Outcome.ended(Reason.MISSING_EVIDENCE, "The sources hold no file for any of the agents to read.")


def _names(members: Sequence[Member]) -> str:
    return ", ".join(member.target.name for member in members)
