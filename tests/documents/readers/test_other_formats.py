"""The two samples are small files of our own, saved as DOC and PPT by LibreOffice."""

from pathlib import Path

import pytest

from depone.tools import UnreadableError
from tests.documents.readers.reading import lines, read, zipped

SAMPLES = Path(__file__).parent / "samples"
LEDGER = ["| Entry | Debit | Credit |", "| Alpha | 300 |  |", "| Bravo |  | 300 |"]


def test_a_doc_file_has_its_clause_numbers_tables_and_comments_but_no_deleted_text():
    text = "\n".join(lines(SAMPLES / "lease.doc.gz"))
    expected = ["$500^{1} and notice is five days", "take thirty days", "2.1 Need consent\n(a) in", "\n".join(LEDGER)]
    assert [part for part in [*expected, "Comment by Ann: Waived", "Draft header"] if part not in text] == []


def test_a_ppt_file_is_read_by_slide_and_says_that_a_table_lost_its_columns():
    blocks, (warning,) = read(SAMPLES / "plan.ppt.gz")
    assert [(block.page, block.text[:13]) for block in blocks] == [(2, "Plan"), (2, "Cost $500^{1}"), (3, "Third")]
    assert "the columns of a table" in warning


@pytest.mark.parametrize("name", ["a.rtf", "a.doc"])
def test_rich_text_reads_as_it_shows(tmp_path, name):
    row = r"\trowd\cellx1000\cellx2000\cellx3000\intbl {}\cell {}\cell {}\cell\row".format
    content = (
        r"{\rtf1\ansi\ansicpg1251 \'c4\'e0: $500{\super 1} and {\i really} 7{\sub 8} in {\deleted 9}{\strike 8}{\v 7}5"
        r" days, C:\\v.\par" + row("Entry", "Debit", "Credit") + row("Alpha", 300, "") + row("Bravo", "", 300) + "}"
    )
    assert lines(tmp_path / name, content) == ["Да: $500^{1} and really 7_{8} in 5 days, C:\\v.", *LEDGER]


def test_an_opendocument_text_reads_as_it_shows(tmp_path):
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "text", "style"))
    content = f"""<office:document-content {spaces}><office:automatic-styles>
      <style:style style:name="up" style:family="text"><style:text-properties style:text-position="super 58%"/>
      </style:style></office:automatic-styles><office:body><office:text>
      <text:h text:outline-level="1">Rent</text:h>
      <text:p><office:annotation><text:p>Waived.</text:p></office:annotation>$500<text:span
        text:style-name="up">1</text:span> a month</text:p>
      </office:text></office:body></office:document-content>"""
    odt = {
        "mimetype": "application/vnd.oasis.opendocument.text",
        "content.xml": content,
        "META-INF/manifest.xml": "<m/>",
    }
    assert lines(tmp_path / "a.odt", zipped(odt)) == ["Rent", "$500^{1} a month", "Comments", "Comment: Waived."]
    with pytest.raises(UnreadableError, match="encrypted"):
        read(tmp_path / "a.odt", zipped(odt | {"META-INF/manifest.xml": "<manifest:encryption-data/>"}))


def test_an_ebook_is_read_in_the_order_of_its_spine_unless_it_is_locked(tmp_path):
    book = {
        "META-INF/container.xml": "<container><rootfile full-path='b/book.opf'/></container>",
        "b/book.opf": "<package><item id='1' href='z%201.xhtml'/><item id='2' href='a.xhtml'/>"
        "<item id='3' href='s.css'/><itemref idref='1'/><itemref idref='2'/></package>",
        "b/a.xhtml": "<title>Book</title><p>It cost 500<span class='note'>1</span></p>",
        "b/z 1.xhtml": "<h1>One</h1>",
        "b/s.css": "span.note { vertical-align: super }",
    }
    last = read(tmp_path / "a.epub", zipped(book))[0][-1]
    assert (last.heading, last.paragraph, last.text) == ("One", 1, "It cost 500^{1}")
    lock = {"META-INF/encryption.xml": "<encryption><CipherReference URI='b/a.xhtml'/></encryption>"}
    with pytest.raises(UnreadableError, match="DRM"):
        read(tmp_path / "a.epub", zipped(book | lock))


def test_markdown_keeps_its_lines_and_gives_rows_their_header(tmp_path):
    text = (
        "Fees\n====\n\nIt is ~~9~~ 5<sup>1</sup>, not `~~x~~`.\n\n- one\n  more\n\nIn thousands:\n\n"
        "| a | b |\n|---|---|\n| c | 1 |\n\n```\n# code\n```"
    )
    blocks = read(tmp_path / "a.md", text)[0]
    assert "\n".join(block.text for block in blocks) == text.replace("~~9~~ 5<sup>1</sup>", " 5^{1}")
    kinds = [(1, "heading"), (4, "paragraph"), (6, "item"), (9, "paragraph"), (11, "rows"), (15, "paragraph")]
    assert [(block.line, block.kind, block.heading) for block in blocks] == [(*kind, "Fees") for kind in kinds]
    assert blocks[4].table_context == "In thousands:\n| a | b |"
