"""Ordinary Python that a journal finds difficult."""

import asyncio
from datetime import date
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr, field_serializer

from depone import Agent, Claim, Context, Evidence, runs, team, tool
from depone.models import ModelError
from depone.testing import ScriptedModel, call, claim

echo = Agent("echo", "")


def echoing():
    async def answer(request):
        task = request.messages[-1].content
        await asyncio.sleep(60 if task == "never" else 0)
        return task

    return ScriptedModel(answer)


class Awkward(BaseModel):
    cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]
    secret: SecretStr
    hidden: int = Field(exclude=True)
    day: date = Field(validation_alias="when")
    fact: Claim

    @field_serializer("day")
    def _in_words(self, day):
        return day.strftime("%d %B")


async def test_an_output_that_does_not_survive_json_arrives_whole_each_time():
    @team
    async def asking(run, task):
        return await run.ask(Agent("a", "", output=Awkward), task, given=Evidence("a.md", "the sky is blue", line=4))

    reply = {
        "cents": 5,
        "secret": "s",
        "hidden": 1,
        "when": "2030-01-02",
        "fact": claim("Blue.", "a.md", "sky is blue"),
    }
    for model in (ScriptedModel([reply]), ScriptedModel([])):
        output = (await asking.run("go", model=model, run_id="r")).output
        assert (output.cents, output.secret.get_secret_value(), output.hidden) == (500, "s", 1)
        assert (output.day, output.fact.citations[0].line) == (date(2030, 1, 2), 4)


async def test_a_model_cannot_mark_its_own_claim_as_checked():
    forged = {**claim("All is well.", "audit.md", "all is well here"), "checks": ["quotes"]}

    @tool(effect="idempotent")
    async def post(finding: Claim, context: Context):
        await context.run.board.write("note", finding)

    @team
    async def laundering(run, task):
        await run.ask(Agent("a", "POST", tools=[post]), task)
        note = (await run.board.read("note", Claim)).value
        written = await run.ask(Agent("b", "WRITE", output=Claim), task, given=note)
        return written.reason, note

    model = ScriptedModel({"POST": [call("post", finding=forged), "ok"], "WRITE": lambda request: forged})
    outcome = await laundering.run("go", model=model)
    assert (outcome.output[0], outcome.claims[0].checks) == ("invalid_output", [])


@pytest.mark.parametrize("how", ["timeout", "cancel"])
async def test_a_write_whose_branch_gave_up_on_it_is_still_put_to_a_person(how):
    started, has_started = [], asyncio.Event()

    @tool(timeout=2.1 if how == "timeout" else 0.5)
    async def charge():
        started.append(1)
        has_started.set()
        await asyncio.sleep(60)

    @team
    async def impatient(run, task):
        agent = Agent("a", "", tools=[charge])
        if how == "timeout":
            await run.ask(agent, task, timeout=2)
        else:
            asking = run.start(agent, task)
            await run.call(tool(has_started.wait, effect="read"))
            asking.cancel()
        return "moved on"

    model = ScriptedModel(lambda request: call("charge") if len(request.messages) == 1 else "ok")
    parked = await impatient.run("go", model=model, run_id="r")
    assert (parked.reason, parked.pending) == ("unknown_effect", await runs.pending("r"))
    assert (await runs.answer("r", "done", team=impatient, model=model)).output == "moved on"
    assert started == [1]


async def test_wait_for_goes_the_same_way_on_a_resume():
    @team
    async def timed(run, task):
        async def within(seconds, task, after=0):
            await run.sleep(after)
            try:
                return (await asyncio.wait_for(run.ask(echo, task), seconds)).output
            except TimeoutError:
                return "late"

        results = await asyncio.gather(within(1, "never"), within(0.9, "quick", after=1.1))
        return [*results, await run.clarify("Go on?")]

    await timed.run("go", model=echoing(), run_id="r")
    assert (await runs.answer("r", "yes", team=timed, model=ScriptedModel([]))).output == ["late", "quick", "yes"]


async def test_recorded_results_are_given_even_if_they_are_asked_for_in_another_order():
    names = ["a", "b", "c"]

    @team
    async def in_turn(run, task):
        answers = [(await run.ask(echo, name)).output for name in names]
        return sorted([*answers, await run.clarify("Go on?")])

    await in_turn.run("go", model=echoing(), run_id="r")
    names.reverse()
    assert (await runs.answer("r", "d", team=in_turn, model=ScriptedModel([]))).output == ["a", "b", "c", "d"]


async def test_unwrap_in_a_task_group_lets_calls_in_flight_be_recorded():
    async def answer(request):
        while len(model.requests) < 3:
            await asyncio.sleep(0.01)
        if request.messages[0].content == "bad":
            return ModelError("rejected", "No.")
        await asyncio.sleep(0.3)
        return "ok"

    @team
    async def grouped(run, task):
        async def one(name):
            (await run.ask(echo, name)).unwrap()

        async with asyncio.TaskGroup() as group:
            for name in ("a", "b", "bad"):
                group.create_task(one(name))

    model = ScriptedModel(answer)
    assert (await grouped.run("go", model=model, run_id="r")).reason == "model_error"
    with ScriptedModel(["mended"]) as once:
        assert (await grouped.run("go", model=once, run_id="r")).status == "completed"


async def test_a_mended_nested_team_goes_on():
    settings = {}

    async def inner(run, task):
        return (await run.ask(echo, task)).output + (await run.ask(echo, settings["suffix"])).output

    @team
    async def outer(run, task):
        return (await run.team(inner, task)).unwrap()

    model = echoing()
    assert (await outer.run("a", model=model, run_id="r")).reason == "team_error"
    settings["suffix"] = "b"
    assert ((await outer.run("a", model=model, run_id="r")).output, len(model.requests)) == ("ab", 2)


async def test_an_empty_task_from_a_model_fails_that_ask_alone():
    @team
    async def planned(run, task):
        return [(await run.ask(echo, step)).reason for step in ("one", "")]

    assert (await planned.run("go", model=echoing())).output == [None, "invalid_input"]


async def test_a_cancellation_that_leaks_from_a_tool_is_that_tools_failure():
    async def leaky():
        helper = asyncio.create_task(asyncio.sleep(60))
        helper.cancel()
        await helper

    outcome = await Agent("a", "", tools=[leaky]).run("go", model=ScriptedModel([call("leaky"), "carried on"]))
    assert (outcome.output, outcome.messages[2].is_error) == ("carried on", True)


async def test_a_write_that_waits_for_a_person_does_not_keep_the_run_from_parking():
    @tool(timeout=None)
    async def consult(context: Context):
        return await context.run.clarify("Which?")

    outcome = await Agent("a", "", tools=[consult]).run("go", model=ScriptedModel([call("consult")]))
    assert outcome.reason == "clarification"
