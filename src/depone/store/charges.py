"""Charges in the journal: writing them and adding them up."""

import dataclasses
from collections.abc import Iterable

from depone.core.encoding import Json
from depone.core.records import Kind, Record
from depone.core.usage import Usage

_COUNTS = [field.name for field in dataclasses.fields(Usage) if field.type is int]


def charge(agent: str, usage: Usage) -> Json:
    """Return the part of a reply or error record that says who spent what."""
    spent = {name: count for name in _COUNTS if (count := getattr(usage, name))}
    if usage.cost is not None:
        spent["cost"] = usage.cost
    return {"agent": agent, "usage": spent}


def is_charge(record: Record) -> bool:
    return "usage" in record.body and record.kind in (Kind.REPLY, Kind.ERROR)


def total(charges: Iterable[Json]) -> Usage:
    by_agent: dict[str, list[Json]] = {}
    for body in charges:
        by_agent.setdefault(body["agent"], []).append(body["usage"])
    each = {agent: Usage(**_sum(spent)) for agent, spent in by_agent.items()}
    return Usage(**_sum([usage for spent in by_agent.values() for usage in spent]), by_agent=each)


def _sum(usages: list[Json]) -> Json:
    summed: Json = {}
    for usage in usages:
        for name, amount in usage.items():
            summed[name] = summed.get(name, 0) + amount
    if any("cost" not in usage and ("input_tokens" in usage or "output_tokens" in usage) for usage in usages):
        summed["cost"] = None
    return summed


def charge_in(record: Record) -> Usage | None:
    return total([record.body]) if is_charge(record) else None


def at_reservation(reserve: Json) -> Json:
    """Return the charge for a call whose reply never came, which is all that it could have cost."""
    usage = Usage(1, reserve["input"], reserve["output"], reserve.get("cost"), estimated_calls=1)
    return charge(reserve["agent"], usage)


def lost_calls(records: Iterable[Record]) -> dict[str, Json]:
    """Return, by path, an error record for each call that was in flight when its process died."""
    in_flight: dict[str, Json] = {}
    for record in records:
        if record.kind == Kind.RESERVE:
            in_flight[record.path] = record.body
        elif record.kind in (Kind.REPLY, Kind.ERROR):
            in_flight.pop(record.path, None)
    lost = {"error": "lost", "detail": "The process ended before the reply was recorded."}
    return {path: {**lost, **at_reservation(reserve)} for path, reserve in in_flight.items()}
