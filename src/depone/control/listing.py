"""Finding stored runs, and telling what state they are in."""

import json
import math
from collections.abc import AsyncIterator

from depone.core.encoding import as_text
from depone.core.status import Status
from depone.store.database import query
from depone.store.store import INTERRUPTED, RUNNING, RunInfo, Store

_PAGE = 500


async def list_runs(
    store: Store,
    *,
    status: str | None = None,
    team: str | None = None,
    batch: str | None = None,
    search: str = "",
    before: float = math.inf,
) -> AsyncIterator[tuple[RunInfo, str]]:
    """Yield the matching runs that were created before a time, newest first, each with its state.

    The words of `search` are matched here rather than in SQL, because a task is stored as escaped JSON.
    """
    # An interrupted run is stored as running, and only a look at its process tells the two apart.
    wanted = {"status": RUNNING if status == INTERRUPTED else status, "team": team, "batch": batch}
    filters, words = {name: value for name, value in wanted.items() if value}, search.casefold().split()
    sql = (
        "SELECT created, run_id, team, reason, task, runs.* FROM runs WHERE (created, run_id) < (?, ?) "
        f"{''.join(f'AND {name} = ? ' for name in filters)}ORDER BY runs.created DESC, runs.run_id DESC LIMIT ?"
    )
    last: tuple[float, str] = (before, "")
    while page := await store.database.read(query(sql, *last, *filters.values(), _PAGE)):
        for _, run_id, name, reason, task, *row in page:
            text = f"{run_id} {name} {reason or ''} {as_text(json.loads(task))}".casefold() if words else ""
            if all(word in text for word in words):
                state = await store.state(info := RunInfo.from_row(row))
                if state == (status or state):
                    yield info, state
        last = page[-1][0], page[-1][1]


async def needs_resume(store: Store, info: RunInfo) -> bool:
    """Return whether the run's process died, or the run parked before it could apply a decision."""
    if info.status == Status.WAITING:
        decided = await store.signals(info.run_id)
        return any(item["id"] in decided for item in (info.summary or {}).get("pending", ()))
    return await store.state(info) == INTERRUPTED
