"""One run for each event of a shared topic."""

import asyncio
import contextlib

import pytest
from pydantic import BaseModel

from depone import Agent, team
from depone.distributed import dead_letters, publish, subscribe
from depone.models.base import ModelError
from depone.store.connect import open_store
from depone.testing import ScriptedModel
from tests.distributed.workers import until
from tests.servers import on_servers

pytestmark = on_servers


@pytest.fixture(autouse=True)
def on_redis(isolated, redis_url, monkeypatch):
    monkeypatch.setenv("DEPONE_REDIS_URL", redis_url)


class Order(BaseModel):
    item: str


clerk = Agent("clerk", "File the order.")


@team
async def desk(run, order: Order):
    await run.ask(clerk, "Get ready.")
    return await run.ask(clerk, order.item)


@contextlib.asynccontextmanager
async def subscribed(model, **options):
    serving = asyncio.create_task(subscribe(desk, "shop", "orders", model=model, **options))
    try:
        yield
    finally:
        serving.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await serving


async def outputs(count, location=None):
    async def look():
        async with open_store(location) as store:
            done = await store.runs(status="completed")
        return len(done) >= count and sorted(info.summary["output"] for info in done)

    return await until(look)


def repeat(request):
    return request.messages[0].content


async def test_each_event_starts_one_run_whoever_published_it():
    @team
    async def shop(run, task):
        await run.events.shared("shop").topic("orders").publish(Order(item="ink"), key="2")
        return "published"

    model = ScriptedModel(repeat)
    for key, item in [("1", "pen"), ("1", "pen again")]:
        await publish("shop", "orders", {"item": item}, key=key)
    async with subscribed(model, at_once=2), subscribed(model):
        await shop.run(model=model)
        assert await outputs(3) == ["ink", "pen", "published"]
    assert len(model.requests) == 4


async def test_a_failed_run_is_resumed_and_in_the_end_a_dead_letter():
    def answer(request):
        return ModelError("rejected", "Out of order.") if repeat(request) == "glue" else "fine"

    model = ScriptedModel(answer)
    for body in [{"item": "glue"}, {"wrong": 1}, {"item": "pen"}]:
        await publish("shop", "orders", body)
    async with subscribed(model, attempts=2, lease=1):
        assert await outputs(1) == ["fine"]
    failed, malformed = await dead_letters("shop", "orders", "desk")
    assert (failed.attempts, malformed.attempts) == (2, 1)
    assert "Out of order." in failed.error and "does not fit this team" in malformed.error
    assert list(map(repeat, model.requests)) == ["Get ready.", "glue", "glue", "Get ready.", "pen"]


async def test_an_event_outlives_its_subscriber_and_its_run_goes_on():
    async def hang(request):
        await asyncio.Event().wait()

    await publish("shop", "orders", {"item": "pen"})
    async with subscribed(first := ScriptedModel(["Ready.", hang])):
        await until(lambda: len(first.requests) == 2)
    with ScriptedModel(["Filed."]) as second:
        async with subscribed(second):
            assert await outputs(1) == ["Filed."]


async def test_a_worker_starts_runs_for_events_on_the_fleet(workers, model, redis_url, monkeypatch):
    monkeypatch.setitem(workers.env, "DEPONE_REDIS_URL", redis_url)
    subscriber = workers.start("--subscribe", "shop/questions")
    event = await publish("shop", "questions", "blackboard why")
    await until(lambda: f"event {event.id}: run event-" in subscriber.said)
    await workers.stop(subscriber)
    assert "is completed" in subscriber.said and len(model.asked) == 2
