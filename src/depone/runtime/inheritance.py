"""What a fork takes over from its parent: the records that it can reuse."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from depone.core.encoding import Json
from depone.core.records import Kind, Record

if TYPE_CHECKING:
    from depone.runtime.execution import Execution
    from depone.runtime.node import Node

_PASSED_ON = (Kind.REPLY, Kind.RESULT, Kind.INTENT, Kind.ATTEMPT, Kind.RELEASE)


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
        releases = journal.all_inherited(Kind.RELEASE)
        self._order = [path for path, body in releases.items() if body["op"] in ("ask", "call", "sleep")]
        self._ranks = {path: rank for rank, path in enumerate(self._order)}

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
