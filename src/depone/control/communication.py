"""What a run wrote and sent: on its own blackboard and log, and on those that runs share.

The run's own come from the store. The shared ones hold every run's data, so the run's part is read from its records.
"""

from collections.abc import Iterator

from depone.core.encoding import Json, plain
from depone.core.records import Kind
from depone.store.database import query
from depone.store.schema import run_space, shared_space
from depone.store.store import Store
from depone.store.trace import Trace


async def board_writes(store: Store, trace: Trace) -> list[Json]:
    """Return every version that the run wrote. One on a shared board has that board's name as `shared`.

    The name is empty for runs of earlier versions, which did not record it.
    """
    own = plain(await store.board(run_space(trace.run_id)).history())
    shared = [{"shared": "", **entry} for entry in _results(trace, "board.write") if entry not in own]
    return [*own, *sorted(shared, key=lambda entry: (entry["shared"], entry["key"], entry["version"]))]


async def envelopes(store: Store, trace: Trace) -> list[Json]:
    """Return the run's messages and events in order, with the events of other runs that it received or that led to one.

    One on a shared log has `shared`, as in `board_writes`. One that another run published has `from_other_run`.
    """
    found = {each.id: each.to_json() for each in await store.events(run_space(trace.run_id)).history()}
    for sent in _results(trace, "events.send"):
        found.setdefault(sent["id"], {"shared": "", **sent})
    for held in _results(trace, "events.receive"):
        found.setdefault(held["envelope"]["id"], _foreign(held["envelope"], held.get("shared", "")))
    await _add_causes(store, found)
    return sorted(found.values(), key=lambda envelope: envelope["timestamp"])


async def _add_causes(store: Store, found: dict[str, Json]) -> None:
    """Follow each chain back through the shared logs, reading only as many of them as that takes."""
    if not (missing := {each["causation_id"] for each in found.values()} - {None, *found}):
        return
    spaces = await store.database.read(query("SELECT DISTINCT space FROM events WHERE space LIKE ?", shared_space("%")))
    names = [each["shared"] for each in found.values() if each.get("shared")]
    known: dict[str, Json] = {}
    for name in dict.fromkeys([*names, *(space.removeprefix(shared_space("")) for (space,) in spaces)]):
        known |= {each.id: _foreign(each.to_json(), name) for each in await store.events(shared_space(name)).history()}
        while reached := missing & known.keys():
            found |= {id: known[id] for id in reached}
            missing = {*missing, *(known[id]["causation_id"] for id in reached)} - {None, *found}
        if not missing:
            return


def _foreign(envelope: Json, log: str) -> Json:
    return {**envelope, "shared": log, "from_other_run": True}


def _results(trace: Trace, op: str) -> Iterator[Json]:
    return (body["value"] for body in trace.index.all(Kind.RELEASE).values() if body["op"] == op and body.get("value"))
