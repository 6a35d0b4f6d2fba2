"""Shared by the tests of the wires."""

import contextlib

import pytest
from aiohttp import web

from depone import Agent, tool
from depone.models import build_model
from depone.testing import Raw, ScriptedServer

NAMES = ["chat:m", "openai:m", "anthropic:m"]
every_wire = pytest.mark.parametrize("name", NAMES)
streamed_and_not = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


@tool(effect="read")
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool(effect="read")
def now() -> str:
    """The time."""
    return "noon"


ADDER = Agent("adder", "Add.", tools=[add, now])


def model_at(server, name="chat:m", **settings):
    model = build_model(name, **{"base_url": server.url, "api_key": "test-key", **settings})
    model.backoff = 0.0
    return model


async def run(agent, model, streamed=False, *, shown=None, task="Go.", **options):
    """The outcome. If the run is streamed, the text that a reader saw is added to the list `shown`."""
    if not streamed:
        return await agent.run(task, model=model, **options)
    events = [event async for event in agent.stream(task, model=model, **options)]
    if shown is not None:
        shown += [event.text for event in events if event.kind == "text"]
    return events[-1].outcome


@contextlib.asynccontextmanager
async def serving(handler, context=None):
    """The port of a loopback server that gives every request to `handler`."""
    runner = web.ServerRunner(web.Server(handler))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    try:
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


@contextlib.contextmanager
def enforcing(rule, script):
    """A scripted server behind a provider's rule, which takes a body and returns a refusal or None."""
    steps = iter(script)

    def answer(request):
        step = rule(server.bodies[-1]) or next(steps)
        return step(request) if callable(step) else step

    with ScriptedServer(answer) as server:
        yield server


def refusal(message, status=400, /, **fields):
    return Raw({"error": {"message": message, **fields}}, status)


def chat(message, finish="stop", **rest):
    return {"choices": [{"message": {"role": "assistant", **message}, "finish_reason": finish}], **rest}


def calling(name, *calls):
    """A wire's own reply, with calls given as (id, tool, arguments). An id of None is left out."""

    def id_as(field, id):
        return {} if id is None else {field: id}

    if name.startswith("openai"):
        items = [{"type": "function_call", **id_as("call_id", i), "name": n, "arguments": a} for i, n, a in calls]
        return {"status": "completed", "output": items}
    if name.startswith("anthropic"):
        blocks = [{"type": "tool_use", **id_as("id", i), "name": n, "input": a} for i, n, a in calls]
        return {"content": blocks, "stop_reason": "tool_use"}
    entries = [{**id_as("id", i), "type": "function", "function": {"name": n, "arguments": a}} for i, n, a in calls]
    return chat({"tool_calls": entries}, "tool_calls")


def results(request):
    return [message.content for message in request.messages if message.role == "tool"]
