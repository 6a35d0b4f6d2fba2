"""Finding stored runs, and telling what state they are in."""

import math
from collections.abc import AsyncGenerator, Mapping

from depone.core.encoding import as_text
from depone.core.errors import ConfigError
from depone.core.outcome import Pending
from depone.core.status import Status
from depone.core.tags import check_tags
from depone.store.database import query
from depone.store.store import INTERRUPTED, RUNNING, RunInfo, Store

_PAGE = 500
_HAS_TAG = "run_id IN (SELECT run_id FROM tags WHERE name = ? AND value = ?)"


async def list_runs(
    store: Store,
    *,
    status: str | None = None,
    team: str | None = None,
    batch: str | None = None,
    conversation: str | None = None,
    tags: Mapping[str, str] | None = None,
    search: str = "",
    before: float = math.inf,
    before_id: str = "",
) -> AsyncGenerator[tuple[RunInfo, str], None]:
    """Yield the matching runs that were created before a time, newest first, each with its state.

    `before_id` places that time among runs that were created at the same instant. The words
    of `search` are matched here rather than in SQL, because a task is stored as escaped JSON.
    """
    if status and status not in (states := [*Status, RUNNING, INTERRUPTED]):
        raise ConfigError(f'There is no status "{status}". Choose from: {", ".join(states)}.')
    # An interrupted run is stored as running, and only a look at its process tells the two apart.
    wanted = {"status": RUNNING if status == INTERRUPTED else status, "team": team, "batch": batch}
    filters = [(f"{name} = ?", [str(value)]) for name, value in wanted.items() if value]
    filters += [(_HAS_TAG, list(tag)) for tag in check_tags(tags).items()]
    if conversation is not None:
        filters.append(("run_id IN (SELECT run_id FROM turns WHERE conversation = ?)", [str(conversation)]))
    values = [value for _, values in filters for value in values]
    sql = (
        "SELECT * FROM runs WHERE (created, run_id) < (?, ?) "
        f"{''.join(f'AND {clause} ' for clause, _ in filters)}ORDER BY created DESC, run_id DESC LIMIT ?"
    )
    last: tuple[float, str] = (before, before_id)
    while page := await store.database.read(query(sql, *last, *values, _PAGE)):
        for stored in map(RunInfo.from_row, page):
            last = stored.created, stored.run_id
            if mentions(stored, search):
                info, state = await with_state(store, stored)
                if state == (status or state):
                    yield info, state


def mentions(info: RunInfo, search: str) -> bool:
    """Return whether each of the words is in the run's id, team, task, tags or conversation, or in why it ended."""
    if not (words := search.casefold().split()):
        return True
    fields = [info.run_id, info.team, info.task, info.setup.get("tags"), info.conversation, info.reason, info.detail]
    text = " ".join(map(as_text, filter(None, fields))).casefold()
    return all(word in text for word in words)


async def with_state(store: Store, info: RunInfo) -> tuple[RunInfo, str]:
    """Return the run and its state. One that has ended since it was read must not pass for interrupted."""
    while (state := await store.state(info)) == INTERRUPTED:
        if (now := await store.find(info.run_id) or info) == info:
            break
        info = now
    return info, state


async def needs_resume(store: Store, info: RunInfo) -> bool:
    """Return whether the run's process died, or it is parked on a request that is decided or has expired."""
    if info.status == Status.WAITING:
        decided = await store.signals(info.run_id)
        items = map(Pending.from_plain, (info.summary or {}).get("pending", ()))
        return any(item.id in decided or item.is_expired for item in items)
    return (await with_state(store, info))[1] == INTERRUPTED
