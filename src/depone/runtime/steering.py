"""Steering a run from outside, whether it is live in another process or parked."""

import asyncio
import dataclasses
import shlex
import time
from collections.abc import Sequence
from typing import Literal, TypeAlias

from depone.core.encoding import Json
from depone.core.errors import AlreadyDecidedError, ConfigError, RunBusyError
from depone.core.outcome import Outcome, Pending
from depone.core.records import Kind, Record
from depone.core.status import SET_IN_TEAM, Reason
from depone.runtime.endings import outcome_record
from depone.runtime.family import Family, warning
from depone.runtime.people import Offer, already_decided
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
    Reason.STEP_BUDGET: "--max-steps N",
}


async def open_pending(store: Store, run_id: str) -> list[Pending]:
    """What still waits for a person. An approval says so if a fork or a parent has used that tool since."""
    info = await store.get(run_id)
    if is_final(info) or info.reason == Reason.CANCELLED:
        return []
    decided, records = await store.signals(run_id), await store.records(run_id)
    family = Family(store, run_id, info.setup.get("fork", {}), records)

    async def with_warning(item: Pending) -> Pending:
        earlier = await family.side_effects(item.tool) if item.kind is Reason.APPROVAL and item.tool else []
        if all(effect.is_inherited for effect in earlier):
            return item
        return dataclasses.replace(item, question=f"{warning(earlier, item.arguments)} Run it again?")

    return [await with_warning(item) for item in Trace(run_id, records).pending if item.id not in decided]


async def find_pending(store: Store, run_id: str, pending: str | None) -> Pending:
    """The open item with this id, or the only one. Raises AlreadyDecidedError if someone else was quicker."""
    items = await open_pending(store, run_id)
    if not any(item.id.startswith(pending or "") for item in items):
        decided = [id for id in await store.signals(run_id) if id != CANCEL and id.startswith(pending or "")]
        if decided and pending:
            raise already_decided(decided[0])
        if decided:
            raise AlreadyDecidedError(f'Run "{run_id}" is not waiting for anyone. All that it asked has been decided.')
    return choose(run_id, items, pending)


def check_decision(run_id: str, item: Pending, decision: Decision, text: str) -> Json:
    """The decision as it is stored. For an unknown effect, an answer starts with `done`, `retry` or `failed`."""
    if decision == "answer" and item.kind is Reason.UNKNOWN_EFFECT:
        word, _, note = text.strip().partition(" ")
        decision = next((known for known in DECISIONS[item.kind] if known == word.lower().rstrip(":,.")), decision)
        text = note.strip()
    if decision not in DECISIONS[item.kind]:
        raise ConfigError(f"{item.question} To settle that, use: {how_to_settle(shlex.quote(run_id), item)}")
    if decision == "answer" and not text.strip():
        raise ConfigError("The answer is empty.")
    return {"decision": decision, "text": text}


async def decide(store: Store, run_id: str, decision: Decision, text: str = "", pending: str | None = None) -> Pending:
    """Leave a person's decision in the store. It takes effect when the run next goes on."""
    item = await find_pending(store, run_id, pending)
    await Offer(store, run_id, item, check_decision(run_id, item, decision, text)).record()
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


def how_to_go_on(run: str, reason: str | None, detail: str) -> str:
    """The command, where `run` is from `run_in`. No flag raises a limit that the team sets for a part of itself."""
    return f"depone resume {run} {'' if detail.endswith(SET_IN_TEAM) else _LARGER.get(reason, '')}".rstrip()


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
