import asyncio

import pytest

from depone import Agent, runs, team
from depone.patterns import delegate, fan_out
from depone.serve import a2a_app
from depone.store.connect import open_store
from depone.testing import ScriptedModel, call, prompt_text
from depone.tools import remote_agent, remote_team
from tests.serve.desk import POLICY, clerk, desk, until
from tests.serve.hosting import hosted
from tests.tools.trying import claiming, refusal, results_of

TOKEN = "a-secret-for-this-test"


@pytest.fixture
def their_store(tmp_path):
    return tmp_path / "remote.db"


@pytest.fixture
async def url(their_store):
    async with hosted(a2a_app(desk, token=TOKEN, store=their_store)) as address:
        yield address


def relay(url, **options):
    @team(agents=[clerk])  # so that no default model is needed
    async def relay(run, task):
        return await run.call(remote_agent(url, token=TOKEN, **options), task=task)

    return relay


async def their_runs(location):
    async with open_store(location) as store:
        return await store.runs()


async def test_what_a_remote_agent_returns_reaches_the_agent_but_is_not_evidence(url):
    tools = [remote_agent(url, name="desk", token=TOKEN)]
    outcome = await claiming(tools, [call("desk", task="How long?")], POLICY, POLICY, "refunds.md")
    assert POLICY in outcome.messages[2].content
    assert "is not a source" in refusal(outcome)


async def test_remote_members_of_a_fan_out_report_as_prose_and_fail_alone(url):
    workers = [remote_team(url, name="desk", token=TOKEN), remote_team(url, name="closed", token="wrong")]

    @team
    async def survey(run, task):
        return await fan_out(run, task, workers=workers, lead=Agent("lead", "Sum up."))

    outcome = await survey.run({"question": "How long?"}, model=ScriptedModel(prompt_text))
    assert "It takes 5 days." in outcome.output
    assert "failed: tool_error (1 of 2): closed" in outcome.output
    assert not outcome.claims


async def test_a_lead_delegates_to_a_remote_member_by_its_description(url):
    member = remote_team(url, name="desk", description="Knows about refunds.", token=TOKEN)

    @team
    async def office(run, task):
        return await delegate(run, task, lead=Agent("lead", "Find out."), specialists=[member])

    def lead(request):
        if len(request.messages) == 1:
            return call("ask_desk", task="How long?")
        return f"{request.tools[0].description} {request.messages[-1].content}"

    answer = (await office.run("Refunds?", model=ScriptedModel(lead))).unwrap()
    assert "Knows about refunds." in answer and "cannot be cited" in answer and "It takes 5 days." in answer


async def test_its_question_is_put_to_a_person(url):
    parked = await (local := relay(url)).run("ask")
    assert "Which order?" in parked.pending[0].question
    assert (await runs.answer(parked.run_id, "The last", team=local)).output.startswith("The last")


async def test_a_write_that_its_own_operator_approved_meanwhile_is_picked_up(url, their_store, tmp_path):
    parked = await (local := relay(url)).run(f"pay {tmp_path}/ledger")
    await runs.approve((await their_runs(their_store))[0].run_id, team=desk, store=their_store)
    assert (await runs.answer(parked.run_id, "They have approved it", team=local)).output.startswith("Paid.")


async def test_a_resumed_run_picks_the_remote_task_up_and_does_not_send_it_again(url, their_store, tmp_path):
    local, task, started = relay(url), f"wait {tmp_path}/flag", []

    def on_event(event):
        started.extend([event.data["tool"]] if event.kind == "tool" else [])

    first = asyncio.create_task(local.run(task, run_id="one", on_event=on_event))
    await until(lambda: "remote_agent_wait" in started)
    first.cancel()
    await asyncio.wait([first])
    (tmp_path / "flag").touch()
    assert (await local.run(task, run_id="one", on_event=on_event)).output.startswith("It came.")
    assert started.count("remote_agent_send") == len(await their_runs(their_store)) == 1


async def test_a_task_that_takes_too_long_is_cancelled(url, their_store, tmp_path):
    outcome = await relay(url, timeout=0.01).run(f"wait {tmp_path}/flag")
    assert "did not finish within 0.01 s" in outcome.detail
    assert (await their_runs(their_store))[0].reason == "cancelled"


async def test_a_wrong_token_is_a_plain_failure(url):
    (result,) = await results_of([remote_agent(url, token="wrong")], call("remote_agent", task="How long?"))
    assert result.is_error and "401" in result.content


@pytest.mark.parametrize(("status", "size"), [(502, 1), (200, 6_000_000)])
async def test_a_message_whose_reply_is_lost_or_too_large_parks_the_run(their_store, status, size):
    inner = a2a_app(desk, store=their_store)

    async def app(scope, receive, send):
        if scope.get("method") != "POST":
            return await inner(scope, receive, send)
        await send({"type": "http.response.start", "status": status})
        return await send({"type": "http.response.body", "body": b" " * size})

    async with hosted(app) as address:
        assert (await relay(address).run("How long?")).reason == "unknown_effect"


async def test_a_card_cannot_send_the_task_or_the_token_to_another_server(url, their_store):
    async with hosted(a2a_app(desk, url=url)) as front:
        outcome = await relay(front).run("How long?")
    assert "not the server configured" in outcome.detail
    assert await their_runs(their_store) == []
