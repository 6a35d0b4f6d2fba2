"""Side effects belong to the family of a run and its forks. Whoever is about to repeat one is told of it."""

import contextlib
import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from depone.core.encoding import Json, digest
from depone.core.records import Kind, Record, lineage
from depone.core.status import Reason
from depone.store.store import Store


@dataclass(frozen=True, slots=True)
class SideEffect:
    """A call of a `write` or `idempotent` tool that was started."""

    where: str
    """The run that made it, as a warning names it."""
    path: str
    tool: str
    arguments: Json
    key: str | None
    """The idempotency key, if the tool was `idempotent`."""
    is_inherited: bool = False


class Family:
    def __init__(self, store: Store, run_id: str, fork: Json, records: Sequence[Record]) -> None:
        self.origin: str = fork.get("origin", run_id)
        """The run that all the others descend from."""
        self._store = store
        self._run_id = run_id
        # A run cannot be forked while it is running, so one that starts with no relatives never gains any.
        self._may_have_relatives = bool(records)
        self._own = [record for record in records if record.kind in (Kind.INTENT, Kind.ATTEMPT)]
        inherited = [Record(r.path, r.body["kind"], r.body["body"], r.at) for r in records if r.kind == Kind.INHERITED]
        self._inherited_at = {(record.path, record.at) for record in inherited}
        where = "the run that this one was forked from"
        self._inherited = list(_side_effects([*_unrecorded_attempts(inherited, self.origin), *inherited], where, True))

    async def relatives(self) -> list[str]:
        """Return the ids of the family's other runs."""
        members = await self._store.family(self.origin) if self._may_have_relatives else []
        others = [run_id for run_id in members if run_id != self._run_id]
        self._may_have_relatives = bool(others)
        return others

    async def side_effects(self, tool: str) -> list[SideEffect]:
        """Return what this tool has done in the family's other runs."""
        found = list(self._inherited)
        for run_id in await self.relatives():
            records = await self._store.records(run_id, kinds=(Kind.INTENT, Kind.ATTEMPT))
            new = [record for record in records if (record.path, record.at) not in self._inherited_at]
            found += _side_effects(new, f'the related run "{run_id}"')
        return [effect for effect in found if effect.tool == tool]

    async def withholds_approval(self, tool: str, arguments: Json) -> bool:
        """Return whether this is a fork, and a relative put this very call to a person who has not approved it."""
        for run_id in await self.relatives() if self.origin != self._run_id else ():
            records = await self._store.records(run_id, kinds=(Kind.PENDING, Kind.ANSWER))
            as_asked = (record for record in records if record.kind == Kind.ANSWER and "arguments" not in record.body)
            approved = {record.path for record in as_asked if record.body["decision"] == "approve"}
            asked = (record.body for record in records if record.path not in approved)
            call = {"kind": Reason.APPROVAL, "tool": tool, "arguments": arguments}
            if any(call.items() <= body.items() for body in asked):
                return True
        return False

    def abandoned(self, tool: str, unasked: Collection[str]) -> list[SideEffect]:
        """Return what this tool did in this run, in steps that the team code no longer asks for."""
        records = [record for record in self._own if any(path in unasked for path in lineage(record.path))]
        return [effect for effect in _side_effects(records, "this run") if effect.tool == tool]

    def exclusive(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Keep relatives out while a call is checked against their side effects and then recorded."""
        return self._store.exclusive(f"family {self.origin}") if self._may_have_relatives else contextlib.nullcontext()


def warning(earlier: Sequence[SideEffect], arguments: Json | None) -> str:
    """Return a sentence for the person who decides whether a tool runs again."""
    counts = Counter(effect.where for effect in earlier)
    places = " and ".join(f"{'once' if n == 1 else f'{n} times'} in {where}" for where, n in counts.items())
    is_same = any(effect.arguments == arguments for effect in earlier)
    return f"{earlier[0].tool} has already acted {places}{', with these same arguments' if is_same else ''}."


def _side_effects(records: Iterable[Record], where: str, is_inherited: bool = False) -> Iterator[SideEffect]:
    latest = {record.path: record.body for record in records if record.kind in (Kind.INTENT, Kind.ATTEMPT)}
    for path, body in latest.items():
        if not body.get("nested"):  # a tool that asks agents acts only through their calls, which count by themselves
            yield SideEffect(where, path, body["tool"], body["arguments"], body.get("key"), is_inherited)


def _unrecorded_attempts(records: Sequence[Record], origin: str) -> Iterator[Record]:
    """Format 1 recorded no `attempt`. Any call that ran in such a run is taken for one, with the key that it had."""
    results = {record.path: record.body for record in records if record.kind == Kind.RESULT}
    for reply in (record for record in records if record.kind == Kind.REPLY):
        for index, call in enumerate(reply.body["message"].get("calls", ())):
            result = results.get(path := f"{reply.path}.{index}", {})
            if "ms" in result and "error" not in result and not result.get("reused"):
                arguments = json.loads(call["arguments"].strip() or "{}") or {}
                body = {"tool": call["name"], "arguments": arguments, "key": digest([origin, path, arguments])}
                yield Record(path, Kind.ATTEMPT, {**body, "nested": result.get("nested")}, reply.at)
