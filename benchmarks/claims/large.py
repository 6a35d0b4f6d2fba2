"""The time and the memory that it takes to cite the end of a large tool result.

    python -m benchmarks.claims.large [MEGABYTES]

A scripted model first misquotes the result, is told the nearest true text, and then quotes it right.
"""

import asyncio
import resource
import sys
import tempfile
import time

from depone import Agent, Claim, tool
from depone.testing import ScriptedModel, call, claim

LINE = "2024-05-01 12:00:00 INFO the request was served in 12 ms\n"


async def main(megabytes: int) -> None:
    @tool(effect="read", source=True)
    def logs(query: str) -> str:
        """Fetch the logs."""
        return LINE * (megabytes * 10**6 // len(LINE)) + "2024-05-01 12:00:01 ERROR the disk is 98% full"

    replies = [claim("The disk was 98% full.", "logs", f"the disk {verb} 98% full") for verb in ("was", "is")]
    model = ScriptedModel([call("logs", query="errors since noon"), *replies])
    agent = Agent("reader", "Report.", tools=[logs], output=Claim)
    before, started, longest = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time(), 0.0
    with tempfile.TemporaryDirectory() as folder:
        run = asyncio.create_task(agent.run("Why?", model=model, store=f"{folder}/runs.db"))
        while not run.done():
            at = time.thread_time()
            await asyncio.sleep(0.01)
            longest = max(longest, time.thread_time() - at)
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024
    print(f"{run.result().status}: {time.process_time() - started:.1f} s of CPU, and {grown} MB more memory")
    print(f"the event loop was busy for at most {longest:.2f} s at a time")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 20))
