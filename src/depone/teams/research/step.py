"""Compile a `research` step."""

import dataclasses
from typing import Any

from depone import CitedDocument, Claim, Outcome, Reason, Run, Tool
from depone.core.attachments import labelled_text
from depone.core.encoding import plain
from depone.patterns import delegate, review
from depone.patterns.critique import Verdict
from depone.patterns.review import is_empty, nothing_found, write_and_review
from depone.teams import spec
from depone.teams.action import UNBOUNDED, Action, StepEnv
from depone.teams.references import Template, Values
from depone.teams.research.answering import MAX_STARTS, Roles, answer
from depone.teams.research.coverage import coverage_of
from depone.teams.research.library import Library
from depone.tools import Files

_QUERIES_NAMED = 8
_QUERY_CHARS_NAMED = 100


def compile_research(config: spec.Research, step: spec.Step, task: Template, env: StepEnv) -> Action:
    at = env / "research"
    names = {role: getattr(config, role) for role in ("lead", "researcher", "reader", "writer", "critic")}
    named = {role: (at / role).agent(name) for role, name in names.items() if name is not None}
    agents = {role: agent for role, (agent, _) in named.items()}
    files = next((tool for tool in agents["researcher"].tools if isinstance(tool, Files)), None)
    if files is None:
        raise (at.place / "researcher").error(f'"{config.researcher}" needs the tool "files".')
    for role in ("lead", "researcher", "writer"):
        if role in agents and agents[role].output is not CitedDocument:
            raise (at.place / role).error(f'"{names[role]}" needs "output: document".')
    roles = Roles(files, rounds=config.rounds, **dict.fromkeys(names) | agents)  # type: ignore[arg-type]

    async def research(run: Run, question: Any) -> Outcome[Any]:
        return await answer(run, question, roles)

    async def run(run: Run, values: Values) -> Outcome[Any]:
        question, key = task.fill(values), env.key(values)
        if not await run.patched("informed-research"):
            return await _search_only(run, question, roles, key)
        if not await run.is_guided(roles.lead or roles.researcher):
            return _saying_where(await run.team(research, question, key=key))
        if run.history:
            run.notify("This model is too small to use the earlier answers, so it takes the question by itself.")
        outcome = await _search_only(run, question, _for_guided_model(roles), key)
        coverage = await coverage_of(run, Library(files, run.notify), labelled_text(plain(question)), outcome.messages)
        return _saying_where(dataclasses.replace(outcome, coverage=coverage))

    finder = (roles.lead or roles.researcher).name
    sees: dict[str, tuple[list[str], list[str | None]]] = {
        "lead": (["a list of the files", "a first search", "the reports"], [config.researcher, config.reader]),
        "researcher": (["a list of the files", "the readers' findings"], [config.lead, config.reader, config.critic]),
        "reader": (["one part of a file", f"what {finder} is looking for"], [finder]),
        "writer": (["the findings", "the critic's defects"], [finder, config.researcher, config.critic]),
        "critic": (["the draft", "its quotes"], [finder, config.writer]),
    }
    uses = []
    for role, (agent, member) in named.items():
        shown, hears = sees[role]
        inputs = () if role == "reader" else task.inputs
        reads = {"reads": ("the files",)} if role in ("reader", "lead") else {}
        (use,) = member.seeing(*inputs, *shown, hears=task.authors.union(filter(None, hears)), **reads)
        uses.append(
            dataclasses.replace(use, agent=agent.replace(output=Verdict), is_critic=True) if role == "critic" else use
        )
    # The last agent that is not a critic counts as the answer's author, so the reader comes first.
    uses.sort(key=lambda use: use.agent.name != config.reader)
    authors = frozenset(filter(None, [finder, config.reader, config.writer]))
    return Action(run, CitedDocument, UNBOUNDED, tuple(uses), authors, prose=True)


async def _search_only(run: Run, question: Any, roles: Roles, key: list[Any]) -> Outcome[Any]:
    """Search, write and review. It is all that a guided model can do, and how runs parked by 0.1.0 began."""
    if not (roles.writer and roles.critic):
        return await run.ask(roles.researcher, question, key=key)
    researcher = roles.researcher.replace(output=list[Claim])
    options: dict[str, Any] = {"researcher": researcher, "writer": roles.writer, "critic": roles.critic}
    if roles.lead is None:
        return await review(run, question, **options, rounds=roles.rounds, key=key)
    found = await delegate(
        run, question, lead=roles.lead, worker=researcher, max_starts=MAX_STARTS, key=["findings", ()]
    )
    if found.reason or is_empty(found.output, roles.writer):
        return found if found.reason else nothing_found()
    return await write_and_review(run, question, found.output, **options, rounds=roles.rounds)


def _for_guided_model(roles: Roles) -> Roles:
    """Such a model cannot write SQL, so no time is spent on finding the tables."""
    tools = [tool for tool in roles.researcher.tools if isinstance(tool, Files | Tool)]
    return dataclasses.replace(roles, researcher=roles.researcher.replace(tools=tools))


def _saying_where(outcome: Outcome[Any]) -> Outcome[Any]:
    """Add the searches that were tried to an outcome that has no answer."""
    if outcome.reason is None and not (outcome.output and outcome.output.claims):
        outcome = dataclasses.replace(nothing_found(), coverage=outcome.coverage)
    if outcome.reason is not Reason.MISSING_EVIDENCE or not (outcome.coverage and outcome.coverage.searches):
        return outcome
    gap = "\n" if "\n" in outcome.detail else " "
    queries = outcome.coverage.searches[:_QUERIES_NAMED]
    tried = ", ".join(f'"{" ".join(query.split())[:_QUERY_CHARS_NAMED]}"' for query in queries)
    return dataclasses.replace(outcome, detail=f"{outcome.detail}{gap}The searches were: {tried}.")
