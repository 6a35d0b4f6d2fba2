"""Queries over the runs of a batch."""

from collections.abc import Sequence

from depone.core.records import Kind, Record
from depone.core.usage import Usage
from depone.store.charges import charge_in, lost_calls
from depone.store.database import Row, query
from depone.store.store import RUNNING, RunInfo, Store, read_summary

_PAGE = 500


async def spent_by_run(store: Store, info: RunInfo | None) -> Usage:
    if info is None:
        return Usage()
    if info.status == RUNNING or not info.summary:
        return await _from_records(store, info.run_id)
    return Usage.from_plain(info.summary["usage"])


async def spent_by_batch(store: Store, batch: str) -> Usage:
    """Read a page at a time, so that a batch of any size fits in memory."""
    sql = "SELECT run_id, status, summary FROM runs WHERE batch = ? AND run_id > ? ORDER BY run_id LIMIT ?"
    spent, last = Usage(), ""
    while page := await store.database.read(query(sql, batch, last, _PAGE)):
        for run_id, status, summary in page:
            has_summary = status != RUNNING and summary
            spent += (
                Usage.from_plain(read_summary(summary)["usage"]) if has_summary else await _from_records(store, run_id)
            )
        last = page[-1][0]
    return spent


async def latest_run_of(store: Store, batch: str) -> RunInfo | None:
    return next(iter(await store.runs(batch=batch, limit=1)), None)


async def has_acted(store: Store, batch: str) -> bool:
    """Return whether any of its runs began a side effect, or is waiting for approval to."""
    sql = (
        "SELECT 1 FROM runs WHERE batch = ? AND (reason = 'approval' OR EXISTS "
        "(SELECT 1 FROM records WHERE records.run_id = runs.run_id AND kind IN (?, ?))) LIMIT 1"
    )
    return bool(await store.database.read(query(sql, batch, str(Kind.INTENT), str(Kind.ATTEMPT))))


async def runs_of_unnamed_batches(store: Store, team: str) -> Sequence[Row]:
    """Return the batch and id of each, newest first."""
    sql = "SELECT batch, run_id FROM runs WHERE team = ? AND batch LIKE 'batch-________' ORDER BY created DESC"
    return await store.database.read(query(sql, team))


async def _from_records(store: Store, run_id: str) -> Usage:
    """A killed run has no summary, or an old one. Its lost calls count as they will once it is resumed."""
    records = await store.records(run_id)
    records += [Record(path, Kind.ERROR, body, 0.0) for path, body in lost_calls(records).items()]
    return sum(filter(None, map(charge_in, records)), Usage())
