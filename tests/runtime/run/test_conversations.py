"""Stored conversations: one run for each turn."""

import asyncio
import re
import sys

import pytest

from depone import Agent, Budget, Claim, ConfigError, Message, patterns, runs, team, tool
from depone.store.connect import open_store
from depone.store.database import query
from depone.testing import ScriptedModel, call, claim, prompt_text

host = Agent("host", "Help.")


def said(request):
    return [message.content for message in request.messages if message.role == "user"]


def echo():
    return ScriptedModel(lambda request: "Heard " + ", ".join(said(request)))


def well_formed(request):
    calls = [each.id for message in request.messages for each in message.calls]
    assert len(calls) == len(set(calls))
    assert calls == [message.call_id for message in request.messages if message.role == "tool"]


async def test_each_turn_is_a_run_with_its_own_budget_and_todays_prompt():
    model = echo()
    first = await host.run("one", conversation="c", model=model, budget=Budget(calls=1))
    second = await host.replace(instructions="Help!").run("two", conversation="c", model=model, budget=Budget(calls=1))
    other = await host.run("three", conversation="d", model=model)

    assert (second.output, second.usage.calls, other.output) == ("Heard one, two", 1, "Heard three")
    assert first.run_id != second.run_id and model.requests[1].system.startswith("Help!")
    assert [m.content for m in await runs.messages("c")] == ["one", "Heard one", "two", "Heard one, two"]
    assert await runs.messages("unknown") == []


async def test_a_finished_turn_can_still_be_recalled_replayed_forked_and_exported(tmp_path):
    model = echo()
    for word in ("one", "two", "three"):
        await host.run(word, conversation="c", model=model, run_id=word)

    assert (await host.run("two", conversation="c", model=model, run_id="two")).output == "Heard one, two"
    assert (await runs.replay("two", team=host)).output == "Heard one, two"
    assert (await runs.fork("two", task="2", team=host, model=model)).output == "Heard one, 2"
    assert (await runs.step_again("two", "host", model=model)).content == "Heard one, two"
    await runs.export("two", tmp_path / "two.json")
    assert (await runs.replay(tmp_path / "two.json", team=host)).status == "completed"
    assert len(await runs.messages("c")) == 6
    with pytest.raises(ConfigError, match="outside that conversation"):
        await host.run("two", conversation="d", model=model, run_id="two")


async def test_messages_that_arrive_at_once_are_taken_in_order():
    async def slow(request):
        await asyncio.sleep(0.02)
        return ", ".join(said(request))

    model = ScriptedModel(slow)
    outcomes = await asyncio.gather(*(host.run(word, conversation="c", model=model) for word in "abcd"))
    assert [outcome.output for outcome in outcomes] == ["a", "a, b", "a, b, c", "a, b, c, d"]


async def test_history_comes_before_the_task_with_or_without_a_conversation():
    model, earlier = echo(), [Message("user", "zero"), Message("assistant", "Yes?")]
    assert (await host.run("one", history=earlier, model=model)).output == "Heard zero, one"
    await host.run("one", history=earlier, conversation="c", model=model)
    assert (await host.run("two", conversation="c", model=model)).output == "Heard zero, one, two"
    with pytest.raises(ConfigError, match="list of messages"):
        await host.run("one", history=["zero"], model=model)


@pytest.mark.parametrize("message_in_between", [True, False])
async def test_a_message_may_arrive_while_an_approval_waits(message_in_between):
    paid = []

    @tool(approval=True)
    def refund(order: str) -> str:
        paid.append(order)
        return "refunded"

    def reply(request):
        well_formed(request)
        return call("refund", order="A1") if request.messages[-1].content == "refund" else "Noted."

    clerk, model = Agent("clerk", "Help.", tools=[refund]), ScriptedModel(reply)
    parked = await clerk.run("refund", conversation="c", model=model)
    if message_in_between:
        assert (await clerk.run("Any news?", conversation="c", model=model)).status == "completed"
        assert "waiting for a person" in prompt_text(model.requests[-1])

    assert (await runs.approve(parked.run_id, team=clerk, model=model)).output == "Noted."
    assert said(model.requests[-1]) == ["refund"]
    before = await runs.messages("c")
    await clerk.run("Thanks.", conversation="c", model=model)
    await clerk.run("Bye.", conversation="c", model=model)

    results = [message.content for message in model.requests[-1].messages if message.role == "tool"]
    assert (paid, results[-1], len(results)) == (["A1"], "refunded", 1 + message_in_between)
    assert (await runs.messages("c"))[: len(before)] == before


async def test_a_turn_that_was_cut_short_stays_in_the_history_with_what_its_tools_did():
    clerk = Agent("clerk", "Help.", tools=[tool(lambda: "sent", name="send")])
    model = ScriptedModel([call("send"), "Already sent."])
    stopped = await clerk.run("Send it.", conversation="c", model=model, budget=Budget(calls=1))
    await clerk.run("Well?", conversation="c", model=model)
    assert stopped.reason == "call_budget"
    assert [message.content for message in model.requests[-1].messages] == ["Send it.", "", "sent", "Well?"]


async def test_in_a_hand_off_team_whoever_answered_last_continues_even_after_a_compaction():
    agents = [Agent("triage", "TRIAGE"), Agent("billing", "BILLING")]

    @team
    async def desk(run, message):
        return await patterns.handoff(run, message, agents=agents)

    model = ScriptedModel(
        {"TRIAGE": [call("transfer_to_billing")], "BILLING": lambda r: "Billing.", "": lambda r: "Gist."}
    )
    model.context_window = 2_000
    for turn in range(12):
        assert (
            await desk.run(f"Question {turn}. " + "word " * 150, conversation="c", model=model)
        ).output == "Billing."
    assert "Gist." in prompt_text(model.requests[-1])
    assert sum(message.role == "user" for message in await runs.messages("c")) == 12


async def test_any_other_team_leaves_its_task_and_its_answer_with_the_quotes():
    source = tool(lambda: "Refunds take five working days.", name="policy", effect="read", source=True)
    fact = claim("It takes five days.", "policy", "take five working days")
    finder, writer = Agent("finder", "FINDER", tools=[source], output=Claim), Agent("writer", "WRITER", output=Claim)

    @team
    async def research(run, question):
        if run.history:
            return await run.ask(writer, question, history=run.history)
        return await run.ask(writer, "Write it up.", given=await run.ask(finder, question))

    model = ScriptedModel({"FINDER": [call("policy"), fact], "WRITER": [fact, fact]})
    await research.run("How long?", conversation="c", model=model)
    again = await research.run("Again?", conversation="c", model=model)
    assert again.status == "completed" and said(model.requests[-1]) == ["How long?", "Again?"]


async def test_a_conversation_works_on_postgresql(postgres_server):
    options = {"conversation": "c", "model": echo(), "store": postgres_server.new_database()}
    outcomes = await asyncio.gather(*(host.run(word, **options) for word in "abc"))
    assert outcomes[-1].output == "Heard a, b, c"
    assert (await runs.replay(outcomes[0].run_id, team=host, store=options["store"])).output == "Heard a"


async def test_the_store_grows_in_step_with_the_turns():
    model = ScriptedModel(lambda request: "Fine.")

    async def size_after(turns):
        for _ in range(turns):
            await host.run("Hello.", conversation="c", model=model)
        async with open_store() as store:
            tables = ("records", "contents", "content_uses", "turns")
            return sum([len(str(await store.database.read(query(f"SELECT * FROM {name}")))) for name in tables])

    first = await size_after(15)
    assert await size_after(15) < 2.1 * first


@tool(approval=True)
def pay(order: str) -> str:
    return f"Paid {order}."


cashier = Agent("cashier", "Help.", tools=[pay])


def pays_what_is_named():
    def reply(request):
        well_formed(request)
        orders = re.findall(r"order (\w+)", request.messages[-1].content)
        return [call("pay", order=order) for order in orders] or "Noted."

    return ScriptedModel(reply)


async def results_seen_next(model, target=cashier):
    await target.run("And now?", conversation="c", model=model)
    return [message.content for message in model.requests[-1].messages if message.role == "tool"]


async def test_parked_turns_join_the_conversation_in_the_order_in_which_they_were_decided():
    model = pays_what_is_named()
    parked = [await cashier.run(f"Pay order {name}", conversation="c", model=model) for name in "ABC"]
    await results_seen_next(model)
    for n in (1, 0, 2):
        await runs.approve(parked[n].run_id, team=cashier, model=model)
    assert (await results_seen_next(model))[3:] == ["Paid B.", "Paid A.", "Paid C."]


async def test_later_turns_learn_of_one_decision_among_several_and_of_a_cancellation():
    model = pays_what_is_named()
    parked = await cashier.run("Pay order A and order B", conversation="c", model=model)
    await results_seen_next(model)
    await runs.resume(parked.run_id, team=cashier, model=model)
    assert len(await results_seen_next(model)) == 2

    second = next(item for item in parked.pending if item.arguments == {"order": "B"})
    await runs.approve(parked.run_id, pending=second.id, team=cashier, model=model)
    assert (await results_seen_next(model))[-1] == "Paid B."
    await runs.cancel(parked.run_id)
    results = await results_seen_next(model)
    assert "was stopped" in results[-2] and await results_seen_next(model) == results


async def test_later_turns_see_the_answer_of_a_parked_team_that_rewords_its_agents():
    @team
    async def desk(run, message):
        return (await run.ask(cashier, message, history=run.history)).unwrap() + " Regards."

    model = pays_what_is_named()
    parked = await desk.run("Pay order A", conversation="c", model=model)
    await results_seen_next(model, desk)
    await runs.approve(parked.run_id, team=desk, model=model)
    assert [m.content for m in await runs.messages("c")].count("Noted. Regards.") == 2


@pytest.mark.parametrize("task", [{"z": "order A", "a": 1.0}, ["order A", "two"], "\n  order A \r\n"])
async def test_a_turn_keeps_its_tool_calls_whatever_its_task_is(task):
    model = pays_what_is_named()
    await runs.approve((await cashier.run(task, conversation="c", model=model)).run_id, team=cashier, model=model)
    assert await results_seen_next(model) == ["Paid A."]


async def test_after_a_kill_inside_a_write_the_next_turn_is_told_that_it_may_have_acted():
    program = """
import os
from depone import Agent, tool
from depone.testing import ScriptedModel, call
agent = Agent("cashier", "Help.", tools=[tool(lambda: os._exit(9), name="pay")])
agent.run_sync("Pay.", conversation="c", model=ScriptedModel([call("pay")]))
"""
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", program)
    assert await process.wait() == 9
    (result,) = await results_seen_next(pays_what_is_named())
    assert "may have taken effect" in result
