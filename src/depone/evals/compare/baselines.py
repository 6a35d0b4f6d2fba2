"""The two simpler things that a team has to beat, built from the team itself."""

import contextlib
import dataclasses
import typing
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from depone.core.claims import Claim, Evidence
from depone.core.encoding import as_text, plain
from depone.core.outcome import Outcome
from depone.core.status import Reason
from depone.core.tokens import estimate_tokens
from depone.evals.passages import best_passages
from depone.evals.roles import critics, members
from depone.models.base import Model
from depone.patterns.review import nothing_found
from depone.runtime.agent import Agent
from depone.runtime.execution import chosen_model
from depone.runtime.options import Options
from depone.runtime.run import Run
from depone.runtime.runnable import Runnable
from depone.runtime.team import Team
from depone.runtime.tool import Tool, ToolResult, Toolset, tool
from depone.teams.compiler import FileTeam
from depone.teams.references import wording
from depone.tools import files
from depone.tools.sources.toolset import Files

ONE_CALL = "one_call"
ONE_AGENT = "one_agent"

ALONE = """\
You do the whole task yourself. It is usually shared among the roles below, so their instructions tell you what good \
work is. Follow what they say about method, standards and the answer. Ignore what they say about passing work on, \
about what to leave to others, and about the form of their reports to each other. Before you reply, check your \
answer as strictly as a reviewer would.

{means}

{roles}"""

WITH_TOOLS = "You have the tools of all these roles. Use them as often as the task needs."
WITH_PASSAGES = "You have no tools. Any sources come with the task, the most relevant passages first."

UNKNOWN_WINDOW = 100_000
MOST_TOKENS = 200_000
_CALLS = 3
"""One call, and the two corrections that any agent gets if its reply is refused."""
_PROMPT_TOKENS = 600
_LEAST_TOKENS = 200
_TOO_MUCH = (Reason.CONTEXT_LIMIT, Reason.TOKEN_BUDGET, Reason.COST_BUDGET)


def one_call(team: Runnable[Any], options: Options, model: Model) -> Team[Any]:
    """A single structured call, with as much of the team's files as fits. `model` is prepared before it runs."""
    agent = _alone(team, ONE_CALL, WITH_PASSAGES, options).replace(max_steps=_CALLS)
    libraries = libraries_of(team)

    @tool(effect="read", timeout=None)
    def gather(query: str, tokens: int) -> ToolResult:
        passages = best_passages(libraries, query, tokens)
        return ToolResult(f"{len(passages)} passages", passages)

    async def answer(run: Run, task: Any) -> Outcome[Any]:
        query, window = as_text(plain(task)), model.context_window or UNKNOWN_WINDOW
        window -= min(model.max_tokens, window // 4)
        prompt = estimate_tokens(agent.instructions + query) + _PROMPT_TOKENS
        room = max(_LEAST_TOKENS, min(window, (await run.remaining()).tokens // _CALLS, MOST_TOKENS) - prompt)
        while True:
            passages: list[Evidence] = []
            if libraries:
                passages += (await run.call(gather, query=query, tokens=room)).evidence
            outcome = await run.ask(agent, task, given={**_rules(team), **({"sources": passages} if passages else {})})
            room = sum(estimate_tokens(passage.text) for passage in passages) // 2
            if outcome.reason not in _TOO_MUCH or outcome.usage.tokens or room < _LEAST_TOKENS:
                return _as_the_team(team, outcome)

    return Team(answer, name=ONE_CALL, agents=[agent], output=team.output)


def one_agent(team: Runnable[Any], options: Options) -> Team[Any]:
    """One agent with every role's instructions, tools and steps."""
    agents, libraries = members(team), libraries_of(team)
    agent = _alone(team, ONE_AGENT, WITH_TOOLS, options).replace(
        tools=[_Pooled(agents, libraries)] if libraries or any(member.tools for member in agents) else [],
        max_steps=sum(member.max_steps for member in agents),
    )

    async def answer(run: Run, task: Any) -> Outcome[Any]:
        return _as_the_team(team, await run.ask(agent, task, given=_rules(team)))

    return Team(answer, name=ONE_AGENT, agents=[agent], output=team.output)


def author(team: Runnable[Any]) -> Agent[Any]:
    """The agent that gives the team's answer: the last with its output type, or else the last that is no critic."""
    agents = members(team)
    judges = critics(agents)
    makers = [agent for agent in agents if agent not in judges] or agents
    return next(
        (agent for agent in reversed(makers) if team.output is not str and agent.output == team.output), makers[-1]
    )


def libraries_of(team: Runnable[Any]) -> list[Files]:
    """The files that its agents search or, for a team file that reads them through its own code, its sources."""
    found = _merged([item for member in members(team) for item in member.tools if isinstance(item, Files)])
    if not found and isinstance(team, FileTeam) and team._sources:
        return [files(*team._sources, allow_empty=True)]
    return found


def _alone(team: Runnable[Any], name: str, means: str, options: Options) -> Agent[Any]:
    last = author(team)
    # A team may turn its writer's claims into prose. The baseline then writes claims too, and so is checked alike.
    writes_claims = team.output is str and last.output == list[Claim]
    output = last.output if team.output is Any or writes_claims else team.output
    roles = {f'<role name="{agent.name}">\n{agent.instructions.strip()}\n</role>': None for agent in members(team)}
    return Agent(
        name,
        ALONE.format(means=means, roles="\n\n".join(roles)),
        output=output,
        checks=last.checks if output == last.output else (),
        model=chosen_model(last, options),
    )


def _rules(team: Runnable[Any]) -> dict[str, str]:
    return {"rules": rules} if (rules := getattr(team, "rules", None)) else {}


def _as_the_team(team: Runnable[Any], outcome: Outcome[Any]) -> Outcome[Any]:
    if outcome.output == [] and typing.get_args(author(team).output) == (Claim,):
        return nothing_found()
    if team.output is str and isinstance(outcome.output, list):
        return dataclasses.replace(outcome, output=wording(outcome.output))
    return outcome


def _merged(libraries: Sequence[Files]) -> list[Files]:
    """One search over all that the roles can read, unless that would open a file that none of them can."""
    libraries = list(dict.fromkeys(libraries))
    if len(libraries) < 2:
        return libraries
    whole = files(*dict.fromkeys(root for library in libraries for root in library.roots), allow_empty=True)
    allowed = {path for library in libraries for path in library.paths().values()}
    return [whole] if set(whole.paths().values()) <= allowed else libraries


class _Pooled(Toolset):
    """Every role's tools. Where two have one name, the later is named after its role."""

    def __init__(self, agents: Sequence[Agent[Any]], libraries: Sequence[Files]) -> None:
        owners = {item: agent.name for agent in reversed(agents) for item in agent.tools}
        others = dict.fromkeys(item for agent in agents for item in agent.tools if not isinstance(item, Files))
        self._items = [(item, owners.get(item, "")) for item in (*libraries, *others)]

    def check(self) -> None:
        for item, _ in self._items:
            if isinstance(item, Toolset):
                item.check()

    @contextlib.asynccontextmanager
    async def open(self, notify: Callable[[str], None]) -> AsyncIterator[Sequence[Tool]]:
        pooled: dict[str, Tool] = {}
        async with contextlib.AsyncExitStack() as stack:
            for item, role in self._items:
                for each in await stack.enter_async_context(item.open(notify)) if isinstance(item, Toolset) else [item]:
                    if each.name in pooled:
                        each = dataclasses.replace(each, name=f"{role[:24]}_{each.name}")
                    if not each.final:  # there is nobody to hand off to
                        pooled[each.name] = each
            yield list(pooled.values())
