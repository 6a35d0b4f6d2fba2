"""Agents write to each other freely, until the first of them gives the answer."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

from pydantic import Field, create_model

from depone import Agent, Claim, ConfigError, Envelope, Outcome, Reason, Run
from depone.helpers import digest, plain
from depone.patterns.members import briefed, by_name, role_of, too_weak
from depone.patterns.nesting import StepKey, pattern

PEER = """\
You are {name}, working with these peers:
{others}

Each reply of yours is one turn, and lists the messages that you send. You get another turn only when someone \
writes to you. A peer sees nothing of your work but your messages. Answer whoever asks you something, and send no \
thanks or acknowledgements: the team has {max_messages} messages in all. {ending}"""

OWNER = "Only you can end the work. Once you have what you need, give the `answer`, and no messages."
HELPER = "Only {owner} can end the work, so see that they get what they need."
NEXT_TURN = "It is your turn. The team has {left} messages left."

Check: TypeAlias = Callable[[Any], Any]

_MAX_IDENTICAL_MESSAGES = 2


@pattern
async def peers(
    run: Run, task: Any, *, agents: Sequence[Agent[Any]], max_messages: int = 20, key: StepKey = None
) -> Outcome[Any]:
    """The first agent starts, and alone can end the work, with an answer of its own output type.

    All who have mail take a turn at once, each remembering its own earlier turns. A third identical message is
    ping-pong, and ends as `repeated_action`. A round after which nobody has mail ends as `no_progress`.
    """
    if len(by_name("peers", agents)) < 2:
        raise ConfigError("peers needs at least two agents.")
    for agent in agents:
        if await run.is_guided(agent):
            return too_weak(agent, "write to its peers")
    owner = agents[0].name
    speakers = {agent.name: _as_peer(agent, agents, max_messages) for agent in agents}
    latest = {owner: await run.ask(speakers[owner], task, key="turn")}
    # The first turn's place in the run keeps these mailboxes apart from any others of the same names.
    boxes = {name: run.mail.box(f"{name}@{digest(latest[owner].path, 6)}") for name in speakers}
    inboxes: dict[str, list[Envelope[Any]]] = {owner: []}
    sent: Counter[tuple[str, str, str]] = Counter()

    async def take_turn(name: str, inbox: list[Envelope[Any]]) -> None:
        earlier = latest[name].messages if name in latest else []
        prompt = NEXT_TURN.format(left=max_messages - sent.total()) if earlier else task
        latest[name] = await run.ask(
            speakers[name], prompt, given=[envelope.body for envelope in inbox], history=earlier, key="turn"
        )

    while True:
        if (answer := latest[owner].unwrap().answer) is not None:
            return Outcome(output=answer, messages=latest[owner].messages)
        letters = {name: latest[name].unwrap().messages for name in inboxes}
        due: list[str] = []
        for name, inbox in inboxes.items():
            for letter in letters[name]:
                if ending := _count(sent, name, letter, max_messages):
                    return ending
                body = {"from": name, **plain(letter)}
                await boxes[name].send(boxes[letter.to], body, cause=inbox[-1] if inbox else None)
                due.append(letter.to)
        if not due:
            return Outcome.ended(Reason.NO_PROGRESS, f'All are waiting for mail, and "{owner}" has given no answer.')
        inboxes = {name: [await boxes[name].receive() for _ in range(count)] for name, count in Counter(due).items()}
        await asyncio.gather(*(take_turn(name, inbox) for name, inbox in inboxes.items()))


def _count(sent: Counter[tuple[str, str, str]], sender: str, letter: Any, max_messages: int) -> Outcome[Any] | None:
    """Count a message, and give the ending if it is one too many."""
    key = (sender, letter.to, " ".join(letter.text.casefold().split()))
    sent[key] += 1
    if sent[key] > _MAX_IDENTICAL_MESSAGES:
        return Outcome.ended(Reason.REPEATED_ACTION, f'"{sender}" wrote the same to "{letter.to}" a third time.')
    if sent.total() > max_messages:
        return Outcome.ended(Reason.MESSAGE_LIMIT, f"The peers used all {max_messages} messages without an answer.")
    return None


def _as_peer(agent: Agent[Any], agents: Sequence[Agent[Any]], max_messages: int) -> Agent[Any]:
    """The agent, with a turn as its output. Sending is then team code, which holds the cap exactly."""
    owner, others = agents[0], [other for other in agents if other is not agent]
    letter: dict[str, Any] = {"to": (Literal[tuple(other.name for other in others)], ...), "text": (str, ...)}
    if owner.cites:
        letter["facts"] = (list[Claim], Field(default=[], description="Cited facts, which the reader may cite too."))
    turn: dict[str, Any] = {"messages": (list[create_model("Message", **letter)], [])}  # type: ignore[misc]
    if agent is owner:
        turn["answer"] = (agent.output | None, None)
    rules = PEER.format(
        name=agent.name,
        others="\n".join(f"- {other.name}: {role_of(other)}" for other in others),
        max_messages=max_messages,
        ending=OWNER if agent is owner else HELPER.format(owner=owner.name),
    )
    checks = map(_on_answer, agent.checks if agent is owner else ())
    return briefed(agent, rules, output=create_model("Turn", __config__={"extra": "forbid"}, **turn), checks=checks)


def _on_answer(check: Check) -> Check:
    def checked(turn: Any) -> Any:
        return turn.answer is None or check(turn.answer)

    checked.__name__ = getattr(check, "__name__", "check")
    return checked
