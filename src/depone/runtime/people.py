"""Questions for a person. The branch that asks is suspended; its siblings go on."""

import asyncio

from depone.core.encoding import Json, digest, plain
from depone.core.outcome import Pending
from depone.core.records import Kind, join
from depone.core.status import Reason
from depone.runtime.activity import Activity
from depone.store.journal import Journal


class People:
    def __init__(self, journal: Journal, activity: Activity) -> None:
        self._journal = journal
        self._activity = activity
        self._answers: dict[str, Json] = {}
        self._waiting: dict[str, tuple[Pending, asyncio.Event]] = {}

    @property
    def pending(self) -> list[Pending]:
        return [pending for pending, answered in self._waiting.values() if not answered.is_set()]

    def hear(self, answers: dict[str, Json]) -> None:
        """Take in the answers that were left in the store, by pending id."""
        self._answers.update(answers)
        for id in self._waiting.keys() & answers.keys():
            self._waiting[id][1].set()

    async def ask(
        self,
        path: str,
        kind: Reason,
        agent: str,
        question: str,
        tool: str | None = None,
        arguments: Json | None = None,
        attempt: int = 0,
    ) -> Json:
        """The answer, as {"decision", "text"}. Its id covers the arguments, so it holds for no others."""
        id = digest([path, kind, tool, arguments, attempt], 12)
        place = join(path, f"?{id}")
        if (answer := self._journal.get(place, Kind.ANSWER)) is not None:
            return answer
        pending = Pending(id, kind, agent, question, tool, arguments)
        if self._journal.get(place, Kind.PENDING) is None:
            self._journal.add(place, Kind.PENDING, plain(pending))
        if id not in self._answers:
            self._waiting[id] = (pending, answered := asyncio.Event())
            try:
                with self._activity.blocked():
                    await answered.wait()
            finally:
                del self._waiting[id]
        return self._journal.add(place, Kind.ANSWER, self._answers[id])
