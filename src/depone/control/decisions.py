"""A person's decisions. `propose` checks one, and `apply` stores it and resumes the run."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from depone.control import chats
from depone.control.advice import decide_command, run_arguments
from depone.control.edits import with_changes
from depone.control.listing import needs_resume, with_state
from depone.control.run import cancel, load_team, resume, wait_until_idle
from depone.control.workers import workers_of
from depone.core.encoding import compact
from depone.core.errors import AlreadyDecidedError, ConfigError, DeponeError, RunBusyError
from depone.core.outcome import Outcome, Pending
from depone.core.records import Kind
from depone.core.status import Reason
from depone.runtime.agent.approvals import Offer, already_decided, has_expired, unknown_effect
from depone.runtime.definitions.options import Options
from depone.runtime.definitions.runnable import Runnable
from depone.runtime.replay.family import Family, warning
from depone.runtime.run import runner
from depone.store.connect import open_store
from depone.store.store import CANCEL, INTERRUPTED, RUNNING, Store
from depone.store.trace import Trace

Decision: TypeAlias = Literal["approve", "reject", "answer", "done", "retry", "failed"]

DECISIONS: dict[Reason, tuple[Decision, ...]] = {
    Reason.APPROVAL: ("approve", "reject"),
    Reason.CLARIFICATION: ("answer",),
    Reason.UNKNOWN_EFFECT: ("done", "retry", "failed"),
}
_POLL_SECONDS = 0.02
_MAX_NAME_CHARS = 200


async def open_pending(store: Store, run_id: str, trace: Trace | None = None) -> list[Pending]:
    """Return what still waits for a person. An approval says so if a fork or a parent has used that tool since.

    If the run's process has died, each write that it left without a result waits too, as it would after a resume.
    """
    info, state = await with_state(store, await store.get(run_id))
    if info.is_final or info.reason == Reason.CANCELLED:
        return []
    decided, trace = await store.signals(run_id), trace or await Trace.load(store, run_id)
    asked = {item.id: item for item in trace.pending}
    if state == INTERRUPTED and trace.last_seq == info.last_seq:
        asked |= {item.id: item for item in unfinished_writes(trace).values()}
    if not (items := [item for item in asked.values() if item.id not in decided and not item.is_expired]):
        return []
    records = await store.records(run_id, kinds=(Kind.SESSION, Kind.INHERITED))
    family = Family(store, run_id, info.setup.get("fork", {}), records)

    async def with_warning(item: Pending) -> Pending:
        earlier = await family.side_effects(item.tool) if item.kind is Reason.APPROVAL and item.tool else []
        if all(effect.is_inherited for effect in earlier):
            return item
        return dataclasses.replace(item, question=f"{warning(earlier, item.arguments)} Run it again?")

    return [await with_warning(item) for item in items]


def unfinished_writes(trace: Trace) -> dict[str, Pending]:
    """Return, by path, the question that a person would be asked about each write that has no result yet."""
    return {path: unknown_effect(path, intent) for path, intent in trace.index.open_intents().items()}


async def decide(
    run_id: str,
    decision: Decision,
    text: str,
    pending: str | None,
    team: Runnable[Any] | None,
    options: Options,
    *,
    by: str | None = None,
    arguments: Mapping[str, Any] | None = None,
) -> Outcome[Any]:
    """Make a decision on the pending item with this id, or on the only one, and return the run's next outcome."""

    async def decide_on(store: Store, id: str) -> Outcome[Any]:
        offer = await propose(store, id, decision, text, pending, by=by)
        return await apply(await with_changes(offer, arguments, team, options), team, options)

    async with open_store(options.store) as store:
        if not chats.is_chat(info := await store.get(run_id)):
            return await decide_on(store, run_id)
        turn = await chats.latest_turn(store, info)
        is_replying = await store.state(turn) == RUNNING and not await open_pending(store, turn.run_id)
        if decision == "answer" and text.strip() and (is_replying or (await store.get(turn.run_id)).is_final):
            return await chats.send(store, info, text, team, options)
        return await chats.as_chat(store, run_id, await decide_on(store, turn.run_id))


async def resume_any(run_id: str, team: Runnable[Any] | None, options: Options) -> Outcome[Any]:
    """Resume a run or, given a chat's id, the chat's latest turn."""
    async with open_store(options.store) as store:
        if not chats.is_chat(info := await store.get(run_id)):
            return await resume(run_id, team, options)
        turn = await chats.latest_turn(store, info)
        return await chats.as_chat(store, run_id, await resume(turn.run_id, team, options))


async def pending_of_any(store: Store, run_id: str) -> list[Pending]:
    """Return what a run waits for. Between its turns, a chat waits for the next message."""
    if not chats.is_chat(info := await store.get(run_id)):
        return await open_pending(store, run_id)
    if (turn := await chats.latest_turn(store, info)).is_final:
        return (await chats.as_chat(store, run_id, await runner.recall(store, turn))).pending
    return await open_pending(store, turn.run_id)


async def cancel_any(store: Store, run_id: str) -> None:
    """Cancel a run or, given a chat's id, the chat's latest turn."""
    await cancel(store, await chats.turn_of(store, run_id))


async def propose(
    store: Store, run_id: str, decision: Decision, text: str, pending: str | None, *, by: str | None = None
) -> Offer:
    """Check a decision without storing it. An answer to an unknown effect starts with `done`, `retry` or `failed`."""
    if by is not None and not (isinstance(by, str) and 0 < len(by.strip()) <= _MAX_NAME_CHARS and by.isprintable()):
        raise ConfigError(f"The name of who decides is 1 to {_MAX_NAME_CHARS} printable characters, not {by!r:.80}.")
    item = await _find_pending(store, run_id, pending)
    if decision == "answer" and item.kind is Reason.UNKNOWN_EFFECT:
        word, _, note = text.strip().partition(" ")
        decision = next((known for known in DECISIONS[item.kind] if known == word.lower().rstrip(":,.")), decision)
        text = note.strip()
    if decision not in DECISIONS[item.kind]:
        raise ConfigError(f"{item.question} To decide that, use: {decide_command(run_arguments(run_id), item)}")
    if decision == "answer" and not text.strip():
        raise ConfigError("The answer is empty.")
    return Offer(store, run_id, item, {"decision": decision, "text": text, **compact(by=by)})


async def apply(offer: Offer, team: Runnable[Any] | None, options: Options, *, take_over: bool = True) -> Outcome[Any]:
    """Store the decision and resume the run. A parked run whose code has diverged leaves the decision unstored.

    A run that is live in another process applies the decision there, and however it ends there stands. It is resumed
    here only if it parks before it sees the decision or, with `take_over`, if that process dies.
    """
    store, run_id = offer.store, offer.run_id
    if workers := workers_of(info := await store.get(run_id)):
        await workers.connect()
        if team and not info.is_on_workers and (problem := await runner.rehearse(store, info, team, options, offer)):
            return offer.declined(problem)
        await offer.record()
        return await workers.resume(store, await store.get(run_id), team, options)

    team = team or load_team(info)
    if not (was_live := await store.state(info) == RUNNING or bool(offer.won)):
        runner.preflight(team, options.over(info.setup))
        # Whether a write took effect is a fact, whatever today's code does next.
        if offer.item.kind is not Reason.UNKNOWN_EFFECT:
            with contextlib.suppress(RunBusyError):
                return await resume(run_id, team, options, offer)
            was_live = True
    await offer.record()
    while True:
        info = await wait_until_idle(store, run_id)
        if info.status == RUNNING and was_live and not take_over:
            raise DeponeError(f'The process of run "{run_id}" has gone.')
        has_ended_elsewhere = was_live and info.status != RUNNING and not await needs_resume(store, info)
        if has_ended_elsewhere or info.reason == Reason.CANCELLED:
            return await runner.recall(store, info, team, runner.task_of(info, team))
        with contextlib.suppress(RunBusyError):
            return await resume(run_id, team, options)
        was_live = True


async def wait_until_recorded(offer: Offer, applying: asyncio.Task[Any]) -> None:
    """For a server that calls `apply` in the background: return once the decision is stored, or raise why it is not.

    If the team, its model or a key is missing here, the decision is stored for a later `depone resume`. That command
    has no `deps` either, so a run that needs them keeps its question.
    """
    while offer.won is None and not applying.done():
        await asyncio.wait([applying], timeout=_POLL_SECONDS)
    if offer.won is None and not applying.cancelled():
        outcome = None if (error := applying.exception()) else applying.result()
        if outcome and outcome.reason is Reason.DIVERGED:
            raise ConfigError(outcome.detail)
        if not outcome and Options().over((await offer.store.get(offer.run_id)).setup).needs_deps:
            raise error or ConfigError(runner.NEEDS_DEPS)
    await offer.record()


async def _find_pending(store: Store, run_id: str, prefix: str | None) -> Pending:
    items = await open_pending(store, run_id)
    found = [item for item in items if item.id.startswith(prefix or "")]
    if len(found) == 1:
        return found[0]
    signals = await store.signals(run_id)
    decided = [id for id in signals if id != CANCEL and id.startswith(prefix or "")]
    overdue = [
        item.id for item in (await Trace.load(store, run_id)).pending if item.is_expired and item.id not in signals
    ]
    for id in [*overdue, *(id for id in decided if signals[id].get("expired") and (prefix or len(decided) == 1))]:
        if not found and id.startswith(prefix or ""):
            raise has_expired(id)
    if decided and not found:
        message = f'Run "{run_id}" is not waiting for anyone. All that it asked has been decided.'
        raise already_decided(decided[0]) if prefix else AlreadyDecidedError(message)
    if not items:
        raise ConfigError(f'Run "{run_id}" is not waiting for anyone.')
    problem = f"{len(found)} things are pending" if found else f'Nothing pending has the id "{prefix}"'
    raise ConfigError(f"{problem}. Name one with --pending: {', '.join(item.id for item in items[:20])}.")
