"""The activity that runs one agent's whole loop. Each attempt resumes from the journal."""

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
from depone.distributed.host import ActivityHost, Suspend
from depone.runtime.agent.prompts import Assignment, Opening
from depone.runtime.definitions.options import Options
from depone.runtime.replay.node import Node
from depone.runtime.replay.sequencer import Work
from depone.runtime.run import endings
from depone.runtime.run.session import CANCELLED, out_of_time
from depone.store.database import write_with_retry
from depone.store.store import Owner, Store

_POLL_SECONDS = 0.4
_BUDGET_WAIT_SECONDS = 3.0
"""How long an agent waits for budget in a full worker. The calls that hold the budget may need its slot to finish."""


class _ReturnToDriver(Exception):  # noqa: N818 - not an error
    """The job closes without an outcome. If the team still wants one, the driver runs the agent itself."""


class _AgentHost(ActivityHost):
    def live_work(self, path: str, op: str, work: Work) -> NoReturn:
        """A tool that uses its child run is team code, which only the driver may run."""
        raise _ReturnToDriver


def describe(node: Node, key: str, assignment: Assignment, until: float) -> Json:
    """Return all that another worker needs to run this agent. Times are on the wall clock."""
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
        # The driver enforces the limit on agents, and has already counted this one.
        "limits": [{**plain(limit), "caps": {**limit.caps, "agents": math.inf}} for limit in node.limits],
        "deadline": time.time() + seconds,
        "until": until,
    }


async def run_job(
    store: Store, code: Code, options: Options, run_id: str, number: int, epoch: int, is_full: Callable[[], bool]
) -> int:
    """Return the job's position among those that have ended. Raise if the activity must be retried."""
    job, was_claimed = await write_with_retry(store.database, functools.partial(jobs.claim, run_id, number, epoch))
    if job.ended or not (spec := job.spec):
        return job.ended
    is_resumed = was_claimed or spec["has_begun"]
    records = await store.records(run_id, under=job.path) if is_resumed else []
    host = _AgentHost(store, Owner(run_id, job.path, epoch), records, options)
    if is_resumed:
        await host.charge_lost_calls(records)
        host.execution.approvals.add_decisions(await store.signals(run_id))
    cause = await _supervise(host, job, spec, code, is_full)
    await shielded(host.flush())
    if isinstance(cause, Suspend | asyncio.CancelledError):
        raise cause
    ending = None
    if cause and not isinstance(cause, _ReturnToDriver):
        outcome = endings.from_error(cause)
        ending = {"reason": outcome.reason, "detail": outcome.detail}
    return await host.write(jobs.finish, number, ending)


async def _supervise(
    host: ActivityHost, job: jobs.Job, spec: Json, code: Code, is_full: Callable[[], bool]
) -> BaseException | None:
    """Run the agent until it has an outcome, or else return what stopped it."""
    if (agent := code.agents.get(spec["agent"])) is None:
        return _ReturnToDriver()
    sequencer = host.execution.sequencer(spec["scope"], host)
    agents = host.execution.services.agents
    deadline = asyncio.get_running_loop().time() + spec["deadline"] - time.time()
    limits = tuple(Limit(**limit) for limit in spec["limits"])
    node = Node(sequencer, job.path, agent.name, limits, deadline=deadline)
    node.middleware = (*code.team.middleware, *agent.middleware)

    async def check_state() -> None:
        state, cancelled = await host.store.database.read(jobs.state_of(host.run_id, job.number))
        if cancelled:
            raise Ending(Reason.CANCELLED, CANCELLED)
        if time.time() >= spec["until"]:
            raise out_of_time(host.execution.options.budget or Budget())
        if state != jobs.OPEN:
            node.drains = state == jobs.DRAIN
            raise _ReturnToDriver
        if (since := host.ledger.refused_since) and time.monotonic() - since > _BUDGET_WAIT_SECONDS and is_full():
            raise Suspend

    async def watch_state() -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await check_state()

    async def watch_stall() -> None:
        """An agent that waits for a person must not hold a slot, so it moves to the driver, which parks the run."""
        await host.supervisor.stalled()
        raise _ReturnToDriver

    async def work() -> None:
        with host.supervisor.working():
            await check_state()
            # A `write` cannot move to the driver halfway, so one that might use its child run must not start here.
            if any(
                tool.context and tool.effect == "write" for tool in (await agents.resources.tools_for(agent)).values()
            ):
                raise _ReturnToDriver
            history = await asyncio.gather(*(host.store.content(host.run_id, hash) for hash in spec["history"]))
            if shared := spec.get("shared", 0):
                await agents.history.load()
            messages = [*agents.history.messages, *map(Message.from_plain, history)]
            await agents.run(
                node, agent, Assignment(messages, Opening.from_plain(spec["opening"]), spec["has_data"], shared)
            )

    async def wind_down() -> None:
        await cancel_and_wait(tasks)
        await sequencer.close()
        await host.execution.close()

    tasks = [host.supervisor.spawn(step()) for step in (work, watch_state, watch_stall)]
    ends: list[asyncio.Future[Any]] = [tasks[0], host.supervisor.halted]
    try:
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
    except asyncio.CancelledError as cancelled:  # the worker is stopping
        node.drains = True
        host.supervisor.halt(cancelled)
    cause = host.supervisor.halted.result() if host.supervisor.halted.done() else None
    await shielded(wind_down())
    return cause
