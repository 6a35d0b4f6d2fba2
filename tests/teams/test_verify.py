import json
import re
from pathlib import Path

import docx
import pytest

from depone import Budget, ConfigError, Reason, save_answer, teams
from depone.control.verifying import Draft, draft_from_bytes, read_draft
from depone.teams.verify.claims import split
from depone.testing import ScriptedModel, ScriptedServer, call, prompt_text

REPORT = """# Annual report

Net sales (in millions):

| | 2022 | 2021 |
|---|---|---|
| Retail | $120 | $96 |

Refunds are paid within 5 business days. The shop does not ship to Norway.
"""
ROW = "Retail | $120 | $96"
MEMO = "# Memo\n\nRetail sold $120 million in 2022. The shop ships to Norway. The owner is <b>tall</b>.\n"


@pytest.fixture
def folder(tmp_path):
    (docs := tmp_path / "docs").mkdir()
    (docs / "report.md").write_text(REPORT)
    return docs


def ruling(verdict, quote=None, source="report.md", **more):
    return {"verdict": verdict, "citations": [{"source": source, "quote": quote}] if quote else [], **more}


MEMO_RULINGS = {
    "Memo": ruling("no_claim"),
    "Retail": ruling("supported", ROW),
    "ships": ruling("contradicted", "does not ship to Norway", reason="It does not ship there."),
    "owner": ruling("not_found"),
}


def checker(rulings):
    """A script that gives each numbered claim the first ruling whose key is in its text."""

    def script(request):
        listing = request.messages[0].content.partition('<data name="claims">')[2]
        claims = re.findall(r"(?m)^(\d+)\. (.*)", listing)
        found = ((number, [own for key, own in rulings.items() if key in text]) for number, text in claims)
        return json.dumps([{"id": int(number), **own[0]} for number, own in found if own])

    return script


async def verify(folder, draft, script, **options):
    return await teams.load("verify", sources=[folder]).run(draft, model=ScriptedModel(script), **options)


def verdicts(outcome):
    return [statement.verdict for statement in outcome.output.statements]


async def test_every_sentence_gets_a_verdict_in_one_call(folder):
    outcome = await verify(folder, MEMO, checker(MEMO_RULINGS))
    assert verdicts(outcome) == ["not_checked", "supported", "contradicted", "not_found"]
    assert (outcome.status.exit_code, outcome.usage.calls) == (3, 1)
    assert outcome.output.statements[2].citations[0].passage == "The shop does not ship to Norway."


@pytest.mark.parametrize(
    ("text", "quote", "calculations", "verdict", "calls"),
    [
        ("Retail sold $0.12 billion in 2022.", ROW, [], "supported", 1),
        ("Retail grew 25% in 2022.", ROW, ["(120 - 96) / 96 * 100 = 25"], "supported", 1),
        ("Retail grew 25% in 2022.", ROW, [], "supported", 2),
        ("Retail sold $216 million over 2021 and 2022.", ROW, [], "supported", 2),
        ("Retail grew 31% in 2022.", ROW, ["(120 - 96) / 96 * 100 = 31"], "contradicted", 2),
        ("Retail fell 25% in 2022.", ROW, ["(120 - 96) / 96 * 100"], "contradicted", 2),
        ("Retail sold $120 billion in 2022.", ROW, [], "contradicted", 2),
        ("Retail sold $96 million in 2022.", ROW, [], "contradicted", 2),
        ("Refunds take 9 business days.", "paid within 5 business days", [], "contradicted", 2),
        ("The shop has 40 staff.", "does not ship to Norway", [], "not_found", 2),
        ("The shop is popular.", "the shop is very popular", [], "not_found", 2),
        ("The shop is popular.", None, [], "not_found", 2),
    ],
)
async def test_code_reviews_a_model_that_calls_everything_supported(folder, text, quote, calculations, verdict, calls):
    outcome = await verify(folder, text, checker({"": ruling("supported", quote, calculations=calculations)}))
    assert (verdicts(outcome), outcome.usage.calls) == ([verdict], calls), outcome.output.statements
    assert outcome.status.exit_code == (0 if verdict == "supported" else 3)


async def test_a_cell_is_checked_with_its_row_column_and_scale(folder):
    draft = "| $ millions | 2022 | 2021 |\n|---|---|---|\n| Retail | 120 | 120 |\n"
    outcome = await verify(folder, draft, checker({"": ruling("supported", ROW)}))
    cells = [(each.text, each.verdict) for each in outcome.output.statements if each.verdict != "not_checked"]
    assert cells == [("Retail, 2022: 120", "supported"), ("Retail, 2021: 120", "contradicted")]


async def test_a_claim_that_the_model_skips_is_asked_again_and_then_shown_as_unfinished(folder):
    outcome = await verify(folder, MEMO, checker({"Memo": ruling("no_claim"), "Retail": ruling("supported", ROW)}))
    assert verdicts(outcome) == ["not_checked", "supported", "unfinished", "unfinished"]
    assert (outcome.reason, outcome.usage.calls) == (Reason.INVALID_OUTPUT, 2)


async def test_the_draft_and_its_copies_are_never_sources(folder):
    (draft := folder / "memo [v2].md").write_text(MEMO)
    (folder / "copy.txt").write_text(MEMO.replace("# ", ""))
    insist = checker({"": ruling("supported", "The shop ships to Norway", source=draft.name)})
    seen = []

    def script(request):
        seen[:] = [passage.source for message in request.messages for passage in message.evidence]
        if len(request.messages) == 1:
            return [call("grep", pattern="Norway"), call("read_file", source=draft.name)]
        return insist(request)

    outcome = await verify(folder, read_draft(draft), script)
    assert (set(verdicts(outcome)), set(seen)) == ({"not_found"}, {"report.md"})
    assert (outcome.output.files_searched, len(outcome.output.notes)) == (1, 2)


async def test_a_draft_that_a_shells_star_names_as_a_source_is_left_out(folder):
    (draft := folder / "memo.md").write_text("The shop ships to Norway.")
    model = ScriptedModel(checker({"": ruling("supported", "The shop ships to Norway", source="memo.md")}))
    outcome = await teams.load("verify", sources=sorted(folder.iterdir())).run(read_draft(draft), model=model)
    assert (verdicts(outcome), outcome.output.files_searched) == (["not_found"], 1)


async def test_a_total_is_checked_against_a_query(folder):
    (folder / "sales.csv").write_text("region,amount\nNorth,1200\nSouth,80\nNorth,20\n")
    query = "SELECT region, sum(amount) FROM sales GROUP BY 1"
    rule = checker({"": ruling("supported", "region: North | sum(amount): 1220", source=f"sales.csv ({query})")})

    def script(request):
        return call("sql", query=query) if len(request.messages) == 1 else rule(request)

    outcome = await verify(folder, "North sold 1,220. North sold 1,320.", script)
    assert verdicts(outcome) == ["supported", "contradicted"]


async def test_a_run_that_the_budget_stops_shows_what_is_left_and_resumes_without_paying_twice(folder):
    draft, script = "Refunds take 5 business days. " * 50, checker({"": ruling("supported", "within 5 business days")})
    stopped = await verify(folder, draft, script, budget=Budget(calls=2), run_id="long")
    assert (stopped.reason, set(verdicts(stopped))) == (Reason.CALL_BUDGET, {"supported", "unfinished"})
    done = await verify(folder, draft, script, budget=Budget(calls=3), run_id="long")
    assert (done.status, verdicts(done), done.usage.calls) == ("completed", ["supported"] * 50, 3)


async def test_a_tiny_model_confirms_only_the_sources_own_words(folder):
    model = ScriptedModel([])
    model.guided = True
    draft = "Refunds are paid within 5 business days. Refunds are quick."
    outcome = await teams.load("verify", sources=[folder]).run(draft, model=model)
    assert (verdicts(outcome), outcome.reason) == (["supported", "unfinished"], Reason.WEAK_MODEL)


def test_the_command_prints_the_verdicts_and_writes_marked_up_copies(depone, folder):
    Path("memo.md").write_text(MEMO)
    command = ("verify", "memo.md", "--from", str(folder), "--run-id", "one")
    with ScriptedServer(checker(MEMO_RULINGS)) as server:
        text = depone(*command, "--output", "out.docx", server=server)
        as_json = depone(*command, "--json", "--output", "out.md")
        depone("show", "one", "--output", "out.html")
    assert (text.code, as_json.code) == (3, 3), text.err
    assert "1 supported, 1 contradicted, 1 not found, 1 not checked" in text.out
    assert '"The shop does not ship to Norway."' in text.out
    assert json.loads(as_json.out)["output"]["counts"]["contradicted"] == 1
    assert (
        r"The shop ships to Norway. **✗ \[Contradicted. It does not ship there.\]**[^2]" in Path("out.md").read_text()
    )
    assert '<aside class="contradicted">' in (page := Path("out.html").read_text()) and "<b>tall" not in page
    contradicted, missing = (comment.text for comment in docx.Document("out.docx").comments)
    assert "The shop does not ship to Norway." in contradicted and missing.startswith("Not found.")


async def test_a_marked_up_copy_among_the_sources_is_not_a_source(folder):
    save_answer(await verify(folder, MEMO, checker(MEMO_RULINGS)), folder / "checked.docx")
    model = ScriptedModel(checker(MEMO_RULINGS))
    again = await teams.load("verify", sources=[folder]).run(MEMO, model=model)
    assert "checked.docx" in again.output.notes[0] and "checked.docx" not in prompt_text(model.requests[0])


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (("memo.md",), "--from FOLDER"),
        (("gone.md", "--from", "."), 'no file "gone.md"'),
        (("empty.md", "--from", "."), "is empty"),
        (("memo.md", "--from", "memo.md"), "cannot be its own source"),
        (("memo.md", "--from", ".", "--output", "memo.md"), "which is the draft"),
    ],
)
def test_a_mistake_in_the_command_is_refused_before_a_run_exists(depone, arguments, problem):
    Path("memo.md").write_text(MEMO)
    Path("empty.md").write_text("\n")
    result = depone("verify", *arguments)
    assert (result.code, problem in result.err) == (2, True), result.err


def texts(draft):
    return [claim.text for claim in split(draft)[0] if not claim.is_label]


def test_a_word_file_is_split_like_markdown_also_from_bytes(tmp_path):
    document = docx.Document()
    document.add_heading("Memo", 1)
    document.add_paragraph("Sales rose 5%. Costs fell.")
    document.add_paragraph("No *debt*", style="List Bullet")
    for row, cells in zip(document.add_table(2, 2).rows, [("Region", "2022"), ("North", "12")], strict=True):
        row.cells[0].text, row.cells[1].text = cells
    document.save(path := tmp_path / "memo.docx")
    expected = ["Memo", "Sales rose 5%.", "Costs fell.", "No *debt*", "North, 2022: 12"]
    assert texts(read_draft(path)) == texts(draft_from_bytes(path.read_bytes(), "piped")) == expected


def test_wrapped_lines_and_another_assistants_marks_do_not_cut_a_claim():
    text = "The sales of the company in the last quarter were highest in\nNorway.[1] Costs fell [2].\n"
    assert texts(Draft("answer", text)) == [
        "The sales of the company in the last quarter were highest in Norway.",
        "Costs fell.",
    ]


def test_a_figure_in_a_tables_first_row_is_not_taken_for_a_label():
    assert texts(Draft("facts", "| Price | $45 |\n|---|---|\n| Made in Cork | |\n")) == ["$45", "Price: Made in Cork"]


def test_a_draft_over_the_limit_is_refused():
    with pytest.raises(ConfigError, match="the limit is 2,000"):
        split(Draft("long", "Sales rose. " * 2_001))


async def test_a_figure_that_the_model_passes_over_is_sent_back(folder):
    first = checker({"": ruling("no_claim")})
    steps = [first, checker({"": ruling("supported", ROW)})]
    outcome = await verify(folder, "# 1. Summary\n\nRetail sold $150 million in 2022.", steps)
    assert verdicts(outcome) == ["not_checked", "contradicted"]
