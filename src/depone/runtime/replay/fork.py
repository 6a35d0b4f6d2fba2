"""What a fork takes over from its parent, and what it changes. For any other run, both are empty."""

import asyncio
from collections.abc import Sequence

from depone.core.encoding import Json
from depone.core.records import FATAL, Kind, Record
from depone.runtime.replay.sequencer import Sequencer
from depone.store.journal import Journal

_PASSED_ON = (Kind.REPLY, Kind.RESULT, Kind.INTENT, Kind.ATTEMPT, Kind.RELEASE, Kind.NOTE)


def reusable_records(records: Sequence[Record]) -> list[Record]:
    """Return the records that a fork starts with. Side effects are passed on through any number of forks."""
    latest = {(record.path, record.kind): record for record in records if record.kind in _PASSED_ON}
    older = [record for record in records if record.kind == Kind.INHERITED and record.body["kind"] != Kind.RELEASE]
    own = sorted(latest.values(), key=lambda record: record.seq)
    return older + [Record(r.path, Kind.INHERITED, {"kind": r.kind, "body": r.body}, r.at) for r in own]


class Fork:
    def __init__(self, journal: Journal, changes: Json) -> None:
        self.instructions: dict[str, str] = changes.get("instructions", {})
        """New instructions, by agent name."""
        self.board: Json = changes.get("board", {})
        """Values that replace the first version of a blackboard entry."""
        self._journal = journal
        releases = journal.all_inherited(Kind.RELEASE)
        self._order = [path for path, body in releases.items() if body["op"] in ("ask", "call", "sleep")]
        self._ranks = {path: rank for rank, path in enumerate(self._order)}

    def reuse_reply(self, path: str, input: str) -> Json | None:
        """Record and return the parent's reply at this path, free of charge, if its request had the same hash."""
        reply = self._journal.inherited(path, Kind.REPLY)
        if reply is None or reply["input"] != input:
            return None
        unpaid = {name: value for name, value in reply.items() if name != "usage"}
        return self._journal.add(path, Kind.REPLY, {**unpaid, "reused": True})

    def reuse_result(self, path: str) -> Json | None:
        """Record and return the parent's result for a tool call that the fork has reached unchanged."""
        result = self._journal.inherited(path, Kind.RESULT)
        if result is None or result.get("error") == FATAL:  # a fork is how a run goes on after such an error
            return None
        # A tool that delegates is entered again, because the change may lie in an agent below it.
        if result.get("nested") and not self._journal.inherited(path, Kind.INTENT):
            return None
        return self._journal.add(path, Kind.RESULT, {**result, "reused": True})

    def note(self, path: str) -> Json | None:
        """Return what the parent's agent was told after the step at this path."""
        return self._journal.inherited(path, Kind.NOTE)

    def release(self, path: str) -> Json | None:
        """Return the parent's record of an effect that need not be repeated, such as a reading of the clock."""
        release = self._journal.inherited(path, Kind.RELEASE)
        return None if release is None or release.get("cancelled") else release

    async def wait_for_turn(self, sequencer: Sequencer, path: str) -> None:
        """Let results reach a fork in their old order, or races would go another way and be paid for again."""
        for rank in range(self._ranks.get(path, 0) - 1, -1, -1):
            earlier = self._order[rank]
            if task := sequencer.running(earlier):
                with sequencer.supervisor.blocked():
                    await asyncio.wait([task])
            if self._journal.get(earlier, Kind.RELEASE) is not None:
                return  # it has already waited for those before it
