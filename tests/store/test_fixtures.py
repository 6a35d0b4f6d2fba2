"""What earlier versions stored must open, whole, in this one. The files in fixtures/ are never written again.

For a new format version, add its pair with: python -m tests.store.test_fixtures
"""

import asyncio
import shutil
from pathlib import Path

import pytest

from depone import Agent, Budget, Claim, Context, Evidence, runs, team, tool
from depone.store import schema
from depone.store.connect import open_store
from depone.store.trace import Trace
from depone.testing import ScriptedModel, call, claim

FIXTURES = Path(__file__).with_name("fixtures")
VERSIONS = range(1, schema.VERSION + 1)
FACT = claim("Refunds take 5 days.", "refunds.md", "Refunds take 5 business days.")


def desk(paid):
    """A team that leaves most kinds of record. It must not change, since the fixtures' keys come from it."""

    @tool(effect="read", source=True)
    def search(query: str) -> list[Evidence]:
        return [Evidence("refunds.md", "Refunds take 5 business days.\n" + "More words. " * 300, line=3)]

    @tool(approval=True)
    def refund(order: str) -> str:
        paid.append(order)
        return "refunded"

    @tool(effect="idempotent", timeout=None)
    async def consult(question: str, context: Context) -> list[Claim]:
        return (await context.run.ask(Agent("reader", "READ", tools=[search], output=list[Claim]), question)).unwrap()

    async def research(run, task):
        return await run.ask(Agent("lead", "LEAD", tools=[consult], output=Claim), task)

    async def desk(run, task):
        found = await run.scope("reading", share=0.9).team(research, task)
        await run.board.write("fact", found.unwrap())
        await run.events.topic("found").publish({"when": await run.now()})
        notes = await run.artifacts.put("Zażółć gęślą jaźń.")
        await run.sleep(0)
        clerk = await run.ask(
            Agent("clerk", "CLERK", tools=[refund]), task, given=[found, notes], history=found.messages
        )
        return {"fact": found.output, "clerk": clerk.unwrap(), "notes": await run.artifacts.read(notes)}

    return team(desk)


def model():
    def first(step, then):
        return lambda request: then if request.messages[-1].role == "tool" else step

    return ScriptedModel(
        {
            "LEAD": first(call("consult", question="How long?"), FACT),
            "READ": first(call("search", query="refunds"), [FACT]),
            "CLERK": first(call("refund", order="A1"), "Refunded."),
        }
    )


async def write_fixtures():
    options = {"model": model(), "store": FIXTURES / f"v{schema.VERSION}.db"}
    assert not options["store"].exists()
    for run_id in ("done", "parked"):
        await desk([]).run("Refund A1.", run_id=run_id, **options)
    await runs.approve("done", team=desk([]), **options)
    await runs.fork("done", team=desk([]), run_id="fork", **options)
    await desk([]).run("Refund A1.", run_id="stopped", budget=Budget(calls=4), **options)
    await runs.export("done", FIXTURES / f"v{schema.VERSION}.json", store=options["store"])


def assert_whole(outcome):
    assert outcome.status == "completed", outcome.detail
    assert (outcome.output["clerk"], outcome.output["notes"]) == ("Refunded.", "Zażółć gęślą jaźń.")
    assert outcome.claims[0].citations[0].place == "refunds.md:3"
    assert outcome.board["fact"]["text"] == FACT["text"]


@pytest.mark.parametrize("version", VERSIONS)
async def test_a_store_of_each_version_opens_replays_and_goes_on(version, store):
    shutil.copy(FIXTURES / f"v{version}.db", store)
    async with open_store() as opened:
        states = {info.run_id: info.status for info in await opened.runs()}
        trace = await Trace.load(opened, "done")
        definition, messages = await trace.given(opened, trace.find("clerk"))
        (event,) = await opened.events(schema.run_space("done")).history()
    assert states == {"done": "completed", "parked": "waiting", "fork": "completed", "stopped": "stopped"}
    assert (trace.root.usage.calls, definition["system"][:5], len(messages), event.recipient) == (
        6,
        "CLERK",
        8,
        "found",
    )

    paid, live = [], model()
    for run_id in ("done", "fork"):
        assert_whole(await runs.replay(run_id, team=desk(paid)))
    assert_whole(await runs.approve("parked", team=desk(paid), model=live))
    assert (paid, len(live.requests)) == (["A1"], 1)
    assert (await runs.resume("stopped", team=desk(paid), model=live, budget=Budget(calls=50))).reason == "approval"


@pytest.mark.parametrize("version", VERSIONS)
async def test_an_export_of_each_version_replays(version):
    assert_whole(await runs.replay(FIXTURES / f"v{version}.json", team=desk([])))


if __name__ == "__main__":
    asyncio.run(write_fixtures())
