"""Steering a run from outside, whether it is live in another process or parked."""

import asyncio
import shlex
import time
from collections.abc import Sequence
from typing import Literal, TypeAlias

from depone.core.errors import ConfigError, RunBusyError
from depone.core.outcome import Outcome, Pending
from depone.core.records import Kind, Record
from depone.core.status import Reason
from depone.runtime.endings import outcome_record
from depone.runtime.runner import is_final, own
from depone.runtime.session import CANCELLED
from depone.store.store import CANCEL, RUNNING, Store
from depone.store.trace import Trace

Decision: TypeAlias = Literal["approve", "reject", "answer", "done", "retry", "failed"]

DECISIONS: dict[Reason, tuple[Decision, ...]] = {
    Reason.APPROVAL: ("approve", "reject"),
    Reason.CLARIFICATION: ("answer",),
    Reason.UNKNOWN_EFFECT: ("done", "retry", "failed"),
}
_POLL_SECONDS = 0.1
_LARGER: dict[str | None, str] = {
    Reason.TOKEN_BUDGET: "--max-tokens N",
    Reason.COST_BUDGET: "--max-cost USD",
    Reason.CALL_BUDGET: "--max-calls N",
    Reason.AGENT_LIMIT: "--max-agents N",
    Reason.DEADLINE: "--max-seconds N",
}


async def open_pending(store: Store, run_id: str) -> list[Pending]:
    """What still waits for a person."""
    info = await store.get(run_id)
    if is_final(info) or info.reason == Reason.CANCELLED:
        return []
    decided = await store.signals(run_id)
    return [item for item in (await Trace.load(store, run_id)).pending if item.id not in decided]


async def decide(store: Store, run_id: str, decision: Decision, text: str = "", pending: str | None = None) -> Pending:
    """Leave a person's decision in the store. It takes effect when the run next goes on."""
    item = choose(run_id, await open_pending(store, run_id), pending)
    if decision not in DECISIONS[item.kind]:
        raise ConfigError(f"{item.question} To settle that, use: {how_to_settle(shlex.quote(run_id), item)}")
    if decision == "answer" and not text.strip():
        raise ConfigError("The answer is empty.")
    if not await store.signal(run_id, item.id, {"decision": decision, "text": text}):
        raise ConfigError(f"Someone else has just settled {item.id}.")
    return item


def choose(run_id: str, items: Sequence[Pending], id: str | None) -> Pending:
    found = [item for item in items if id is None or item.id.startswith(id)]
    if len(found) == 1:
        return found[0]
    if not items:
        raise ConfigError(f'Run "{run_id}" is not waiting for anyone.')
    problem = f"{len(found)} things are pending" if found else f'Nothing pending has the id "{id}"'
    raise ConfigError(f"{problem}. Name one with --pending: {', '.join(item.id for item in items[:20])}.")


def run_in(run_id: str, store: str | None) -> str:
    """The words that name a run in a command. A URL may hold a password, which must not be echoed into logs."""
    return shlex.quote(run_id) + (f" --store {'URL' if '://' in store else shlex.quote(store)}" if store else "")


def how_to_go_on(run: str, reason: str | None) -> str | None:
    """The command, where `run` is from `run_in`. No flag gives an agent more steps."""
    if reason == Reason.STEP_BUDGET:
        return None
    return f"depone {'fork' if reason == Reason.DIVERGED else 'resume'} {run} {_LARGER.get(reason, '')}".rstrip()


def how_to_settle(run: str, item: Pending) -> str:
    """The command, where `run` is from `run_in`."""
    run = f"{run} --pending {item.id}"
    return {
        Reason.APPROVAL: f"depone approve {run}  (or reject)",
        Reason.CLARIFICATION: f'depone answer {run} "YOUR ANSWER"',
        Reason.UNKNOWN_EFFECT: f"depone answer {run} done  (or retry, or failed)",
    }[item.kind]


async def wait_until_idle(store: Store, run_id: str) -> None:
    """Until no process is running it."""
    while await store.state(await store.get(run_id)) == RUNNING:
        await asyncio.sleep(_POLL_SECONDS)


async def cancel(store: Store, run_id: str) -> None:
    """Returns once the run has stopped. All that it recorded is kept, and it can be resumed."""
    if is_final(info := await store.get(run_id)):
        raise ConfigError(f'Run "{run_id}" has already ended, as {info.status}.')
    while not is_final(info) and info.reason != Reason.CANCELLED:
        await store.signal(run_id, CANCEL, {})
        await wait_until_idle(store, run_id)
        try:
            await mark_cancelled(store, run_id)
        except RunBusyError:
            await asyncio.sleep(_POLL_SECONDS)
        info = await store.get(run_id)


async def mark_cancelled(store: Store, run_id: str) -> None:
    """For a run that is parked or whose process died. One that ended in some other way stays as it ended."""
    async with own(store, run_id):
        info = await store.get(run_id)
        if info.status not in (RUNNING, "waiting"):
            if not is_final(info) and info.reason != Reason.CANCELLED:
                raise ConfigError(f'Run "{run_id}" is not running: it ended as {info.status}: {info.reason}.')
            return
        usage = (await Trace.load(store, run_id)).root.usage
        outcome = Outcome.ended(Reason.CANCELLED, CANCELLED, run_id=run_id, usage=usage)
        owner = await store.begin(run_id, info.team, info.task, info.batch, info.setup)
        now = time.time()
        records = [
            Record("", Kind.SESSION, {"name": info.team}, now),
            Record("", Kind.OUTCOME, outcome_record(outcome), now),
        ]
        await store.append(owner, records, {}, outcome.to_json())
