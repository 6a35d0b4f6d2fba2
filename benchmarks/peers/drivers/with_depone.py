"""Depone, with its journal on, as it always is."""

import asyncio

from workload import LEAD, MODEL, SETTINGS, SYSTEM, job_of, measure, note

from depone import Agent, Budget, Message, Usage, team


def unwired():
    """The server's script as a model in this process, which leaves out the cost of sending the history."""
    from depone.models import Reply
    from depone.testing import ScriptedModel, call

    def answer(request):
        model.requests.clear()
        _, job, steps = request.messages[0].content.split()
        done = len(request.messages) // 2
        calls = (call("note", job=job, n=done),) if done < int(steps.removeprefix("steps=")) else ()
        return Reply(Message("assistant", "" if calls else f"done {job}", calls), Usage(1, 100, 20))

    model = ScriptedModel(answer)
    return model


async def build():
    worker = Agent("worker", SYSTEM, tools=[note], max_steps=10_000)
    budget = Budget(tokens=10**9, calls=SETTINGS.get("calls", 10**5), agents=10**5)
    model = unwired() if SETTINGS.get("unwired") else f"chat:{MODEL}"
    options = {"model": model, "store": "store.db", "concurrency": 1000, "budget": budget}

    @team
    async def workers_and_lead(run, tasks):
        answers = await asyncio.gather(*(run.ask(worker, task) for task in tasks))
        return await run.ask(worker, LEAD + " ".join(answer.unwrap() for answer in answers))

    async def run(task):
        return (await worker.run(task, run_id=job_of(task), **options)).output

    async def fan_out(tasks):
        return (await workers_and_lead.run(tasks, **options)).output

    return run, fan_out


measure(build)
