import asyncio

import pytest
from pydantic import BaseModel, ValidationError

from depone import Agent, ConfigError, Context, Team, runs, tool
from depone.testing import ScriptedModel, call, prompt_text


class Query(BaseModel):
    text: str
    limit: int = 3


def run_of(function, **options):
    return Team(function).run(model=ScriptedModel([]), **options)


async def output_of(function):
    outcome = await run_of(function)
    assert outcome.status == "completed", outcome.detail
    return outcome.output


async def test_messages_arrive_in_order_typed_and_in_a_full_envelope():
    async def post(run):
        ann, bob = run.mail.box("ann"), run.mail.box("bob", Query)
        sent = await ann.send(bob, {"text": "one"}, key="first", schema_version=2)
        await ann.send("bob", Query(text="two"))
        first, second = await bob.receive(), await bob.receive()
        assert (first.body, second.body) == (Query(text="one"), Query(text="two"))
        assert (first.id, first.correlation_id, first.causation_id) == (sent.id, sent.id, None)
        assert (first.sender, first.recipient, first.schema_version, first.idempotency_key) == (
            "ann",
            "bob",
            2,
            "first",
        )
        assert 0 < first.timestamp <= second.timestamp
        return await bob.receive(timeout=0)

    assert await output_of(post) is None


async def test_a_mailbox_takes_an_idempotency_key_once():
    async def post(run):
        box = run.mail.box("box")
        assert await box.send(box, 1, key="k") == await box.send(box, 2, key="k")
        return [await box.receive(timeout=0) for _ in range(2)]

    assert [message and message.body for message in await output_of(post)] == [1, None]


async def test_a_malformed_body_fails_where_it_is_sent_or_where_it_arrives():
    async def post(run):
        ann, bob = run.mail.box("ann"), run.mail.box("bob", Query)
        with pytest.raises(ValidationError):
            await ann.send(bob, {"limit": "many"})
        assert await bob.receive(timeout=0) is None
        await ann.send("bob", {"limit": 1})
        await ann.send("bob", {"text": "fine"})
        with pytest.raises(ValidationError):
            await bob.receive()
        assert (await bob.receive()).body.text == "fine"
        return [(letter.envelope.body, letter.error) for letter in await bob.dead_letters()]

    assert await output_of(post) == [({"limit": 1}, "text: Field required")]


async def test_each_message_goes_to_one_receiver():
    async def post(run):
        box = run.mail.box("box")
        readers = asyncio.gather(*(box.receive() for _ in range(10)))
        await asyncio.gather(*(box.send(box, n) for n in range(10)))
        return sorted(message.body for message in await readers)

    assert await output_of(post) == list(range(10))


@pytest.mark.parametrize("steps", range(4))
async def test_a_receive_that_times_out_or_is_cancelled_at_any_moment_loses_no_message(steps):
    async def post(run):
        box = run.mail.box("box")
        assert await box.receive(timeout=0.001) is None
        for n in range(2):
            await box.send(box, n)
        reader = asyncio.create_task(box.receive())
        for _ in range(steps):
            await run.now()
        got = [] if reader.cancel() else [reader.result()]
        await asyncio.wait([reader])
        while message := await box.receive(timeout=0):
            got.append(message)
        return [message.body for message in got]

    outcome = await run_of(post)
    assert outcome.output == (await runs.replay(outcome.run_id, team=Team(post))).output == [0, 1]


async def test_branches_that_wait_for_each_others_mail_stop_as_no_progress():
    async def stuck(run):
        await asyncio.gather(run.mail.box("ann").request("bob", "You first"), run.mail.box("cy").receive())

    assert (await run_of(stuck)).reason == "no_progress"


async def test_replies_are_collected_later_by_handle_in_any_order_and_only_the_first_counts():
    async def post(run):
        ann, bob = run.mail.box("ann"), run.mail.box("bob")
        handles = [await ann.send(bob, n) for n in (2, 3)]
        assert await ann.collect(handles[0], timeout=0) is None
        for _ in handles:
            asked = await bob.receive()
            await bob.reply(asked, asked.body**2)
            await bob.reply(asked, "again")
        with pytest.raises(ValidationError):
            await ann.collect(handles[0], Query)
        return [(await ann.collect(handle, int)).body for handle in reversed(handles)]

    assert await output_of(post) == [9, 4]


async def test_a_request_is_retried_then_falls_back_and_its_chain_shows_how():
    async def post(run):
        spare = run.mail.box("spare")

        async def serve():
            await spare.reply(await spare.receive(), "here")

        request = run.mail.box("ann").request("down", "Anyone?", timeout=0.01, retries=1, fallback=["spare"] * 200)
        reply, _ = await asyncio.gather(request, serve())
        chain = await run.mail.chain(reply)
        assert {envelope.correlation_id for envelope in chain} == {chain[0].id}
        return [(envelope.sender, envelope.recipient) for envelope in chain]

    assert await output_of(post) == [("ann", "down"), ("ann", "down"), ("ann", "spare"), ("spare", "ann")]


async def test_a_late_reply_to_an_earlier_try_counts():
    async def post(run):
        slow = run.mail.box("slow")

        async def serve():
            first, _ = await slow.receive(), await slow.receive()
            await slow.reply(first, "late")

        reply, _ = await asyncio.gather(run.mail.box("ann").request(slow, "Well?", timeout=0.02, retries=200), serve())
        return reply.body

    assert await output_of(post) == "late"


async def test_an_unanswered_request_can_be_escalated_to_a_person_and_is_not_sent_again_on_resume():
    async def post(run):
        try:
            return (await run.mail.box("ann").request("down", "Anyone?", timeout=0.01)).body
        except TimeoutError as error:
            answer = await run.clarify(str(error))
        down = run.mail.box("down")
        return [answer, (await down.receive()).body, await down.receive(timeout=0)]

    parked = await run_of(post, run_id="r")
    assert 'no reply from "down"' in parked.pending[0].question
    assert (await runs.answer("r", "I am", team=Team(post), model=ScriptedModel([]))).output == [
        "I am",
        "Anyone?",
        None,
    ]


async def test_a_tool_can_ask_team_code_and_a_fork_pays_for_nothing_again():
    @tool(effect="idempotent")
    async def ask_desk(question: str, context: Context):
        return await context.run.mail.box("agent").request("desk", question)

    async def post(run):
        asking = run.start(Agent("agent", "Ask the desk.", tools=[ask_desk]), "Go")
        desk = run.mail.box("desk")
        await desk.reply(await desk.receive(), "Room 4")
        return await asking

    model = ScriptedModel([call("ask_desk", question="Where?"), "done"])
    await Team(post).run(model=model, run_id="r")
    assert prompt_text(model.requests[-1]).count('{"from": "desk", "body": "Room 4"}') == 1
    forked = await runs.fork("r", team=Team(post), model=ScriptedModel([]))
    assert (forked.output, forked.usage.calls) == ("done", 0)


@pytest.mark.parametrize("name", ["", None, "a\0b", "x" * 501], ids=lambda name: ascii(name)[:8])
async def test_a_bad_name_is_refused(name):
    async def post(run):
        run.mail.box(name)

    with pytest.raises(ConfigError, match="mailbox's name"):
        await run_of(post)
