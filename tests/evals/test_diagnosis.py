"""Each diagnosis has a run that shows it, and the same run put right, which shows nothing."""

import asyncio
import itertools

import pytest

from depone import Agent, Claim, Evidence, Run, team, tool
from depone.evals.diagnosis import diagnose
from depone.models.base import ModelError
from depone.patterns import delegate, handoff, review
from depone.store.connect import open_store
from depone.store.trace import Trace
from depone.testing import ScriptedModel, call, claim

FACTS = {"refunds": "Refunds are paid within 30 days of the return.", "delivery": "Parcels leave the depot on Mondays."}
REFUNDS = claim("Refunds are paid within 30 days.", "refunds", FACTS["refunds"])
DELIVERY = claim("Parcels leave on Mondays.", "delivery", FACTS["delivery"])
polls = itertools.count()


@tool(effect="read", source=True)
def look_up(topic: str) -> list[Evidence]:
    return [Evidence(topic, FACTS[topic])] if topic in FACTS else []


@tool(effect="read")
def poll(size: int = 1) -> str:
    return f"{next(polls)} " * size


first, second = (Agent(name, f"[{name}]", tools=[look_up, poll], output=list[Claim]) for name in ("first", "second"))
lead, critic = Agent("lead", "[lead]", output=list[Claim]), Agent("critic", "[critic]")
talker = Agent("talker", "[talker]", tools=[look_up, poll])


@team
async def fan(run: Run, task: str):
    return await run.ask(lead, task, given=await asyncio.gather(run.ask(first, task), run.ask(second, task)))


@team
async def delegating(run: Run, task: str):
    return await delegate(run, task, lead=lead, specialists=[first, second])


@team
async def reviewed(run: Run, task: str):
    return await review(run, task, researcher=first, writer=lead, critic=critic, rounds=1)


@team
async def desk(run: Run, task: str):
    return await handoff(run, task, agents=[talker, critic], routes={"talker": ["critic"], "critic": ["talker"]})


def finds(topic, *claims):
    return [call("look_up", topic=topic), list(claims)]


def rejects(sentence, fix):
    return [{"approved": False, "defects": [{"sentence": sentence, "fix": fix}]}]


FAN = {"[first]": finds("refunds", REFUNDS), "[second]": finds("delivery", DELIVERY), "[lead]": [[REFUNDS, DELIVERY]]}
REVIEW = {**FAN, "[lead]": [[REFUNDS]], "[critic]": rejects(REFUNDS["text"], "Say that it counts from the return.")}
ASKS = [call("ask_first", task="refunds"), call("ask_second", task="delivery")]
TO_CRITIC, TO_TALKER = call("transfer_to_critic"), call("transfer_to_talker")

# kind, the step that it points to, the team, the script that shows it, and the healthy script
RUNS = [
    ("tool_loop", "look_up", talker, [call("look_up", topic="refunds")] * 3, [call("poll")] * 6 + ["Done."]),
    (
        "tool_loop",
        "look_up",
        talker,
        [*(call("look_up", topic=topic) for topic in ("refunds", "a", "b", "c")), "Done."],
        [*(call("look_up", topic=topic) for topic in ("a", "refunds", "b", "delivery")), "Done."],
    ),
    (
        "unsupported_citation",
        "2",
        first,
        [*finds("refunds", claim("Never.", "refunds", "Refunds are never paid")), [REFUNDS]],
        finds("refunds", REFUNDS),
    ),
    (
        "unsupported_citation",
        "first",
        first,
        finds("refunds", {**REFUNDS, "text": "Staff love dogs."}),
        finds("refunds", REFUNDS),
    ),
    (
        "drifting_citation",
        "lead",
        fan,
        {**FAN, "[lead]": [[{**REFUNDS, "text": "Refunds are not paid within 30 days."}, DELIVERY]]},
        FAN,
    ),
    (
        "drifting_citation",
        "lead",
        fan,
        {**FAN, "[lead]": [[{**REFUNDS, "text": "Refunds are paid in cash, guaranteed, worldwide."}, DELIVERY]]},
        {**FAN, "[lead]": [[{**REFUNDS, "text": "You get a refund within 30 days of your return."}, DELIVERY]]},
    ),
    (
        "missing_evidence",
        "look_up",
        talker,
        [call("look_up", topic="x"), "It is so."],
        [call("look_up", topic="refunds"), "So."],
    ),
    (
        "missing_evidence",
        "second",
        fan,
        {**FAN, "[second]": [ModelError("rejected", "no")], "[lead]": [[REFUNDS]]},
        FAN,
    ),
    ("flooded_context", "poll", talker, [call("poll", size=30_000), "Done."], [call("poll", size=100), "Done."]),
    ("flooded_context", "talker", talker, [ModelError("context", "too long")], ["Done."]),
    (
        "unactionable_critic",
        "critic",
        reviewed,
        {**REVIEW, "[critic]": rejects(REFUNDS["text"], "Please improve this.")},
        REVIEW,
    ),
    ("unactionable_critic", "critic", reviewed, {**REVIEW, "[critic]": [{"approved": False}] * 3}, REVIEW),
    ("duplicated_work", "second", fan, {**FAN, "[second]": finds("refunds", REFUNDS), "[lead]": [[REFUNDS]]}, FAN),
    ("dropped_finding", "lead", fan, {**FAN, "[lead]": [[REFUNDS]]}, FAN),
    (
        "dropped_finding",
        "lead",
        delegating,
        {**FAN, "[lead]": [ASKS, [REFUNDS]]},
        {**FAN, "[lead]": [ASKS, [REFUNDS, DELIVERY]]},
    ),
    (
        "handoff_ping_pong",
        "talker",
        desk,
        {"[talker]": [TO_CRITIC] * 2, "[critic]": [TO_TALKER]},
        {"[talker]": [TO_CRITIC, "Done."], "[critic]": [TO_TALKER]},
    ),
]


async def found(target, script):
    if isinstance(script, dict):  # a lead's instructions name its specialists, so it is matched first
        script = dict(sorted(script.items(), key=lambda item: item[0] != "[lead]"))
    outcome = await target.run("What are the terms?", model=ScriptedModel(script))
    assert outcome.reason != "team_error", outcome.detail
    async with open_store() as store:
        trace = await Trace.load(store, outcome.run_id)
    return [(finding.kind, trace.spans[finding.path].name) for finding in diagnose(trace)]


@pytest.mark.parametrize(("kind", "step", "target", "faulty", "healthy"), RUNS, ids=[run[0] for run in RUNS])
async def test_a_fault_is_found_at_its_step_and_a_healthy_run_shows_none(kind, step, target, faulty, healthy):
    assert await found(target, faulty) == [(kind, step)]
    assert await found(target, healthy) == []
