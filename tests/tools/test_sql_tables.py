"""Which tables SQL finds in workbooks and documents, and which of their rows it counts."""

import importlib.util

import pytest
import xlsxwriter

from depone.documents.readers import Row
from depone.testing import call
from depone.tools import sql
from depone.tools.tables.totals import without_totals
from tests.tools.test_sql import answers, rows
from tests.tools.trying import claiming, refusal

REPORT = """# Results

Net sales (in millions):

| Region | 2022 | 2021 |
|---|---|---|
| Americas | $169,658 | $153,306 |
| Europe | 95,118 | 89,307 |
| Total net sales | $264,776 | $242,613 |

Staff:

| Office | People |
|---|---|
| Cork | 12 |
"""


async def test_every_sheet_is_a_table_and_a_result_names_those_it_did_not_read(tmp_path):
    sheets = {
        "Notes": [["Made by finance"]],
        "Q2 orders": [
            ["region", "weight"],
            ["", "kg"],
            *(["North", 10], ["North", "#DIV/0!"], ["North", 5], ["North total", 15], ["South", 7], ["Total", 22]),
            [],
            ["office", "people"],
            ["Cork", 12],
        ],
    }
    with xlsxwriter.Workbook(tmp_path / "Book.xlsx") as book:
        for name, lines in sheets.items():
            sheet = book.add_worksheet(name)
            for number, line in enumerate(lines):
                sheet.write_row(number, 0, line)
    total, second, wrong = await answers(
        sql(tmp_path),
        'SELECT region, sum("weight kg") FROM book_q2_orders GROUP BY 1 ORDER BY 1',
        "FROM book_q2_orders_2",
        "FROM book_q3",
    )
    assert rows(total) == ["region: North | sum(weight kg): 15\nregion: South | sum(weight kg): 7"]
    assert total.evidence[0].heading == 'Computed from Book.xlsx, sheet "Q2 orders", rows 3 to 7'
    for note in (
        'line 6 ("North total")',
        'Line 8 ("Total")',
        "an error in 1 row (at line 4)",
        "book_q2_orders_2, from",
    ):
        assert note in total.content
    assert rows(second) == ["office: Cork | people: 12"]
    assert wrong.is_error and "book_notes, from" in wrong.content


@pytest.mark.parametrize(("amount", "is_refused"), [("$264.8 billion", False), ("$264.8 million", True)])
async def test_a_sum_over_a_documents_table_keeps_its_scale(tmp_path, amount, is_refused):
    (tmp_path / "report.md").write_text(REPORT)
    query = call("sql", query='SELECT sum("2022") FROM report')
    outcome = await claiming([sql(tmp_path)], [query], f"Sales were {amount} in 2022.", "sum(2022) in report: 264776")
    assert bool(refusal(outcome)) == is_refused, refusal(outcome)


async def test_a_documents_tables_are_numbered_and_leave_a_data_file_its_name(tmp_path):
    (tmp_path / "report.md").write_text(REPORT)
    (tmp_path / "report.csv").write_text("a,b\n1,2\n")
    staff, data = await answers(sql(tmp_path), "FROM report_md_2", "FROM report")
    assert rows(staff) + rows(data) == ["Office: Cork | People: 12", "a: 1 | b: 2"]


@pytest.mark.parametrize(
    ("lines", "kept", "note"),
    [
        (["a,1", "b,2", "Subtotal,3", "c,4", "Subtotal,4", "Total sales,7"], "abc", "Left out"),
        (["a,1", "b,2", ",3"], "ab", "line 3"),
        (["a,1", "b,2", ",4"], "ab", ""),
        (["a,1", "Total Energies,1", "b,2", "Total Energies,9"], "aTbT", ""),
        (["a,1", "Total cost,9", "b,2"], "aTb", "perhaps totals"),
    ],
)
def test_a_total_is_left_out_only_if_it_adds_up(lines, kept, note):
    notes = []
    records = without_totals([Row(at, tuple(line.split(","))) for at, line in enumerate(lines, 1)], 2, notes)
    assert "".join(row.cells[0][:1] for row in records) == kept
    assert note in notes[0] if note else not notes


async def test_without_duckdb_the_user_is_told_what_is_lost(tmp_path, monkeypatch):
    (tmp_path / "sales.csv").write_text("a,b\n1,2\n")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    notices = []
    async with sql(tmp_path, required=False).open(notices.append) as tools:
        assert tools == []
    assert "[sql] extra is not installed" in notices[0]
