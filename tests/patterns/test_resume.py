"""Every shape goes on from where a failure or a killed process left it."""

import os
import subprocess
import sys

import pytest

from depone import Budget
from depone.models.base import ModelError
from depone.patterns import blackboard, delegate, handoff, peers
from depone.testing import ScriptedModel
from tests.patterns import test_blackboard, test_delegate, test_handoff, test_peers
from tests.patterns.kit import shape

SHAPES = {
    "handoff": (shape(handoff, agents=test_handoff.AGENTS, routes=test_handoff.ANY_ROUTE), test_handoff.CHAIN),
    "peers": (shape(peers, agents=[test_peers.ann, test_peers.bob, test_peers.cy]), test_peers.RELAY),
    "blackboard": (shape(blackboard, **test_blackboard.LOOP), test_blackboard.TWO_DRAFTS),
}


@pytest.mark.parametrize("name", SHAPES)
async def test_a_run_that_is_given_one_more_call_at_a_time_finishes_without_paying_twice(name):
    team, script = SHAPES[name]
    whole = await team.run("Go", model=ScriptedModel(script))
    model = ScriptedModel(script)
    for calls in range(1, whole.usage.calls + 1):
        outcome = await team.run("Go", model=model, run_id="r", budget=Budget(calls=calls))
        assert outcome.reason == ("call_budget" if calls < whole.usage.calls else None)
    assert (outcome.output, len(model.requests)) == (whole.output, whole.usage.calls)


async def test_a_lead_that_met_an_outage_goes_on_with_its_subagents_reports():
    team = shape(delegate, lead=test_delegate.lead, worker=test_delegate.worker)
    down = ScriptedModel([test_delegate.brief("east"), "All quiet.", ModelError("auth", "no")])
    assert (await team.run("Go", model=down, run_id="r")).reason == "model_error"
    assert (await team.run("Go", model=(model := ScriptedModel(["done"])), run_id="r")).output == "done"
    assert "All quiet." in model.requests[0].messages[-1].content


DIES_AFTER_A_WRITE = """
import asyncio, itertools, os, sys
from depone import Team
from depone.store.connect import open_store
from depone.store.store import Store
from depone.testing import ScriptedModel

async def post(run):
    ann, bob, topic = run.mail.box("ann"), run.mail.box("bob"), run.events.topic("done")

    async def serve():
        asked = await bob.receive()
        await topic.publish(asked.body, cause=asked)
        await bob.reply(asked, "ok")

    async def count(run, event):
        await run.board.update("seen", lambda seen: [*seen, event.body], default=[])

    await asyncio.gather(ann.request(bob, 7), serve(), topic.subscribe(count, group="g", limit=1))
    return [(await run.board.read("seen")).value, len(await topic.history()), await bob.receive(timeout=0)]

class Dying:
    def __init__(self, database, writes):
        self.read, self.own, self.location = database.read, database.own, database.location
        self.database, self.left = database, itertools.count(writes, -1)

    async def write(self, script):
        result = await self.database.write(script)
        if next(self.left) == 1:
            os._exit(9)
        return result

async def main(writes, run_id):
    async with open_store() as store:
        dying = Store(Dying(store.database, writes))
        return await Team(post).run(model=ScriptedModel([]), run_id=run_id, store=dying)

for writes in itertools.count(1):
    if not (child := os.fork()):
        asyncio.run(main(writes, f"r{writes}"))
        os._exit(0)
    if not os.waitpid(child, 0)[1]:
        break
    print(asyncio.run(main(0, f"r{writes}")).output, flush=True)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_process_that_dies_after_any_write_loses_and_repeats_no_message_or_event():
    done = subprocess.run([sys.executable, "-c", DIES_AFTER_A_WRITE], capture_output=True, text=True, check=True)
    results = done.stdout.splitlines()
    assert len(results) > 15
    assert set(results) == {"[[7], 1, None]"}
