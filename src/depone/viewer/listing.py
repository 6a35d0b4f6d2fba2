"""The lists of runs and batches."""

import math
from collections.abc import Mapping

from depone import control
from depone.core.attachments import labelled_text
from depone.core.encoding import Json
from depone.core.usage import Usage
from depone.store.database import query
from depone.store.store import RUNNING, RunInfo, Store
from depone.viewer.parts import spending

PAGE = 50
_TASK_CHARS = 240


async def list_runs(
    store: Store, filters: Mapping[str, str], before: float = math.inf, tags: Mapping[str, str] | None = None
) -> Json:
    """Return a page of the runs that fit `q`, `status`, `team` and `batch` and have the tags, newest first."""
    rows: list[Json] = []
    exact: Json = {name: filters.get(name) for name in ("status", "team", "batch")}
    async for info, state in control.list_runs(store, **exact, tags=tags, search=filters.get("q", ""), before=before):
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


def _row(info: RunInfo, state: str) -> Json:
    return {
        "id": info.run_id,
        "team": info.team,
        "task": labelled_text(info.task)[:_TASK_CHARS],
        "tags": info.setup.get("tags", {}),
        "state": state,
        "reason": info.reason,
        "created": info.created,
        **(spending(Usage.from_plain(info.summary["usage"])) if info.summary and info.status != RUNNING else {}),
    }
