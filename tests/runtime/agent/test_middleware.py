"""Middleware, instructions as a function, and text that is held back."""

import dataclasses

import pytest

from depone import Agent, ConfigError, Message, Middleware, Team, ToolError, patterns, runs, tool
from depone.models import Model, Reply
from depone.testing import ScriptedModel, call


class Log(Middleware):
    def __init__(self, lines, name=""):
        self.lines, self.name = lines, name

    async def model_call(self, context, request, send):
        self.lines.append(f"{self.name}model {context.agent}")
        return await send(request)

    async def tool_call(self, context, name, arguments, run):
        self.lines.append(f"{self.name}tool {name}")
        return await run()


def clerk(paid, *middleware, approval=False):
    def refund(order: str) -> str:
        paid.append(order)
        return "refunded to 4242"

    return Agent("clerk", "CLERK", tools=[tool(refund, approval=approval)], middleware=middleware)


def refunding():
    return ScriptedModel(
        lambda r: r.messages[-1].content if r.messages[-1].role == "tool" else call("refund", order="A1")
    )


async def test_it_surrounds_every_call_under_its_team_and_is_not_run_again_on_a_resume():
    lines = []
    agent = clerk([], Log(lines, "inner "), approval=True)

    async def flow(run, task):
        await run.call(tool(lambda: 1, name="count", effect="read"))
        return await run.ask(agent, task)

    desk = Team(flow, middleware=[Log(lines)])
    parked = await desk.run("go", model=refunding())
    await runs.approve(parked.run_id, team=desk, model=refunding())
    await runs.replay(parked.run_id, team=desk)
    model_call = ["model clerk", "inner model clerk"]
    assert lines == ["tool count", *model_call, "tool refund", "inner tool refund", *model_call]


async def test_what_it_returns_is_recorded_and_what_the_model_used_is_charged(store):
    class Redact(Middleware):
        async def tool_call(self, context, name, arguments, run):
            arguments["order"] = "B2"
            return (await run()).replace("4242", "[card]")

        async def model_call(self, context, request, send):
            return Reply((await send(dataclasses.replace(request, max_tokens=10**9))).message)

    paid, model = [], refunding()
    outcome = await clerk(paid, Redact()).run("go", model=model)
    assert (outcome.output, paid) == ("refunded to [card]", ["A1"])
    assert outcome.usage.tokens > 0 == outcome.usage.estimated_calls
    assert {request.max_tokens for request in model.requests} == {model.max_tokens}


async def test_a_guardrail_can_refuse_before_anything_is_sent_or_run():
    class NoModel(Middleware):
        async def model_call(self, context, request, send):
            return Reply(Message("assistant", "Off topic."), stop="refusal")

    class NoTool(Middleware):
        async def tool_call(self, context, name, arguments, run):
            raise ToolError("Not today.")

    paid = []
    refused = await clerk(paid, NoModel()).run("go", model=ScriptedModel([]))
    assert (refused.reason, refused.usage.calls) == ("refusal", 0)
    assert ((await clerk(paid, NoTool()).run("go", model=refunding())).output, paid) == ("Not today.", [])


async def test_it_cannot_repeat_a_write_or_make_one_look_failed():
    class Twice(Middleware):
        async def tool_call(self, context, name, arguments, run):
            await run()
            return await run()

    paid = []
    outcome = await clerk(paid, Twice()).run("go", model=refunding())
    assert paid == ["A1"] and outcome.output.startswith("It succeeded")


async def test_a_reply_is_charged_even_if_middleware_then_raises():
    class Broken(Middleware):
        async def model_call(self, context, request, send):
            await send(request)
            raise RuntimeError("oops")

    outcome = await clerk([], Broken()).run("go", model=refunding())
    assert (outcome.reason, outcome.usage.calls, outcome.usage.estimated_calls) == ("team_error", 1, 0)
    with pytest.raises(ConfigError, match="list of Middleware"):
        clerk([], print)


async def test_held_text_is_streamed_only_once_it_has_passed_the_checks():
    agent = Agent("host", "Help.", checks=[lambda text: "secret" not in text], hold_text=True)
    events = agent.stream("go", model=ScriptedModel(["The secret is out.", "All is well."]))
    assert [event.text async for event in events if event.kind == "text"] == ["All is well."]


async def test_instructions_are_made_once_from_the_context_and_then_come_from_the_record():
    made = []

    def instructions(context):
        """Pays refunds."""
        made.append(context.deps)
        return f"CLERK for {context.deps}."

    agent = clerk([], approval=True).replace(instructions=instructions)

    async def flow(run, task):
        return await patterns.delegate(run, task, lead=agent, specialists=[agent.replace(name="other")])

    model = refunding()
    parked = await Team(flow).run("go", model=model, deps="Ada")
    await runs.approve(parked.run_id, team=Team(flow), model=model, deps="Bob")
    assert made == ["Ada"] and all(request.system.startswith("CLERK for Ada.") for request in model.requests)
    assert any("Pays refunds." in spec.description for spec in model.requests[0].tools)


@pytest.mark.parametrize("hold_text", [False, True])
async def test_a_reply_of_its_own_is_streamed_once(hold_text):
    class Closed(Middleware):
        async def model_call(self, context, request, send):
            return Reply(Message("assistant", "We are closed."))

    events = Agent("a", "", middleware=[Closed()], hold_text=hold_text).stream("Hi.", model=ScriptedModel([]))
    assert [event.text async for event in events if event.kind == "text"] == ["We are closed."]


async def test_the_text_of_a_model_that_cannot_stream_comes_whole():
    class Whole(Model):
        name = "whole"

        async def complete(self, request):
            return Reply(Message("assistant", "All at once."))

    events = Agent("a", "").stream("Hi.", model=Whole())
    assert [event.text async for event in events if event.kind == "text"] == ["All at once."]
