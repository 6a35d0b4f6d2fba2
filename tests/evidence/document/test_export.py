import io
import zipfile

import docx
import pytest
from lxml import etree, html
from markdown_it import MarkdownIt

from depone import Citation, Claim, ConfigError, Outcome, save_answer
from depone.evidence.document.sources import Source
from tests.evidence.document.writing import write

ANSWER = """\
## Results

Sales were **$9,754 million** in 2022 [F3]. That is good.

| $ millions | 2022 | 2021 |
|---|---|---|
| Sales | 9,754 | 8,120 [F3] |

3. Refunds take 5 days [F1].
   - Sale items are excluded [F1].
"""
HOSTILE = 'Soon\x1b[m\x00 <script>x</script> ![a](http://example.invalid/a) <img src=x> &lt;b&gt; `[1]` "&#91;1]" [F1].'
W = {"w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main"}


async def saved(tmp_path, reply, suffix):
    outcome, _ = await write(reply)
    save_answer(outcome, tmp_path / f"answer{suffix}", title="How <b>is</b> Acme?")
    return (tmp_path / f"answer{suffix}").read_bytes()


async def test_markdown_has_one_footnote_for_each_passage_and_no_run_statistics(tmp_path):
    text = (await saved(tmp_path, ANSWER, ".md")).decode()
    assert "Sales were **$9,754 million** in 2022.[^1] That is good.†" in text
    assert "| Sales | 9,754[^1] | 8,120[^1] |" in text
    assert "[^1]: acme.pdf, page 7 · in millions: Net sales \\| 2022: $9,754 \\| 2021: $8,120" in text
    assert "† marks text that cites no source." in text and "No critic reviewed this" in text
    assert "[^3]" not in text and "tokens" not in text


async def test_html_links_each_citation_to_its_passage(tmp_path):
    page = html.fromstring(await saved(tmp_path, ANSWER, ".html"))
    assert page.findtext(".//h1") == "How <b>is</b> Acme?"
    assert [cell.text for cell in page.xpath("//td")] == ["Sales", "9,754", "8,120"]
    assert page.xpath("//ol/@start") == ["3"]
    (link,) = page.xpath("//ol/li/ul//a/@href")
    assert "Refunds are paid within 5 business days." in page.get_element_by_id(link[1:]).text_content()


async def test_word_has_real_footnotes_and_refers_back_to_a_repeated_one(tmp_path):
    content = await saved(tmp_path, ANSWER, ".docx")
    with zipfile.ZipFile(io.BytesIO(content)) as package:
        body, notes = (etree.fromstring(package.read(f"word/{name}.xml")) for name in ("document", "footnotes"))
    assert body.xpath("//w:footnoteReference/@w:id", namespaces=W) == ["1", "2"]
    assert len(body.xpath("//w:fldSimple[contains(@w:instr, 'NOTEREF')]", namespaces=W)) == 3
    assert "2022: $9,754" in "".join(notes.xpath("//w:footnote[@w:id=1]//w:t/text()", namespaces=W))
    assert [cell.text for cell in docx.Document(io.BytesIO(content)).tables[0].rows[0].cells][1:] == ["2022", "2021"]


async def test_a_models_text_stays_text_in_every_format(tmp_path):
    markdown = (await saved(tmp_path, HOSTILE, ".md")).decode()
    for markup in (MarkdownIt().render(markdown), await saved(tmp_path, HOSTILE, ".html")):
        page = html.fromstring(markup)
        assert not page.xpath("//script | //img | //a[starts-with(@href, 'http')]")
        assert "Soon\\x1b[m" in page.text_content() and "<script>x</script>" in page.text_content()
        assert "[1]" not in page.text_content()
    word = docx.Document(io.BytesIO(await saved(tmp_path, HOSTILE, ".docx")))
    assert "<script>x</script>" in word.paragraphs[1].text


def test_any_output_can_be_saved_and_the_closing_line_claims_only_what_was_checked(tmp_path):
    citation = Citation(source="a.md", quote="It rose from 3 to 4", line=1)
    calculations = ["(4 - 3) / 3 * 100 = 33.333333333333333333"]
    rise = Claim(text="It rose 33%.", citations=[citation], checks=["quotes"], calculations=calculations)
    output = {"rise": rise, "remark": "So 4 - 3 = 2 [1]."}
    save_answer(Outcome.ended("not_approved", "", output=output, claims=[rise], approved=False), tmp_path / "a.md")
    text = (tmp_path / "a.md").read_text()
    assert text.startswith("**This is a draft that the critic did not approve.")
    assert "100 ≈ 33.33\n" in text and "= 2 (1)." in text
    assert "Text without a citation was not checked." in text


@pytest.mark.parametrize(("name", "words"), [("a.pdf", ".md, .html or .docx"), ("missing/a.md", "no folder")])
def test_a_file_that_cannot_be_written_gets_a_clear_error(tmp_path, name, words):
    with pytest.raises(ConfigError, match=words):
        save_answer(Outcome(output="Hello."), tmp_path / name)


@pytest.mark.parametrize(
    ("quote", "shown"), [("## Supply agreement", "Supply agreement"), ("Try Fit^{SM} now.", "Try Fit℠ now.")]
)
def test_a_source_is_shown_without_its_markup(quote, shown):
    assert Source.of(Citation(source="a.md", quote=quote)).passage == shown


def test_a_title_is_not_placed_under_the_heading_after_it():
    assert Source.of(Citation(source="a.md", quote="# Supply agreement", heading="1. Services")).context == ""
