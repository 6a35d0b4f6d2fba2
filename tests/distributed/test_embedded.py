"""A worker inside the user's own program."""

import asyncio
import contextlib

from depone import Agent, tool
from depone.distributed import Fleet
from depone.runtime.run.context import Context
from depone.testing import ScriptedModel, call
from tests.servers import on_servers

pytestmark = on_servers


async def test_a_worker_gives_tools_its_own_deps_and_one_machine_needs_only_sqlite(temporal_server):
    @tool(effect="read")
    def stock(item: str, context: Context) -> int:
        return context.deps[item]

    model = ScriptedModel([call("stock", item="pens"), lambda request: request.messages[-1].content])
    clerk, fleet = Agent("clerk", "Count.", tools=[stock], output=int, model=model), Fleet(temporal_server.address)
    working = asyncio.create_task(fleet.work(clerk, slots=1, deps={"pens": 7}))
    try:
        assert (await fleet.run(clerk, "How many pens?")).output == 7
    finally:
        working.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await working
