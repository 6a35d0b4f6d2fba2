"""Code changes while a run is parked."""

from dataclasses import dataclass
from secrets import token_hex

import pytest
from pydantic import BaseModel, Field

from depone import Agent, Budget, ConfigError, Context, Team, patterns, runs, tool
from depone.testing import ScriptedModel, call, prompt_text


class Desk:
    """A clerk whose refund needs approval."""

    def __init__(self):
        self.paid = []
        self.model = ScriptedModel(self.reply)
        self.clerk = Agent("clerk", "Help.", tools=[self.refund(approval=True)])

    def refund(self, **options):
        def refund(order: str) -> str:
            """Refund an order."""
            self.paid.append(order)
            return "refunded"

        return tool(refund, **options)

    @staticmethod
    def reply(request):
        last = request.messages[-1]
        if last.role != "tool" and any(spec.name == "refund" for spec in request.tools):
            return call("refund", order="A1")
        return {"text": "seen"} if request.schema else f"Heard: {last.content}"

    async def park(self, team=None, task="refund", **options):
        outcome = await (team or self.clerk).run(task, model=self.model, **options)
        assert outcome.status == "waiting", outcome.detail
        return outcome.run_id

    async def approve(self, run_id, team, **options):
        return await runs.approve(run_id, team=team, model=self.model, **options)


@pytest.fixture
def desk():
    return Desk()


def team_of(function):
    return Team(function, name="desk")


async def test_an_agent_that_has_started_keeps_its_definition_and_a_later_one_gets_todays(desk):
    def version(words, *more):
        clerk = Agent("clerk", words, tools=[desk.refund(approval=True, description=words), *more])

        async def flow(run, task):
            return await run.ask(Agent("notifier", words), "Tell them.", given=await run.ask(clerk, task))

        return team_of(flow)

    run_id = await desk.park(version("Old words."))
    outcome = await desk.approve(run_id, version("New words.", tool(lambda: 1, name="added")))

    first, second, notifier = desk.model.requests
    assert (outcome.status, desk.paid) == ("completed", ["A1"])
    assert (second.system, second.tools) == (first.system, first.tools)
    assert notifier.system.startswith("New words.")


@pytest.mark.parametrize("kind", ["model", "dataclass"])
async def test_an_optional_field_may_be_added_to_whatever_flows_through_a_team(desk, kind):
    class Old(BaseModel):
        text: str
        urgent: bool = False

    class New(Old):
        locale: str = "en"

    @dataclass
    class OldData:
        text: str

    @dataclass
    class NewData(OldData):
        locale: str = "en"

    def version(note):
        @tool(effect="read")
        def file(entry: note) -> str:
            return entry.text

        async def inner(run, task):
            return await run.ask(desk.clerk, task)

        async def flow(run, task: note):
            written = await run.ask(Agent("reader", "Read.", output=note), task)
            await run.board.write("note", written.output)
            await run.mail.box("a").send("b", written.output)
            await run.call(file, entry=written.output)
            await run.ask(Agent("echo", "Echo."), "Say.", given=[written])
            return await run.team(inner, written.output)

        return team_of(flow)

    old, new = (Old, New) if kind == "model" else (OldData, NewData)
    run_id = await desk.park(version(old), old(text="refund"))
    assert (await version(new).run(new(text="refund"), run_id=run_id, model=desk.model)).reason == "approval"
    with pytest.raises(ConfigError, match="another task"):
        await version(new).run(new(text="refund", locale="de"), run_id=run_id, model=desk.model)

    outcome = await desk.approve(run_id, version(new))

    assert (outcome.status, desk.paid, len(desk.model.requests)) == ("completed", ["A1"], 4)


async def test_a_typed_task_is_the_same_step_when_it_comes_back_as_json(desk):
    class Request(BaseModel):
        text: str
        locale: str = "en"

    outcome = await desk.approve(await desk.park(task=Request(text="refund")), desk.clerk)
    assert (outcome.status, desk.paid) == ("completed", ["A1"])


async def test_a_key_lets_a_task_be_reworded_and_without_one_the_task_is_data(desk):
    def version(task, key):
        async def flow(run, _):
            await run.ask(Agent("triage", "Sort."), task, key=key)
            return await run.clarify(f"{task}?", key=key)

        return team_of(flow)

    for key, reason in (("triage", None), (None, "diverged")):
        run_id = await desk.park(version("Sort this", key))
        outcome = await runs.answer(run_id, "yes", team=version("Please sort this", key), model=desk.model)
        assert outcome.reason == reason


async def test_a_keyed_step_that_built_on_a_failure_is_done_again_once_the_failure_is_undone():
    async def inner(run, task):
        found = await run.ask(Agent("finder", "FINDER", budget=Budget(calls=room)), task)
        summary = await run.ask(Agent("lead", "LEAD"), task, given=found, key="lead")
        found.unwrap()
        return summary

    async def flow(run, task):
        return await run.team(inner, task)

    model = ScriptedModel({"FINDER": ["the facts"], "LEAD": prompt_text})
    room = 0
    stopped = await team_of(flow).run("go", model=model)
    room = 1
    outcome = await runs.resume(stopped.run_id, team=team_of(flow), model=model)
    assert stopped.reason == "call_budget" and "the facts" in outcome.output


async def test_patched_is_false_only_where_the_journal_went_past_it(desk):
    steps = []

    def version(is_new):
        async def flow(run, task):
            if is_new:
                steps.append(("before", await run.patched("before")))
            await run.clarify("Which order?")
            if is_new and await run.patched("after"):
                steps.append(("after", await run.clarify("A photo?")))
            return await run.ask(desk.clerk, task)

        return team_of(flow)

    old = await desk.park(version(False))
    for answer in ("A1", "photo"):
        await runs.answer(old, answer, team=version(True), model=desk.model)
    assert (await desk.approve(old, version(True))).status == "completed"
    assert set(steps) == {("before", False), ("after", "photo")}

    steps.clear()
    further = await desk.park(version(False))
    await runs.answer(further, "A1", team=version(False), model=desk.model)
    assert (await desk.approve(further, version(True))).status == "completed"
    assert steps == [("before", False)]

    await desk.park(version(True))
    assert steps[-1] == ("before", True)
    assert (await runs.replay(further, team=version(True))).status == "completed"


async def test_later_turns_of_a_conversation_use_todays_prompt(desk):
    def version(prompt):
        async def flow(run, opening):
            return await patterns.converse(run, opening, agents=[Agent("host", prompt)])

        return team_of(flow)

    run_id = await desk.park(version("Help."), "one")
    await runs.answer(run_id, "two", team=version("Help."), model=desk.model)
    outcome = await runs.answer(run_id, "three", team=version("Help!"), model=desk.model)
    assert outcome.pending[0].question == "Heard: three"
    assert [request.system.split()[0] for request in desk.model.requests] == ["Help.", "Help.", "Help!"]


async def test_a_field_added_to_a_quarantined_reader_does_not_shift_the_placeholders(desk):
    class Old(BaseModel):
        order: str

    class New(BaseModel):
        note: str = "none"
        order: str

    def version(fields):
        async def flow(run, task):
            reader = Agent("reader", "READER", output=fields)
            return await patterns.quarantine(run, task, untrusted="...", reader=reader, actor=desk.clerk)

        return team_of(flow)

    desk.model = ScriptedModel({"READER": [{"order": "B7"}], "Help.": [call("refund", order="$VAR1"), "Done."]})
    outcome = await desk.approve(await desk.park(version(Old)), version(New))
    assert (outcome.status, desk.paid) == ("completed", ["B7"])


def changed_teams(desk):
    class Typed(BaseModel):
        amount: int

    def flow(first=None, clerk=desk.clerk, output=str):
        async def steps(run, task):
            if first:
                await run.ask(Agent(first, "Look."), task)
            await run.ask(Agent("triage", "Sort.", output=output), task)
            return await patterns.delegate(run, task, lead=Agent("lead", "LEAD"), specialists=[clerk])

        return team_of(steps)

    def needs_amount(order: str, amount: int) -> str:
        return "refunded"

    async def nested(run, task):
        return await run.ask(desk.clerk, task)

    return flow(), {
        "a step added": flow(first="guard"),
        "another output type": flow(output=Typed),
        "the tool removed": flow(clerk=desk.clerk.replace(tools=[])),
        "a required argument added": flow(clerk=desk.clerk.replace(tools=[tool(needs_amount, name="refund")])),
        "a change inside a tool call": flow(clerk=Team(nested, name="clerk")),
    }


CHANGES = list(changed_teams(Desk())[1])


def delegating(request):
    return call("ask_clerk", task="refund") if "LEAD" in request.system and len(request.messages) == 1 else None


@pytest.mark.parametrize("change", CHANGES)
async def test_divergence_is_found_before_the_decision_is_used_and_by_check(desk, change):
    from depone.control import check_waiting
    from depone.store.connect import open_store

    desk.model = ScriptedModel(lambda request: delegating(request) or desk.reply(request))
    old, changed = changed_teams(desk)
    run_id = await desk.park(old)
    asked = len(desk.model.requests)

    outcome = await desk.approve(run_id, changed[change])

    assert (outcome.reason, desk.paid, len(desk.model.requests)) == ("diverged", [], asked)
    async with open_store() as store:
        assert (await store.get(run_id)).status == "waiting"
        assert await check_waiting(store, lambda info: old) == {run_id: None}
        assert (await check_waiting(store, lambda info: changed[change]))[run_id] in outcome.detail
    assert len(await runs.pending(run_id)) == 1
    assert ((await desk.approve(run_id, old)).status, desk.paid) == ("completed", ["A1"])


async def test_a_call_whose_tool_is_gone_can_still_be_rejected(desk):
    outcome = await runs.reject(await desk.park(), "no", team=desk.clerk.replace(tools=[]), model=desk.model)
    assert "A person rejected this call" in outcome.output


async def test_a_question_that_the_code_no_longer_asks_is_divergence(desk):
    async def old(run, task):
        return await run.clarify("Which order?")

    async def new(run, task):
        return "no question"

    run_id = await desk.park(team_of(old))
    assert (await runs.answer(run_id, "A1", team=team_of(new), model=desk.model)).reason == "diverged"
    assert (await runs.answer(run_id, "A2", team=team_of(old), model=desk.model)).output == "A2"


async def test_missing_deps_are_found_before_the_decision_is_used(desk):
    @tool(approval=True)
    def refund(order: str, context: Context) -> str:
        return context.deps(order)

    clerk = desk.clerk.replace(tools=[refund])
    run_id = await desk.park(clerk, deps=desk.paid.append)
    with pytest.raises(ConfigError, match="pass deps= again"):
        await desk.approve(run_id, clerk)
    await desk.approve(run_id, clerk, deps=desk.paid.append)
    assert desk.paid == ["A1"]


async def test_so_is_the_missing_model_of_an_agent_that_the_team_does_not_declare(desk):
    def version(model):
        async def flow(run, task):
            return await run.ask(desk.clerk.replace(model=model), task)

        return team_of(flow)

    run_id = await desk.park(version(None))
    with pytest.raises(ConfigError, match="OPENAI_API_KEY"):
        await desk.approve(run_id, version("openai:gpt-5"))
    assert (await runs.reject(run_id, team=version(None), model=desk.model)).status == "completed"
    assert desk.paid == []


async def test_a_lower_step_limit_does_not_strand_a_recorded_call(desk):
    def look() -> str:
        return "found"

    clerk = desk.clerk.replace(tools=[*desk.clerk.tools, tool(look, effect="read")])
    desk.model = ScriptedModel([call("look"), call("refund", order="A1"), "Done."])
    run_id = await desk.park(clerk)
    stopped = await desk.approve(run_id, clerk.replace(max_steps=1))
    assert (stopped.reason, desk.paid) == ("step_budget", ["A1"])
    resumed = await runs.resume(run_id, team=clerk.replace(max_steps=1), model=desk.model, max_steps=3)
    assert resumed.output == "Done."


async def test_a_task_with_a_generated_id_may_gain_fields_even_generated_ones(desk):
    class Old(BaseModel):
        id: str = Field(default_factory=token_hex)
        urgent: bool = False

    class Plain(BaseModel):
        urgent: bool = False

    class New(Old):
        locale: str = "en"

    def version(kind):
        async def flow(run, task: kind):
            return await run.ask(desk.clerk, task)

        return team_of(flow)

    for before, after in ((Old, New), (Plain, Old)):
        run_id = await desk.park(version(before), before())
        assert (await desk.approve(run_id, version(after))).status == "completed"


async def test_a_default_list_that_was_filled_in_place_is_data(desk):
    class Basket(BaseModel):
        items: list[str] = []

    def version(item):
        async def flow(run, task):
            basket = Basket()
            basket.items.append(item)
            return await run.ask(desk.clerk, basket)

        return team_of(flow)

    outcome = await desk.approve(await desk.park(version("lamp")), version("sofa"))
    assert (outcome.reason, desk.paid) == ("diverged", [])
