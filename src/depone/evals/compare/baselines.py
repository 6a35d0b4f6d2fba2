"""The baselines that a team has to beat, one call and one agent, built from the team's own roles."""

import contextlib
import dataclasses
import typing
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from depone import (
    Agent,
    CitedDocument,
    Claim,
    Evidence,
    Outcome,
    Reason,
    Run,
    Runnable,
    Team,
    Tool,
    ToolResult,
    Toolset,
    tool,
)
from depone.core.encoding import as_text, plain
from depone.core.tokens import estimate_tokens
from depone.evals.passages import best_passages
from depone.evals.roles import critics, members
from depone.models.base import Model
from depone.patterns.review import nothing_found
from depone.runtime.agent.resources import chosen_model
from depone.runtime.definitions.options import Options
from depone.teams.compiler import FileTeam, as_text_outcome
from depone.teams.references import to_text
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
MAX_TOKENS = 200_000
_CALLS = 3
"""One call, plus the two corrections that any agent gets if its reply is rejected."""
_PROMPT_TOKENS = 600
_MIN_TOKENS = 200
_TOO_LARGE = (Reason.CONTEXT_LIMIT, Reason.TOKEN_BUDGET, Reason.COST_BUDGET)


def one_call(team: Runnable[Any], options: Options, model: Model) -> Team[Any]:
    """Make the baseline of one structured call, given as much of the files as fits. Prepare `model` first."""
    agent = _solo_agent(team, ONE_CALL, WITH_PASSAGES, options).replace(max_steps=_CALLS)
    toolsets = files_of(team)

    @tool(effect="read", timeout=None)
    def gather(query: str, tokens: int) -> ToolResult:
        passages = best_passages(toolsets, query, tokens)
        return ToolResult(f"{len(passages)} passages", passages)

    async def answer(run: Run, task: Any) -> Outcome[Any]:
        query, window = as_text(plain(task)), model.context_window or UNKNOWN_WINDOW
        window -= min(model.max_tokens, window // 4)
        prompt = estimate_tokens(agent.description + query) + _PROMPT_TOKENS
        room = max(_MIN_TOKENS, min(window, (await run.remaining()).tokens // _CALLS, MAX_TOKENS) - prompt)
        while True:
            passages: list[Evidence] = []
            if toolsets:
                passages += (await run.call(gather, query=query, tokens=room)).evidence
            outcome = await run.ask(agent, task, given={**_rules(team), **({"sources": passages} if passages else {})})
            room = sum(estimate_tokens(passage.text) for passage in passages) // 2
            if outcome.reason not in _TOO_LARGE or outcome.usage.tokens or room < _MIN_TOKENS:
                return _in_team_format(team, outcome)

    return Team(answer, name=ONE_CALL, agents=[agent], output=team.output)


def one_agent(team: Runnable[Any], options: Options) -> Team[Any]:
    """Make the baseline of one agent with every role's instructions, tools and steps."""
    agents, toolsets = members(team), files_of(team)
    agent = _solo_agent(team, ONE_AGENT, WITH_TOOLS, options).replace(
        tools=[_AllTools(agents, toolsets)] if toolsets or any(member.tools for member in agents) else [],
        max_steps=sum(member.max_steps for member in agents),
    )

    async def answer(run: Run, task: Any) -> Outcome[Any]:
        return _in_team_format(team, await run.ask(agent, task, given=_rules(team)))

    return Team(answer, name=ONE_AGENT, agents=[agent], output=team.output)


def author(team: Runnable[Any]) -> Agent[Any]:
    """Return the agent that writes the team's answer: the last with its output type, or else the last non-critic."""
    agents = members(team)
    judges = critics(agents)
    writers = [agent for agent in agents if agent not in judges] or agents
    return next(
        (agent for agent in reversed(writers) if team.output is not str and agent.output == team.output), writers[-1]
    )


def files_of(team: Runnable[Any]) -> list[Files]:
    """Return the files that the team's agents search or, if a team file reads them in its own code, its sources."""
    found = _merged([item for member in members(team) for item in member.tools if isinstance(item, Files)])
    if not found and isinstance(team, FileTeam) and team.sources:
        return [files(*team.sources, allow_empty=True)]
    return found


def _solo_agent(team: Runnable[Any], name: str, means: str, options: Options) -> Agent[Any]:
    last = author(team)
    # If the team turns its writer's claims into prose, the baseline writes claims too, and gets the same checks.
    writes_claims = team.output is str and last.output in (list[Claim], CitedDocument)
    output = last.output if team.output is Any or writes_claims else team.output
    roles = {f'<role name="{agent.name}">\n{agent.description.strip()}\n</role>': None for agent in members(team)}
    return Agent(
        name,
        ALONE.format(means=means, roles="\n\n".join(roles)),
        output=output,
        checks=last.checks if output == last.output else (),
        model=chosen_model(last, options),
    )


def _rules(team: Runnable[Any]) -> dict[str, str]:
    return {"rules": rules} if (rules := getattr(team, "rules", None)) else {}


def _in_team_format(team: Runnable[Any], outcome: Outcome[Any]) -> Outcome[Any]:
    if outcome.output == [] and typing.get_args(author(team).output) == (Claim,):
        return nothing_found()
    if team.output is str and isinstance(outcome.output, CitedDocument):
        return as_text_outcome(outcome, outcome.output)
    if team.output is str and isinstance(outcome.output, list):
        return dataclasses.replace(outcome, output=to_text(outcome.output))
    return outcome


def _merged(toolsets: Sequence[Files]) -> list[Files]:
    """Merge the roles' files into one search, unless that would expose a file that no role can read."""
    toolsets = list(dict.fromkeys(toolsets))
    if len(toolsets) < 2:
        return toolsets
    whole = files(*dict.fromkeys(root for toolset in toolsets for root in toolset.roots), allow_empty=True)
    allowed = {path for toolset in toolsets for path in toolset.paths().values()}
    return [whole] if set(whole.paths().values()) <= allowed else toolsets


class _AllTools(Toolset):
    """The tools of every role. If two have the same name, the later one is prefixed with its role."""

    def __init__(self, agents: Sequence[Agent[Any]], toolsets: Sequence[Files]) -> None:
        owners = {item: agent.name for agent in reversed(agents) for item in agent.tools}
        others = dict.fromkeys(item for agent in agents for item in agent.tools if not isinstance(item, Files))
        self._items = [(item, owners.get(item, "")) for item in (*toolsets, *others)]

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
