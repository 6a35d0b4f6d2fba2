"""Following a run's events, whichever process it is in."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Iterator
from typing import cast

from depone.control.listing import with_state
from depone.core.events import Event, EventKind
from depone.core.outcome import Outcome
from depone.core.records import Kind, Record, parent_of
from depone.core.status import Reason
from depone.runtime.run import feeds, runner
from depone.store.store import INTERRUPTED, RUNNING, Store
from depone.store.trace import Trace

_POLL_SECONDS = 0.1
_COMMIT_SECONDS = 0.01


class ReplyText:
    """Adds a `text` event for each reply whose pieces were not streamed here, so that each text comes exactly once."""

    def __init__(self) -> None:
        self._streamed: set[str] = set()
        self._added: set[str] = set()
        self._held: dict[str, Event | None] = {}
        """The latest text of each agent that holds its text back until its answer has passed the checks."""

    def catch_up(self, starts: Iterable[Record]) -> None:
        """Take note of the `agent` records from before the first event."""
        self._held = {record.path: None for record in starts if record.body.get("hold_text")} | self._held

    def from_record(self, run_id: str, record: Record) -> Iterator[Event]:
        return self.around(Event(cast("EventKind", record.kind), run_id, record.path, record.body))

    def around(self, event: Event) -> Iterator[Event]:
        path, data, agent = event.path, event.data, parent_of(event.path)
        text = None
        if event.kind == "text":
            if path in self._added:
                return
            self._streamed.add(path)
        elif event.kind == "agent" and data.get("hold_text"):
            self._held.setdefault(path, None)
        elif event.kind == "error":
            self._streamed.discard(path)
        elif event.kind == "reply" and path.rpartition("/")[2].isdecimal():  # a step, and not a summary
            content = data["message"].get("content", "")
            text = Event("text", event.run_id, path, {"agent": data.get("agent", "")}, content)
            if agent in self._held:
                self._held[agent], text = text, None
        elif event.kind == "outcome" and "output" in data:
            text = self._held.pop(path, None)
        if text and text.text and text.path not in self._streamed:
            self._added.add(text.path)
            yield text
        yield event


async def follow(store: Store, run_id: str) -> AsyncGenerator[Event, None]:
    """Yield the run's events from its start, and then as they happen, until it ends or parks."""
    texts, seq = ReplyText(), 0
    await asyncio.sleep(0)  # so that a task which the caller has just created can announce its run
    while True:
        is_starting = feeds.is_starting(run_id)
        with feeds.following(store.database.location, run_id) as follower:
            if follower:
                while seq < follower.seq:  # the latest records may still be on their way to the store
                    has_ended = follower.has_ended
                    for record in (await store.records(run_id, after=seq))[: follower.seq - seq]:
                        seq = record.seq
                        for event in texts.from_record(run_id, record):
                            yield event
                    if has_ended:
                        break
                    await asyncio.sleep(_COMMIT_SECONDS)
                while live := await follower.events.get():
                    seq += isinstance(live.kind, Kind)
                    for event in texts.around(live):
                        yield event
                    if live.kind == "done":
                        return
        if is_starting:
            await asyncio.sleep(_COMMIT_SECONDS)
            continue
        info, state = await with_state(store, await store.get(run_id))
        for record in await store.records(run_id, after=seq):
            if state != RUNNING and record.seq > info.last_seq:
                break  # it has been resumed since
            seq = record.seq
            for event in texts.from_record(run_id, record):
                yield event
        if state == INTERRUPTED:
            detail, usage = "The run's process has gone. Resume it.", (await Trace.load(store, run_id)).root.usage
            yield Event("done", run_id, outcome=Outcome.ended(Reason.CANCELLED, detail, run_id=run_id, usage=usage))
            return
        if state != RUNNING:
            yield Event("done", run_id, outcome=await runner.recall(store, info))
            return
        await asyncio.sleep(_POLL_SECONDS)
