import asyncio
import json

import pytest

from depone import Agent, ConfigError, runs, tool
from depone.testing import ScriptedModel, call


@tool(approval=True)
def refund(amount: int) -> str:
    return "Refunded."


clerk = Agent("clerk", "", tools=[refund])
NORTH = {"tenant": "north"}


def model():
    return ScriptedModel(
        lambda request: call("refund", amount=5) if request.messages[-1].content == "refund" else "Hi."
    )


async def ids(**filters):
    return [run.run_id for run in await runs.list(**filters)]


async def test_a_listing_is_enough_for_an_approvals_inbox(any_store):
    common = {"model": model(), "store": any_store}
    await clerk.run("hello", run_id="a", tags=NORTH | {"customer": "ż'1"}, conversation="c", **common)
    parked = await clerk.run("refund", run_id="b", tags=NORTH, conversation="c", **common)
    await clerk.run("refund", run_id="c", tags={"tenant": "south"}, **common)

    (run,) = await runs.list(status="waiting", tags=NORTH, store=any_store)
    assert run == await runs.get("b", store=any_store)
    assert (run.reason, run.team, run.task, run.tags, run.conversation) == ("approval", "clerk", "refund", NORTH, "c")
    assert (run.pending, run.usage.calls, run.needs_resume) == (parked.pending, 1, False)
    assert json.loads(json.dumps(run.to_json()))["pending"][0]["arguments"] == {"amount": 5}
    assert await ids(tags=NORTH | {"customer": "ż'1"}, store=any_store) == ["a"]
    assert await ids(conversation="c", team=clerk, store=any_store) == ["b", "a"]
    assert await ids(team="other", store=any_store) == []
    assert (await runs.get("a", store=any_store)).output == "Hi."


async def test_tags_outlive_a_resume_a_fork_and_an_export(tmp_path):
    await clerk.run("refund", run_id="r", tags=NORTH, conversation="c", model=model())
    await runs.approve("r", team=clerk, model=model(), tags={"seen": "yes"})
    await runs.fork("r", team=clerk, model=model(), run_id="fork", tags={"seen": "no"})
    await runs.export("r", tmp_path / "r.json")
    await runs.import_(tmp_path / "r.json", run_id="copy")
    assert sorted(await ids(tags=NORTH)) == ["copy", "fork", "r"]
    assert await ids(tags={"seen": "no"}) == ["fork"]
    assert (await runs.get("fork")).conversation is None


async def test_pages_cover_every_run_once_even_while_runs_are_deleted():
    await asyncio.gather(*(clerk.run("hi", model=model()) for _ in range(7)))
    everything, seen, last = await ids(), [], None
    assert await ids(after=everything[4]) == everything[5:]
    while page := await runs.list(limit=3, after=last):
        seen, last = seen + [run.run_id for run in page], page[-1]
        await runs.delete(last.run_id)
    assert seen == everything


@pytest.mark.parametrize("tags", [["north"], {"tenant": 7}, {"": "x"}, {"a": "x\ny"}, {"a": "x" * 201}])
async def test_bad_tags_are_refused_before_a_run_exists(tags):
    with pytest.raises(ConfigError, match="tag"):
        await clerk.run("hi", tags=tags, model=model())
    assert await ids() == []


async def test_a_misspelt_status_is_refused():
    with pytest.raises(ConfigError, match='no status "wating"'):
        await runs.list(status="wating")


async def test_the_sync_forms_work_where_an_event_loop_is_running():
    *_, done = clerk.stream_sync("refund", tags=NORTH, model=model())
    (run,) = runs.sync.list(tags=NORTH)
    events = list(runs.sync.stream(runs.approve, run.run_id, team=clerk, model=model()))
    assert (done.outcome.status, "".join(event.text for event in events)) == ("waiting", "Hi.")
    assert list(runs.sync.follow(run.run_id))[-1].outcome.output == runs.sync.get(run.run_id).output == "Hi."
    with pytest.raises(ConfigError, match="no run"):
        list(runs.sync.follow("missing"))
