"""What the tests of every shape need."""

import asyncio
import contextlib
import inspect
import itertools

from depone import Evidence, Team, tool
from depone.testing import ScriptedModel, call, claim, prompt_text

RAW = "RAW-ONLY"


@tool(effect="read", source=True)
async def read(name: str) -> Evidence:
    """Read a report."""
    return Evidence(f"{name}.md", f"The {name} service is healthy.\n{RAW}", line=1)


def fact(name):
    return claim(f"{name} is healthy", f"{name}.md", f"The {name} service is healthy.")


def reads(name_in):
    """A worker's script: read one report, then cite it. `name_in` finds the report's name in the request."""

    def step(request):
        name = name_in(request) if callable(name_in) else name_in
        return {"facts": [fact(name)]} if request.messages[-1].role == "tool" else call("read", name=name)

    return step


def shape(pattern, **options):
    async def function(run, task):
        return await pattern(run, task, **options)

    return Team(function, name=f"uses_{pattern.__name__}")


def requests_of(model, words):
    return [request for request in model.requests if words in request.system]


def seen_by(model, words):
    """Every word in every request of the agent with these words in its instructions."""
    requests = requests_of(model, words)
    assert requests
    return "\n".join(map(prompt_text, requests))


def weak(script=()):
    model = ScriptedModel(script)
    model.guided = True
    return model


async def assert_resumes(team, script):
    """Cancel the run during each of its model calls in turn. Each resume ends the same, and repeats no finished call.

    `script` must answer from the request alone. Gives the outcomes.
    """
    whole = await team.run("the task", model=(reference := ScriptedModel(script)))
    assert whole.status == "completed", whole.detail
    outcomes = [whole]
    for cut in range(1, len(reference.requests)):
        model, is_stuck, finished = _stuck_at(cut, script)
        running = asyncio.create_task(team.run("the task", model=model, run_id=f"cut-{cut}"))
        await is_stuck.wait()
        running.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await running
        outcomes.append(await team.run("the task", model=(rest := ScriptedModel(script)), run_id=f"cut-{cut}"))
        assert (outcomes[-1].status, outcomes[-1].output) == ("completed", whole.output), outcomes[-1].detail
        assert len(finished) + len(rest.requests) == len(reference.requests)
    return outcomes


def _stuck_at(cut, script):
    is_stuck, finished, numbers = asyncio.Event(), [], itertools.count()

    async def answer(request):
        if next(numbers) >= cut:
            await asyncio.sleep(0.01)  # the calls before it are recorded meanwhile
            is_stuck.set()
            await asyncio.Event().wait()
        step = next(own for words, own in script.items() if words in request.system)(request)
        finished.append(request)
        return await step if inspect.isawaitable(step) else step

    return ScriptedModel(answer), is_stuck, finished


def turn(request):
    """How many replies the conversation already holds."""
    return sum(message.role == "assistant" for message in request.messages)
