"""Which words of a page, and which cells of a row, a citation marks."""

import pytest

from depone import Citation, Claim
from depone.documents.pdf import page_layout
from depone.evidence.document.pictures import mark_page
from depone.evidence.document.tables import cited_columns
from depone.evidence.quotes import locate
from tests.documents.pdf.making import lines, table, write_pdf


def marked(folder, content, quote, text="So it says."):
    """Return the words inside each mark."""
    layout = page_layout(write_pdf(folder, content), 1)
    citation = next(filter(None, (locate(quote, block.evidence("a.pdf")) for block in layout.blocks)))
    page = mark_page(b"", layout, citation, [Claim(text=text, citations=[citation])])
    words = dict.fromkeys(word for block in layout.words for word in block)

    def is_inside(word, mark):
        return mark.left <= word.left and word.right <= mark.right and mark.top <= word.top < word.bottom <= mark.bottom

    return [" ".join(word.text for word in words if is_inside(word.box, mark)) for mark in page.marks]


def test_a_quote_that_runs_over_a_line_gets_a_mark_on_each(tmp_path):
    content = lines(
        72, 700, "Every refund that we owe to a customer is paid within five", "business days of the return."
    )
    assert marked(tmp_path, content, "within five business days") == ["within five", "business days"]


def test_a_cell_is_found_beside_a_wrapped_label_though_another_row_has_its_figure(tmp_path):
    rows = (
        ("Item", "2021", "2022"),
        ("Rent", "310", "520"),
        ("Purchases of\nequipment", "410", "520"),
        ("Tax", "7", "9"),
    )
    layout = page_layout(write_pdf(tmp_path, table(700, *rows)), 1)
    citation = locate("Purchases of equipment | 410 | 520", layout.blocks[0].evidence("a.pdf"))
    (mark,) = mark_page(b"", layout, citation, [Claim(text="They were 520.", citations=[citation])]).marks
    assert mark == [word.box for word in layout.words[0] if word.text == "520"][1]


def test_a_page_that_lacks_the_passage_is_not_marked(tmp_path):
    layout = page_layout(write_pdf(tmp_path, lines(72, 700, "Refunds take 15 days.")), 1)
    assert mark_page(b"", layout, Citation(source="a.pdf", quote="Refunds take 5 days"), []) is None


@pytest.mark.parametrize(
    ("text", "calculations", "columns"),
    [
        ("Sales were $4.6 billion in 2022.", [], [2]),
        ("Sales grew by 420 million.", ["4630 - 4210 = 420"], [1, 2]),
        ("The margin was 12%.", [], [3]),
        ("There are sales in the north.", [], [0, 1]),
    ],
)
def test_the_marked_cells_are_those_that_the_claim_rests_on(text, calculations, columns):
    citation = Citation(source="a.csv", quote="North | $4,210")
    claim = Claim(text=text, citations=[citation], calculations=calculations)
    assert cited_columns(["North", "$4,210", "$4,630", "12.1%"], citation, [claim]) == columns
