"""A lead whose tools are other agents."""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import Field

from depone import Agent, Budget, ConfigError, Context, Message, Outcome, Reason, Run, Tool, ToolError, tool
from depone.helpers import digest, plain
from depone.patterns.fan_out import fan_out
from depone.patterns.members import Member, assign, briefed, by_name, reads_files, role_of
from depone.patterns.nesting import StepKey, pattern

T = TypeVar("T")

LEAD = """\
You can hand work to subagents. One sees only what you write to it, so make each request complete, and give no two \
the same ground. Calls made in one turn run at the same time.

Scale the effort to the question: one subagent for a fact, two to four for a comparison, and more only for a survey. \
You have {max_starts} starts in all, follow-ups included.

Before you conclude, check the reports against each other for contradictions, and against the question for gaps. \
Follow up on those that matter, and say in your answer which remain."""

BRIEF = """\
Objective: {objective}

Report as: {output_format}

Sources to use: {sources}

Boundaries: {boundaries}"""

_SUBAGENTS_SHARE = 0.8
_SAME_STEP: dict[str, Any] = {"key": "guided"}

Text = Annotated[str, Field(pattern=r"\S")]


@pattern
async def delegate(
    run: Run,
    task: Any,
    *,
    lead: Agent[T],
    specialists: Sequence[Member] = (),
    worker: Agent[Any] | None = None,
    max_starts: int = 10,
    key: StepKey = None,
) -> Outcome[T]:
    """The lead decides what to ask of named `specialists`, and of copies of `worker` that it briefs itself.

    A subagent has a fresh context and only its own tools, model and limits. Only its report returns.
    `max_starts` caps the agents that start under the lead, follow-ups included.
    """
    members = by_name("delegate", [*specialists, *filter(None, [worker])])
    if not members or max_starts < 1:
        raise ConfigError("delegate needs specialists or a worker, and max_starts of 1 or more.")
    if await run.is_guided(lead):
        # Its own files are read by a copy of it, since the lead of a fan-out reads only reports.
        readers = [*members.values(), *([lead] if reads_files(lead) else [])][:max_starts]
        return await fan_out(run, task, workers=readers, lead=lead.replace(tools=()), **_SAME_STEP)
    # One start is the lead's own, and one is what the subagents' share holds back.
    capped = run.scope("lead", budget=Budget(agents=max_starts + 2))
    return await capped.ask(with_subagents(lead, specialists, worker=worker, max_starts=max_starts), task, key="lead")


def with_subagents(
    lead: Agent[Any], specialists: Sequence[Member] = (), *, worker: Agent[Any] | None, max_starts: int
) -> Agent[Any]:
    """Return the lead with its tools for delegating. The caller's budget must enforce `max_starts`."""
    subagents = _Subagents(by_name("delegate", [*specialists, *filter(None, [worker])]))
    tools = [*lead.tools, *map(subagents.specialist, specialists), subagents.follow_up()]
    if worker:
        tools.append(subagents.worker(worker))
    return briefed(lead, LEAD.format(max_starts=max_starts), tools=tools)


async def subagent_messages(run: Run) -> list[Message]:
    """Return the messages of all the subagents that have reported in this run."""
    reports = [entry.value for key, entry in (await run.board.entries()).items() if key.startswith("subagents/")]
    return [message for report in reports for message in await _conversation(run, report)]


async def _conversation(run: Run, report: Mapping[str, str]) -> list[Message]:
    return list(map(Message.from_plain, json.loads(await run.artifacts.read(report["conversation"]))))


class _Subagents:
    """The lead's tools. They keep nothing in memory, because a resume does not enter a finished call again."""

    def __init__(self, members: Mapping[str, Member]) -> None:
        self._members = members

    def specialist(self, member: Member) -> Tool:
        async def ask(task: Text, context: Context) -> Any:
            return await self._report(context.run, member, task)

        return _as_tool(ask, f"ask_{member.name}", f"Give {member.name} a task. Its role: {role_of(member)}")

    def worker(self, agent: Agent[Any]) -> Tool:
        async def start(
            objective: Annotated[Text, Field(description="The one question to settle, and the context it needs.")],
            output_format: Annotated[Text, Field(description="What the report should hold, and how long it is.")],
            sources: Annotated[Text, Field(description="Where to look, and with which tools.")],
            boundaries: Annotated[Text, Field(description="What to leave to others, and when to stop.")],
            context: Context,
        ) -> Any:
            brief = BRIEF.format(
                objective=objective, output_format=output_format, sources=sources, boundaries=boundaries
            )
            return await self._report(context.run, agent, brief)

        return _as_tool(start, "start_worker", f"Start a new worker from a brief. Its role: {role_of(agent)}")

    def follow_up(self) -> Tool:
        async def ask(id: Text, question: Text, context: Context) -> Any:
            run = context.run
            kept = (await run.board.read(f"subagents/{id}")).value
            if kept is None or kept["agent"] not in self._members:
                raise ToolError(f'No report has the id "{id}".')
            history = await _conversation(run, kept)
            return await self._report(run, self._members[kept["agent"]], question, id, history)

        about = "Ask more of a subagent, by the id in its report. It remembers what it read."
        return _as_tool(ask, "follow_up", about)

    async def _report(self, run: Run, member: Member, task: str, id: str = "", history: Sequence[Message] = ()) -> Any:
        scope = run.scope("subagent", share=_SUBAGENTS_SHARE)
        if not isinstance(member, Agent):
            return await assign(scope, member, task, key="report")
        outcome = await scope.ask(member, task, history=history, key="report")
        if outcome.reason is Reason.AGENT_LIMIT:
            raise ToolError("No more subagents can start. Conclude from the reports that you have.")
        id = id or f"{member.name}-{digest(outcome.path, 6)}"
        conversation = await run.artifacts.put(outcome.messages, summary=f"The conversation of {id}")
        await run.board.write(f"subagents/{id}", {"agent": member.name, "conversation": conversation.id})
        return {"id": id, **plain(outcome)}


def _as_tool(function: Any, name: str, description: str) -> Tool:
    """It is a `read`, since it has no side effect of its own. The calls of the agents under it declare theirs."""
    return tool(function, name=name, description=description, effect="read", timeout=None)
