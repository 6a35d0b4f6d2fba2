"""What every event log does, whatever holds it."""

import asyncio
import uuid

import pytest

from depone.core.envelope import Envelope
from depone.store.events import LEASE_EXPIRED, DeadLetter


@pytest.fixture
def log(backend):
    return backend.events(f"shared:{uuid.uuid4()}")


def publish(log, body, key=None, topic="orders"):
    id = uuid.uuid4().hex
    return log.publish(topic, Envelope(id, "event", "shop", topic, body, id, None, key or id, 1.5))


def claim(log, consumer, group="billing", lease=60, attempts=3, topic="orders"):
    return log.claim(topic, group, consumer, lease=lease, attempts=attempts)


async def test_history_is_in_order_of_publication_by_topic_or_whole(log):
    sent = [await publish(log, n, topic=topic) for n, topic in enumerate(["orders", "mail", "orders"])]
    assert await log.history() == sent
    assert await log.history("orders") == [sent[0], sent[2]]
    assert await log.history("unheard of") == []


@pytest.mark.parametrize("body", [None, [], {}, 2**63, "é\0\ud800'\"?", {"a": [{"b": []}]}], ids=ascii)
async def test_any_json_body_comes_back_unchanged(log, body):
    await publish(log, body)
    assert (await claim(log, "a")).envelope.body == body


async def test_an_idempotency_key_is_published_once_in_each_topic(log):
    results = await asyncio.gather(*(publish(log, n, key="order-7") for n in range(10)))
    assert results == await log.history() * 10
    assert (await publish(log, "other", key="order-7", topic="mail")).body == "other"


async def test_a_group_gets_events_in_order_and_none_after_its_ack(log):
    assert await claim(log, "a") is None
    sent = [await publish(log, n) for n in range(3)]
    await publish(log, "elsewhere", topic="mail")
    for envelope in sent:
        delivery = await claim(log, "a")
        assert (delivery.envelope, delivery.attempt) == (envelope, 1)
        await log.ack(delivery)
        await log.ack(delivery)
    assert await claim(log, "a") is None


async def test_every_group_gets_every_event_from_the_first(log):
    sent = await publish(log, 1)
    await log.ack(await claim(log, "a"))
    assert (await claim(log, "a", group="shipping")).envelope == sent


async def test_consumers_of_one_group_never_hold_the_same_event(log):
    await asyncio.gather(*(publish(log, n) for n in range(20)))
    deliveries = await asyncio.gather(*(claim(log, f"c{n}") for n in range(30)))
    assert sorted(delivery.envelope.body for delivery in deliveries if delivery) == list(range(20))


async def test_a_consumer_that_claims_again_gets_what_it_holds_with_a_new_lease(log):
    await publish(log, 1)
    await publish(log, 2)
    first = await claim(log, "a", lease=0.01)
    await asyncio.sleep(0.03)
    assert await claim(log, "a") == first
    assert (await claim(log, "b")).envelope.body == 2


async def test_a_dead_consumers_event_is_delivered_again_before_new_ones(log):
    await publish(log, 1)
    await publish(log, 2)
    await claim(log, "dead", lease=0.01)
    await asyncio.sleep(0.03)
    again = await claim(log, "b")
    assert (again.envelope.body, again.attempt) == (1, 2)


async def test_renewing_keeps_an_event_and_a_lease_of_zero_gives_it_up(log):
    await publish(log, 1)
    await claim(log, "a", lease=0.01)
    await log.renew("orders", "billing", "a", lease=60)
    await log.renew("orders", "billing", "stranger", lease=0)
    await asyncio.sleep(0.03)
    assert await claim(log, "b") is None
    await log.renew("orders", "billing", "a", lease=0)
    assert (await claim(log, "b")).envelope.body == 1


async def test_an_event_that_keeps_failing_becomes_a_dead_letter_and_the_group_moves_on(log):
    poison = await publish(log, "poison")
    await publish(log, "fine")
    for attempt in (1, 2, 3):
        assert await log.dead_letters("orders", "billing") == []
        delivery = await claim(log, "a")
        assert (delivery.envelope, delivery.attempt) == (poison, attempt)
        await log.fail(delivery, f"error {attempt}\0", attempts=3)
        await log.fail(delivery, "a repeat", attempts=3)
    assert await log.dead_letters("orders", "billing") == [DeadLetter(poison, 3, "error 3\0")]
    assert await log.dead_letters("orders", "shipping") == []
    assert (await claim(log, "a")).envelope.body == "fine"


async def test_an_event_that_keeps_killing_its_consumers_becomes_a_dead_letter(log):
    poison = await publish(log, "poison")
    for consumer in "ab":
        assert await claim(log, consumer, lease=0.01, attempts=2)
        await asyncio.sleep(0.03)
    assert await claim(log, "c", attempts=2) is None
    assert await log.dead_letters("orders", "billing") == [DeadLetter(poison, 2, LEASE_EXPIRED)]


async def test_a_late_failure_is_ignored_and_a_late_ack_counts(log):
    await publish(log, 1)
    late = await claim(log, "slow", lease=0.01)
    await asyncio.sleep(0.03)
    current = await claim(log, "b")
    await log.fail(late, "too late", attempts=1)
    assert await claim(log, "c") is None
    await log.ack(late)
    await log.fail(current, "already done", attempts=3)
    assert await claim(log, "c") is None
    assert await log.dead_letters("orders", "billing") == []


async def test_spaces_do_not_see_each_other(backend, log):
    other = backend.events(f"shared:{uuid.uuid4()}")
    await publish(log, "mine", key="k")
    assert await claim(other, "a") is None
    assert (await publish(other, "theirs", key="k")).body == "theirs"
