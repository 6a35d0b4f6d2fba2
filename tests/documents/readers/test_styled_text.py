"""Text whose look changes its meaning, in the less usual ways that files record that look."""

from email.message import EmailMessage

import docx
import openpyxl
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from depone.tools import files
from tests.documents.readers.reading import lines, read


@pytest.mark.parametrize(
    ("css", "body", "shown"),
    [
        (".price .old {text-decoration: line-through}", "<p class=price><b><i class=old>$9</i></b> $7", "$7"),
        (".price .old {text-decoration: line-through}", "<p><i class=old>$9</i> $7", "$9 $7"),
        (".price>.old {text-decoration: line-through}", "<p class=price><b><i class=old>$9</i></b> $7", "$9 $7"),
        (".price > .old {text-decoration: line-through}", "<p class=price><i class=old>$9</i> $7", "$7"),
        ("#was {text-decoration: line-through}", "<span id=was>$9</span> $7", "$7"),
        ("#a {text-decoration: none} .b {text-decoration: line-through}", "<i id=a class=b>$9</i>", "$9"),
        ("a:hover {text-decoration: line-through}", "<a>$9</a>", "$9"),
        ("A.note.ref {vertical-align: super}", "$400<a class='ref note'>3</a>", "$400^{3}"),
        ("a.note.ref {vertical-align: super}", "$400<a class=note>3</a>", "$4003"),
        ("p span {vertical-align: super}", "<p>$300<span>2</span>", "$300^{2}"),
        ("", "$5<font size=1 style='vertical-align: top'>4</font>", "$5^{4}"),
        ("ol {list-style-type: lower-alpha}", "<ol start=2><li>Rent</ol>", "b. Rent"),
    ],
)
def test_a_style_sheet_applies_as_in_a_browser(tmp_path, css, body, shown):
    assert lines(tmp_path / "a.html", f"<style>{css}</style>{body}") == [shown]


def test_a_table_footer_that_is_written_first_is_read_last(tmp_path):
    markup = "<table><thead><tr><th>Item<th>Cost<tfoot><tr><td>Total<td>3<tbody><tr><td>Tea<td>3</table>"
    assert lines(tmp_path / "a.html", markup) == ["| Item | Cost |", "| Tea | 3 |", "| Total | 3 |"]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Fee~~ of ~~ ~~about ~5~~six", ["Fee~~ of ~~ six"]),
        ("Pay ~~in ten\ndays~~ now.\nOr ~~not~~.", ["Pay ", " now.", "Or ."]),
        ("~~one\n\ntwo~~", ["~~one", "two~~"]),
        ('<DEL class="x"><b>$5</b></DEL>$6', ["$6"]),
        ('$500<sup><a href="#n">1</a></sup>', ["$500^{1}"]),
    ],
)
def test_markdown_is_read_as_it_is_shown(tmp_path, text, shown):
    assert lines(tmp_path / "a.md", text) == shown


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        ('<w:r><w:rPr><w:position w:val="4"/><w:sz w:val="12"/></w:rPr><w:t>7</w:t></w:r>', "20^{7}"),
        ('<w:r><w:rPr><w:position w:val="3pt"/></w:rPr><w:t>7</w:t></w:r>', "20^{7}"),
        ('<w:r><w:rPr><w:position w:val="4"/><w:sz w:val="22"/></w:rPr><w:t>7</w:t></w:r>', "207"),
        ("<m:oMath><m:r><m:t>+x</m:t></m:r><m:r><w:rPr><w:strike/></w:rPr><m:t>+7</m:t></m:r></m:oMath>", "20+x"),
    ],
)
def test_word_text_that_is_raised_by_hand_or_struck_in_an_equation(tmp_path, content, shown):
    document = docx.Document()
    document.element.body.insert(0, parse_xml(f"<w:p {nsdecls('w', 'm')}><w:r><w:t>20</w:t></w:r>{content}</w:p>"))
    document.save(tmp_path / "a.docx")
    assert lines(tmp_path / "a.docx") == [shown]


def test_a_long_id_in_a_workbook_keeps_its_digits(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["card", 4000123456789017])
    workbook.save(tmp_path / "a.xlsx")
    assert lines(tmp_path / "a.xlsx") == ["| card | 4000123456789017 |"]


def test_a_table_on_a_slide_has_a_note_of_scale_that_was_added_after_it(tmp_path):
    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    table = shapes.add_table(2, 2, 0, 900, 900, 900).table
    for cell, text in zip(table.iter_cells(), ["Region", "Sales", "North", "12"], strict=True):
        cell.text = text
    shapes.add_textbox(0, 0, 900, 900).text_frame.text = "($ in millions)"
    deck.save(tmp_path / "a.pptx")
    assert read(tmp_path / "a.pptx")[0][0].caption == "($ in millions)"


def test_an_email_whose_html_strikes_text_out_is_not_read_from_its_plain_form(tmp_path):
    message = EmailMessage()
    message.set_content("It is $900 $700.")
    message.add_alternative("<p>It is <s>$900</s> $700.</p>", subtype="html")
    assert lines(tmp_path / "a.eml", bytes(message)) == ["It is $700."]


def test_an_attachment_is_read_in_the_charset_that_its_email_declares(tmp_path):
    message = EmailMessage()
    message.add_attachment("Cena £5", filename="price.txt", charset="windows-1252")
    (tmp_path / "a.eml").write_bytes(bytes(message))
    assert [found.text for found in files(tmp_path).search("cena")] == ["Cena £5"]


@pytest.mark.parametrize(("second", "shown"), [("", "| Tea | 1 | -5 |"), ("-", "| Tea | 1 | - | 5 |")])
def test_a_dash_between_two_figures_is_a_sign_unless_every_row_is_a_range(tmp_path, second, shown):
    rows = f"<tr><td>Item<td>Low<td><td>High<tr><td>Tea<td>1<td>-<td>5<tr><td>Jam<td>2<td>{second}<td>6"
    assert lines(tmp_path / "a.html", f"<table>{rows}</table>")[1] == shown
