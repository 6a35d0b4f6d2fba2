import asyncio
import contextlib
import json
import subprocess
import sys
import threading

import pytest

from depone import Agent, Message, runs
from depone.core.tasks import detached_tasks, wait_regardless
from depone.models import Model, Reply
from depone.store.connect import open_store
from depone.testing import ScriptedModel

poet = Agent("poet", "Write.")


class Halting(Model):
    """Writes half of its reply, and the rest when it is let go."""

    name = "halting"

    def __init__(self):
        self.go = threading.Event()

    async def complete(self, request):
        say = request.on_text or (lambda text: None)
        say("First, ")
        while not self.go.is_set():
            await asyncio.sleep(0.005)
        say("second.")
        return Reply(Message("assistant", "First, second."), None)


async def hang_up(events):
    async with contextlib.aclosing(events):
        return await anext(event async for event in events if event.kind == "text")


def texts(events):
    return [event.text for event in events if event.kind == "text"]


async def test_a_client_that_hangs_up_on_a_detached_run_can_rejoin_it_in_mid_reply(any_store):
    model, events = Halting(), []
    first = await hang_up(poet.stream("go", model=model, detach=True, store=any_store))
    assert (await runs.get(first.run_id, store=any_store)).status == "running"
    async for event in runs.follow(first.run_id, store=any_store):
        events.append(event)
        if event.kind == "text":
            model.go.set()
    assert (texts(events), events[-1].outcome.output) == (["First, ", "second."], "First, second.")
    async with open_store(any_store) as store:
        stored = [record.kind for record in await store.records(first.run_id)]
    assert [event.kind for event in events if event.kind != "text"] == [*stored, "done"]
    await wait_regardless(detached_tasks())


async def test_hanging_up_cancels_a_run_by_default_and_its_resume_streams():
    model = Halting()
    first = await hang_up(poet.stream("go", model=model))
    assert (await runs.get(first.run_id)).reason == "cancelled"
    model.go.set()
    events = [event async for event in runs.stream(runs.resume, first.run_id, team=poet, model=model)]
    assert (texts(events), [event.kind for event in events].count("done")) == (["First, ", "second."], 1)


@pytest.mark.parametrize(("detach", "status"), [(True, "completed"), (False, "stopped")])
def test_a_sync_stream_that_is_closed_early(detach, status):
    model = Halting()
    with contextlib.closing(poet.stream_sync("go", model=model, detach=detach, run_id="r")) as events:
        next(event for event in events if event.kind == "text")
    model.go.set()
    assert list(runs.sync.follow("r"))[-1].outcome.status == status


async def test_on_event_gets_the_text():
    events = []
    await poet.run("go", model=ScriptedModel(["Snow."]), on_event=events.append)
    assert texts(events) == ["Snow."]


async def test_a_run_can_be_followed_from_the_moment_it_is_asked_for():
    async with open_store():  # as in a service, where following need not wait for the store to open
        running = asyncio.create_task(poet.run("go", model=ScriptedModel(["Snow."]), run_id="r"))
        events = [event async for event in runs.follow("r")]
        await running
    assert (texts(events), events[-1].outcome.to_json()) == (["Snow."], running.result().to_json())


async def test_text_that_is_held_back_is_also_held_back_from_followers():
    careful = poet.replace(hold_text=True, checks=[lambda text: text != "Wrong."])
    await careful.run("go", model=ScriptedModel(["Wrong.", "Right."]), run_id="r")
    assert texts([event async for event in runs.follow("r")]) == ["Right."]


ELSEWHERE = """
import asyncio, sys
from depone import Agent
from depone.testing import ScriptedModel

async def reply(request):
    print(flush=True)
    return await asyncio.to_thread(input)

Agent("poet", "Write.").run_sync("go", model=ScriptedModel(reply), run_id="r", store=sys.argv[1])
"""


@pytest.mark.parametrize("is_killed", [False, True])
async def test_a_run_in_another_process_is_followed_until_it_ends_or_dies(any_store, is_killed):
    pipes, events = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}, []
    with subprocess.Popen([sys.executable, "-c", ELSEWHERE, any_store], bufsize=0, **pipes) as process:
        process.stdout.readline()
        async for event in runs.follow("r", store=any_store):
            events.append(event)
            if event.kind == "reserve":
                process.kill() if is_killed else process.stdin.write(b"Snow.\n")
    assert (texts(events), events[-1].outcome.reason) == (([], "cancelled") if is_killed else (["Snow."], None))
    assert (await runs.get("r", store=any_store)).needs_resume == is_killed
    assert json.loads(json.dumps([event.to_json() for event in events]))[-1]["kind"] == "done"
