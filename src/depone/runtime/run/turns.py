"""Taking a turn in a conversation.

A turn's messages are copied from its journal into the conversation when the next turn begins. So it makes no
difference where the turn ran, or whether it was killed, parked or approved from another process in between.
"""

import asyncio
import contextlib
import dataclasses
import weakref
from collections.abc import AsyncIterator, Sequence
from typing import Any

from depone.core.attachments import with_labels
from depone.core.claims import Evidence
from depone.core.encoding import Json, as_text, digest, plain
from depone.core.messages import Message
from depone.core.records import Kind
from depone.core.status import Status
from depone.evidence.provenance import Provenance
from depone.runtime.definitions.options import Options
from depone.store.conversations import Conversation, OpenTurn
from depone.store.database import Script
from depone.store.journal import Index
from depone.store.store import RUNNING, RunInfo, Store, packing_records
from depone.store.transcript import NOT_RUN, messages_at

WAITING = "This call is waiting for a person, and has no result yet. Do not make it again."
CONTINUED = "(The work on an earlier message, which had been waiting, has now continued.)"

_POLL_SECONDS = 0.05
_queues: weakref.WeakValueDictionary[Any, asyncio.Lock] = weakref.WeakValueDictionary()


def in_order(options: Options) -> contextlib.AbstractAsyncContextManager[Any]:
    """Let this process's turns of one conversation run in the order in which they were asked for."""
    if options.conversation is None:
        return contextlib.nullcontext()
    return _queues.setdefault((asyncio.get_running_loop(), str(options.store), options.conversation), asyncio.Lock())


@contextlib.asynccontextmanager
async def next_turn(store: Store, run_id: str, options: Options, info: RunInfo | None) -> AsyncIterator[Options]:
    """Give the options with the run's place in its conversation. The caller must store the run before it leaves.

    This waits until no earlier turn is running. A turn that is waiting for a person does not hold up the next.
    """
    if info or (options.conversation is None and not options.history):
        yield options
        return
    # A `history` with no conversation is stored as a conversation of its own. No id from a user holds a line break.
    conversation = Conversation(store.database, options.conversation or f"\n{run_id}")
    async with store.exclusive(f"conversation {conversation.id}"):
        updates, position = await _updates(store, conversation, wait=True)

        def script() -> Script[None]:
            yield "DELETE FROM turns WHERE run_id = ?", [run_id]  # left by a start that was killed
            for turn, (place, messages, settled, ended) in updates.items():
                yield from conversation.put(
                    place, turn.run_id, messages, None if ended.is_final else ended.last_seq, settled
                )
            yield from conversation.put(position + 1, run_id, options.history, None) if options.history else ()
            yield from conversation.put(position + 2, run_id, (), seen=-1)

        await store.database.write(script())
        for *_, ended in updates.values():
            if ended.is_final:
                await store.database.write(packing_records(ended.run_id))
        yield dataclasses.replace(options, turn={"conversation": conversation.id, "position": position + 2})


async def messages_of(store: Store, id: str) -> list[Message]:
    """Return all of a conversation's messages, with those of turns that are not stored in it yet."""
    conversation = Conversation(store.database, id)
    updates, _ = await _updates(store, conversation, wait=False)
    recent = sorted(updates.values(), key=lambda update: update[0])
    stored = await conversation.messages(recent[0][0] if recent else None, whole=True)
    return [each for each in stored + [m for _, messages, *_ in recent for m in messages] if each.view is None]


async def _updates(
    store: Store, conversation: Conversation, *, wait: bool
) -> tuple[dict[OpenTurn, tuple[int, list[Message], int, RunInfo]], int]:
    """Return the position, messages, settled count and run of each entry to write, and the last position after them."""
    turns, last = await conversation.open_turns()
    updates, end = {}, last
    for turn in turns:
        while await store.state(info := await store.get(turn.run_id)) == RUNNING and wait:
            await asyncio.sleep(_POLL_SECONDS)
        if info.status == RUNNING:
            info = await store.get(turn.run_id)  # it may have ended between those two looks
        messages = await messages_of_turn(store, info)
        unsettled = (n for n, message in enumerate(messages) if message.content in (WAITING, NOT_RUN["value"]))
        settled = next(unsettled, len(messages))
        if turn.position == last:  # so it is the turn's own entry, and no later turn has read it
            updates[turn] = (last, messages, settled, info)
        elif settled > turn.settled or info.is_final:
            updates[turn] = (end := end + 1, _continuation(messages, turn.settled, end), settled, info)
    return updates, end


async def messages_of_turn(store: Store, info: RunInfo) -> list[Message]:
    """Return the messages of the agent that held the conversation or, for any other team, its task and its answer."""
    index, (task, attachments) = Index(await store.records(info.run_id)), with_labels(info.task)
    asked = Message("user", as_text(task), attachments=attachments)
    summary = (info.summary or {}) if info.status != RUNNING else {}
    output, is_completed = summary.get("output"), summary.get("status") == Status.COMPLETED
    for path in reversed([path for path in index.started.get("", ()) if index.get(path, Kind.AGENT)]):
        hashes = (index.get(path, Kind.AGENT) or {}).get("history", ())
        handed = [Message.from_plain(await store.content(info.run_id, hash)) for hash in hashes]
        messages = [*handed, *messages_at(index, path)]
        has_answered = (index.get(path, Kind.OUTCOME) or {}).get("output") == output
        if messages and messages[0].content == asked.content.strip("\n") and (has_answered or not is_completed):
            return [_for_later_turns(message, info.status == Status.WAITING) for message in messages]
    if output is None:
        return [asked]
    return [asked, Message("assistant", as_text(output), evidence=_cited(summary["claims"]))]


def _cited(claims: Sequence[Json]) -> tuple[Evidence, ...]:
    checked, provenance = [claim for claim in claims if claim.get("checks")], Provenance()
    provenance.admit(checked)
    return tuple(dict.fromkeys(provenance.evidence_in(plain(checked))))


def _for_later_turns(message: Message, is_waiting: bool) -> Message:
    """Signed reasoning is dropped, because it is valid only under the instructions and tools it was written with."""
    if is_waiting and message.role == "tool" and message.content == NOT_RUN["value"]:
        return dataclasses.replace(message, content=WAITING, is_error=False)
    return dataclasses.replace(message, private=None) if message.private else message


def _continuation(messages: Sequence[Message], settled: int, position: int) -> list[Message]:
    """Return what a turn did after later turns had begun, from the start of the step at which it had stopped."""
    if settled >= len(messages):
        return []
    start = next(n for n in range(settled, -1, -1) if messages[n].role != "tool")

    def renamed(id: str) -> str:  # providers refuse a call id that occurs twice
        return id and f"call_{digest([id, position], 16)}"

    return [Message("user", CONTINUED)] + [
        dataclasses.replace(
            message,
            calls=tuple(dataclasses.replace(call, id=renamed(call.id)) for call in message.calls),
            call_id=renamed(message.call_id),
        )
        for message in messages[start:]
        if message.view is None  # its view lacks the later turns
    ]
