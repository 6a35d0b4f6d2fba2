"""The lists of runs, of batches, and of one batch's rows."""

import math
from collections.abc import Mapping

from depone import control
from depone.core.attachments import labelled_text
from depone.core.encoding import Json, compact
from depone.core.status import Reason, Status
from depone.core.usage import Usage
from depone.store.batches import NOT_RUN, BatchRow, count_rows, labels_of, rows_of, spent_by_batch
from depone.store.database import query
from depone.store.store import RUNNING, RunInfo, Store
from depone.viewer.rows import spending, what_differs

PAGE = 50
_TEXT_CHARS = 240


async def list_runs(
    store: Store, filters: Mapping[str, str], before: float = math.inf, tags: Mapping[str, str] | None = None
) -> Json:
    """Return a page of the runs that fit the filters and have the tags, newest first. `q` holds words to search for."""
    found: list[tuple[RunInfo, str]] = []
    exact: Json = {name: filters.get(name) for name in ("status", "team", "batch", "conversation")}
    async for run in control.list_runs(store, **exact, tags=tags, search=filters.get("q", ""), before=before):
        found.append(run)
        if len(found) > PAGE:
            break
    labels = await _labels(store, [info for info, _ in found if info.batch])
    rows = [{**_run(info, state), **compact(label=labels.get(info.run_id))} for info, state in found[:PAGE]]
    teams = [team for (team,) in await store.database.read(query("SELECT DISTINCT team FROM runs ORDER BY team"))]
    return {"runs": rows, "has_more": len(found) > PAGE, "teams": teams, "store": str(store.database.location)}


async def list_rows(store: Store, batch: str, filters: Mapping[str, str], after: int) -> Json:
    """Return a page of the batch's rows that fit `q` and `status`, in the order of its input."""
    rows: list[Json] = []
    runs: list[RunInfo] = []
    words = filters.get("q", "").casefold().split()
    async for row, stored in rows_of(store, batch, after):
        own_text = f"{row.label} {row.problem}".casefold()
        if not all(word in own_text or (stored and control.mentions(stored, word)) for word in words):
            continue
        shown = _row(row, _run(*await control.with_state(store, stored)) if stored else {})
        if filters.get("status") in (None, shown["state"]):
            rows.append(shown)
            runs += [stored] if stored else []
        if len(rows) > PAGE:
            break
    labels = await _labels(store, runs)
    rows = [{**row, "label": labels.get(row.get("id", ""), row["label"])} for row in rows]
    return {"runs": rows[:PAGE], "has_more": len(rows) > PAGE}


async def list_batches(store: Store, only: str | None = None) -> list[Json]:
    """Return every batch with its rows counted by status, and the one that changed last first."""
    batches: dict[str, Json] = {}
    for id, team, status, count, updated in await count_rows(store, only):
        batch = batches.setdefault(id, {"id": id, "teams": [], "statuses": {}, "updated": updated})
        batch["teams"] = sorted({*batch["teams"], team})
        batch["statuses"][status] = batch["statuses"].get(status, 0) + count
    return list(batches.values())


async def batch_totals(store: Store, batch: str) -> Json:
    """The spending includes that of rows which have since been edited or removed, as the total budget does."""
    counts: Json = next(iter(await list_batches(store, batch)), {"teams": [], "statuses": {}})
    return {**counts, **spending(await spent_by_batch(store, batch))}


async def _labels(store: Store, runs: list[RunInfo]) -> dict[str, str]:
    """Return what tells each run of a batch from the others: its row's cells, or else where its task differs."""
    labels = await labels_of(store, [info.run_id for info in runs])
    for batch in {info.batch for info in runs if info.run_id not in labels}:
        tasks = {info.run_id: labelled_text(info.task) for info in runs if info.batch == batch}
        if len(others := list(set(tasks.values()))) > 1:
            labels = {id: what_differs(task, others) for id, task in tasks.items()} | labels
    return labels


def _row(row: BatchRow, run: Json) -> Json:
    shown = {"state": NOT_RUN, **run, "position": row.position, "label": row.label}
    if row.problem:
        reason = Reason.TEAM_ERROR if row.run_id else Reason.INVALID_INPUT
        shown |= {"state": Status.FAILED, "reason": reason, "detail": row.problem}
    return shown


def _run(info: RunInfo, state: str) -> Json:
    return {
        "id": info.run_id,
        "team": info.team,
        "task": labelled_text(info.task)[:_TEXT_CHARS],
        "tags": info.setup.get("tags", {}),
        "state": state,
        "reason": info.reason,
        "detail": info.detail[:_TEXT_CHARS],
        "created": info.created,
        **(spending(Usage.from_plain(info.summary["usage"])) if info.summary and info.status != RUNNING else {}),
    }
