import asyncio
import re

import pytest
import xlsxwriter

from depone import Budget, Reason, teams
from depone.evidence.document.layout import Page
from depone.testing import ScriptedModel, call, claim, prompt_text
from tests.teams.research.corpus import QUESTION, listed, read, research, script, source_of, write_contracts

APPROVES = {"You are the critic": lambda request: {"approved": True}}


@pytest.fixture
def renewing(tmp_path):
    return write_contracts(tmp_path, 20)


@pytest.fixture
def team(tmp_path):
    return teams.load("research", sources=[tmp_path])


def readers(model):
    return [source_of(request) for request in model.requests if "You are the reader" in request.system]


async def test_a_pass_reads_each_file_once_and_code_builds_the_table_and_the_count(renewing, team):
    model, events = ScriptedModel(script(), price=(1, 1)), []
    outcome = await team.run(QUESTION, model=model, on_event=events.append)
    assert outcome.output.startswith("7 contracts renew automatically.")
    assert listed(outcome.output) == renewing
    assert outcome.claims[-1].citations[0].place == "c0018.md:3"
    assert sorted(readers(model)) == outcome.coverage.read_in_full == [f"c{n:04}.md" for n in range(20)]
    assert Page(outcome).closing.endswith("Coverage: searched all 20 files once; read all 20 files in full.")
    before_reading = events[: next(n for n, event in enumerate(events) if "read_part" in str(event.data))]
    assert any(re.search(r"about 20 calls and [\d,]+ tokens, or roughly \$", str(event)) for event in before_reading)


async def test_a_pass_that_the_budget_cuts_short_names_the_rest_and_a_resume_finishes_it(renewing, team):
    model = ScriptedModel(script())
    short = await team.run(QUESTION, model=model, budget=Budget(calls=14), run_id="r")
    assert (short.reason, short.usage.calls <= 14) == (Reason.CALL_BUDGET, True)
    assert set(short.coverage.not_reached) == {f"c{n:04}.md" for n in range(20)} - set(readers(model)) != set()
    assert listed(short.output) == [name for name in renewing if name not in short.coverage.not_reached]
    assert short.coverage.not_reached[-1] in str(Page(short).notes)

    whole = await team.run(QUESTION, model=model, budget=Budget(calls=100), run_id="r")
    assert (whole.reason, listed(whole.output), whole.coverage.not_reached) == (None, renewing, [])
    assert whole.output.startswith("7 contracts")
    assert len(readers(model)) == 20


async def test_an_interrupted_pass_resumes_without_reading_a_finished_file_again(renewing, team):
    answered, stalled = [], asyncio.Event()

    async def read_some(request):
        if len(answered) >= 12:
            stalled.set()
            await asyncio.Event().wait()
        answered.append(source_of(request))
        return read(request)

    running = asyncio.create_task(team.run(QUESTION, model=ScriptedModel(script(read_some)), run_id="r"))
    await stalled.wait()
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)
    outcome = await team.run(QUESTION, model=(model := ScriptedModel(script())), run_id="r")
    assert listed(outcome.output) == renewing
    assert sorted(answered + readers(model)) == outcome.coverage.read_in_full


async def test_a_file_whose_reader_invents_a_value_is_not_counted_as_read(renewing, team):
    def misread(request):
        if source_of(request) == "c0003.md":
            return [{"cells": [claim("99 days", "c0003.md", "notice of 33 days")]}]
        return read(request)

    outcome = await team.run(QUESTION, model=ScriptedModel(script(misread)))
    assert "99" not in outcome.output
    assert "did not reach or finish c0003.md" in str(outcome.coverage)


async def test_a_summary_reads_every_part_and_its_citations_survive_the_merge(tmp_path, team):
    lines = [f"Finding number {n} is that the {'very ' * 30}old pump needs care." for n in range(400)]
    (tmp_path / "report.md").write_text("\n\n".join(lines))

    def report(request):
        return [claim(line, "report.md", line) for line in re.findall(r"Finding number.*", request.messages[0].content)]

    def keep_last(request):
        name, text = re.findall(r"^(\[F\d+\]) (.*)", prompt_text(request), re.MULTILINE)[-1]
        return f"{text} {name}"

    steps = {"You are the researcher": [call("read_all", looking_for="The main points"), keep_last], **APPROVES}
    model = ScriptedModel({**steps, "You are the reader": report, "You are the writer": keep_last})
    outcome = await team.run("Summarise the report.", model=model)
    assert len(readers(model)) > 3
    assert outcome.usage.by_agent["writer"].calls > 1
    assert (outcome.output, outcome.claims[0].citations[0].place) == (lines[-1], "report.md:799")
    assert outcome.coverage.read_in_full == ["report.md"]


async def test_text_that_fits_one_prompt_needs_no_reader(renewing, team):
    answer = 'The last ends in March [c0019.md: "It ends in March"].'
    model = ScriptedModel({"You are the researcher": [call("read_all", looking_for="All"), answer], **APPROVES})
    outcome = await team.run("Summarise.", model=model)
    assert (outcome.output, len(outcome.coverage.read_in_full)) == ("The last ends in March.", 20)


@pytest.mark.parametrize(("effort", "role"), [("low", "analyst"), ("high", "lead")])
async def test_every_effort_can_read_every_file(renewing, tmp_path, effort, role):
    steps = script() | {f"You are the {role}": research, "You are the writer": ["7 contracts renew [F1]."]}
    team = teams.load("research", sources=[tmp_path], settings={"effort": effort})
    outcome = await team.run(QUESTION, model=ScriptedModel(steps))
    assert (outcome.reason, listed(outcome.output)) == (None, renewing)


async def test_a_pass_keeps_within_a_budget_of_tokens(renewing, team):
    outcome = await team.run(QUESTION, model=ScriptedModel(script()), budget=Budget(tokens=9_000))
    assert (outcome.reason, outcome.usage.tokens <= 9_000) == (Reason.TOKEN_BUDGET, True)
    assert 0 < len(outcome.coverage.not_reached) == 20 - len(outcome.coverage.read_in_full) < 20


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([("Acme", None)], [("ACME", "Leeds"), ("Bolt", None)], ["Acme | Leeds", "Bolt | –"]),
        ([("Acme", "York")], [("Acme", "Leeds")], ["Acme | York", "Acme | Leeds"]),
        ([("Acme", None), ("Acme", None)], [("Acme", None)], ["Acme | –"] * 3),
    ],
)
async def test_an_item_that_two_parts_of_a_file_mention_has_one_row(tmp_path, team, first, second, expected):
    line = "Acme and Bolt ship from Leeds and York."
    (tmp_path / "log.md").write_text("\n\n".join([line, *["Nothing happened on that day. " * 20] * 35, line]))

    def report(request):
        rows = first if "part 1 of 2" in prompt_text(request) else second
        return [{"cells": [cell and claim(cell, "log.md", line) for cell in row]} for row in rows]

    count = f'There are {len(expected)} [counts: "Rows found: {len(expected)}"].'
    steps = [call("read_all", looking_for="Suppliers", columns=["Name", "Town"]), count]
    model = ScriptedModel({"You are the researcher": steps, "You are the reader": report, **APPROVES})
    outcome = await team.run("List every supplier.", model=model)
    assert re.findall(r"^\| log.md \| (.*) \|$", outcome.output, re.MULTILINE) == expected


async def test_the_researcher_is_told_that_its_counts_leave_out_an_unreadable_file(renewing, tmp_path, team):
    (tmp_path / "torn.docx").write_bytes(b"Not a Word file")
    outcome = await team.run(QUESTION, model=(model := ScriptedModel(script())))
    assert str(outcome.coverage).endswith("could not read torn.docx (it is damaged).")
    assert "Files that cannot be read, and are in no count: 1." in prompt_text(model.requests[0])


async def test_the_first_prompt_names_a_sheets_columns_as_sql_does(tmp_path, team):
    with xlsxwriter.Workbook(tmp_path / "orders.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([["Region", "Revenue"], ["", "USD"], ["North", 12.5], ["South", 8], ["East", 3]]):
            sheet.write_row(at, 0, row)
    await team.run("What is the total?", model=(model := ScriptedModel(lambda request: "I cannot tell.")))
    assert 'with the columns "Region", "Revenue USD"' in prompt_text(model.requests[0])
