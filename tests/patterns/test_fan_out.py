import asyncio
import json
import re

import pytest
from pydantic import BaseModel

from depone import Agent, Budget, Claim, ConfigError, Message
from depone.core.messages import ToolCall
from depone.models.base import ModelError, Reply
from depone.patterns import Findings, fan_out
from depone.testing import ScriptedModel, call, prompt_text
from depone.tools import files
from tests.patterns.kit import RAW, assert_resumes, fact, read, reads, requests_of, seen_by, shape


class Report(BaseModel):
    cause: Claim


lead = Agent("lead", "You lead.", output=Report)
worker = Agent("worker", "You read one report.", tools=[read], output=Findings)


def specialists(*names, **options):
    return [Agent(name, f"You read {name}.", tools=[read], output=Findings, **options) for name in names]


def item_in(request):
    return re.search(r'<data name="item">\n(.*)', request.messages[0].content)[1]


def names_in(request):
    return list(dict.fromkeys(re.findall(r"The (\w+) service", request.messages[0].content)))


def cites_the_first(request):
    return {"cause": fact(names_in(request)[0])}


def over(count, **options):
    return shape(fan_out, **{"workers": worker, "lead": lead, "items": [f"s{n}" for n in range(count)], **options})


async def test_the_lead_cites_the_workers_facts_and_never_sees_their_tool_results():
    model = ScriptedModel({"read logs": reads("logs"), "read metrics": reads("metrics"), "You lead": cites_the_first})
    outcome = await shape(fan_out, workers=specialists("logs", "metrics"), lead=lead).run("Why?", model=model)
    assert outcome.output.cause.citations[0].place == "logs.md:1"
    assert RAW in seen_by(model, "read logs")
    assert RAW not in seen_by(model, "You lead")
    (request,) = requests_of(model, "You lead")
    assert (names_in(request), list(request.tools)) == (["logs", "metrics"], [])
    assert {name: usage.calls for name, usage in outcome.usage.by_agent.items()} == {"logs": 2, "metrics": 2, "lead": 1}


async def test_when_one_of_five_workers_fails_the_lead_gets_the_other_four_and_the_failure_by_name():
    script = {f"read {name}.": reads(name) for name in "abde"}
    model = ScriptedModel({**script, "read c.": [ModelError("auth", "no")], "You lead": cites_the_first})
    outcome = await shape(fan_out, workers=specialists(*"abcde"), lead=lead).run("Why?", model=model)
    assert outcome.status == "completed"
    assert names_in(model.requests[-1]) == list("abde")
    assert "failed: model_error (1 of 5): c" in seen_by(model, "You lead")


async def test_a_worker_at_its_step_limit_reaches_the_lead_with_its_partial_findings():
    half_true = {"facts": [fact("b"), fact("invented")]}
    noted = Reply(Message("assistant", "It began at noon.", (ToolCall("", "read", '{"name": "b"}'),)), None)
    model = ScriptedModel({"read a.": reads("a"), "read b.": [noted, half_true], "You lead": [{"cause": fact("b")}]})
    outcome = await shape(fan_out, workers=specialists("a", "b", max_steps=2), lead=lead).run("Why?", model=model)
    seen = seen_by(model, "You lead")
    assert "stopped: step_budget" in seen
    assert "It began at noon." in seen
    assert "invented" not in seen
    assert outcome.output.cause.citations[0].source == "b.md"


async def test_no_more_workers_run_at_once_than_the_limit():
    running, most = set(), 0

    async def work(request):
        nonlocal most
        running.add(item := item_in(request))
        most = max(most, len(running))
        await asyncio.sleep(0.01)
        if request.messages[-1].role == "tool":
            running.remove(item)
        return reads(item)(request)

    model = ScriptedModel({"You read": work, "You lead": cites_the_first})
    await over(12, concurrency=3).run("Why?", model=model)
    assert (most, len(names_in(model.requests[-1]))) == (3, 12)


def keeps_the_last_half(request):
    names = names_in(request)
    return {"facts": [fact(name) for name in names[len(names) // 2 :]]}


MERGING = {"You read": reads(item_in), "You merge": keeps_the_last_half, "You lead": cites_the_first}


async def test_findings_too_large_for_one_context_are_merged_in_rounds_and_keep_their_citations():
    model = ScriptedModel(MERGING)
    outcome = await over(40, max_input_tokens=600).run("Why?", model=model)
    merges = [request.messages[0].content for request in requests_of(model, "You merge")]
    assert any("merged reports" in text for text in merges)
    assert max(len(text) for text in [*merges, model.requests[-1].messages[0].content]) < 600 * 3 + 100
    assert "left out" not in seen_by(model, "You lead")
    assert (outcome.output.cause.citations[0].line, outcome.output.cause.checks[0]) == (1, "quotes")


async def test_findings_are_merged_when_the_models_own_window_is_the_limit():
    model = ScriptedModel(MERGING)
    model.context_window = 2_000
    outcome = await over(40).run("Why?", model=model)
    assert outcome.status == "completed"
    assert requests_of(model, "You merge")


async def test_one_huge_report_is_cut_up_and_does_not_crowd_out_the_others():
    workers = [Agent("long", "You ramble."), Agent("short", "You are terse.")]
    script = {"ramble": ["word " * 5_000], "terse": ["All quiet."], "You lead": ["done"]}
    model = ScriptedModel({**script, "You merge": lambda request: ModelError("auth", "no")})
    team = shape(fan_out, workers=workers, lead=Agent("lead", "You lead."), max_input_tokens=1_000)
    assert (await team.run("Why?", model=model)).output == "done"
    seen = seen_by(model, "You lead")
    assert all(words in seen for words in ("All quiet.", "long, part 1", "did not fit"))
    assert len(seen) < 3_600


@pytest.mark.parametrize(
    ("budget", "count"),
    [(Budget(tokens=30_000), 1_000), (Budget(cost=0.03), 200), (Budget(calls=20), 200)],
    ids=["tokens", "cost", "calls"],
)
async def test_under_a_tight_budget_the_lead_still_answers_from_what_was_found(budget, count):
    model = ScriptedModel(MERGING, price=(1, 1))
    outcome = await over(count, concurrency=4).run("Why?", model=model, budget=budget)
    assert outcome.status == "completed", outcome.detail
    assert outcome.usage.tokens <= budget.tokens
    assert re.search(rf"_budget \(\d+ of {count}\).*and more", seen_by(model, "You lead"))


async def test_if_no_worker_produced_anything_the_run_ends_with_their_reason_and_a_resume_retries():
    down = ScriptedModel(lambda request: ModelError("auth", "The key is wrong."))
    failed = await over(3).run("Why?", model=down, run_id="r")
    assert (failed.reason, failed.detail, len(down.requests)) == ("model_error", "The key is wrong.", 3)
    assert (await over(3).run("Why?", model=ScriptedModel(MERGING), run_id="r")).status == "completed"


async def test_a_lead_that_must_cite_is_not_asked_when_nothing_was_found():
    model = ScriptedModel({"You read": lambda request: {"facts": [], "gaps": ["No such service."]}})
    assert (await over(2).run("Why?", model=model)).reason == "missing_evidence"
    assert (await over(0).run("Why?", model=model)).reason == "missing_evidence"


async def test_a_team_can_be_a_worker_and_its_claims_stay_citable():
    inner = over(2)
    model = ScriptedModel({"You read": reads(item_in), "You lead": cites_the_first})
    outcome = await shape(fan_out, workers=inner, lead=lead, items=["east", "west"]).run("Why?", model=model)
    assert outcome.output.cause.citations[0].place == "s0.md:1"
    assert sum("Why?\n\nwest" in prompt_text(request) for request in requests_of(model, "You lead")) == 1


async def test_the_same_worker_twice_gives_two_reports():
    voter = Agent("voter", "You vote.")
    model = ScriptedModel({"You vote": ["aye", "nay"], "You lead": lambda request: json.dumps(prompt_text(request))})
    outcome = await shape(fan_out, workers=[voter, voter], lead=Agent("lead", "You lead.")).run("Well?", model=model)
    assert "aye" in outcome.output
    assert "nay" in outcome.output


async def test_a_resume_inside_a_nested_pattern_makes_no_finished_call_again():
    await assert_resumes(shape(fan_out, workers=over(1), lead=lead, items=["east", "west"]), MERGING)


@pytest.mark.parametrize("mistake", [{"workers": []}, {"workers": ["logs"]}, {"items": "s1"}, {"concurrency": 0}])
async def test_misconfiguration_is_refused_before_any_call(mistake):
    with pytest.raises(ConfigError, match="fan_out"):
        await over(1, **mistake).run("Why?", model=ScriptedModel([call("never")]))


async def test_a_lead_that_finds_nothing_to_say_is_blocked():
    model = ScriptedModel({"You read": reads(item_in), "You lead": ["[]"]})
    outcome = await over(1, lead=lead.replace(output=list[Claim])).run("Why?", model=model)
    assert outcome.reason == "missing_evidence"


async def test_a_lead_with_file_tools_is_refused(tmp_path):
    (tmp_path / "notes.md").write_text("The service is healthy.")
    team = shape(fan_out, workers=worker, lead=lead.replace(tools=[files(tmp_path)]))
    with pytest.raises(ConfigError, match='"lead" has file tools'):
        await team.run("Why?", model=ScriptedModel([]))


async def test_workers_that_ran_out_of_time_get_more_from_a_larger_budget():
    async def slow(request):
        await asyncio.sleep(0.5)
        return reads("logs")(request)

    team, script = shape(fan_out, workers=specialists("logs"), lead=lead), {"read logs": slow}
    stopped = await team.run("Why?", model=ScriptedModel(script), budget=Budget(seconds=0.4), run_id="slow")
    assert stopped.reason == "deadline"
    model = ScriptedModel({**script, "You lead": [{"cause": fact("logs")}]})
    assert (await team.run("Why?", model=model, budget=Budget(seconds=60), run_id="slow")).status == "completed"
