"""Which citations a sentence or a cell ends up with, and how they are listed."""

from depone import Agent, CitedDocument, Claim, Evidence, team
from depone.evidence.check import check_claims
from depone.evidence.document.reviewing import for_review
from depone.testing import ScriptedModel
from depone.tools import calculator
from tests.evidence.judging import verdict

HEADER = "| In millions | Sales | Profit |"
ROWS = ["| Ferries | $640 | $77 |", "| Tugboats | $415 | $54 |", "| Barges | $230 | $29 |"]
REASON = "Storms kept the harbour closed for weeks."
EVIDENCE = [
    Evidence("fleet.xlsx", "\n".join(ROWS), sheet="Fleet", row=4, header=HEADER),
    Evidence("notes.md", REASON, line=1),
]
FINDING = {
    "text": "Despite storms, ferries sold $640 million, tugboats $415 million and barges $230 million.",
    "citations": [*({"source": "fleet.xlsx", "quote": row} for row in ROWS), {"source": "notes.md", "quote": REASON}],
}


async def written(reply):
    researcher = Agent("researcher", "Research.", output=list[Claim], model=ScriptedModel([[FINDING]]))
    model = ScriptedModel([reply])
    writer = Agent("writer", "Write.", output=CitedDocument, model=model)

    @team
    async def both(run, task: str):
        findings = (await run.ask(researcher, task, given=[EVIDENCE])).unwrap()
        return await run.ask(writer, task, given={"findings": findings})

    return (await both.run("How did the fleet do?", model=model)).output


def cited(document):
    return [[citation.row or citation.source for citation in claim.citations] for claim in document.claims]


async def test_a_sentence_keeps_only_the_passages_that_it_uses():
    document = await written("Tugboats sold $415 million [F1]. Barges sold $230 million despite storms [F1].")
    assert cited(document) == [[5], [6, "notes.md"]]


async def test_a_sentence_that_ranks_or_has_no_figure_keeps_every_passage():
    document = await written("Ferries sold the most, at $640 million [F1]. It was a hard year [F1].")
    assert cited(document) == [[4, 5, 6, "notes.md"]] * 2


async def test_prose_is_kept_for_a_sentence_in_another_language():
    assert cited(await written("Wegen schwerer Stürme blieb der Umsatz bei 230 Mio. $ [F1].")) == [[6, "notes.md"]]


async def test_a_cell_cites_its_own_row_and_a_rank_or_a_name_cites_nothing():
    table = "| Rank | Fleet | Sales ($m) | |\n|-|-|-|-|\n| 1 | Ferries | 640 | [F1] |\n| 2 | Tugboats | 415 | [F1] |"
    document = await written(table)
    assert cited(document) == [[4], [5]]
    assert document.claims[0].text == "Ferries, Sales ($m): 640"
    assert "notes from code" not in for_review(document)


async def test_the_rows_of_one_table_are_listed_under_one_heading():
    shown = for_review(await written("Ferries sold $640 million and tugboats $415 million [F1]."))
    assert shown["sources"].splitlines() == [
        "In fleet.xlsx, Fleet · In millions:",
        "  [1] row 4: Ferries | Sales: $640 | Profit: $77",
        "  [2] row 5: Tugboats | Sales: $415 | Profit: $54",
    ]


async def test_a_bold_lead_in_is_not_marked_as_uncited():
    document = await written("- **Small boats lagged.** Barges sold $230 million [F1]. Tugboats did better [F1].")
    assert "†" not in for_review(document)["draft"]


def test_a_repeated_row_is_credited_to_the_page_of_the_other_quotes():
    row, header = "| Net profit | $48 | $41 |", "|  | 2024 | 2023 |"
    pages = [
        Evidence("a.pdf", row, page=30, heading="The net profit of a share", header=header),
        Evidence("a.pdf", f"| Freight | $300 | $280 |\n{row}", page=12, heading="Accounts", header=header),
    ]
    claims = [
        Claim(text="The net profit was $48.", citations=[{"source": "a.pdf", "quote": row}]),
        Claim(text="Freight was $300.", citations=[{"source": "a.pdf", "quote": "Freight | $300 | $280"}]),
    ]
    assert [claim.citations[0].page for claim in check_claims(claims, pages).passed] == [12, 12]


def test_a_row_in_two_sheets_is_credited_to_the_one_that_the_claim_names():
    sheets = [Evidence("a.xlsx", ROWS[0], sheet=name, row=2, header=HEADER) for name in ("North", "South")]
    claim = Claim(text="In the south, ferries sold $640 million.", citations=[{"source": "a.xlsx", "quote": ROWS[0]}])
    assert check_claims(claim, sheets).passed[0].citations[0].sheet == "South"


def test_a_row_takes_the_currency_that_the_rest_of_its_source_uses():
    row = Evidence("a.pdf", "| Fuel | 52 | 47 |", page=9, header="| In millions | 2024 | 2023 |")
    other = Evidence("a.pdf", "Fares were $4, $6 and $9.", page=2)
    claim = Claim(text="Fuel cost $52 million.", citations=[{"source": "a.pdf", "quote": row.text}])
    assert check_claims(claim, [row, other]).passed[0].unverified == []


def test_a_range_shows_every_calculation_behind_it():
    steps = ["77 / 640 * 100", "54 / 415 * 100", "29 / 230 * 100"]
    claim = verdict("Margins were roughly 12–13%.", EVIDENCE[0], calculate=steps).claim
    assert sorted(claim.calculations) == sorted(calculator.function(step).evidence[0].text for step in steps)
