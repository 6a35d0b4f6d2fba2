"""Nested budgets. No model call starts unless its estimate fits in every budget around it."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from depone.core.encoding import Json
from depone.core.errors import Ending
from depone.core.records import Kind, Record, lineage, parent_of
from depone.core.status import SET_IN_TEAM, Reason
from depone.core.usage import Limit, Usage
from depone.store.charges import is_charge, total

OUTPUT_FLOOR = 128
"""With room for fewer output tokens than this, a call is not worth making."""

_REASONS = {
    "tokens": Reason.TOKEN_BUDGET,
    "cost": Reason.COST_BUDGET,
    "calls": Reason.CALL_BUDGET,
    "agents": Reason.AGENT_LIMIT,
}


class Need(NamedTuple):
    input_tokens: int
    max_tokens: int
    input_cost: float = 0.0
    output_price: float = 0.0


class Reservation(NamedTuple):
    limits: Sequence[Limit]
    max_tokens: int
    tokens: int
    cost: float


class Room(NamedTuple):
    """What one budget has left in one unit, before and apart from reservations in flight."""

    unit: str
    left: float
    held: float
    cap: float
    path: str


@dataclass(slots=True)
class Account:
    charges: list[Json] = field(default_factory=list)
    spent: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_REASONS, 0))
    held: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_REASONS, 0))


class Ledger:
    """Spending is read off the journal's records, so a resumed run starts from what it had spent."""

    def __init__(self, concurrency: int) -> None:
        self.slots = asyncio.Semaphore(concurrency)
        """Only model calls hold slots and reservations. A lead that held one while its workers ran could deadlock."""
        self.ends_at = math.inf
        """When the run's seconds are used up, on the event loop's clock."""
        self._accounts: defaultdict[str, Account] = defaultdict(Account)
        self._started: set[str] = set()
        self._queue = asyncio.Lock()
        self._released = asyncio.Event()

    def count(self, record: Record) -> None:
        if is_charge(record):
            usage = record.body["usage"]
            for path in lineage(parent_of(record.path)):
                account = self._accounts[path]
                account.charges.append(record.body)
                account.spent["tokens"] += usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
                account.spent["cost"] += usage.get("cost", 0)
                account.spent["calls"] += usage.get("calls", 0)
        elif record.kind == Kind.AGENT and record.path not in self._started:
            self._started.add(record.path)
            for path in lineage(parent_of(record.path)):
                self._accounts[path].spent["agents"] += 1

    def usage(self, path: str) -> Usage:
        return total(self._accounts[path].charges)

    def remaining(self, limits: Sequence[Limit]) -> dict[str, float]:
        left: dict[str, float] = {}
        for room in self._rooms(limits):
            left[room.unit] = max(0, min(left.get(room.unit, math.inf), room.left))
        return left

    def admit(self, limits: Sequence[Limit], path: str) -> None:
        """Let an agent start. The caller must record the start before it next awaits."""
        for room in self._rooms([limit for limit in limits if limit.path != path]):
            if room.unit == "agents" and room.left < 1 and path not in self._started:
                raise exhausted(room)

    async def reserve(self, limits: Sequence[Limit], need: Need) -> Reservation:
        """Raises Ending if the call cannot fit. Waits its turn if only calls in flight are in the way."""
        async with self._queue:
            while (reservation := grant(limits, list(self._rooms(limits)), need)) is None:
                self._released.clear()
                await self._released.wait()
        self._hold(reservation, 1)
        return reservation

    def release(self, reservation: Reservation) -> None:
        """Call this once the charge is recorded."""
        self._hold(reservation, -1)
        self._released.set()

    def _hold(self, reservation: Reservation, sign: int) -> None:
        for path in {limit.path for limit in reservation.limits}:
            held = self._accounts[path].held
            held["calls"] += sign
            held["tokens"] += sign * reservation.tokens
            # With nothing in flight the sum is exactly zero, whatever rounding left behind.
            held["cost"] = held["cost"] + sign * reservation.cost if held["calls"] else 0

    def _rooms(self, limits: Sequence[Limit]) -> Iterator[Room]:
        return rooms(limits, [self._accounts[limit.path] for limit in limits])


def rooms(limits: Sequence[Limit], accounts: Sequence[Account]) -> Iterator[Room]:
    """Every constraint on a call under these limits, which run from the outermost in."""
    for depth, (limit, account) in enumerate(zip(limits, accounts, strict=True)):
        for unit, cap in limit.caps.items():
            left = cap - account.spent[unit]
            yield Room(unit, left, account.held[unit], cap, limit.path)
            for inner, own in zip(limits[depth + 1 :], accounts[depth + 1 :], strict=True):
                if inner.share < 1:
                    allowed = inner.share * (left + own.spent[unit]) - own.spent[unit]
                    # Of starts, one is enough to hold back: the lead's.
                    yield Room(unit, left - 1 if unit == "agents" else allowed, own.held[unit], cap, limit.path)


def grant(limits: Sequence[Limit], constraints: Sequence[Room], need: Need) -> Reservation | None:
    """The reservation, with its output cap shrunk to what remains, or None if it must wait."""
    cap: float = need.max_tokens
    for room in constraints:
        if room.unit == "tokens":
            cap = min(cap, room.left - need.input_tokens)
        elif room.unit == "cost" and need.output_price:
            cap = min(cap, (room.left - need.input_cost) / need.output_price)
        elif room.left < {"calls": 1, "cost": need.input_cost}.get(room.unit, -math.inf):
            cap = -1
        if cap < min(OUTPUT_FLOOR, need.max_tokens):
            raise exhausted(room)
    max_tokens = int(cap)
    tokens, cost = need.input_tokens + max_tokens, need.input_cost + max_tokens * need.output_price
    wanted = {"tokens": tokens, "cost": cost, "calls": 1, "agents": 0}
    if any(room.held and room.held + wanted[room.unit] > room.left for room in constraints):
        return None
    return Reservation(limits, max_tokens, tokens, cost)


def exhausted(room: Room) -> Ending:
    owner = f'"{room.path.rpartition("/")[2].rpartition("-")[0]}"' if room.path else "the run"
    amount = f"${room.cap:g}" if room.unit == "cost" else f"{room.cap:,.0f} {room.unit}"
    what = "agent" if room.unit == "agents" else "model call"
    detail = f"The budget of {owner}, {amount}, has no room for another {what}."
    return Ending(_REASONS[room.unit], f"{detail} {SET_IN_TEAM}" if room.path else detail)
