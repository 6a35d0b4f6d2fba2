"""The team that the workers in these tests serve. The first word of its task picks a case."""

import asyncio
import os
from pathlib import Path

from PIL import Image
from pydantic import BaseModel

from depone import Agent, Attachment, Budget, Claim, patterns, team, tool
from depone.runtime.run.context import Context


@tool(effect="write")
def act(file: str, what: str) -> str:
    with Path(file).open("a") as acts:
        acts.write(f"{what} {os.getpid()}\n")
    return str(os.getpid())


@tool(effect="write")
async def act_slowly(file: str, what: str) -> str:
    act(file, what)
    await asyncio.Event().wait()


@tool(effect="write")
async def act_briefly(file: str, what: str) -> str:
    act(file, what)
    await asyncio.sleep(1.5)
    return "acted"


@tool(effect="read")
def has_acted(file: str) -> bool:
    return Path(file).exists()


@tool(approval=True)
def pay(file: str, what: str) -> str:
    return act(file, what)


@tool(approval=lambda what: what != "small", approval_timeout=3600)
def pay_and_note(file: str, what: str, context: Context) -> str:
    context.memory(context.tags["customer"]).sync.set("paid", what)
    return act(file, what)


@tool(effect="read", source=True)
def policy() -> str:
    return "Refunds are paid within five working days."


@tool(effect="idempotent")
async def consult(question: str, context: Context) -> str:
    await context.run.board.write("asked", question)
    return (await context.run.ask(echo, question)).unwrap()


class Order(BaseModel):
    quantity: int


actor = Agent("actor", "Be the actor.", tools=[act, act_briefly, act_slowly, pay])
noter = actor.replace(tools=[pay_and_note])  # A write with a context keeps its agent in the driver.
echo = Agent("echo", "Be the echo.")
second = Agent("second", "Be the echo, too.")
lead = Agent("lead", "Be the lead.")
boss = Agent("boss", "Be the boss.")
client = Agent("client", "Be the client.", tools=[consult])
triage = Agent("triage", "Be the triage.")
chair = Agent("chair", "Be the chair.")
guest = Agent("guest", "Be the guest.")
reader = Agent("reader", "Be the reader.", output=Order)
researcher = Agent("researcher", "Be the researcher.", tools=[policy], output=list[Claim])
writer = Agent("writer", "Be the writer.", output=list[Claim])
critic = Agent("critic", "Be the critic.")


def review(run, task):
    return patterns.review(run, task, researcher=researcher, writer=writer, critic=critic)


def fan_out(run, task):
    return patterns.fan_out(run, task, workers=[echo, second], lead=lead, items=["a", "b", "c"])


def delegate(run, task):
    return patterns.delegate(run, task, lead=boss, specialists=[echo, second])


def handoff(run, task):
    return patterns.handoff(run, task, agents=[triage, echo])


def peers(run, task):
    return patterns.peers(run, task, agents=[chair, guest])


def blackboard(run, task):
    experts = [patterns.Expert(echo, "notes"), patterns.Expert(lead, "answer", reads=["notes"])]
    return patterns.blackboard(run, task, experts=experts, goal="answer")


def quarantine(run, task):
    return patterns.quarantine(run, task, untrusted="Three, please.", reader=reader, actor=lead)


def tool_with_child_run(run, task):
    return run.ask(client, task)


@team
async def reviewed(run, task):
    return await review(run, task)


@team
async def delegated(run, task):
    return await delegate(run, task)


def nested(run, task):
    return patterns.fan_out(run, task, workers=[reviewed, delegated], lead=lead)


async def limited(run, task):
    few = run.scope("few", budget=Budget(agents=2))
    return [outcome.reason for outcome in await asyncio.gather(*(few.ask(echo, n) for n in "abc"))]


async def crowd(run, task):
    return len([outcome.unwrap() for outcome in await asyncio.gather(*(run.ask(echo, n) for n in range(int(task))))])


async def actors(run, task):
    """`FILE TOOL...`: one actor for each tool, all at once."""
    file, *tools = task.split()
    outcomes = await asyncio.gather(*(run.ask(actor, f"{file} {name} {n}") for n, name in enumerate(tools)))
    return [outcome.unwrap() for outcome in outcomes]


async def note(run, file):
    return [(await run.ask(noter, f"{file} pay_and_note 0")).unwrap()]


async def race(run, task):
    racers = [run.start(echo, word) for word in task.split()]
    (winner,), losers = await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
    for loser in losers:
        loser.cancel()
    return [winner.result().output, (await run.ask(second, "after")).output]


async def abandon(run, task):
    """Ends while an actor is in the middle of its write."""
    run.start(actor, f"{task} act_briefly 0")
    while not await run.call(has_acted, file=task):
        await run.sleep(0.05)
    return "left"


@tool(effect="read")
def camera() -> Image.Image:
    return Image.new("RGB", (2, 2))


looker = Agent("looker", "Be the looker.", tools=[camera])


async def look(run, screen):
    return await run.ask(looker, "Look.", given=[screen, Attachment(screen.data + b"\0")])


async def impatient(run, task):
    return (await run.ask(echo, task, timeout=1)).reason


async def timed(run, task):
    return await asyncio.wait_for(run.ask(echo, task), 100)


@team
async def cases(run, task):
    if isinstance(task, Attachment):
        return await look(run, task)
    case, _, rest = task.partition(" ")
    return await globals()[case](run, rest or case)
