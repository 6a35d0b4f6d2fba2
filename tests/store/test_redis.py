import asyncio

import pytest
import redis

from depone import team
from depone.core.errors import StoreError
from depone.testing import ScriptedModel
from tests.servers import free_port, on_servers

pytestmark = on_servers
UNUSED = ScriptedModel([])


@pytest.fixture(autouse=True)
def shared_on_redis(isolated, redis_url, monkeypatch):
    monkeypatch.setenv("DEPONE_REDIS_URL", redis_url)


@team
async def count(run, task):
    await run.board.write("own", task)
    return (await run.board.shared("counters").update("visits", lambda n: n + 1, default=0)).value


async def test_runs_in_different_stores_share_a_board_and_lose_no_update(tmp_path, redis_url):
    outcomes = await asyncio.gather(*(count.run(n, model=UNUSED, store=tmp_path / f"{n}.db") for n in range(6)))
    assert sorted(outcome.output for outcome in outcomes) == [1, 2, 3, 4, 5, 6]
    assert [outcome.board for outcome in outcomes] == [{"own": n} for n in range(6)]
    with redis.Redis.from_url(redis_url) as client:
        assert all(b"shared:counters" in key for key in client.scan_iter())


async def test_a_crash_of_the_server_in_mid_run_loses_nothing_acknowledged(redis_server):
    handled, restarts = [], []

    async def handle(run, event):
        handled.append(event.body)
        if event.body == 2:
            await asyncio.to_thread(redis_server.crash)
            restarts.append(asyncio.create_task(asyncio.to_thread(redis_server.start)))
        await run.board.shared("totals").update("sum", lambda total: total + event.body, default=0)

    @team
    async def add_up(run, task):
        topic = run.events.shared("shop").topic("amounts")
        for amount in (1, 2, 4):
            await topic.publish(amount, key=str(amount))
        await topic.subscribe(handle, group="accounts", limit=3)
        await topic.publish(1, key="1")
        await topic.subscribe(handle, group="accounts", idle=0.01)
        return [entry.value for entry in await run.board.shared("totals").history("sum")]

    outcome = await add_up.run(model=UNUSED)
    await restarts[0]
    assert (outcome.output, handled) == ([1, 3, 7], [1, 2, 4])


@pytest.mark.parametrize("url", ["redis://:hunter2@127.0.0.1:{closed}/0", "http://:hunter2@127.0.0.1"])
async def test_an_unusable_server_is_named_without_its_password(url, monkeypatch):
    monkeypatch.setenv("DEPONE_REDIS_URL", url.format(closed=free_port()))
    try:
        message = (await count.run(1, model=UNUSED)).detail
    except StoreError as error:
        message = str(error)
    assert "127.0.0.1" in message and "hunter2" not in message
