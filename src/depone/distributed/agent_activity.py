"""One agent's whole loop as one activity. Every attempt goes on from the journal."""

import asyncio
import functools
import math
import time
from collections.abc import Callable
from typing import Any, NoReturn

from depone.core.encoding import Json, plain
from depone.core.errors import Ending
from depone.core.messages import Message
from depone.core.records import Kind
from depone.core.status import Reason
from depone.core.tasks import cancel_and_wait, shielded
from depone.core.usage import Budget, Limit
from depone.distributed import jobs
from depone.distributed.code import Code
from depone.distributed.part import Leaving, Part
from depone.runtime.agent.prompts import Assignment, Opening
from depone.runtime.definitions.options import Options
from depone.runtime.replay.node import Node
from depone.runtime.replay.sequencer import Work
from depone.runtime.run import endings
from depone.runtime.run.session import CANCELLED, out_of_time
from depone.store.database import write_afresh
from depone.store.store import Owner, Store

_POLL_SECONDS = 0.4
_PATIENCE_SECONDS = 3.0
"""How long it keeps a full worker's slot while it waits for budget. What is in its way may need that slot to end."""


class _HandBack(Exception):  # noqa: N818 - not an error
    """The job closes without an outcome. If the team still wants one, the driver takes the agent on itself."""


class _AgentPart(Part):
    def live_work(self, path: str, op: str, work: Work) -> NoReturn:
        """A tool has turned to its child run, which makes it team code."""
        raise _HandBack


def describe(node: Node, key: str, assignment: Assignment, until: float) -> Json:
    """All that another worker needs to run this agent. Times are on the wall clock."""
    journal, opening = node.journal, assignment.opening
    seconds = node.deadline - asyncio.get_running_loop().time()
    return {
        "agent": key,
        "scope": node.sequencer.scope,
        "history": [journal.keep(plain(message)) for message in assignment.history[assignment.shared :]],
        "shared": assignment.shared,
        "opening": {**plain(opening), "task": opening.task, "given": plain(opening.given)},
        "has_data": assignment.has_data,
        "has_begun": journal.get(node.path, Kind.AGENT) is not None,
        # The driver has counted this start, and makes all others.
        "limits": [{**plain(limit), "caps": {**limit.caps, "agents": math.inf}} for limit in node.limits],
        "deadline": time.time() + seconds,
        "until": until,
    }


async def run_job(
    store: Store, code: Code, options: Options, run_id: str, number: int, epoch: int, is_full: Callable[[], bool]
) -> int:
    """Returns the job's place among the run's endings. Raises if the activity must be tried again."""
    job, was_claimed = await write_afresh(store.database, functools.partial(jobs.claim, run_id, number, epoch))
    if job.ended or not (spec := job.spec):
        return job.ended
    goes_on = was_claimed or spec["has_begun"]
    records = await store.records(run_id, under=job.path) if goes_on else []
    part = _AgentPart(store, Owner(run_id, job.path, epoch), records, options)
    if goes_on:
        await part.charge_lost_calls(records)
        part.execution.approvals.add_decisions(await store.signals(run_id))
    cause = await _supervise(part, job, spec, code, is_full)
    await shielded(part.leave())
    if isinstance(cause, Leaving | asyncio.CancelledError):
        raise cause
    ending = None
    if cause and not isinstance(cause, _HandBack):
        outcome = endings.from_error(cause)
        ending = {"reason": outcome.reason, "detail": outcome.detail}
    return await part.write(jobs.finish, number, ending)


async def _supervise(
    part: Part, job: jobs.Job, spec: Json, code: Code, is_full: Callable[[], bool]
) -> BaseException | None:
    """Run the agent until it has an outcome, or else return what stopped it."""
    if (agent := code.agents.get(spec["agent"])) is None:
        return _HandBack()
    sequencer = part.execution.sequencer(spec["scope"], part)
    agents = part.execution.services.agents
    deadline = asyncio.get_running_loop().time() + spec["deadline"] - time.time()
    limits = tuple(Limit(**limit) for limit in spec["limits"])
    node = Node(sequencer, job.path, agent.name, limits, deadline=deadline)
    node.middleware = (*code.team.middleware, *agent.middleware)

    async def follow_orders() -> None:
        state, cancelled = await part.store.database.read(jobs.orders(part.run_id, job.number))
        if cancelled:
            raise Ending(Reason.CANCELLED, CANCELLED)
        if time.time() >= spec["until"]:
            raise out_of_time(part.execution.options.budget or Budget())
        if state != jobs.OPEN:
            node.drains = state == jobs.DRAIN
            raise _HandBack
        if (since := part.ledger.refused_since) and time.monotonic() - since > _PATIENCE_SECONDS and is_full():
            raise Leaving

    async def watch_orders() -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await follow_orders()

    async def watch_stall() -> None:
        """A wait for a person takes no slot of its own: it moves to the driver, which parks the run."""
        await part.supervisor.stalled()
        raise _HandBack

    async def work() -> None:
        with part.supervisor.working():
            await follow_orders()
            # A `write` cannot be handed back halfway, so one that might turn to its child run must not start here.
            if any(
                tool.context and tool.effect == "write" for tool in (await agents.resources.tools_for(agent)).values()
            ):
                raise _HandBack
            history = await asyncio.gather(*(part.store.content(part.run_id, hash) for hash in spec["history"]))
            if shared := spec.get("shared", 0):
                await agents.history.load()
            messages = [*agents.history.messages, *map(Message.from_plain, history)]
            await agents.run(
                node, agent, Assignment(messages, Opening.from_plain(spec["opening"]), spec["has_data"], shared)
            )

    async def wind_down() -> None:
        await cancel_and_wait(tasks)
        await sequencer.close()
        await part.execution.close()

    tasks = [part.supervisor.spawn(step()) for step in (work, watch_orders, watch_stall)]
    ends: list[asyncio.Future[Any]] = [tasks[0], part.supervisor.halted]
    try:
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
    except asyncio.CancelledError as cancelled:  # the worker is stopping
        node.drains = True
        part.supervisor.halt(cancelled)
    cause = part.supervisor.halted.result() if part.supervisor.halted.done() else None
    await shielded(wind_down())
    return cause
