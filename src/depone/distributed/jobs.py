"""Who may write where in a run on workers: the driver at its root, and one activity under each job's path.

Every change here takes the run's lock, as the journal's writes do, so nothing of a stale owner lands after it.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from depone.core.encoding import Json, dumps
from depone.store.database import Script, insert
from depone.store.store import CANCEL, RUNNING, Owner, RunInfo, lock_run, taken_over

OPEN = "open"
STOP = "stop"
DRAIN = "drain"
"""Stop, but let a model call in flight be recorded."""
CLOSED = "closed"
PAST = "past"
"""The job belongs to an earlier session."""

_ATTEMPT_BITS = 20
_SEQUENCE_GAP = 1 << 20
_IS_LIVE = f"state NOT IN ('{CLOSED}', '{PAST}')"
_NUMBERS_PER_STATEMENT = 500


@dataclass(frozen=True, slots=True)
class Job:
    """One agent that the driver has dispatched."""

    number: int
    path: str
    state: str
    ended: int = 0
    """Its position among the run's jobs that have ended, from 1. It is 0 while the job is live."""
    spec: Json | None = None
    """While it is live, what to run. Once it is closed, why the whole run must end, if it must."""


def epoch(sequence: int, attempt: int) -> int:
    """Later activities and later attempts rank higher, however late an earlier one makes its claim."""
    return sequence << _ATTEMPT_BITS | attempt


def next_sequence(run_id: str) -> Script[int]:
    """Return a sequence number high enough to outrank whatever an earlier workflow scheduled."""
    ((highest,),) = yield "SELECT COALESCE(MAX(epoch), 0) FROM owners WHERE run_id = ?", [run_id]
    return int(highest >> _ATTEMPT_BITS) + _SEQUENCE_GAP


def claim_root(info: RunInfo, epoch: int) -> Script[Owner | None]:
    """Take over the run. Return None if a later driver owns it, or the run has changed since `info` was read."""
    yield lock_run(info.run_id)
    now = yield "SELECT status, setup FROM runs WHERE run_id = ?", [info.run_id]
    if not now or (now[0][0], json.loads(now[0][1])) != (info.status, info.setup):
        return None
    if not (yield from _take(owner := Owner(info.run_id, "", epoch))):
        return None
    yield "UPDATE runs SET status = ?, reason = NULL WHERE run_id = ?", [RUNNING, info.run_id]
    return owner


def claim(run_id: str, number: int, epoch: int) -> Script[tuple[Job, bool]]:
    """Take over the job if it is live. Return it, and whether it had been claimed before."""
    yield lock_run(run_id)
    (job,) = yield from _select("spec", "number = ?", run_id, number)
    if job.ended:
        return job, True
    earlier = yield "SELECT 1 FROM owners WHERE run_id = ? AND path = ?", [run_id, job.path]
    if not (yield from _take(Owner(run_id, job.path, epoch))):
        raise taken_over(run_id)
    return job, bool(earlier)


def as_owner(owner: Owner) -> Script[None]:
    """Raise unless this is the path's current owner. Every script that only the owner may run starts with this."""
    yield lock_run(owner.run_id)
    sql = "SELECT 1 FROM owners WHERE run_id = ? AND path = ? AND epoch = ?"
    if not (yield sql, [owner.run_id, owner.path, owner.epoch]):
        raise taken_over(owner.run_id)


def of_session(run_id: str) -> Script[list[Job]]:
    """Return this session's jobs, and the last one of an earlier session, from which the numbering continues."""
    last = "number = (SELECT MAX(number) FROM jobs WHERE run_id = ?)"
    return _select("'null'", f"(state != '{PAST}' OR {last})", run_id, run_id)


def ended_after(run_id: str, seen: int) -> Script[list[Job]]:
    return _select("spec", "ended > ? ORDER BY ended, number", run_id, seen)


def state_of(run_id: str, number: int) -> Script[tuple[str, bool]]:
    """Return the job's state, and whether the run has been cancelled."""
    cancelled = "EXISTS (SELECT 1 FROM signals WHERE run_id = ? AND id = ?)"
    rows = yield (
        f"SELECT state, {cancelled} FROM jobs WHERE run_id = ? AND number = ?",
        [run_id, CANCEL, run_id, number],
    )
    return (rows[0][0], bool(rows[0][1])) if rows else (PAST, False)


def post(driver: Owner, posted: Sequence[Job]) -> Script[None]:
    yield from as_owner(driver)
    yield from insert("jobs", [(driver.run_id, job.number, job.path, OPEN, 0, dumps(job.spec)) for job in posted])


def stop(driver: Owner, numbers: Sequence[int], state: str) -> Script[None]:
    """Close those that nobody has claimed, and give the others this state."""
    yield from as_owner(driver)
    run_id = driver.run_id
    for among in _among(numbers):
        yield from _close(run_id, f"{among} AND path NOT IN (SELECT path FROM owners WHERE run_id = ?)", run_id)
        yield f"UPDATE jobs SET state = ? WHERE run_id = ? AND state = '{OPEN}' AND {among}", [state, run_id]


def force_close(driver: Owner, numbers: Sequence[int]) -> Script[None]:
    """Close jobs that other workers own. The driver must then charge their lost calls, and drop their holds."""
    yield from as_owner(driver)
    run_id = driver.run_id
    for among in _among(numbers):
        paths = f"SELECT path FROM jobs WHERE run_id = ? AND {among}"
        yield f"DELETE FROM owners WHERE run_id = ? AND path IN ({paths})", [run_id, run_id]
        yield from _close(run_id, among)


def finish(owner: Owner, number: int, ending: Json | None) -> Script[int]:
    yield from as_owner(owner)
    yield "DELETE FROM owners WHERE run_id = ? AND path = ?", [owner.run_id, owner.path]
    yield "DELETE FROM holds WHERE run_id = ? AND owner = ?", [owner.run_id, owner.path]
    return (yield from _close(owner.run_id, "number = ?", number, ending=ending))


def clear(run_id: str) -> Script[None]:
    """Fence every job, and mark them all as belonging to an earlier session."""
    yield lock_run(run_id)
    yield from _close(run_id, "TRUE")
    yield f"UPDATE jobs SET state = '{PAST}', spec = 'null' WHERE run_id = ? AND state != '{PAST}'", [run_id]
    yield "DELETE FROM owners WHERE run_id = ? AND path != ''", [run_id]
    yield "DELETE FROM holds WHERE run_id = ?", [run_id]


def _take(owner: Owner) -> Script[bool]:
    held = yield "SELECT epoch FROM owners WHERE run_id = ? AND path = ?", [owner.run_id, owner.path]
    if held and held[0][0] >= owner.epoch:
        return False
    yield (
        "INSERT INTO owners VALUES (?,?,?) ON CONFLICT (run_id, path) DO UPDATE SET epoch = excluded.epoch",
        [owner.run_id, owner.path, owner.epoch],
    )
    return True


def _close(run_id: str, which: str, *parameters: str | int, ending: Json | None = None) -> Script[int]:
    ((last,),) = yield "SELECT COALESCE(MAX(ended), 0) FROM jobs WHERE run_id = ?", [run_id]
    yield (
        f"UPDATE jobs SET state = '{CLOSED}', ended = ?, spec = ? WHERE run_id = ? AND {_IS_LIVE} AND {which}",
        [last + 1, dumps(ending), run_id, *parameters],
    )
    return int(last + 1)


def _select(spec: str, which: str, run_id: str, *parameters: str | int) -> Script[list[Job]]:
    rows = yield (
        f"SELECT number, path, state, ended, {spec} FROM jobs WHERE run_id = ? AND {which}",
        [run_id, *parameters],
    )
    return [Job(number, path, state, ended, json.loads(spec)) for number, path, state, ended, spec in rows]


def _among(numbers: Sequence[int]) -> Iterable[str]:
    for start in range(0, len(numbers), _NUMBERS_PER_STATEMENT):
        yield f"number IN ({','.join(map(str, numbers[start : start + _NUMBERS_PER_STATEMENT]))})"
