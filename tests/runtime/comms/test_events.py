import asyncio
import contextlib
from collections import Counter

import pytest
from pydantic import BaseModel, ValidationError

from depone import Agent, Team
from depone.models.base import ModelError
from depone.testing import ScriptedModel
from tests.runtime.comms.test_mail import output_of


class Order(BaseModel):
    number: int


async def number(run, event):
    return event.body.number


def outputs(outcomes):
    return [outcome.output for outcome in outcomes]


async def test_every_group_handles_each_event_once_and_a_key_is_published_once():
    async def shop(run):
        orders = run.events.topic("orders", Order)
        groups = ["billing", "billing", "shipping"]
        subscribers = asyncio.gather(*(orders.subscribe(number, group=g, limit=6 // groups.count(g)) for g in groups))
        for n in [*range(6), 3]:
            await orders.publish({"number": n}, key=f"order-{n}")
        first, second, shipping = map(outputs, await subscribers)
        assert await orders.subscribe(number, group="billing", idle=0) == []
        return [sorted(first + second), shipping, len(await orders.history())]

    assert await output_of(shop) == [list(range(6)), list(range(6)), 6]


async def test_a_failing_handler_is_tried_again_and_then_its_event_is_a_dead_letter():
    tries = Counter()

    async def fragile(run, event):
        tries[event.body] += 1
        if event.body == "poison" or tries[event.body] == 1:
            raise RuntimeError("no")

    async def shop(run):
        topic = run.events.topic("orders")
        for body in ("poison", "flaky"):
            await topic.publish(body)
        outcomes = await topic.subscribe(fragile, group="g", limit=2, attempts=3, backoff=0)
        (letter,) = await topic.dead_letters("g")
        assert (letter.envelope.body, letter.attempts, "RuntimeError: no" in letter.error) == ("poison", 3, True)
        return [outcome.status for outcome in outcomes]

    assert await output_of(shop) == ["failed", "completed"]
    assert tries == {"poison": 3, "flaky": 2}


async def test_a_malformed_event_is_not_published_or_else_reaches_no_handler():
    async def shop(run):
        orders = run.events.topic("orders", Order)
        with pytest.raises(ValidationError):
            await orders.publish({"number": "seven"})
        assert await orders.history() == []
        await run.events.topic("orders").publish("from an older sender")
        (outcome,) = await orders.subscribe(number, group="g", idle=0)
        return [outcome.reason, len(await orders.dead_letters("g"))]

    assert await output_of(shop) == ["invalid_input", 1]


def clerk(shared=None, **options):
    async def book(run, event):
        return (await run.ask(Agent("clerk", "Book it."), event)).unwrap()

    async def subscriber(run):
        topic = (run.events.shared(shared) if shared else run.events).topic("orders")
        await topic.publish("order 7", sender="shop", key="7")
        return outputs(await topic.subscribe(book, group="g", **options))

    return Team(subscriber)


@contextlib.asynccontextmanager
async def stuck_in_its_handler(team, **options):
    """The run is cancelled at the end of the block."""
    began = asyncio.Event()

    async def hang(request):
        began.set()
        await asyncio.Event().wait()

    running = asyncio.create_task(team.run(model=ScriptedModel(hang), **options))
    await began.wait()
    yield
    running.cancel()
    await asyncio.wait([running])


async def test_an_event_whose_handler_was_interrupted_is_delivered_again_on_resume():
    async with stuck_in_its_handler(clerk(idle=0), run_id="r"):
        pass
    assert (await clerk(idle=0).run(model=ScriptedModel(["booked"]), run_id="r")).output == ["booked"]


async def test_an_outage_costs_an_event_no_attempt():
    team = clerk(idle=0, attempts=1)
    assert (await team.run(model=ScriptedModel([ModelError("auth", "no")]), run_id="r")).reason == "model_error"
    assert (await team.run(model=ScriptedModel(["booked"]), run_id="r")).output == ["booked"]


async def test_on_a_shared_log_a_live_run_keeps_its_event_and_a_dead_runs_goes_to_another():
    async with stuck_in_its_handler(clerk("shop", limit=1, lease=0.9)):
        assert (await clerk("shop", idle=1.1).run(model=ScriptedModel([]))).output == []
    assert (await clerk("shop", limit=1).run(model=ScriptedModel(["booked"]))).output == ["booked"]
    assert (await clerk("shop", idle=0).run(model=ScriptedModel([]))).output == []


async def test_a_cancelled_subscriber_gives_its_event_back():
    async def shop(run):
        async def dawdle(inner, event):
            await inner.board.write("began", True)
            await inner.sleep(60)

        orders = run.events.topic("orders", Order)
        await orders.publish({"number": 7})
        slow = asyncio.create_task(orders.subscribe(dawdle, group="g"))
        await run.board.wait("began")
        slow.cancel()
        return outputs(await orders.subscribe(number, group="g", limit=1))

    assert await output_of(shop) == [7]


async def test_a_runs_own_events_are_not_seen_by_another():
    for _ in range(2):
        assert (await clerk(idle=0).run(model=ScriptedModel(["booked"]))).output == ["booked"]


async def test_each_retry_of_an_event_waits_twice_as_long_whichever_subscriber_takes_it():
    times = []

    async def failing(run, event):
        times.append(await run.now())
        raise RuntimeError("no")

    async def shop(run):
        topic = run.events.topic("orders")
        await topic.publish("poison")
        await asyncio.gather(*(topic.subscribe(failing, group="g", idle=0.05, backoff=0.02) for _ in range(2)))
        return len(await topic.dead_letters("g"))

    assert await output_of(shop) == 1
    first, second, third = (time.timestamp() for time in times)
    assert second - first >= 0.019
    assert third - second >= 0.039
