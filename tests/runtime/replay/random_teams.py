"""Random teams, and the world that they act on.

Every ask and every write is labelled by its place in the plan, not by its inputs. So a resume that took another
way through the team would show as a label paid for twice, or written twice.
"""

import asyncio
import contextlib
import dataclasses
import random
from collections import Counter

from pydantic import BaseModel

from depone import Agent, Context, StaleWriteError, Team, patterns, team, tool
from depone.testing import ScriptedModel, call, prompt_text
from depone.testing.scripted import reply_from

LEAVES = ("ask", "in_tool", "write", "timeout", "cas", "clock", "mail", "peers", "handoff", "review", "quarantine")
BRANCHES = ("gather", "race", "first", "fail", "shared_list", "nested", "sequence", "fan_out", "delegate", "blackboard")


class Fields(BaseModel):
    label: str


def plan(rng, depth, label="t"):
    if depth == 0 or (label != "t" and rng.random() < 0.3):
        return rng.choice(LEAVES), label, []
    return rng.choice(BRANCHES), label, [plan(rng, depth - 1, f"{label}.{n}") for n in range(rng.randint(2, 3))]


def script(role, label, tools):
    """All of an agent's replies, in order."""
    writes, done = [call("write", label=f"{label} {role}#{n}") for n in range(2)], f"done {label}"
    return {
        "plain": [done],
        "worker": [writes, done],
        "lead": [call("in_tool", label=label), done],
        "chief": [[call(spec.name, task=label) for spec in tools if spec.name.startswith("ask_")], done],
        "ann": [{"messages": [{"to": name, "text": "Write."} for name in ("bob", "cy")]}, {"answer": done}],
        "bob": [writes, {"messages": [{"to": "ann", "text": "Written."}]}],
        "cy": [writes, {"messages": []}],
        "triage": [[writes[0], call("transfer_to_specialist")]],
        "specialist": [None, writes, done],
        "writer": ["Draft.", "Draft again."],
        "critic": [{"approved": False, "defects": [{"sentence": "Draft.", "fix": "Say again."}]}, {"approved": True}],
        "reader": [{"label": f"{label} hidden"}],
        "actor": [call("write", label="$VAR1"), done],
    }[role]


class World:
    def __init__(self, plan, seed=0):
        self.plan = plan
        self.writes = Counter()
        self.asked = []
        self._jitter = random.Random(seed)
        self.model = ScriptedModel(self._answer)

        async def write(label: str) -> str:
            await self._pause()
            self.writes[label] += 1
            await self._pause()
            return "written"

        self.deploy(tool(write))

    def deploy(self, write, wording=""):
        """Build the team anew, around this tool and with these words added to the agents' instructions."""

        @tool(effect="idempotent", timeout=None, description=wording)
        async def in_tool(label: str, context: Context) -> list:
            reports = await asyncio.gather(*(context.run.ask(self.worker, f"{label}/{n}") for n in range(2)))
            return [report.output for report in reports]

        self.write, self.wording = write, wording
        self.worker = self._agent("worker")
        self.lead = Agent("lead", f"lead {wording}", tools=[in_tool])
        self.plain = Agent("plain", f"plain {wording}")

        @team
        async def random_team(run, task):
            return await self._do(run, self.plan)

        self.team = random_team

    def _agent(self, name):
        return Agent(name, f"{name} {self.wording}", tools=[self.write])

    async def _pause(self):
        await asyncio.sleep(self._jitter.choice([0, 0, 0.001, 0.004]))

    async def _answer(self, request):
        calls = [tool_call.id for message in request.messages for tool_call in message.calls]
        assert calls == [message.call_id for message in request.messages if message.role == "tool"]
        role, label = request.system.split()[0], request.messages[0].content.splitlines()[-1]
        step = sum(message.role == "assistant" for message in request.messages) + 1
        step += role in ("writer", "critic") and "again" in prompt_text(request)
        self.asked.append(name := f"{role} {label} {step}")
        await (asyncio.sleep(60) if label.endswith("slow") else self._pause())
        reply = reply_from(script(role, label, request.tools)[step - 1], request)
        # The journal keeps `private`, so a test can tell which calls it holds.
        return dataclasses.replace(reply, message=dataclasses.replace(reply.message, private=name))

    def _teams(self, children):
        def member(child):
            async def part(run, task):
                return await self._do(run, child)

            return Team(part, name=child[1].replace(".", "_"))

        return list(map(member, children))

    async def _do(self, run, node):
        kind, label, children = node
        branches = (self._do(run, child) for child in children)
        match kind:
            case "ask" | "in_tool":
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
            case "fail":

                async def failing(run, task):
                    tasks = [asyncio.create_task(self._do(run, child)) for child in children]
                    raise ValueError(await tasks[0])

                return (await run.ask(self.worker, label, given=(await run.team(failing, label)).reason)).unwrap()
            case "race" | "first":
                tasks = [asyncio.create_task(branch) for branch in branches]
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                winner = next(n for n, task in enumerate(tasks) if task.done())
                for task in tasks if kind == "race" else ():  # or else they are left running
                    task.cancel()
                return (await run.ask(self.worker, label, given=winner)).unwrap()
            case "shared_list":
                order = []

                async def join(child):
                    await self._do(run, child)
                    order.append(child[1])
                    return (await run.ask(self.worker, f"{child[1]} after", given=list(order))).unwrap()

                return await asyncio.gather(*map(join, children))
            case "mail":
                client, server = run.mail.box(f"{label} client"), run.mail.box(f"{label} server")

                async def serve():
                    asked = await server.receive()
                    await server.reply(asked, await run.call(self.write, label=asked.body))

                return (await asyncio.gather(client.request(server, label), serve()))[0].body
        return (await self._pattern(run, kind, label, self._teams(children))).unwrap()

    def _pattern(self, run, kind, label, members):
        match kind:
            case "peers":
                return patterns.peers(run, label, agents=list(map(self._agent, ("ann", "bob", "cy"))))
            case "handoff":
                return patterns.handoff(run, label, agents=list(map(self._agent, ("triage", "specialist"))))
            case "review":
                writer, critic = Agent("writer", f"writer {self.wording}"), Agent("critic", f"critic {self.wording}")
                return patterns.review(run, label, researcher=self.worker, writer=writer, critic=critic)
            case "quarantine":
                reader, actor = Agent("reader", "reader", output=Fields), self._agent("actor")
                return patterns.quarantine(run, label, untrusted="text", reader=reader, actor=actor)
            case "fan_out":
                return patterns.fan_out(run, label, workers=members, lead=self.plain, concurrency=2)
            case "delegate":
                return patterns.delegate(run, label, lead=Agent("chief", "chief"), specialists=members, max_starts=99)
            case "blackboard":
                experts = [patterns.Expert(member, writes=member.name) for member in members]
                last = patterns.Expert(self.worker, reads=[member.name for member in members], writes="end")
                return patterns.blackboard(run, label, experts=[*experts, last], goal="end", prefix=f"{label}/")

    async def _append(self, run, label):
        while True:
            entry = await run.board.read("log")
            with contextlib.suppress(StaleWriteError):
                await run.board.write("log", [*(entry.value or []), label], expect=entry.version)
                return await run.call(self.write, label=label)
