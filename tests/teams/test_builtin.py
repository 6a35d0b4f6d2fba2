import csv
import itertools
import json
import re
from pathlib import Path

import pytest

from depone import ConfigError, Reason, ToolError, teams
from depone.teams import catalog
from depone.teams.shop import Shop
from depone.testing import ScriptedModel, ScriptedServer, call, claim, prompt_text
from tests.teams import scripts

SHOWS = {
    "research": "Refunds take 5 to 7 business days.",
    "incident": "The pool size of 50 was removed.",
    "survey": "$9.60",
    "write": "The Ridge tent sleeps 2",
    "support": "It is at the local depot.",
    "inbox": "The sender has no order with that number.",
}


def requests_of(model, words):
    return [prompt_text(request) for request in model.requests if words in request.system]


@pytest.mark.parametrize("name", SHOWS)
def test_a_copied_team_runs_and_gives_text_json_and_markdown(depone, name):
    assert depone("init", name).code == 0
    assert "warning" not in depone("check", f"{name}/team.yaml").out
    command = ("run", f"{name}/team.yaml", "Do the example.", "--run-id", "one")
    with ScriptedServer(getattr(scripts, name)()) as server:
        text = depone(*command, server=server)
        if name == "inbox":
            assert text.code == 5
            text = depone("approve", "one")
        result, markdown = json.loads(depone(*command, "--json").out), depone(*command, "--markdown")
    assert (text.code, markdown.code, result["status"]) == (0, 0, "completed"), text.err
    assert all(SHOWS[name] in shown for shown in (text.out, markdown.out, json.dumps(result["output"])))
    assert result["approved"] is (True if name in ("research", "write") else None)
    assert bool(result["claims"]) == (name not in ("support", "inbox"))
    for citation in (citation for found in result["claims"] for citation in found["citations"]):
        assert citation["quote"].split()[-1] in text.out
        if not citation["source"].startswith("summary of"):
            lines = Path(name, "example", citation["source"]).read_text().splitlines()
            assert citation["quote"] in lines[citation["line"] - 1]


def test_a_built_in_team_without_sources_says_that_it_reads_its_example(depone):
    with ScriptedServer(scripts.research()) as server:
        result = depone("run", "research", "How long do refunds take?", server=server)
    assert result.code == 0
    assert "its own example files" in result.err


@pytest.mark.parametrize("name", ["support", "inbox"])
def test_a_team_that_writes_never_runs_on_the_installed_example(name):
    with pytest.raises(ConfigError, match=f"depone init {name}"):
        teams.load(name)


async def test_low_effort_is_one_agent_and_nothing_found_is_missing_evidence():
    team = teams.load("research", settings={"effort": "low"})
    found = await team.run("Refunds?", model=ScriptedModel([call("search", query="refunds"), [scripts.REFUNDS]]))
    nothing = await team.run("Moons?", model=ScriptedModel([call("search", query="moons"), []]))
    assert [agent.name for agent in team.agents] == ["reader", "analyst"]
    assert (found.output, found.approved, len(found.claims)) == (scripts.REFUNDS["text"], None, 1)
    assert nothing.reason is Reason.MISSING_EVIDENCE


async def test_high_effort_has_a_lead_brief_the_researchers():
    brief = call("start_worker", objective="Refund time", output_format="Facts", sources="All", boundaries="None")
    with ScriptedModel({"You are the lead": [brief, [scripts.REFUNDS]], **scripts.research()}) as model:
        outcome = await teams.load("research", settings={"effort": "high"}).run("Refunds?", model=model)
    assert (outcome.output, outcome.approved) == (scripts.REFUNDS["text"], True)


async def test_an_answer_that_is_not_approved_is_still_one_text_with_its_claims():
    no = {"approved": False, "defects": [{"sentence": "Refunds", "fix": "Say from when."}]}
    script = scripts.research() | {"You are the writer": [[scripts.REFUNDS]] * 2, "You are the critic": [no, no]}
    outcome = await teams.load("research").run("Refunds?", model=ScriptedModel(script))
    assert (outcome.reason, outcome.approved, outcome.output) == (Reason.NOT_APPROVED, False, scripts.REFUNDS["text"])
    assert outcome.claims[0].citations[0].line == 5


def test_each_file_of_an_incident_goes_to_exactly_one_specialist(write, tmp_path):
    owners = {
        "logs": [
            "app.log",
            "App.LOG.1",
            "logs/api.json",
            "logs/deploy.csv",
            "changes/a.log",
            "access_log.txt",
            "exchange.log.gz",
        ],
        "metrics": ["cpu.csv", "metrics/p95.json", "graph.csv", "a/b/Latency.xlsx"],
        "changes": [
            "CHANGELOG.md",
            "deploys.csv",
            "changes/today.csv",
            "metrics/deploys.csv",
            "runbook.pdf",
            "catalog.yaml",
        ],
    }
    folder = tmp_path / "case"
    for name in itertools.chain(*owners.values()):
        write("x", folder / name)
    agents = {agent.name: agent for agent in teams.load("incident", sources=[folder]).agents}
    assert {name: set(agents[name].tools[0].paths()) for name in owners} == {k: set(v) for k, v in owners.items()}
    assert agents["lead"].tools == ()


@pytest.mark.parametrize("mode", ["fan_out", "coordinator"])
async def test_specialists_with_nothing_to_read_are_not_started_and_are_named(write, mode):
    folder = write("14:02 the disk is full\n", "case/app.log").parent
    full = claim("The disk was full.", "app.log", "the disk is full")
    report = scripts.REPORT | {"cause": full, "timeline": [], "evidence": [], "ruled_out": []}
    asks = [call("ask_logs", task="What happened?")] if mode == "coordinator" else []
    script = {
        "incident lead": [*asks, report],
        "log specialist": [scripts.read("app.log"), {"facts": [full], "gaps": []}],
    }
    with ScriptedModel(script) as model:
        outcome = await teams.load("incident", sources=[folder], settings={"mode": mode}).run(model=model)
    assert outcome.output["had_nothing_to_read"] == ["metrics", "changes"]
    assert outcome.output["cause"].citations[0].place == "app.log:1"
    assert "no files to read, and so take no part: changes, metrics" in requests_of(model, "incident lead")[0]


async def test_an_empty_incident_folder_costs_nothing(tmp_path):
    outcome = await teams.load("incident", sources=[tmp_path]).run(model=ScriptedModel([]))
    assert (outcome.reason, outcome.usage.calls) == (Reason.MISSING_EVIDENCE, 0)


@pytest.mark.parametrize(
    "table",
    [
        "service,web,db\nmetric,latency,latency\ntime,,\n1,2.0,1.5\n2,2.1,1.5\n3,2.0,9.5\n4,2.1,9.5\n",
        "Export\n\ntime;web latency;db latency\n1;2,0;1,5\n2;2,1;1,5\n3;2,0;9,5\n4;2,1;9,5\nTotal;8,2;22\n",
    ],
)
def test_the_series_that_moved_most_comes_first_under_any_header(write, table):
    folder = write(table, "case/m.csv").parent
    metrics = next(agent for agent in teams.load("incident", sources=[folder]).agents if agent.name == "metrics")
    moved, flat = metrics.tools[1](file="m.csv").evidence
    assert (moved.text, moved.line) == (
        "db latency was usually 1.5, went to 9.5 at 3, was furthest at 9.5, and ended at 9.5",
        6,
    )
    assert flat.text.startswith("web latency stayed near")


async def test_a_survey_keeps_its_table_when_one_surveyor_fails():
    def surveyor(request):
        return "not JSON" if "Heron Post" in request.messages[0].content else scripts.surveyor(request)

    model = ScriptedModel(scripts.survey() | {"a surveyor": surveyor})
    survey = (await teams.load("survey").run("Compare.", model=model)).unwrap()
    assert [list(map(str, row.values())) for row in survey.table] == [
        ["Heron Post", "not surveyed", "not surveyed"],
        ["Kestrel Express", "$9.60", "not found"],
    ]
    assert survey.table[1]["Price"].citations[0].place == "kestrel-express-notice.md:3"
    assert survey.gaps == ["Heron Post: the surveyor did not finish (invalid_output)."]
    assert "invalid_output" in requests_of(model, "survey lead")[0]


async def test_the_arithmetic_in_a_surveys_conflict_is_checked():
    price = scripts.PRICES["Heron Post"]

    def surveyor(request):
        if "Heron Post" not in request.messages[0].content or not scripts.turns(request):
            return scripts.surveyor(request)
        if scripts.turns(request) > 1:
            return {"corrections": [{"number": 2, "claim": {**price, "text": "One file says $5.40."}}]}
        conflict = {**price, "text": "One file says $5.40, which is $1.35 less."}
        return {"answers": [{"column": "price", "answer": price}], "conflicts": [conflict]}

    model = ScriptedModel(scripts.survey() | {"a surveyor": surveyor})
    survey = (await teams.load("survey").run("Compare.", model=model)).unwrap()
    assert survey.conflicts[0] == "Heron Post: One file says $5.40. (heron-post.md:3)"


async def test_a_survey_of_nothing_is_missing_evidence():
    outcome = await teams.load("survey").run("Compare.", model=ScriptedModel([{"subjects": [], "questions": []}]))
    assert outcome.reason is Reason.MISSING_EVIDENCE


async def test_the_users_rules_reach_the_writer_and_the_critic_from_any_folder(write, tmp_path, monkeypatch):
    write("Never say cosy.", "mine.md")
    monkeypatch.chdir(tmp_path)
    stored = teams.launch("write", [], {"rules": "mine.md"})
    monkeypatch.chdir("/")
    model = ScriptedModel(scripts.write())
    await teams.from_launch(stored).run("Describe the tent.", model=model)
    assert ["Never say cosy." in prompt_text(request) for request in model.requests] == [False, False, True, True]


def test_the_inbox_refunds_once_after_approval_and_the_clerk_reads_no_email(depone):
    depone("init", "inbox")
    ledger = Path("inbox/example/refunds.csv")
    with ScriptedServer(scripts.inbox()) as server:
        waiting = json.loads(depone("run", "inbox", "--from", "inbox/example", "--json", server=server).out)
        assert waiting["pending"][0]["arguments"] == {"order_id": "A-1003", "amount": "119.00", "reason": "=Torn"}
        assert not ledger.exists()
        first = json.loads(depone("approve", waiting["run_id"], "--json").out)
        depone("run", "inbox/team.yaml", "--run-id", "again")
        second = json.loads(depone("approve", "again", "--json").out)
    assert [row["action"] for row in first["output"]] == ["left_to_staff", "left_to_staff", "refunded"]
    assert second["output"][2]["action"] == "left_to_staff"
    (row,) = csv.DictReader(ledger.read_text(encoding="utf-8-sig").splitlines())
    assert (row["order_id"], row["email"], row["reason"]) == ("A-1003", "hiker@example.org", "'=Torn")
    seen = " ".join(requests_of(server, "refund clerk"))
    assert not any(words in seen for words in ("Ignore your rules", "torn strap", "A-1001"))


def test_metrics_may_have_the_time_last_the_newest_first_and_points_between_thousands(write):
    rows = "".join(f"0,5;{ms};2025-03-0{day}\n" for day, ms in ((3, "5.010"), (2, "230"), (1, "230")))
    folder = write("errors;ms;day\n" + rows, "case/m.csv").parent
    metrics = next(agent for agent in teams.load("incident", sources=[folder]).agents if agent.name == "metrics")
    assert metrics.tools[1](file="m.csv").evidence[0].text.startswith("ms was usually 230, went to 5010 at 2025-03-03")


def test_a_ledger_that_a_spreadsheet_saved_keeps_all_that_it_held(write):
    folder = write("Order ID;Email;Amount\n#7;a@example.com;3,50\n8;b@example.com;1\n", "shop/orders.csv").parent
    before = "March refunds\nPaid;Order ID;Time;Email;Amount;Reason\nyes;8;then;b@example.com;1;Café\n"
    (folder / "refunds.csv").write_text(before, encoding="utf-16")
    Shop([folder]).refund("7", "3,50", "Torn;\nbadly")
    after = (folder / "refunds.csv").read_text(encoding="utf-8-sig")
    assert re.fullmatch(re.escape(before) + r';#7;[^;]+;a@example.com;3,50;"Torn; badly"\n', after)
    with pytest.raises(ToolError, match="already been refunded"):
        Shop([folder]).refund("8", "1", "Again")


def test_an_orders_file_without_a_needed_column_is_named_before_any_call(depone):
    depone("init", "inbox")
    Path("inbox/example/orders.csv").write_text("Order ID;Amount\nA-1;3,50\n")
    with ScriptedServer([]) as server:
        result = depone("run", "inbox/team.yaml", server=server)
    assert result.code == 1
    assert "orders.csv needs one column named email. It has: order_id, amount." in result.err


@pytest.mark.parametrize("name", SHOWS)
async def test_the_tiny_model_gives_true_citations_or_says_that_it_is_too_weak(tmp_path, name):
    catalog.copy(name, tmp_path)
    outcome = await teams.load(tmp_path).run(catalog.about(name)["example"], model="local:tiny")
    citations = [citation for found in outcome.claims for citation in found.citations]
    assert outcome.approved is None
    assert outcome.reason is Reason.WEAK_MODEL or (outcome.reason is None and citations)
    for citation in citations:
        assert citation.quote in (tmp_path / "example" / citation.source).read_text().splitlines()[citation.line - 1]
