"""The lists of runs and batches."""

import json
import math
from collections.abc import AsyncIterator, Mapping

from depone.core.encoding import Json, as_text
from depone.core.usage import Usage
from depone.store.database import query
from depone.store.store import INTERRUPTED, RUNNING, RunInfo, Store
from depone.viewer.parts import spending

PAGE = 50
_SCANNED_AT_ONCE = 2_000
_TASK_CHARS = 240


async def list_runs(store: Store, filters: Mapping[str, str], before: float = math.inf) -> Json:
    """Return a page of the runs that fit `q`, `status`, `team` and `batch`, newest first."""
    rows: list[Json] = []
    async for info in _matches(store, filters, before):
        state = await store.state(info)
        if filters.get("status", state) == state:
            rows.append(_row(info, state))
        if len(rows) > PAGE:
            break
    teams = await store.database.read(query("SELECT DISTINCT team FROM runs ORDER BY team"))
    return {"runs": rows[:PAGE], "has_more": len(rows) > PAGE, "teams": [team for (team,) in teams]}


async def list_batches(store: Store) -> list[Json]:
    """Return every batch, with the one that changed last first."""
    sql = (
        "SELECT batch, team, status, COUNT(*), MIN(created), MAX(updated) FROM runs WHERE batch IS NOT NULL "
        "GROUP BY batch, team, status ORDER BY MAX(updated) DESC"
    )
    batches: dict[str, Json] = {}
    for id, team, status, count, created, updated in await store.database.read(query(sql)):
        batch = batches.setdefault(id, {"id": id, "teams": [], "statuses": {}, "created": created, "updated": updated})
        batch["teams"] = sorted({*batch["teams"], team})
        batch["statuses"][status] = batch["statuses"].get(status, 0) + count
        batch["created"] = min(batch["created"], created)
    return list(batches.values())


async def _matches(store: Store, filters: Mapping[str, str], before: float) -> AsyncIterator[RunInfo]:
    """Words are matched here rather than in SQL: a task is stored as escaped JSON, which SQL cannot fold."""
    exact = {name: filters[name] for name in ("status", "team", "batch") if name in filters}
    if exact.get("status") == INTERRUPTED:
        exact["status"] = RUNNING
    words = filters.get("q", "").casefold().split()
    sql = (
        "SELECT created, run_id, team, reason, task FROM runs WHERE (created, run_id) < (?, ?) "
        f"{''.join(f'AND {name} = ? ' for name in exact)}ORDER BY created DESC, run_id DESC LIMIT ?"
    )
    last: tuple[float, str] = (before, "")
    while page := await store.database.read(query(sql, *last, *exact.values(), _SCANNED_AT_ONCE)):
        for _, run_id, team, reason, task in page:
            text = f"{run_id} {team} {reason or ''} {as_text(json.loads(task))}".casefold() if words else ""
            if all(word in text for word in words) and (info := await store.find(run_id)):
                yield info
        last = page[-1][0], page[-1][1]


def _row(info: RunInfo, state: str) -> Json:
    return {
        "id": info.run_id,
        "team": info.team,
        "task": as_text(info.task)[:_TASK_CHARS],
        "state": state,
        "reason": info.reason,
        "created": info.created,
        **(spending(Usage.from_plain(info.summary["usage"])) if info.summary and info.status != RUNNING else {}),
    }
