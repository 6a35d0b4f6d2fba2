"""Random teams, and the world that they act on.

Every ask and every write is labelled by its place in the plan, not by its inputs. So a resume that took another
way through the team would show as a label paid for twice, or written twice.
"""

import asyncio
import contextlib
import random
from collections import Counter

from depone import Agent, Context, StaleWriteError, team, tool
from depone.testing import ScriptedModel, call

LEAVES = ("ask", "delegate", "write", "timeout", "cas", "clock")
BRANCHES = ("gather", "race", "shared_list", "nested", "sequence")


def plan(rng, depth, label="t"):
    if depth == 0 or (label != "t" and rng.random() < 0.3):
        return rng.choice(LEAVES), label, []
    return rng.choice(BRANCHES), label, [plan(rng, depth - 1, f"{label}.{n}") for n in range(rng.randint(2, 3))]


class World:
    def __init__(self, seed):
        self.plan = plan(random.Random(seed), 2)
        self.writes = Counter()
        self.asked = []
        self._jitter = random.Random(seed)
        self.model = ScriptedModel(self._answer)

        async def write(label: str) -> str:
            await self._pause()
            self.writes[label] += 1
            await self._pause()
            return "written"

        @tool(effect="idempotent", timeout=None)
        async def delegate(label: str, context: Context) -> list:
            reports = await asyncio.gather(*(context.run.ask(self.worker, f"{label}/{n}") for n in range(2)))
            return [report.output for report in reports]

        self.write = tool(write)
        self.worker = Agent("worker", "work", tools=[self.write])
        self.lead = Agent("lead", "lead", tools=[delegate])
        self.plain = Agent("plain", "plain")

        @team
        async def random_team(run, task):
            return await self._do(run, self.plan)

        self.team = random_team

    async def _pause(self):
        await asyncio.sleep(self._jitter.choice([0, 0, 0.001, 0.004]))

    async def _answer(self, request):
        calls = [tool_call.id for message in request.messages for tool_call in message.calls]
        assert calls == [message.call_id for message in request.messages if message.role == "tool"]
        label = request.messages[0].content.splitlines()[-1]
        step = sum(message.role == "assistant" for message in request.messages) + 1
        self.asked.append((label, step))
        await (asyncio.sleep(60) if label.endswith("slow") else self._pause())
        if step > 1 or not request.tools:
            return f"done {label}"
        if request.tools[0].name == "delegate":
            return call("delegate", label=label)
        return [call("write", label=f"{label}#{n}") for n in range(2)]

    async def _do(self, run, node):
        kind, label, children = node
        branches = (self._do(run, child) for child in children)
        match kind:
            case "ask" | "delegate":
                return (await run.ask(self.worker if kind == "ask" else self.lead, label)).unwrap()
            case "write":
                return await run.call(self.write, label=label)
            case "timeout":
                late = await run.ask(self.plain, f"{label} slow", timeout=0.01)
                return (await run.ask(self.plain, label, given=late)).unwrap()
            case "clock":
                await run.sleep(0.002)
                return await run.call(self.write, label=f"{label}@{(await run.now()).timestamp()}")
            case "cas":
                return await asyncio.gather(*(self._append(run, f"{label}+{n}") for n in range(2)))
            case "gather":
                return await asyncio.gather(*branches)
            case "sequence":
                return [await branch for branch in branches]
            case "nested":

                async def inner(run, task):
                    return await asyncio.gather(*(self._do(run, child) for child in children))

                return (await run.team(inner, label)).unwrap()
            case "race":
                tasks = [asyncio.create_task(branch) for branch in branches]
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                winner = next(n for n, task in enumerate(tasks) if task.done())
                for task in tasks:
                    task.cancel()
                return (await run.ask(self.worker, label, given=winner)).unwrap()
            case "shared_list":
                order = []

                async def join(child):
                    await self._do(run, child)
                    order.append(child[1])
                    return (await run.ask(self.worker, f"{child[1]} after", given=list(order))).unwrap()

                return await asyncio.gather(*map(join, children))

    async def _append(self, run, label):
        while True:
            entry = await run.board.read("log")
            with contextlib.suppress(StaleWriteError):
                await run.board.write("log", [*(entry.value or []), label], expect=entry.version)
                return await run.call(self.write, label=label)
