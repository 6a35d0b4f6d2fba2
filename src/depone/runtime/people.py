"""Questions for a person. The branch that asks is suspended; its siblings go on."""

import asyncio

from depone.core.encoding import Json, digest, plain
from depone.core.outcome import Pending
from depone.core.records import Kind, join
from depone.core.status import Reason
from depone.runtime.activity import Activity
from depone.store.journal import Journal


def question(
    path: str,
    kind: Reason,
    agent: str,
    text: str,
    tool: str | None = None,
    arguments: Json | None = None,
    attempt: int = 0,
) -> Pending:
    """Its id covers the arguments, so an answer holds for no others."""
    return Pending(digest([path, kind, tool, arguments, attempt], 12), kind, agent, text, tool, arguments)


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

    def answer_to(self, path: str, pending: Pending) -> Json | None:
        """Record the question, and its answer if there is one yet, as {"decision", "text"}."""
        journal, place = self._journal, join(path, f"?{pending.id}")
        if journal.get(place, Kind.PENDING) is None:
            journal.add(place, Kind.PENDING, plain(pending))
        if journal.get(place, Kind.ANSWER) is None and pending.id in self._answers:
            journal.add(place, Kind.ANSWER, self._answers[pending.id])
        return journal.get(place, Kind.ANSWER)

    async def ask(self, path: str, pending: Pending) -> Json:
        while (answer := self.answer_to(path, pending)) is None:
            self._waiting[pending.id] = (pending, answered := asyncio.Event())
            try:
                with self._activity.blocked():
                    await answered.wait()
            finally:
                del self._waiting[pending.id]
        return answer
