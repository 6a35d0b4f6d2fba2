"""What the journal says was spent."""

from collections.abc import Iterable

from depone.core.encoding import Json, compact, plain
from depone.core.records import Kind, Record
from depone.core.usage import Usage


def charge(agent: str, usage: Usage) -> Json:
    """The part of a reply's or an error's record that says who spent what."""
    spent = compact(**plain(usage))
    return {"agent": agent, "usage": spent if usage.cost is None else {**spent, "cost": usage.cost}}


def charge_in(record: Record) -> Usage | None:
    if record.kind not in (Kind.REPLY, Kind.ERROR) or "usage" not in record.body:
        return None
    spent = record.body["usage"]
    return Usage(**spent, by_agent={record.body["agent"]: Usage(**spent)})


def at_reservation(reserve: Json) -> Json:
    """The charge for a call whose reply never came: all that it might have cost."""
    usage = Usage(1, reserve["input"], reserve["output"], reserve.get("cost"), estimated_calls=1)
    return charge(reserve["agent"], usage)


def lost_calls(records: Iterable[Record]) -> dict[str, Json]:
    """By path, the error record for each call that was in flight when its process died."""
    unsettled: dict[str, Json] = {}
    for record in records:
        if record.kind == Kind.RESERVE:
            unsettled[record.path] = record.body
        elif record.kind in (Kind.REPLY, Kind.ERROR):
            unsettled.pop(record.path, None)
    lost = {"error": "lost", "detail": "The process ended before the reply was recorded."}
    return {path: {**lost, **at_reservation(reserve)} for path, reserve in unsettled.items()}
