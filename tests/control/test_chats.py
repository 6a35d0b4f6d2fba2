"""A chat looks like one run, though each of its turns is a run of its own."""

import asyncio
from datetime import UTC, datetime

from depone import Agent, runs, tool
from depone.control import chats
from depone.runtime.definitions.options import Options
from depone.testing import ScriptedModel, call

host = Agent("host", "Help.", tools=[tool(lambda: "Sent.", name="send", approval=True)])


async def begin(model):
    await chats.begin(host, "one", Options(run_id="chat", model=model, launch={"chat": "turns"}))


async def test_a_message_that_arrives_during_a_reply_is_the_next_turn():
    async def slow(request):
        await asyncio.sleep(0.2)
        return "Fine."

    await begin(model := ScriptedModel(slow))
    second = asyncio.create_task(runs.answer("chat", "two", team=host, model=model))
    while len(model.requests) < 2:
        await asyncio.sleep(0.01)
    await asyncio.gather(second, runs.answer("chat", "three", team=host, model=model))
    assert [message.content for message in await runs.messages("chat")][::2] == ["one", "two", "three"]


async def test_a_chat_is_deleted_whole_and_age_does_not_take_its_id_while_it_is_in_use():
    await begin(model := ScriptedModel(lambda request: "Fine."))
    between = datetime.now(UTC)
    await asyncio.sleep(0.5)
    await runs.answer("chat", "two", team=host, model=model)
    assert await runs.delete(older_than=datetime.now(UTC) - between) == []
    assert len(await runs.delete("chat")) == 2 and await runs.list() == []


async def test_a_chats_id_gives_what_its_latest_turn_waits_for_and_cancels_that_turn():
    await begin(model := ScriptedModel(["Hello.", call("send")]))
    assert [item.question for item in await runs.pending("chat")] == ["Hello."]
    parked = await runs.answer("chat", "Send it.", team=host, model=model)
    assert await runs.pending("chat") == parked.pending != []
    await runs.cancel("chat")
    assert [run.reason for run in await runs.list(conversation="chat")] == ["cancelled", None]
