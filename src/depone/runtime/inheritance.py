"""What a run takes over from its past: a fork's reusable records, and writes that must not recur unasked."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from depone.core.encoding import Json
from depone.core.records import Kind, Record, lineage

if TYPE_CHECKING:
    from depone.runtime.execution import Execution
    from depone.runtime.node import Node

_PASSED_ON = (Kind.REPLY, Kind.RESULT, Kind.INTENT, Kind.RELEASE)


def bequest(records: Sequence[Record]) -> list[Record]:
    """The records that a fork starts with. Writes are passed on through any number of forks."""
    latest = {(record.path, record.kind): record for record in records if record.kind in _PASSED_ON}
    older = [record for record in records if record.kind == Kind.INHERITED and record.body["kind"] != Kind.RELEASE]
    own = sorted(latest.values(), key=lambda record: record.seq)
    return older + [Record(r.path, Kind.INHERITED, {"kind": r.kind, "body": r.body}, r.at) for r in own]


class Inheritance:
    def __init__(self, execution: Execution) -> None:
        self._journal = journal = execution.journal
        self._activity = execution.activity
        self._own_writes: dict[str, Json] = {}
        self._inherited_writes = journal.all_inherited(Kind.INTENT)
        releases = journal.all_inherited(Kind.RELEASE)
        self._order = [path for path, body in releases.items() if body["op"] in ("ask", "call", "sleep")]
        self._ranks = {path: rank for rank, path in enumerate(self._order)}

    def watch(self, records: Sequence[Record]) -> None:
        """Once failures were taken back out of order, the team may leave a branch that has already acted."""
        if self._journal.reordered:
            self._own_writes = {record.path: record.body for record in records if record.kind == Kind.INTENT}

    def earlier_write(self, node: Node, tool: str) -> str | None:
        """A warning, if this tool already acted on a path through the team that is no longer being taken."""
        if not self._own_writes and not self._inherited_writes:
            return None
        unasked = node.lineage()[-1].sequencer.unasked
        abandoned = {path: body for path, body in self._own_writes.items() if any(p in unasked for p in lineage(path))}
        earlier = {"the run that this one was forked from": self._inherited_writes, "this run": abandoned}
        for where, writes in earlier.items():
            if count := sum(intent["tool"] == tool for intent in writes.values()):
                return f"{tool} has already acted {'once' if count == 1 else f'{count} times'} in {where}."
        return None

    def value(self, path: str) -> Json | None:
        """The release of an effect that a fork need not repeat, such as a reading of the clock."""
        release = self._journal.inherited(path, Kind.RELEASE)
        return None if release is None or release.get("cancelled") else release

    async def turn(self, node: Node, path: str) -> None:
        """Let results reach a fork in their old order, or races would go another way and be paid for again."""
        for rank in range(self._ranks.get(path, 0) - 1, -1, -1):
            earlier = self._order[rank]
            if task := node.sequencer.running(earlier):
                with self._activity.blocked():
                    await asyncio.wait([task])
            if self._journal.get(earlier, Kind.RELEASE) is not None:
                return  # it has waited for those before it
