"""No character of a PDF changes its meaning, and text comes in reading order."""

import pytest

from depone.documents.limits import UnreadableError
from depone.documents.pdf import page_blocks, page_layout, page_words, pdf_info
from depone.documents.readers.formats import read_blocks
from tests.documents.pdf.making import PICTURE, at, lines, rule, table, write_pdf


def texts(folder, content, **options):
    return [block.text for block in page_blocks(write_pdf(folder, content, **options), 1)]


def read(path):
    problems = []
    return [block.text for block in read_blocks(path, problems.append)], problems


@pytest.mark.parametrize(
    ("before", "mark", "size", "rise", "expected"),
    [
        ("$500", "1", 7, 4, "$500^{1}"),
        ("10", "-6", 7, 4, "10^{-6}"),
        ("$500", "1", 10, 4, "$500^{1}"),
        ("2021", r"\(1\)", 7, 0, "2021^{(1)}"),
        ("the 21", "st", 7, 4, "the 21st"),
        ("CO", "2", 7, -2, "CO2"),
        ("101", "2", 7, -2, "101_{2}"),
    ],
)
def test_raised_and_lowered_text_stays_apart_from_a_number(tmp_path, before, mark, size, rise, expected):
    content = f"BT /F 10 Tf 72 700 Td ({before}) Tj /F {size} Tf {rise} Ts ({mark}) Tj /F 10 Tf 0 Ts ( or so) Tj ET"
    assert texts(tmp_path, content) == [f"{expected} or so"]


def test_a_footnote_mark_that_is_drawn_last_joins_its_own_line(tmp_path):
    content = at(72, 700, "250") + at(72, 600, "Other text.") + at(88.7, 704, "1", 7)
    assert texts(tmp_path, content) == ["250^{1}", "Other text."]


@pytest.mark.parametrize(
    ("content", "page", "expected"),
    [
        (rule(100, 703, 117), "", "Fee 450"),
        ("100 703 m 117 703 l S", "", "Fee 450"),
        ("", "/Annots[<</Subtype/StrikeOut/Rect[100 698 117 709]>>]", "Fee 450"),
        (rule(100, 698.5, 117), "", "Fee 300 450"),  # An underline.
        (rule(20, 703, 590), "", "Fee 300 450"),  # A line of a chart.
    ],
)
def test_struck_text_is_left_out_and_other_lines_strike_nothing(tmp_path, content, page, expected):
    words = at(80, 700, "Fee") + at(100, 700, "300") + at(119.5, 700, "450")
    assert texts(tmp_path, words + content, page=page) == [expected]


@pytest.mark.parametrize(
    ("end", "start", "expected"),
    [
        ("A-", "100", "A-100"),
        ("dual-", "encoder", "dual-encoder"),
        ("off-", "balance", "off-balance"),
        ("short-", "and long", "short- and long"),
        ("manage-", "ment", "management"),
        ("ware-", "house", "warehouse"),  # The next page has the whole word.
    ],
)
def test_a_hyphen_at_the_end_of_a_line_is_kept_unless_it_only_broke_a_word(tmp_path, end, start, expected):
    first = lines(72, 700, f"Every one of the trials was run with the {end}", f"{start} as planned.")
    (block,) = page_blocks(write_pdf(tmp_path, first, at(72, 700, "A warehouse.")), 1)
    assert block.text == f"Every one of the trials was run with the {expected} as planned."


def test_a_code_that_is_broken_at_its_hyphen_is_joined_in_ragged_text(tmp_path):
    content = lines(72, 700, "We ship the B-", "200 to all of the customers who have asked for it by the end of May.")
    assert texts(tmp_path, content)[0].startswith("We ship the B-200 to all")


def test_the_index_gets_a_broken_word_in_both_spellings(tmp_path):
    (page,) = page_words(write_pdf(tmp_path, lines(72, 700, "A dual-", "encoder")))
    assert page.text == "A dual-encoder dualencoder"


def test_a_minus_sign_is_kept_and_one_with_no_unicode_map_is_marked(tmp_path):
    content = "BT /F 10 Tf 72 {} Td (Keep at ) Tj /{} 10 Tf ({}) Tj /F 10 Tf (18 degrees.) Tj ET\n"
    found, problems = read(write_pdf(tmp_path, content.format(700, "J", "G") + content.format(600, "M", r"\003")))
    assert found == ["Keep at −18 degrees.", "Keep at [unreadable]18 degrees."]
    assert problems == ["text on page 1, in a font that does not say which characters it draws"]


def test_text_in_a_font_with_no_unicode_map_is_neither_indexed_nor_served(tmp_path):
    glyphs = "".join(f"{ord(each) - 29:04x}" for each in "Refunds take nine days")
    path = write_pdf(tmp_path, f"BT /U 10 Tf 72 700 Td <{glyphs}> Tj ET")
    assert [(page.text, page.state) for page in page_words(path)] == [("", "partly_unmapped")]
    assert read(path)[0] == ["[unreadable]"]


@pytest.mark.parametrize("catalog", ["/AcroForm<</Fields[]>>", ""])
def test_filled_fields_stand_beside_their_labels_and_comments_follow(tmp_path, catalog):
    annotations = (
        "<</Subtype/Widget/FT/Tx/T(a)/TU(Amount in euros)/V(4817)/Rect[160 695 260 712]>>"
        "<</Subtype/Widget/FT/Btn/T(b)/V/Yes/AS/Yes/AP<</N<</Yes 3 0 R>>>>/Rect[120 597 130 607]>>"
        "<</Subtype/Widget/FT/Tx/T(c)/V(hidden)/F 2/Rect[160 495 260 512]>>"
        "<</Subtype/Text/T(Ann)/Contents(Check the receipt.)/Rect[300 700 320 720]>>"
    )
    content = at(72, 700, "Amount claimed:") + at(72, 600, "Insured")
    path = write_pdf(tmp_path, content, page=f"/Annots[{annotations}]", catalog=catalog)
    assert read(path)[0] == [
        "Amount claimed: 4817",
        "Insured ☒",
        'Form field "Amount in euros": 4817',
        "Comment by Ann: Check the receipt.",
    ]
    assert "4817" in next(page_words(path)).text


def test_headings_paragraphs_and_list_items_are_told_apart(tmp_path):
    content = (
        at(72, 740, "Policy", 18)
        + at(72, 715, "Refunds", font="B")
        + lines(72, 700, "A refund is paid to the card that was used within five", "Business Days.", "No fee is due.")
        + at(72, 650, "•")
        + at(90, 650, "Gift cards are excluded.")
        + at(72, 620, "Returns", font="B")
    )
    assert [(each.kind, each.heading, each.text) for each in page_blocks(write_pdf(tmp_path, content), 1)] == [
        ("heading", "Policy", "Policy"),
        ("heading", "Policy > Refunds", "Refunds"),
        ("paragraph", "Policy > Refunds", "A refund is paid to the card that was used within five Business Days."),
        ("paragraph", "Policy > Refunds", "No fee is due."),
        ("item", "Policy > Refunds", "• Gift cards are excluded."),
        ("heading", "Policy > Returns", "Returns"),
    ]


@pytest.mark.parametrize("is_drawn_across", [False, True])
def test_two_columns_are_read_one_after_the_other(tmp_path, is_drawn_across):
    left, right = ([f"the line of number {number} in the {side} column" for number in range(7)] for side in "ab")
    if is_drawn_across:
        columns = table(700, *zip(left, right, strict=True), columns=(72, 320), step=12)
    else:
        columns = lines(72, 700, *left) + lines(320, 700, *right)
    title = at(150, 740, "A title that reaches over both columns", 16)
    assert texts(tmp_path, title + columns) == ["A title that reaches over both columns", " ".join(left + right)]


@pytest.mark.parametrize(
    ("matrix", "page"),
    [
        ("0 1 -1 0 800 0", "/Rotate 90"),
        ("0 1 -1 0 800 0", ""),
        ("-1 0 0 -1 600 800", ""),
        ("1 0 0 1 0 0", "/Rotate 270"),
    ],
)
def test_a_turned_page_reads_like_an_upright_one(tmp_path, matrix, page):
    content = at(72, 740, "Fees are due.") + table(700, ("Entry", "Debit", "Credit"), ("Rent", "", "300"))
    assert texts(tmp_path, f"{matrix} cm {content}", page=page) == [
        "Fees are due.",
        "| Entry | Debit | Credit |\n| Rent |  | 300 |",
    ]


def test_a_watermark_does_not_enter_the_lines_that_it_crosses(tmp_path):
    watermark = "q .7 .7 -.7 .7 100 680 cm " + at(0, 0, "2", 30) + "Q\n"
    assert texts(tmp_path, at(72, 700, "Pay 500 now.") + watermark) == ["Pay 500 now.", "2"]


def test_japanese_is_joined_without_spaces_and_read_downwards_from_the_right(tmp_path):
    across = at(72, 700, "ABCDEF" * 2, font="J") + at(72, 688, "ABC", font="J")
    down = "".join(at(300 - 14 * (n // 12), 700 - 10 * (n % 12), "ABCDEF"[n % 6], font="J") for n in range(15))
    assert texts(tmp_path, across) == texts(tmp_path, down) == ["返金は五日後返金は五日後返金は"]


def test_a_scan_with_a_stamped_page_number_is_a_scan_and_a_blank_page_is_not(tmp_path, without_ocr):
    path = write_pdf(tmp_path, at(72, 700, "Cover"), PICTURE + at(300, 30, "Page 2 of 9"), rule(72, 700, 500))
    assert [page.state for page in page_words(path)] == ["text", "scan", "text"]
    assert read(path)[1] == [
        "scanned page 2; to read it with OCR, run this in Depone's source folder: pip install '.[ocr]'"
    ]


def test_the_text_that_a_scanner_recognised_is_used_and_marked_as_ocr(tmp_path, without_ocr):
    (block,) = read_blocks(write_pdf(tmp_path, PICTURE + "3 Tr " + at(72, 700, "Total due: 41.20")))
    assert (block.text, block.ocr) == ("Total due: 41.20", True)


def test_the_quick_reading_gives_a_range_of_pages_and_what_the_file_says_of_itself(tmp_path):
    path = write_pdf(
        tmp_path,
        *(at(72, 700, word) for word in ("one", "two", "three")),
        trailer="/Info 5 0 R",
        page="/Title(Annual report)/CreationDate(D:20230223161647)",
    )
    info = pdf_info(path)
    assert (info.pages, info.title, info.date) == (3, "Annual report", "2023-02-23")
    assert [(page.page, page.text) for page in page_words(path, 2, 9)] == [(2, "two"), (3, "three")]
    with pytest.raises(UnreadableError, match="it has no page 4"):
        page_blocks(path, 4)


@pytest.mark.parametrize(("page", "corner"), [("", (0.25, 0.24)), ("/Rotate 90", (0.745, 0.25))])
def test_each_word_of_a_block_has_its_box_on_the_page_as_shown(tmp_path, page, corner):
    layout = page_layout(write_pdf(tmp_path, at(100, 600, "Five days"), page=page, size=(400, 800)), 1)
    ((first, second),) = layout.words
    assert (first.text, second.text) == ("Five", "days")
    assert (first.box.left, first.box.top) == pytest.approx(corner, abs=0.01)
