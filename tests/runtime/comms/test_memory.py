import pytest
from pydantic import BaseModel

from depone import Agent, ConfigError, Context, Memory, runs, team, tool
from depone.testing import ScriptedModel, call
from tests.store.conftest import any_store

__all__ = ["any_store"]


class Address(BaseModel):
    city: str


async def test_values_are_kept_by_namespace_and_found_by_their_words(any_store):
    memory = Memory("ada", store=any_store)
    await Memory("bob", store=any_store).set("delivery", "Leave parcels in the shed.")
    await memory.set("delivery", "Ring twice.")
    await memory.set("address", Address(city="Kraków"))
    await memory.set("delivery", "Leave parcels with the neighbour.")
    await memory.set("complaint", "One parcel was late, and the courier was rude about it on the phone.")
    await memory.set("語", ["東京に住んでいます", "a\0b \ud800"])

    assert (await memory.get("address", Address), await memory.get("missing", Address)) == (
        Address(city="Kraków"),
        None,
    )
    assert list(await memory.all()) == ["address", "delivery", "complaint", "語"]
    assert list(await memory.search("Which neighbours take a PARCEL?")) == ["delivery", "complaint"]
    assert list(await memory.search("late parcel", limit=1)) == ["complaint"]
    assert [list(await memory.search(query)) for query in ("krakow", "東京", "ring", "", "\" OR %'")] == [
        ["address"], ["語"], [], [], [],
    ]  # fmt: skip
    await memory.clear()
    assert (await memory.all(), len(await Memory("bob", store=any_store).all())) == ({}, 1)


async def test_a_sync_tool_writes_what_a_later_run_is_told_in_its_instructions(any_store):
    @tool(effect="idempotent")
    def remember(name: str, context: Context) -> None:
        context.memory(context.tags["customer"]).sync.set("name", name)

    async def instructions(context):
        return f"The customer is {await context.memory(context.tags['customer']).get('name')}."

    host = Agent("host", instructions, tools=[remember])
    model = ScriptedModel([call("remember", name="Ada"), "Noted.", "Hello."])
    for _ in range(2):
        await host.run("Hi.", tags={"customer": "c1"}, model=model, store=any_store)
    assert [request.system.partition(".")[0][16:] for request in model.requests] == ["None", "None", "Ada"]


async def test_a_resume_and_a_fork_read_what_was_read_and_do_not_write_again():
    @team
    async def counter(run, task):
        visits = await run.memory("site").get("visits", int) or 0
        await run.memory("site").set("visits", visits + 1)
        await run.clarify("Go on?")
        return visits

    model, memory = ScriptedModel([]), Memory("site")
    await memory.set("visits", 4)
    await counter.run(model=model, run_id="r")
    assert memory.sync.get("visits") == 5
    await memory.delete("visits")
    assert (await runs.answer("r", "Yes.", team=counter, model=model)).output == 4
    assert (await runs.fork("r", team=counter, model=model)).output == 4
    assert await memory.all() == {}


async def test_the_sync_form_in_async_code_is_an_error_and_not_a_deadlock():
    @team
    async def mistaken(run, task):
        return run.memory("site").sync.all()

    with pytest.raises(ConfigError, match="await"):
        await mistaken.run(model=ScriptedModel([]))


@pytest.mark.parametrize(
    ("key", "value"), [("", 1), (7, 1), (None, 1), ("k", object()), ("k", "x" * 100_001)], ids=range(5)
)
async def test_a_bad_key_or_value_is_refused(key, value):
    with pytest.raises(ConfigError):
        await Memory("n").set(key, value)
    assert await Memory("n").all() == {}
