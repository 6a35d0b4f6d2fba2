"""No route repeats a side effect unasked, or ignores a person's decision."""

import asyncio

import pytest
from pydantic import BaseModel, field_serializer

from depone import Agent, AlreadyDecidedError, Context, UnknownEffectError, runs, team, tool
from depone.testing import ScriptedModel, call


def model(*orders):
    """Refunds each order in a step of its own, and then repeats the last result."""

    def reply(request):
        step = sum(message.role == "tool" for message in request.messages)
        return call("refund", order=orders[step]) if step < len(orders) else request.messages[-1].content

    return ScriptedModel(reply)


def clerk(paid, *, then=None, **options):
    async def refund(order: str, context: Context):
        if order != "none":
            paid.append((order, context.key))
        return await then() if then else "refunded"

    return Agent("clerk", "Help.", tools=[tool(refund, **options)])


async def lose_the_result():
    raise UnknownEffectError("The connection broke.")


async def test_a_rejected_call_does_not_run_after_its_approval_was_dropped():
    paid = []
    parked = await clerk(paid, approval=True).run("go", model=model("A1"))
    assert (await runs.resume(parked.run_id, team=clerk(paid), model=model("A1"))).reason == "approval"
    outcome = await runs.reject(parked.run_id, "fraud", team=clerk(paid, effect="read"), model=model("A1"))
    assert paid == [] and outcome.output.endswith("did not run. fraud")


@pytest.mark.parametrize("options", [{"effect": "idempotent"}, {"effect": "read"}, {"approval": True}])
async def test_a_write_confirmed_as_done_does_not_run_again_whatever_it_is_declared_now(options):
    paid = []
    parked = await clerk(paid, then=lose_the_result).run("go", model=model("A1"))
    outcome = await runs.answer(parked.run_id, "done", team=clerk(paid, **options), model=model("A1"))
    assert (outcome.status, len(paid)) == ("completed", 1)


async def test_an_interrupted_idempotent_call_is_an_unknown_effect_once_the_tool_is_a_write():
    paid = []
    running = asyncio.create_task(
        clerk(paid, effect="idempotent", then=asyncio.Event().wait).run("go", model=model("A1"), run_id="r")
    )
    while not paid:
        await asyncio.sleep(0.01)
    running.cancel()
    await asyncio.wait([running])
    assert (await runs.resume("r", team=clerk(paid), model=model("A1"))).reason == "unknown_effect"
    assert len(paid) == 1


@pytest.mark.parametrize(("first", "second"), [("fork", "parent"), ("parent", "fork"), ("fork", "sibling")])
async def test_whoever_would_repeat_a_relatives_side_effect_is_told_and_must_approve_that(first, second):
    paid = []
    options = {"team": clerk(paid, approval=True), "model": model("A1")}
    await options["team"].run("go", model=options["model"], run_id="parent")
    for name in ("fork", "sibling"):
        await runs.fork("parent", run_id=name, **options)
    await runs.approve(first, **options)

    warning = f'refund has already acted once in the related run "{first}", with these same arguments.'
    assert warning in (await runs.pending(second))[0].question
    asked_again = await runs.approve(second, **options)  # the approval may have been given without looking
    assert len(paid) == 1 and warning in asked_again.pending[0].question
    assert (await runs.approve(second, **options)).status == "completed" and len(paid) == 2


async def test_a_fork_and_its_parent_that_are_approved_at_once_pay_once():
    paid = []
    options = {"team": clerk(paid, approval=True), "model": model("A1")}
    await options["team"].run("go", model=options["model"], run_id="parent")
    await runs.fork("parent", run_id="fork", **options)
    outcomes = await asyncio.gather(*(runs.approve(name, **options) for name in ("parent", "fork")))
    assert len(paid) == 1 and sorted(outcome.status for outcome in outcomes) == ["completed", "waiting"]


async def test_a_fork_repeats_an_idempotent_call_under_its_first_key_and_asks_before_any_other():
    paid = []
    agent = clerk(paid, effect="idempotent")
    await agent.run("go", model=model("none", "A1"), run_id="parent")

    earlier = await runs.fork("parent", task="go now", team=agent, model=model("A1"))
    assert earlier.status == "completed" and paid == [paid[0]] * 2

    other = await runs.fork("parent", task="go again", team=agent, model=model("A2"))
    assert "refund has already acted" in other.pending[0].question and len(paid) == 2


class Broken(BaseModel):
    value: int = 1

    @field_serializer("value")
    def _fail(self, value):
        raise RuntimeError("no")


class Unprintable:
    def __str__(self):
        raise RuntimeError("no")


def circular():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize("make", [Broken, Unprintable, circular, lambda: 10**5000, lambda: b"\xff"])
async def test_a_write_whose_result_cannot_be_stored_is_not_reported_as_failed(make):
    async def result():
        return make()

    outcome = await clerk([], then=result).run("go", model=model("A1"))
    assert outcome.status == "completed"
    assert [message.is_error for message in outcome.messages if message.role == "tool"] == [False]


async def test_of_two_answers_given_at_once_one_is_accepted_and_the_other_is_told_so():
    @team
    async def asks(run, task):
        return await run.clarify("Which?")

    for _ in range(5):
        parked = await asks.run("go", model=model())
        answers = (runs.answer(parked.run_id, text, team=asks, model=model()) for text in "ab")
        results = dict(zip("ab", await asyncio.gather(*answers, return_exceptions=True), strict=True))
        ((text, outcome),) = [item for item in results.items() if not isinstance(item[1], AlreadyDecidedError)]
        assert outcome.output == text
    with pytest.raises(AlreadyDecidedError):
        await runs.answer(parked.run_id, "late", pending=parked.pending[0].id, team=asks, model=model())


@pytest.mark.parametrize("is_rejected", [True, False])
async def test_a_fork_asks_about_a_call_that_its_parent_was_not_allowed_to_make(is_rejected):
    paid = []
    parked = await clerk(paid, approval=True).run("go", model=model("A1"))
    if is_rejected:
        await runs.reject(parked.run_id, team=clerk(paid, approval=True), model=model("A1"))
    changed = clerk(paid, description="Reworded, and no longer in need of approval.")

    fork = await runs.fork(parked.run_id, team=changed, model=model("A1"))

    assert (fork.reason, paid) == ("approval", [])
    assert (await runs.approve(fork.run_id, team=changed, model=model("A1"))).status == "completed"
    assert len(paid) == 1
