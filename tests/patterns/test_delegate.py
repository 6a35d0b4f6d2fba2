import asyncio
import json

import pytest

from depone import Agent, Budget, Claim, ConfigError, tool
from depone.patterns import Findings, delegate
from depone.testing import ScriptedModel, ScriptedServer, call
from depone.tools import files
from tests.patterns.kit import RAW, assert_resumes, fact, read, reads, requests_of, seen_by, shape, turn, weak

lead = Agent("lead", "You lead.")
logs = Agent("logs", "You read logs.", tools=[read], output=Findings)
worker = Agent("worker", "You work.", tools=[read])


def brief(objective, **changes):
    fields = {"objective": objective, "output_format": "A line", "sources": "Reports", "boundaries": "Only that"}
    return call("start_worker", **fields | changes)


def results(request):
    return [message.content for message in request.messages if message.role == "tool"]


async def test_only_a_subagents_report_returns_and_its_facts_stay_citable():
    script = {"You lead": [call("ask_logs", task="Is it up?"), fact("logs")], "read logs": reads("logs")}
    team = shape(delegate, lead=lead.replace(output=Claim), specialists=[logs])
    outcome = await team.run("A SECRET question", model=(model := ScriptedModel(script)))
    assert outcome.output.citations[0].place == "logs.md:1"
    assert RAW not in seen_by(model, "You lead")
    assert "SECRET" not in seen_by(model, "read logs")
    assert "one subagent for a fact, two to four for a comparison" in model.requests[0].system
    assert "contradictions" in model.requests[0].system


async def test_calls_in_one_turn_run_at_once_on_the_workers_own_model():
    both = asyncio.Barrier(2)

    async def meet(request):
        await both.wait()
        return f"Did {request.messages[0].content.splitlines()[0]}"

    cheap = ScriptedModel(meet, name="cheap")
    model = ScriptedModel([[brief("east"), brief("west")], "done"])
    await shape(delegate, lead=lead, worker=worker.replace(model=cheap)).run("Compare", model=model)
    reports = [json.loads(text)["output"] for text in results(model.requests[-1])]
    assert reports == ["Did Objective: east", "Did Objective: west"]
    assert "Boundaries: Only that" in cheap.requests[0].messages[0].content


@pytest.mark.parametrize(
    "bad", [call("start_worker", objective="x"), brief("x", sources=" "), brief("x", tools=["rm"])]
)
async def test_a_brief_with_a_part_missing_or_added_starts_no_worker(bad):
    model = ScriptedModel({"You lead": [bad, "done"]})
    await shape(delegate, lead=lead, worker=worker).run("Go", model=model)
    assert "invalid arguments" in results(model.requests[-1])[0]


async def test_a_subagent_cannot_delegate_or_use_the_leads_tools():
    @tool
    def deploy() -> str:
        raise AssertionError("a worker reached the lead's tool")

    script = {"You lead": [brief("x"), "done"], "You work": [[brief("y"), call("deploy")], "I could not."]}
    team = shape(delegate, lead=lead.replace(tools=[deploy]), worker=worker)
    outcome = await team.run("Go", model=(model := ScriptedModel(script)))
    last = requests_of(model, "You work")[-1]
    assert [spec.name for spec in last.tools] == ["read"]
    assert [text.startswith("There is no tool") for text in results(last)] == [True, True]
    assert outcome.usage.by_agent["worker"].calls == 2


async def test_a_child_at_its_step_limit_reports_that_and_what_it_had_found():
    half_true = {"facts": [fact("logs"), fact("invented")]}
    script = {"You lead": [call("ask_logs", task="Up?"), "done"], "read logs": [call("read", name="logs"), half_true]}
    team = shape(delegate, lead=lead, specialists=[logs.replace(max_steps=2)])
    await team.run("Go", model=(model := ScriptedModel(script)))
    report = json.loads(results(model.requests[-1])[0])
    assert report["status"] == "stopped: step_budget"
    assert [found["text"] for found in report["partial_findings"]] == ["logs is healthy"]


async def test_starts_are_capped_across_turns():
    script = {"You lead": [[brief("a"), brief("b")], [brief("c"), brief("d")], "done"], "You work": lambda _: "ok"}
    model = ScriptedModel(script)
    outcome = await shape(delegate, lead=lead, worker=worker, max_starts=3).run("Go", model=model)
    assert (outcome.output, len(requests_of(model, "You work"))) == ("done", 3)
    assert sum("No more subagents" in text for text in results(model.requests[-1])) == 1


async def test_eight_parallel_subagents_under_five_calls_send_at_most_five_and_leave_the_lead_its_answer(monkeypatch):
    script = {"You lead": [[brief(f"part {n}") for n in range(8)], "done"], "You work": lambda _: "ok"}
    with ScriptedServer(script) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        team = shape(delegate, lead=lead, worker=worker)
        outcome = await team.run("Go", model="chat:scripted", budget=Budget(calls=5))
    assert (outcome.output, len(server.requests)) == ("done", 5)


def follows_up(request):
    if turn(request) == 0:
        return [brief("east"), brief("west")]
    if turn(request) < 3:
        return call("follow_up", id=json.loads(results(request)[0])["id"], question=f"More {turn(request)}?")
    return json.loads(results(request)[-1])["output"]


def remembers(request):
    if turn(request) == 0:
        return call("read", name="logs")
    return " | ".join(message.content.splitlines()[0] for message in request.messages if message.role == "user")


async def test_a_follow_up_reaches_a_subagent_that_remembers_even_after_a_resume():
    team = shape(delegate, lead=lead, worker=worker, max_starts=4)
    outcomes = await assert_resumes(team, {"You lead": follows_up, "You work": remembers})
    assert outcomes[0].output == "Objective: east | More 1? | More 2?"


async def test_a_follow_up_to_an_unknown_id_is_refused():
    model = ScriptedModel([call("follow_up", id="worker-9", question="And?"), "done"])
    await shape(delegate, lead=lead, worker=worker).run("Go", model=model)
    assert results(model.requests[-1]) == ['No report has the id "worker-9".']


async def test_a_team_can_be_a_specialist():
    inner = shape(delegate, lead=Agent("deputy", "You deputise."), specialists=[logs])
    script = {
        "You lead": [call("ask_uses_delegate", task="Up?"), "done"],
        "deputise": [call("ask_logs", task="Up?"), "It is up."],
        "read logs": reads("logs"),
    }
    await shape(delegate, lead=lead, specialists=[inner]).run("Go", model=(model := ScriptedModel(script)))
    assert json.loads(results(model.requests[-1])[0])["output"] == "It is up."


@pytest.mark.parametrize("options", [{}, {"specialists": [logs, logs]}, {"worker": worker, "max_starts": 0}])
async def test_misconfiguration_is_refused(options):
    with pytest.raises(ConfigError, match="delegate"):
        await shape(delegate, lead=lead, **options).run("Go", model=ScriptedModel([]))


async def test_a_guided_lead_with_files_of_its_own_still_has_them_read(tmp_path):
    (tmp_path / "refunds.md").write_text("Refunds take five business days.")
    helper = Agent("helper", "You help.", model=ScriptedModel(["Nothing."]))
    reader = Agent("lead", "You lead.", tools=[files(tmp_path)], output=list[Claim])
    team = shape(delegate, lead=reader, specialists=[helper])
    outcome = await team.run("How long do refunds take?", model=weak(lambda request: "five business days"))
    assert outcome.claims[0].citations[0].source == "refunds.md"
