import io

import openpyxl
import pytest
import xlsxwriter

from depone.tools import UnreadableError
from tests.documents.readers.reading import PICTURE, lines, read


def test_a_row_carries_its_merged_header_and_its_scale(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet("Q1")
        sheet.merge_range("B2:D2", "Sales, in millions")
        sheet.merge_range("B3:B4", "Region")
        sheet.merge_range("C3:D3", "Units")
        sheet.write_row("C4", [2022, 2021])
        for number in range(2_500):
            sheet.write_row(4 + number, 1, ["North", None, number])
    last = read(tmp_path / "a.xlsx")[0][-1]
    assert last.table_context == "Sales, in millions\n| Region | Units | Units |\n| Region | 2022 | 2021 |"
    assert (last.sheet, last.text.split("\n")[2_504 - last.row]) == ("Q1", "| North |  | 2499 |")


def test_a_formula_with_no_saved_value_says_so(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Desk", 3, "=B1*70"])
    book.save(tmp_path / "empty.xlsx")
    for name, value in [("zero.xlsx", 0), ("saved.xlsx", 210)]:
        with xlsxwriter.Workbook(tmp_path / name) as book:
            (sheet := book.add_worksheet("Sheet")).write_row(0, 0, ["Desk", 3])
            sheet.write_formula("C1", "=B1*70", value=value)
    for name in ("empty.xlsx", "zero.xlsx"):
        (block,), (warning,) = read(tmp_path / name)
        assert block.text == "| Desk | 3 | [formula with no saved value: =B1*70] |"
        assert 'at C1 of the sheet "Sheet"' in warning
    assert lines(tmp_path / "saved.xlsx") == ["| Desk | 3 | 210 |"]


def test_cells_read_as_they_show(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet("Q1")
        sheet.write_rich_string("A1", "500", book.add_format({"font_script": 1}), "1")
        sheet.write("B1", 9, book.add_format({"font_strikeout": True}))
        sheet.write_formula("C1", "=1/0", value="#DIV/0!")
    (block,), warnings = read(tmp_path / "a.xlsx")
    assert block.text == "| 500^{1} |  | #DIV/0! |"
    assert warnings == ['struck-out cells of the sheet "Q1", starting at B1']


def test_text_boxes_charts_and_comments_are_read(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet("Q1")
        sheet.write_row(0, 0, ["Desk", 70])
        sheet.write_comment("B1", "Before tax.")
        sheet.insert_textbox("D2", "Prices are in thousands.")
        (chart := book.add_chart({"type": "bar"})).add_series({"categories": "=Q1!A1:A1", "values": "=Q1!B1:B1"})
        sheet.insert_chart("D9", chart)
    assert {"Prices are in thousands.", "Comment on cell B1: Before tax.", "Chart"} <= set(lines(tmp_path / "a.xlsx"))
    assert read(tmp_path / "a.xlsx")[0][0].caption == "Prices are in thousands."


def test_a_workbook_of_pictures_says_so(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet().insert_image("A1", "scan.gif", {"image_data": io.BytesIO(PICTURE)})
    with pytest.raises(UnreadableError, match="only pictures"):
        read(tmp_path / "a.xlsx")
