"""Errors in tools, repeated calls, and what a model is told of its budget."""

import asyncio
import itertools

import pytest

from depone import Agent, Budget, FatalToolError, ToolError, runs, team, tool
from depone.testing import ScriptedModel, call, prompt_text

SECRET = "postgres://admin:hunter2@db.internal"


async def test_a_fatal_error_ends_the_whole_run_and_a_fork_tries_again():
    keys = ["good", "revoked"]

    @tool(effect="read")
    def look() -> str:
        if keys.pop() == "revoked":
            raise FatalToolError("The key was revoked.")
        return "found"

    @team
    async def twice(run, task):
        await run.ask(Agent("a", "", tools=[look]), task)
        return "carried on"

    model = ScriptedModel([call("look"), "done"])
    outcome = await twice.run("go", model=model)
    assert (outcome.status, outcome.reason, outcome.detail) == ("failed", "tool_error", "look: The key was revoked.")
    assert len(model.requests) == 1
    assert (await runs.replay(outcome.run_id, team=twice)).reason == "tool_error"
    assert (await runs.fork(outcome.run_id, team=twice, model=model)).output == "carried on"


@pytest.mark.parametrize(("on_tool", "on_run"), [(True, False), (False, True), (False, False)])
async def test_an_exceptions_text_can_be_kept_from_the_model_but_not_from_the_journal(on_tool, on_run):
    @tool(hide_errors=on_tool, approval=True)
    def connect(n: int):
        raise OSError(SECRET) if n else ToolError("Try a higher number.")

    agent, events = Agent("a", "", tools=[connect]), []
    model = ScriptedModel([call("connect", n=0), call("connect", n=1), "sorry"])
    outcome = await agent.run("go", model=model, hide_tool_errors=on_run)
    while outcome.pending:
        outcome = await runs.approve(outcome.run_id, team=agent, model=model, on_event=events.append)
    seen = prompt_text(model.requests[-1])
    assert "higher number" in seen
    assert (SECRET in seen) == (not on_tool and not on_run)
    assert any(SECRET in str(event.data) for event in events if event.kind == "result")


@pytest.mark.parametrize(
    ("options", "inserts"),
    [({"effect": "write"}, 2), ({"repeatable": False}, 2), ({"effect": "write", "repeatable": True}, 5), ({}, 5)],
)
async def test_a_declared_write_is_not_run_a_third_time_in_a_row(options, inserts):
    rows = []

    @tool(**options)
    def insert(item: str) -> str:
        rows.append(item)
        return f"row {len(rows)}"

    outcome = await Agent("a", "", tools=[insert]).run(
        "go", model=ScriptedModel([*[call("insert", item="x")] * 5, "ok"])
    )
    assert (len(rows), outcome.reason) == (inserts, "repeated_action" if inserts == 2 else None)


@pytest.mark.parametrize("effect", ["read", "write"])
@pytest.mark.parametrize(("edits", "reason"), [("abcde", None), ("ababa", "repeated_action")])
async def test_checking_after_each_new_edit_is_no_loop(effect, edits, reason):
    tools = [tool(lambda text: "saved", name="edit"), tool(lambda: "fail", name="check", effect=effect)]
    steps = [step for text in edits for step in (call("edit", text=text), call("check"))]
    assert (await Agent("a", "", tools=tools).run("go", model=ScriptedModel([*steps, "done"]))).reason == reason


@tool(effect="read")
def page(n: int) -> str:
    return "word " * 600


def reader(request):
    """Reads on until it is told to give its final reply."""
    if "Give your final reply now" in request.messages[-1].content:
        return "The answer."
    return call("page", n=len(request.messages))


def notes(messages):
    return [message.content for message in messages[1:] if message.role == "user"]


@pytest.mark.parametrize(
    ("budget", "unit"), [(Budget(calls=7), " call"), (Budget(tokens=40_000), "tokens"), (Budget(cost=0.05), "$")]
)
async def test_a_model_is_told_of_its_budget_in_time_to_answer(budget, unit):
    model = ScriptedModel(reader, price=(1, 5))
    outcome = await Agent("a", "", tools=[page]).run("go", model=model, budget=budget)
    assert (outcome.output, outcome.usage.calls >= 7) == ("The answer.", True)
    assert 2 <= len(notes(outcome.messages)) <= 4
    assert all(unit in note for note in notes(outcome.messages))
    for before, after in itertools.pairwise(model.requests):
        assert (after.system, after.messages[: len(before.messages)]) == (before.system, before.messages)


async def test_workers_that_share_a_budget_are_each_told_in_time():
    async def slow_reader(request):
        await asyncio.sleep(0)
        return reader(request)

    @team
    async def readers(run, task):
        agent = Agent("a", "", tools=[page])
        return [outcome.output for outcome in await asyncio.gather(*(run.ask(agent, str(n)) for n in range(4)))]

    outcome = await readers.run("go", model=ScriptedModel(slow_reader), budget=Budget(calls=26))
    assert outcome.output == ["The answer."] * 4


async def test_a_model_with_plenty_of_room_is_told_nothing():
    model = ScriptedModel([*(call("page", n=n) for n in range(12)), "done"], price=(1, 5))
    assert notes((await Agent("a", "", tools=[page]).run("go", model=model)).messages) == []


async def test_a_resume_sees_the_same_messages_and_is_told_once_of_a_larger_budget():
    agent = Agent("a", "", tools=[page])
    model = ScriptedModel([*(call("page", n=n) for n in range(9)), "done"])
    stopped = await agent.run("go", model=model, budget=Budget(calls=6))
    told = notes(model.requests[-1].messages)
    await runs.resume(stopped.run_id, team=agent, model=model, budget=Budget(calls=100))
    *same, last = notes(model.requests[-1].messages)
    assert (stopped.reason, len(told), same) == ("call_budget", 3, told)
    assert "more budget" in last
