"""One budget across workers.

`balances` holds what has been spent under each path, and changes in the transaction that records the charge.
`holds` has a row for each model call in flight. A hold is removed only after its charge is stored.
"""

import asyncio
import functools
import secrets
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from depone.core.records import Record, is_within, lineage, parent_of
from depone.core.tasks import shielded
from depone.core.usage import Limit, Usage
from depone.distributed.jobs import as_owner, clear
from depone.runtime.agent.budget import Account, Ledger, Need, Reservation, grant, rooms
from depone.store.charges import charge_in
from depone.store.database import Database, Script, insert, write_with_retry
from depone.store.store import Owner

_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.4


class SharedLedger(Ledger):
    """Reserves in the store. What it reports as spent is what this process's records say."""

    def __init__(self, database: Database, owner: Owner, concurrency: int, on_release: Callable[[], None]) -> None:
        super().__init__(sys.maxsize)  # calls in flight are counted in the store, over all workers
        self.released: list[str] = []
        """Holds to remove in the next commit of the journal."""
        self.waiting = 0
        self.refused_since: float | None = None
        """Since when a reservation has been waiting for calls in flight, here or on other workers."""
        self._database = database
        self._owner = owner
        self._concurrency = concurrency
        self._on_release = on_release
        self._holds: dict[int, str] = {}

    async def reserve(self, limits: Sequence[Limit], need: Need) -> Reservation:
        self.waiting += 1
        try:
            async with self._queue:
                return await self._reserve_when_free(limits, need)
        finally:
            self.waiting -= 1

    def release(self, reservation: Reservation) -> None:
        self._release_hold(self._holds.pop(id(reservation)))

    async def _reserve_when_free(self, limits: Sequence[Limit], need: Need) -> Reservation:
        hold, pause = secrets.token_hex(8), _FIRST_PAUSE_SECONDS
        script = functools.partial(_reserve, self._owner, hold, limits, need, self._concurrency)
        try:
            while (reservation := await shielded(write_with_retry(self._database, script))) is None:
                self.refused_since = self.refused_since or time.monotonic()
                await asyncio.sleep(pause)
                pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
        except asyncio.CancelledError:
            self._release_hold(hold)  # it may have been granted at that moment
            raise
        finally:
            self.refused_since = None
        self._holds[id(reservation)] = hold
        return reservation

    def _release_hold(self, hold: str) -> None:
        self.released.append(hold)
        self._on_release()


def _reserve(
    owner: Owner, hold: str, limits: Sequence[Limit], need: Need, concurrency: int
) -> Script[Reservation | None]:
    yield from as_owner(owner)
    holds = yield "SELECT path, tokens, cost FROM holds WHERE run_id = ?", [owner.run_id]
    if len(holds) >= concurrency:
        return None
    accounts = {limit.path: Account() for limit in limits}
    sql = (
        f"SELECT path, tokens, cost, calls FROM balances WHERE run_id = ? AND path IN ({','.join('?' * len(accounts))})"
    )
    for path, tokens, cost, calls in (yield sql, [owner.run_id, *accounts]):
        accounts[path].spent.update(tokens=tokens, cost=cost, calls=calls)
    for path, account in accounts.items():
        within = [(tokens, cost) for under, tokens, cost in holds if is_within(under, path)]
        account.held.update(tokens=sum(t for t, _ in within), cost=sum(c for _, c in within), calls=len(within))
    if granted := grant(limits, list(rooms(limits, [accounts[limit.path] for limit in limits])), need):
        row = [owner.run_id, hold, owner.path, owner.epoch, max(accounts, key=len), granted.tokens, granted.cost]
        yield from insert("holds", [row])
    return granted


def charge(run_id: str, records: Iterable[Record], released: Sequence[str] = ()) -> Script[None]:
    """Add what these records charge to the balances, and remove these holds."""
    spent: defaultdict[str, Usage] = defaultdict(Usage)
    costs: defaultdict[str, float] = defaultdict(float)  # a sum of Usage has no cost if any part has none
    for record in records:
        if usage := charge_in(record):
            for path in lineage(parent_of(record.path)):
                spent[path] += usage
                costs[path] += usage.cost or 0.0
    yield from insert(
        "balances",
        [(run_id, path, usage.tokens, costs[path], usage.calls) for path, usage in spent.items()],
        "ON CONFLICT (run_id, path) DO UPDATE SET tokens = balances.tokens + excluded.tokens, "
        "cost = balances.cost + excluded.cost, calls = balances.calls + excluded.calls",
    )
    for hold in released:
        yield "DELETE FROM holds WHERE run_id = ? AND id = ?", [run_id, hold]


def reopen(driver: Owner, records: Iterable[Record]) -> Script[None]:
    """Start a session with no job or hold. Balances are rebuilt, since a local session may have spent more."""
    yield from as_owner(driver)
    yield from clear(driver.run_id)
    yield "DELETE FROM balances WHERE run_id = ?", [driver.run_id]
    yield from charge(driver.run_id, records)


def drop_stale_holds(owner: Owner) -> Script[None]:
    """Remove the holds of this path's earlier owners and, for the driver, of closed jobs. Charge their calls first."""
    yield from as_owner(owner)
    run_id = owner.run_id
    yield "DELETE FROM holds WHERE run_id = ? AND owner = ? AND epoch < ?", [run_id, owner.path, owner.epoch]
    if not owner.path:
        yield (
            "DELETE FROM holds WHERE run_id = ? AND owner NOT IN (SELECT path FROM owners WHERE run_id = ?)",
            [run_id] * 2,
        )
