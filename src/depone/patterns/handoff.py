"""One agent at a time holds a conversation, and may pass it on."""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from depone import Agent, ConfigError, Message, Outcome, Reason, Run, Tool, ToolError, tool
from depone.helpers import as_text, plain, suggest
from depone.patterns.members import by_name, role_of, too_weak
from depone.patterns.nesting import StepKey, pattern

TRANSFER = "Pass the whole conversation to {name}, who answers in your place. Their role: {role}"
TAKEN_OVER = "{name} has taken over this conversation, and now answers the user."
NO_REPLY = "There is no reply to that ({status}: {reason}). {detail}"


@pattern
async def handoff(
    run: Run,
    task: Any,
    *,
    agents: Sequence[Agent[Any]],
    routes: Mapping[str, Sequence[str]] | None = None,
    history: Iterable[Message] | None = None,
    max_handoffs: int = 5,
    key: StepKey = None,
) -> Outcome[Any]:
    """One turn of a conversation. The first agent is triage, and by default may pass it to any other.

    `routes` says by name who may pass it to whom. `history` is by default the run's conversation, and whoever
    answered last in it continues. Taking one route twice in a turn is ping-pong, and ends as `handoff_limit`.
    """
    targets = _targets(agents, routes)
    messages = run.history if history is None else list(history)
    active = active_agent(agents, messages)
    taken: list[tuple[str, str]] = []
    while True:
        if targets[active.name] and await run.is_guided(active):
            return too_weak(active, "hand a conversation on")
        able = active.replace(tools=[*active.tools, *_transfers(targets[active.name])])
        outcome = await run.ask(able, None if taken else task, history=messages, key="turn")
        successor = _last_successor(agents, outcome.messages[len(messages) :])
        if outcome.reason or successor is None:
            return outcome
        if why := _refusal(taken, (active.name, successor.name), max_handoffs):
            return Outcome.ended(Reason.HANDOFF_LIMIT, why, messages=outcome.messages)
        taken.append((active.name, successor.name))
        # Signed reasoning is valid only under the instructions and tools that it was written with.
        active, messages = (
            successor,
            [
                dataclasses.replace(message, private=None) if message.private else message
                for message in outcome.messages
            ],
        )


@pattern
async def converse(
    run: Run,
    task: Any,
    *,
    agents: Sequence[Agent[Any]],
    routes: Mapping[str, Sequence[str]] | None = None,
    max_handoffs: int = 5,
    goodbye: str = "/end",
    key: StepKey = None,
) -> Outcome[Any]:
    """A whole conversation in one run, which parks after each reply with that reply as its pending question.

    The answer is the next turn, in this process or a later one. `goodbye` completes the run. A turn that does not
    complete says why in place of a reply, unless a resume or another model is what it needs: that ends the run.
    """
    history: list[Message] = []
    while True:
        turn = await handoff(run, task, agents=agents, routes=routes, history=history, max_handoffs=max_handoffs)
        if turn.reason and (turn.reason.is_resumable or turn.reason is Reason.WEAK_MODEL):
            return turn
        if turn.reason:
            reply = NO_REPLY.format(status=turn.status, reason=turn.reason, detail=turn.detail)
        else:
            reply = as_text(plain(turn.output))
        # A failed turn stays in the history, so that what its tools did is not done again.
        history, task = turn.messages, ""
        while not task:
            task = (await run.clarify(reply, key=[turn.reason, turn.output])).strip()
        if task == goodbye:
            return Outcome(messages=history) if turn.reason else turn


def active_agent(agents: Sequence[Agent[Any]], messages: Sequence[Message]) -> Agent[Any]:
    """Who holds this conversation: the last agent that it was passed to, or else the first."""
    holder = next((message.agent for message in messages if message.agent), None)  # as of a compaction
    return _last_successor(agents, messages) or next((agent for agent in agents if agent.name == holder), agents[0])


def _last_successor(agents: Sequence[Agent[Any]], messages: Sequence[Message]) -> Agent[Any] | None:
    by_tool = {_transfer_name(agent): agent for agent in agents}
    successor, transfers = None, dict[str, Agent[Any]]()
    for message in messages:
        if message.role == "assistant":
            # A hand-off is known by its call, never by the text of a result, which any tool could imitate.
            transfers = {call.id: by_tool[call.name] for call in message.calls if call.name in by_tool}
        elif message.call_id in transfers and not message.is_error:
            successor, transfers = transfers[message.call_id], {}
    return successor


def _transfer_name(agent: Agent[Any]) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", f"transfer_to_{agent.name}")[:64]


def _transfers(targets: Sequence[Agent[Any]]) -> list[Tool]:
    chosen: list[str] = []

    def to(target: Agent[Any]) -> Tool:
        async def transfer(reason: str = "") -> str:
            if chosen:
                raise ToolError(f"The conversation has already gone to {chosen[0]}.")
            chosen.append(target.name)
            return TAKEN_OVER.format(name=target.name)

        description = TRANSFER.format(name=target.name, role=role_of(target))
        return tool(transfer, name=_transfer_name(target), description=description, effect="read", final=True)

    return list(map(to, targets))


def _refusal(taken: Sequence[tuple[str, str]], route: tuple[str, str], max_handoffs: int) -> str | None:
    trail = " -> ".join([*(source for source, _ in taken), *route])
    if route in taken:
        return f"The conversation is going round in circles: {trail}."
    return f"A turn may have {max_handoffs} hand-offs: {trail}." if len(taken) >= max_handoffs else None


def _targets(agents: Sequence[Agent[Any]], routes: Mapping[str, Sequence[str]] | None) -> dict[str, list[Agent[Any]]]:
    named = by_name("handoff", agents)
    if not named:
        raise ConfigError("handoff needs at least one agent.")
    if routes is None:
        routes = {agents[0].name: list(named)[1:]}
    for source, names in routes.items():
        if isinstance(names, str) or source in names:
            raise ConfigError(f'The routes from "{source}" must be a list of other agents\' names.')
        for name in (source, *names):
            if name not in named:
                raise ConfigError(f'A route names "{name}", who is not among the agents.{suggest(name, named)}')
    return {source: [named[name] for name in dict.fromkeys(routes.get(source, ()))] for source in named}
