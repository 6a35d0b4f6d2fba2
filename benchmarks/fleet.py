"""Throughput with one and two workers, the time to take over from a dead one, and two runs at Temporal's limits.

    python -m benchmarks.fleet [throughput] [takeover] [limits]

It starts PostgreSQL (with fsync), Temporal's dev server and real worker processes on this machine. The model is
scripted, with a fixed delay, so the figures are Depone's and Temporal's own.
"""

import argparse
import asyncio
import os
import time

from depone import Agent, Budget, team, tool
from depone.models.base import Model
from depone.testing import call
from depone.testing.scripted import reply_from

ROOMY = Budget(tokens=10**10, calls=10**6, agents=10**5, seconds=10**4)
SLOTS = 8


class Steps(Model):
    """For the task `NAME STEPS BYTES DELAY`: calls the tool until its last step, taking DELAY seconds each time."""

    name = "scripted"

    async def complete(self, request):
        _, steps, size, delay = request.messages[0].content.split()
        await asyncio.sleep(float(delay))
        step = 1 + sum(message.role == "assistant" for message in request.messages)
        return reply_from("Done." if step == int(steps) else call("fetch", page=step, size=int(size)), request)


@tool(effect="read")
def fetch(page: int, size: int) -> str:
    return f"{os.getpid()} " + os.urandom(size // 2).hex()


fetcher = Agent("fetcher", "Fetch every page.", tools=[fetch], model=Steps(), max_steps=200)


@team
async def bench(run, task: str) -> int:
    count, _, each = task.partition(" ")
    outcomes = await asyncio.gather(*(run.ask(fetcher, f"{n} {each}") for n in range(int(count))))
    return len([outcome.unwrap() for outcome in outcomes])


async def timed(fleet, task):
    started = time.monotonic()
    outcome = await fleet.run(bench, task, budget=ROOMY)
    assert outcome.status == "completed", outcome.detail
    return outcome, time.monotonic() - started


async def throughput(fleet, workers):
    for count in (1, 2):
        await workers.keep(count, SLOTS)
        await timed(fleet, "16 2 100 0")  # so that imports and connections are not measured
        for agents, delay in ((160, 1.0), (400, 0.0)):
            outcome, seconds = await timed(fleet, f"{agents} 2 100 {delay}")
            print(
                f"{count} worker(s) of {SLOTS} slots, {agents} agents, {delay:g} s a call: {seconds:.1f} s, "
                f"{agents / seconds:.1f} agents/s, {outcome.usage.calls / seconds:.1f} calls/s"
            )


async def takeover(fleet, workers):
    from depone import runs
    from tests.distributed.workers import until

    for limit in ("3", "3", "3", ""):
        await workers.keep(2, SLOTS)
        os.environ["DEPONE_TAKEOVER_SECONDS"] = limit
        run_id = await fleet.submit(bench, "1 2 100 2")
        (result,) = await until(lambda run_id=run_id: workers.records(run_id, "result"))
        await asyncio.sleep(1)  # halfway through the second call
        workers.with_pid(result.body["value"].split()[0]).kill()
        killed = time.time()
        outcome = await runs.resume(run_id)
        again = (await workers.records(run_id, "reserve"))[-1].at
        print(
            f"DEPONE_TAKEOVER_SECONDS={limit or 'unset'}: the call was made again {again - killed:.1f} s after "
            f"SIGKILL; {outcome.status}, {outcome.usage.estimated_calls} call lost"
        )


async def limits(fleet, workers):
    from temporalio.client import Client

    await workers.keep(2, SLOTS)
    client = await Client.connect(fleet.address)
    for label, task in (("200 steps with 1 MB results", "1 200 1000000 0"), ("3,000 agents", "3000 1 0 0")):
        outcome, seconds = await timed(fleet, task)
        await asyncio.sleep(3)  # Temporal's listing lags
        chain = [found async for found in client.list_workflows(f"WorkflowId STARTS_WITH 'depone-{outcome.run_id}'")]
        histories = [(await client.get_workflow_handle(w.id, run_id=w.run_id).fetch_history()).events for w in chain]
        scheduled = [event.activity_task_scheduled_event_attributes for events in histories for event in events]
        print(
            f"{label}: {seconds:.1f} s, {outcome.usage.calls:,} calls, {len(histories)} workflow history(ies) of at "
            f"most {max(map(len, histories)):,} events and "
            f"{max(sum(event.ByteSize() for event in events) for events in histories) / 1e6:.3f} MB, "
            f"{sum(item.activity_type.name == 'depone.driver' for item in scheduled)} turn(s) of the driver"
        )


async def main(parts):
    from depone.distributed import Fleet
    from tests.distributed.workers import Workers
    from tests.servers import PostgresServer, TemporalServer

    with PostgresServer(fsync=True) as postgres, TemporalServer() as temporal:
        os.environ["DEPONE_STORE"] = store = postgres.new_database()
        with Workers(f"{__file__}:bench", temporal.address, store, {}) as workers:
            for part in parts:
                await part(Fleet(temporal.address), workers)
                print(f"  ({part.__name__}: load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores)")


if __name__ == "__main__":
    known = {part.__name__: part for part in (throughput, takeover, limits)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(known), metavar="|".join(known))
    asyncio.run(main([known[name] for name in parser.parse_args().parts]))
