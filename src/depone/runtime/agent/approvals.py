"""Questions for a person. The branch that asks waits, while its siblings continue."""

import asyncio
from dataclasses import dataclass
from typing import Any

from depone.core.encoding import Json, digest, plain
from depone.core.errors import AlreadyDecidedError
from depone.core.outcome import Outcome, Pending
from depone.core.records import Kind, is_within, join
from depone.core.status import Reason
from depone.core.tasks import shielded
from depone.runtime.replay.supervisor import Supervisor
from depone.store.journal import Journal
from depone.store.store import Store

EXPIRED = {"decision": "reject", "text": "", "expired": True}
"""The decision that stands for a request that nobody decided in time."""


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


def unknown_effect(path: str, intent: Json) -> Pending:
    """Return the question about a write that began and left no result. Only a person can say what became of it."""
    text = f"{intent['tool']} started, but its result was never recorded. Did it take effect?"
    return question(
        path, Reason.UNKNOWN_EFFECT, intent["agent"], text, intent["tool"], intent["arguments"], intent["attempt"]
    )


def confirmed_result(answer: Json) -> Json:
    """Return the result that a person's `done` or `failed` stands for."""
    if answer["decision"] == "done":
        return {"value": answer["text"] or "Done. A person confirmed that it took effect."}
    return {"value": f"A person confirmed that it did not take effect. {answer['text']}".strip(), "error": "failed"}


def already_decided(id: str) -> AlreadyDecidedError:
    return AlreadyDecidedError(f"Someone else has just decided {id}. Their decision stands.")


def has_expired(id: str) -> AlreadyDecidedError:
    return AlreadyDecidedError(f"The request {id} has expired, which counts as a rejection. A resume tells the agent.")


@dataclass(slots=True)
class Offer:
    """A person's decision that is not stored yet. A resume stores it only on reaching the question that it answers, so
    code that diverges, or lacks its model, does not use the decision up.
    """

    store: Store
    run_id: str
    item: Pending
    answer: Json
    won: bool | None = None
    """None until it is stored. False if another decision was stored first."""

    async def try_to_record(self) -> None:
        if self.won is None:
            self.won = not self.item.is_expired and await self.store.signal(self.run_id, self.item.id, self.answer)

    async def record(self) -> None:
        await self.try_to_record()
        if not self.won:
            raise (has_expired if self.item.is_expired else already_decided)(self.item.id)

    def declined(self, problem: str) -> Outcome[Any]:
        detail = f"{problem} The decision was not recorded, and the run still waits for it."
        return Outcome.ended(Reason.DIVERGED, detail, run_id=self.run_id, pending=[self.item])


class Approvals:
    def __init__(self, journal: Journal, supervisor: Supervisor, offer: Offer | None) -> None:
        self._offer = offer
        self._journal = journal
        self._supervisor = supervisor
        self._answers: dict[str, Json] = {}
        self._waiting: dict[str, tuple[Pending, asyncio.Event]] = {}

    @property
    def pending(self) -> list[Pending]:
        return [pending for pending, answered in self._waiting.values() if not answered.is_set()]

    def add_decisions(self, answers: dict[str, Json]) -> None:
        """Take in the answers that were left in the store, by pending id."""
        self._answers.update(answers)
        for id in self._waiting.keys() & answers.keys():
            self._waiting[id][1].set()

    async def expire_overdue(self, store: Store, run_id: str) -> None:
        """Reject each request whose time is up. The store keeps the first decision, so one made in time stands."""
        for pending in self.pending:
            if pending.is_expired:
                await store.signal(run_id, pending.id, EXPIRED)

    def answer_to(self, path: str, pending: Pending) -> Json | None:
        """Record the question, and its answer if there is one yet, with its `decision` and `text`."""
        journal, place = self._journal, join(path, f"?{pending.id}")
        if journal.get(place, Kind.PENDING) is None:
            journal.add(place, Kind.PENDING, plain(pending))
        if journal.get(place, Kind.ANSWER) is None and pending.id in self._answers:
            journal.add(place, Kind.ANSWER, self._answers[pending.id])
        return journal.get(place, Kind.ANSWER)

    def is_rejected(self, path: str, pending: Pending) -> bool:
        offered = self._offer.answer if self._offer and self._offer.item.id == pending.id else None
        answer = self.answer_to(path, pending) or (EXPIRED if pending.is_expired else offered)
        return answer is not None and answer["decision"] == "reject"

    async def ask(self, path: str, pending: Pending) -> Json:
        if (offer := self._offer) and offer.item.id == pending.id:
            await shielded(offer.try_to_record())
            self.add_decisions(await offer.store.signals(offer.run_id))
        while (answer := self.answer_to(path, pending)) is None:
            self._waiting[pending.id] = (pending, answered := asyncio.Event())
            try:
                with self._supervisor.blocked():
                    await answered.wait()
            finally:
                del self._waiting[pending.id]
        return answer

    async def wait_for_abandoned_writes(self, under: str) -> None:
        """Wait for a decision on each write under this path whose caller is gone, and so cannot retry it."""
        for path, pending in self._abandoned_writes(under).items():
            self._journal.add(path, Kind.RESULT, confirmed_result(await self.ask(path, pending)))

    def undecided_writes(self) -> list[Pending]:
        """Do the same for the whole run without waiting, and return the questions that are still open."""
        for path, pending in self._abandoned_writes("").items():
            if answer := self.answer_to(path, pending):
                self._journal.add(path, Kind.RESULT, confirmed_result(answer))
        return list(self._abandoned_writes("").values())

    def _abandoned_writes(self, under: str) -> dict[str, Pending]:
        intents = self._journal.open_intents().items()
        return {path: unknown_effect(path, intent) for path, intent in intents if is_within(path, under)}
