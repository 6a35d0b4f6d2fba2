import pytest

from depone.tools import UnreadableError
from tests.documents.readers.reading import lines, read

FILING = """<div><b>Item 8. Financial Statements</b></div>
<div>(In millions)</div>
<table><tr><td></td><td></td><td></td><td></td><td></td><td></td><td></td><td></td></tr>
<tr><td></td><td colspan=7>Years ended</td></tr>
<tr><td></td><td colspan=3>2022</td><td>&#160;</td><td colspan=3>2021</td></tr>
<tr><td><div>Sales</div></td>
<td>$</td><td><ix:nonFraction>1,200</ix:nonFraction></td><td></td><td></td>
<td>$</td><td>(30</td><td>)</td></tr>
<tr><td>Margin<span style="position:relative;top:-3pt">1</span></td><td style="display:none"></td>
<td colspan=2>4.5</td><td>%</td><td></td><td colspan=2></td><td></td></tr>
</table>"""


def test_a_filings_table_comes_a_row_to_a_line_under_its_years_and_scale(tmp_path):
    *_, sales, margin = read(tmp_path / "a.html", FILING)[0]
    assert (margin.line, margin.text) == (9, "| Margin^{1} | 4.5% |  |")
    assert (sales.line, sales.text.split("\n")[-1]) == (4, "| Sales | $1,200 | $(30) |")
    assert margin.heading == "Item 8. Financial Statements"
    assert margin.table_context.split("\n")[-3:] == [
        "(In millions)",
        "|  | Years ended | Years ended |",
        "|  | 2022 | 2021 |",
    ]


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<p>$500<sup>1</sup> a <i>month</i>, the 1<sup>st</sup>", ["$500^{1} a month, the 1st"]),
        ("<style>.n{vertical-align:super}</style>5<a class=n>2</a> CO<sub>2</sub> 7<sub>8</sub>", ["5^{2} CO2 7_{8}"]),
        ("in <s>9</s><del>8</del><span style='text-decoration:line-through'>7</span>5 days", ["in 5 days"]),
        ("<div style='display:none'><p>hidden</div><p hidden>too<p>shown", ["shown"]),
        ("<ol start=4 type=a><li>one<ul><li>dot</ul><li><p>two</ol>", ["d. one", "• dot", "e. two"]),
        ("Name <input value=Ann> <input type=checkbox checked>Yes", ["Name Ann ☒ Yes"]),
        ("<select><option>No<option selected>Yes</select>", ["Yes"]),
        ("<math><msup><mn>10</mn><mn>6</mn></msup></math>", ["10 ^{6}"]),
        ("<table><tr><td>•<td>A point</table>", ["• A point"]),
        ("<table><td>Menu<td><h1>Title</h1><p>Text</table>", ["Menu", "Title", "Text"]),
        ("<font>" * 3_000 + "deep", ["deep"]),
    ],
    ids=range(11),
)
def test_a_page_reads_as_a_browser_shows_it(tmp_path, markup, expected):
    assert lines(tmp_path / "a.html", markup) == expected


def test_blank_and_merged_cells_keep_their_columns(tmp_path):
    markup = "<table><tr><th>Entry<th>Debit<th>Credit<tr><td rowspan=2>Rent<td>300<td><tr><td><td>300</table>"
    assert lines(tmp_path / "a.html", markup)[1:] == ["| Rent | 300 |  |", "| Rent |  | 300 |"]


def test_rows_under_a_second_header_get_that_header(tmp_path):
    rows = [["", "2022", "2021"], ["Sales", "5", "4"], ["", "2020", "2019"], ["Sales", "3", "2"]]
    markup = "<table>" + "".join("\n<tr><td>" + "<td>".join(row) for row in rows)
    assert [block.header.text for block in read(tmp_path / "a.html", markup)[0]] == [
        "|  | 2022 | 2021 |",
        "|  | 2020 | 2019 |",
    ]


def test_minified_markup_is_placed_by_heading_and_paragraph(tmp_path):
    last = read(tmp_path / "a.html", "<p>filler</p>" * 1_000 + "<h2>Fees</h2><p>One</p><ul><li>Two</ul>")[0][-1]
    assert (last.line, last.heading, last.paragraph, last.text) == (None, "Fees", 2, "• Two")


@pytest.mark.parametrize(
    ("label", "codec", "text"), [("gb2312", "gbk", "請"), ("iso-8859-2", "latin2", "ąś"), ("latin1", "cp1252", "5 €")]
)
def test_a_declared_charset_is_read_as_browsers_read_it(tmp_path, label, codec, text):
    assert lines(tmp_path / "a.html", f"<meta charset='{label}'><p>{text}".encode(codec)) == [text]


def test_a_small_page_cannot_span_a_vast_table(tmp_path):
    with pytest.raises(UnreadableError, match="limit of 1,000,000 cells"):
        read(tmp_path / "a.html", "<table><tr>" + "<td rowspan=9999>a" * 600 + "<tr><td>1" * 2_000)


def test_a_page_of_pictures_says_so(tmp_path):
    with pytest.raises(UnreadableError, match="only pictures"):
        read(tmp_path / "a.html", "<img src=scan.png>")


def test_a_page_exported_under_an_office_name_is_read_as_a_page(tmp_path):
    assert lines(tmp_path / "a.xls", FILING) == lines(tmp_path / "a.doc", FILING) == lines(tmp_path / "a.htm", FILING)
