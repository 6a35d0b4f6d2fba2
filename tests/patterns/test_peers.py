import asyncio

import pytest

from depone import Agent, Claim, ConfigError, Team
from depone.core.envelope import causal_chain
from depone.patterns import peers
from depone.store.connect import open_store
from depone.store.schema import run_space
from depone.testing import ScriptedModel, call
from tests.patterns.kit import RAW, assert_resumes, fact, read, requests_of, seen_by, shape, turn, weak

ann, bob, cy = (Agent(name, f"Be {name}.") for name in ("ann", "bob", "cy"))
ANN, BOB, CY = "You are ann", "You are bob", "You are cy"


def says(**texts):
    return {"messages": [{"to": name, "text": text} for name, text in texts.items()]}


RELAY = {
    ANN: lambda request: {"answer": "Friday"} if turn(request) else says(bob="When?"),
    BOB: lambda _: says(cy="Ann asks when."),
    CY: lambda _: says(ann="Friday."),
}


async def test_peers_write_to_anyone_see_only_their_own_mail_and_leave_a_causal_chain():
    outcome = await shape(peers, agents=[ann, bob, cy]).run("Find a day", model=(model := ScriptedModel(RELAY)))
    assert outcome.output == "Friday"
    assert "Find a day" in seen_by(model, CY)
    assert "When?" not in seen_by(model, CY)
    async with open_store() as store:
        mail = await store.events(run_space(outcome.run_id)).history()
    assert [envelope.body["from"] for envelope in causal_chain(mail, mail[-1].id)] == ["ann", "bob", "cy"]


async def test_a_resume_makes_no_finished_call_again():
    await assert_resumes(shape(peers, agents=[ann, bob, cy]), RELAY)


async def test_a_cited_fact_in_a_message_can_be_cited_in_the_answer():
    letter = {"messages": [{"to": "ann", "text": "It is up.", "facts": [fact("api")]}]}
    model = ScriptedModel({ANN: [says(bob="Up?"), {"answer": fact("api")}], BOB: [call("read", name="api"), letter]})
    agents = [ann.replace(output=Claim), bob.replace(tools=[read])]
    outcome = await shape(peers, agents=agents).run("Is it up?", model=model)
    assert outcome.claims[0].citations[0].place == "api.md:1"
    assert RAW not in seen_by(model, ANN)


async def test_the_first_agents_checks_apply_to_its_answer():
    strict = ann.replace(checks=[lambda answer: answer == "Friday" or "It must be a Friday."])
    model = ScriptedModel(
        {ANN: [says(bob="When?"), {"answer": "Monday"}, {"answer": "Friday"}], BOB: [says(ann="Any.")]}
    )
    assert (await shape(peers, agents=[strict, bob]).run("Find a day", model=model)).output == "Friday"


async def test_a_message_to_a_stranger_or_an_answer_from_another_peer_is_corrected():
    bobs = [says(eve="Psst"), {"answer": "I am done"}, says(ann="Friday.")]
    with ScriptedModel({ANN: RELAY[ANN], BOB: bobs}) as model:
        assert (await shape(peers, agents=[ann, bob]).run("Find a day", model=model)).output == "Friday"


async def test_ping_pong_is_stopped():
    model = ScriptedModel({ANN: lambda _: says(bob="After you."), BOB: lambda _: says(ann="No, after you.")})
    outcome = await shape(peers, agents=[ann, bob]).run("Go", model=model)
    assert (outcome.reason, len(model.requests)) == ("repeated_action", 5)


async def test_messages_are_capped():
    model = ScriptedModel({ANN: lambda r: says(bob=f"Bid {turn(r)}"), BOB: lambda r: says(ann=f"Ask {turn(r)}")})
    outcome = await shape(peers, agents=[ann, bob], max_messages=6).run("Go", model=model)
    assert (outcome.reason, len(model.requests)) == ("message_limit", 7)


async def test_when_all_wait_for_each_other_the_deadlock_is_named():
    model = ScriptedModel({ANN: [says(bob="Well?", cy="Well?")], BOB: [says()], CY: [says()]})
    assert (await shape(peers, agents=[ann, bob, cy]).run("Go", model=model)).reason == "no_progress"


async def test_two_groups_of_the_same_agents_do_not_get_each_others_mail():
    async def both(run):
        return await asyncio.gather(*(peers(run, task, agents=[ann, bob]) for task in ("RED", "BLUE")))

    def opens(request):
        return {"answer": "done"} if turn(request) else says(bob=f"About {request.messages[0].content}")

    model = ScriptedModel({ANN: opens, BOB: lambda _: says(ann="Yes")})
    assert (await Team(both).run(model=model)).status == "completed"
    texts = [request.messages[0].content for request in requests_of(model, BOB)]
    assert sorted((text.count("RED"), text.count("BLUE")) for text in texts) == [(0, 2), (2, 0)]


async def test_a_weak_model_or_a_lone_agent_is_refused():
    assert (await shape(peers, agents=[ann, bob]).run("Go", model=weak())).reason == "weak_model"
    with pytest.raises(ConfigError, match="two agents"):
        await shape(peers, agents=[ann]).run("Go", model=ScriptedModel([]))
