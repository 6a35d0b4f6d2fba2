import datetime
import gzip

import pytest
import xlsxwriter

from depone.documents.readers import Row, UnreadableError, read_rows, read_text
from depone.tools import files

TEXT = "Café rules\nRefunds cost £5 – that’s “cheap”, José. Keep the receipt, and ask at the desk within a week.\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_text_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    data = TEXT.replace("\n", newline).encode(encoding)
    (tmp_path / "a.txt").write_bytes(data)
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress(data))
    assert read_text(tmp_path / "a.txt") == read_text(tmp_path / "b.txt.gz") == TEXT
    assert [(found.line, found.text) for found in files(tmp_path).passages()] == [(1, TEXT.strip())] * 2


TOO_SHORT = pytest.mark.xfail(reason="chardet takes these few Windows-1252 bytes for another code page", strict=True)


@pytest.mark.parametrize(
    "text",
    [
        *("L’été à Paris coûte 5 €.", "“Hi” é", "Tea: €5\n", "It’s Zoë’s", "Müller;Köln"),
        pytest.param("déjà vu", marks=TOO_SHORT),
        pytest.param("Café résumé\nRefunds cost £5 – that’s “cheap”, José.\n", marks=TOO_SHORT),
    ],
)
def test_a_few_words_are_enough_to_tell_the_encoding(tmp_path, text):
    for encoding in ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252"):
        (tmp_path / "a.txt").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "a.txt") == text, encoding


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("gbk", "退款需要九个工作日，请保留收据。"),
        ("big5", "退款需要九個工作日，請保留收據。"),
        ("shift_jis", "返金には九営業日かかります。"),
        ("euc-kr", "환불은 영업일 기준 9일이 걸립니다."),
        ("cp1251", "Возврат занимает девять дней, сохраните чек."),
        ("cp1250", "Zwrot pieniędzy trwa dziewięć dni, proszę zachować paragon."),
        ("cp1252", "item,price\nWidget,£5\nGadget,£7\n"),
    ],
)
def test_a_legacy_encoding_is_detected(tmp_path, encoding, text):
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a.txt") == text


def test_a_long_log_whose_first_accent_comes_late_is_utf_8(tmp_path):
    (tmp_path / "a.log").write_bytes(b"request served\n" * 270_000 + "Café paid €5".encode())
    assert list(files(tmp_path).passages())[-1].text.endswith("Café paid €5")


@pytest.mark.parametrize("text", ["BMW sales rose.", "\x1b[31mERROR\x1b[0m failed\n" * 9, "é", "", "a stray \0 byte"])
def test_odd_text_is_not_taken_for_binary(tmp_path, text):
    (tmp_path / "a").write_bytes(text.encode())
    assert read_text(tmp_path / "a") == text


def test_an_unreadable_file_is_named_with_the_cause(tmp_path):
    with (tmp_path / "vast.txt").open("wb") as file:
        file.truncate(100_000_001)
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b"a" * 1_000_000) * 101)
    causes = {"none.txt": "no such file", "vast.txt": "limit of 100 MB", "bomb.gz": "unpacks to more", ".": "a folder"}
    for name, cause in causes.items():
        with pytest.raises(UnreadableError, match=f"{(tmp_path / name).name} cannot be read: .*{cause}"):
            read_text(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ('item,price\n"a, b","4,50"\nc,1\n', [1, 2, 3]),
        ("item;price\r\na, b;4,50\r\n;\r\nc;1", [1, 2, 4]),
        ("item;price;\na, b;4,50;\nc;1;", [1, 2, 3]),
        ("\ufeffsep=;\nitem;price\na, b;4,50\nc;1\n", [2, 3, 4]),
        ("Prices, 2025\n\nitem\tprice\na, b\t4,50\nc\t1\n", [3, 4, 5]),
        ('Prices,\nitem, price\n"a, b\n", "4,50"\nc, 1\n', [2, 3, 5]),
        ('Here it is:\n```csv\nitem,price\n"a, b","4,50"\nc,1\n```\n', [3, 4, 5]),
        ("~~~\nitem;price\na, b;4,50\nc;1\n~~~", [2, 3, 4]),
    ],
)
def test_rows_are_the_same_whatever_the_delimiter_or_title(tmp_path, text, numbers):
    (tmp_path / "a.csv").write_bytes(text.encode())
    cells = [("item", "price"), ("a, b", "4,50"), ("c", "1")]
    assert read_rows(tmp_path / "a.csv") == list(map(Row, numbers, cells))


def test_punctuation_in_a_table_of_one_column_is_not_a_delimiter(tmp_path):
    (tmp_path / "a.csv").write_text('task\nWait; then go\nStop; look\n"Run, now"\n')
    assert [row.cells for row in read_rows(tmp_path / "a.csv")] == [
        ("task",),
        ("Wait; then go",),
        ("Stop; look",),
        ("Run, now",),
    ]


def test_a_fence_inside_a_cell_is_kept(tmp_path):
    (tmp_path / "a.csv").write_text('```csv\ntask\n"```py\nx = 1\n```"\n```\n')
    assert [row.cells for row in read_rows(tmp_path / "a.csv")] == [("task",), ("```py\nx = 1\n```",)]


def test_a_quote_left_open_does_not_swallow_rows_in_silence(tmp_path):
    (tmp_path / "a.csv").write_text('id,task\n1,"oops\n2,fine\n')
    with pytest.raises(UnreadableError, match="line 2 is never closed"):
        read_rows(tmp_path / "a.csv")


def test_a_workbook_keeps_its_own_row_numbers_and_shows_values_as_people_see_them(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        book.add_worksheet("Blank")
        sheet = book.add_worksheet("Q1")
        sheet.write("B3", "Sales")
        sheet.write_row("B5", ["item", "price", "sold", "day"])
        sheet.write_row("B7", ["two\nlines", 0.1 + 0.2, 3128, datetime.date(2025, 3, 1)])
        sheet.write_row("B8", ["zebra", 1, 2])
    assert read_rows(tmp_path / "a.xlsx")[:2] == [
        Row(5, ("item", "price", "sold", "day"), "Q1"),
        Row(7, ("two\nlines", "0.3", "3128", "2025-03-01"), "Q1"),
    ]
    assert read_rows(tmp_path / "a.xlsx", titles=True)[0].number == 3
    (found,) = files(tmp_path).search("zebra")
    assert (found.sheet, found.line, found.text.split("\n")[8 - found.row]) == ("Q1", None, "| zebra | 1 | 2 |  |")


def test_each_table_on_a_sheet_has_its_own_header(tmp_path):
    rows = [["item", "price"], ["bolt", 1], [], ["Staff"], ["name", "age"], *[["somebody", 30]] * 200, ["zebra", 7]]
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    header, found = files(tmp_path).search("zebra")
    assert (header.row, header.text, found.row + found.text.count("\n")) == (5, "| name | age |", len(rows))


def test_a_stray_cell_in_the_far_corner_is_refused_before_it_fills_memory(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("Z1000000", "b")
    with pytest.raises(UnreadableError, match="stray value at Z1000000"):
        read_rows(tmp_path / "a.xlsx")
