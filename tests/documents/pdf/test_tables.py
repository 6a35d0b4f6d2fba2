"""Tables in a PDF come a row to a line, with each cell under its header."""

import random
import re
from collections import Counter

import pytest

from depone.documents.pdf import page_blocks
from tests.documents.pdf.making import at, lines, rule, table, write_pdf

LEDGER = ("Entry", "Debit", "Credit")


def tables(folder, *pages):
    return [block for block in page_blocks(write_pdf(folder, *pages), len(pages)) if block.kind == "rows"]


def rows(folder, content):
    (block,) = tables(folder, content)
    return block.text.split("\n")


def test_a_minus_sign_that_is_set_apart_joins_its_figure_but_a_dash_under_a_name_stays(tmp_path):
    content = table(700, LEDGER, ("Alpha", "-", "300"), ("Bravo", "-", "200"), ("Charlie", "-", "100"))
    assert rows(tmp_path, content + at(325, 668, "-"))[1:3] == ["| Alpha | - | 300 |", "| Bravo | - | -200 |"]


def test_blank_cells_keep_their_columns(tmp_path):
    content = table(700, LEDGER, ("Alpha", "300", ""), ("Bravo", "", "300"))
    assert rows(tmp_path, content) == ["| Entry | Debit | Credit |", "| Alpha | 300 |  |", "| Bravo |  | 300 |"]


def test_cells_that_stand_as_close_as_words_are_parted_where_other_rows_show_the_column(tmp_path):
    cells = ("", "June 2022", "June 2021"), ("Americas", "10", "20"), ("Asia", "3", "4")
    content = table(700, *cells, columns=(72, 117, 166))
    assert rows(tmp_path, content) == ["|  | June 2022 | June 2021 |", "| Americas | 10 | 20 |", "| Asia | 3 | 4 |"]


def test_signs_join_their_figures_and_dots_that_lead_to_them_are_dropped(tmp_path):
    content = table(
        700,
        ("", "", "2022", "", "", "2021"),
        ("Sales" + "." * 55, "$", "1,200", "", "$", "980"),
        ("Loss", "$", r"\(45", r"\)", "$", "—"),
        columns=(72, 260, 290, 310, 340, 380),
    )
    assert rows(tmp_path, content) == ["|  | 2022 | 2021 |", "| Sales | $1,200 | $980 |", "| Loss | $(45) | $— |"]


def test_wrapped_labels_are_joined_and_the_label_of_a_section_is_not(tmp_path):
    content = table(
        700,
        ("", "2022", "2021"),
        ("Assets",),
        ("Cash", "1", "2"),
        ("Notes held by\nAcme Limited", "3", "4"),
        ("Property, plant and",),
        ("equipment", "5", "6"),
    )
    assert rows(tmp_path, content)[1:] == [
        "| Assets |  |  |",
        "| Cash | 1 | 2 |",
        "| Notes held by Acme Limited | 3 | 4 |",
        "| Property, plant and equipment | 5 | 6 |",
    ]


def test_wrapped_sentences_in_a_table_are_not_taken_for_columns_of_text(tmp_path):
    cells = [
        [f"The {side} cell of row {row} goes\nOn for three lines of\nText in all." for side in "ab"] for row in "12"
    ]
    content = table(700, ("Risk", "Answer"), *cells)
    assert rows(tmp_path, content)[1:] == [f"| {a} | {b} |".replace("\n", " ") for a, b in cells]


@pytest.mark.parametrize("underlines", ["", rule(255, 712, 375) + rule(415, 712, 535)])
def test_a_name_over_several_columns_is_given_to_each(tmp_path, underlines):
    names = at(280, 716, "Three months") + at(440, 716, "Nine months") + underlines
    body = table(700, ("", "2022", "2021", "2022", "2021"), ("Sales", "1", "2", "3", "4"), ("Tax", "5", "6", "7", "8"))
    (block,) = tables(tmp_path, names + body)
    assert block.header.text.split("\n") == [
        "|  | Three months | Three months | Nine months | Nine months |",
        "|  | 2022 | 2021 | 2022 | 2021 |",
    ]


def test_wrapped_names_caption_and_scale_come_with_the_rows(tmp_path):
    above = at(72, 740, "Statement of income", font="B") + at(72, 726, r"\(in millions\)")
    body = table(700, ("", "June 30,\n2022", "June 30,\n2021"), ("Sales", "10", "20"), ("Tax", "1", "2"))
    after = lines(72, 630, "Sales fell by half in the year, for reasons that are set out in the notes which follow.")
    (block,) = tables(tmp_path, above + body + after)
    assert block.table_context == "Statement of income\n(in millions)\n|  | June 30, 2022 | June 30, 2021 |"
    assert block.text.endswith("| Tax | 1 | 2 |")


def test_two_tables_in_a_row_each_keep_their_own_header(tmp_path):
    first = table(700, ("", "2022", "2021"), ("Sales", "10", "20"), ("Tax", "1", "2"))
    second = table(640, ("", "Units", "Price", "Total"), ("Bolts", "3", "4", "12"), ("Nuts", "5", "6", "30"))
    headers = [block.header.text for block in tables(tmp_path, first + second)]
    assert headers == ["|  | 2022 | 2021 |", "|  | Units | Price | Total |"]


@pytest.mark.parametrize("pages_between", [0, 45])
def test_a_table_that_continues_keeps_its_header_scale_and_columns(tmp_path, pages_between):
    first = at(72, 120, r"\(in thousands\)") + table(100, LEDGER, ("Alpha", "300", ""), ("Bravo", "", "40"))
    more = table(740, *[("Rent of the office and of the yard", "5", "6")] * 3)
    (block,) = tables(tmp_path, first, *[more] * pages_between, table(740, ("Zulu", "", "7")))
    assert (block.table_context, block.text) == ("(in thousands)\n| Entry | Debit | Credit |", "| Zulu |  | 7 |")


def test_a_repeated_header_brings_the_scale_from_the_page_before(tmp_path):
    first = at(72, 120, r"\(in thousands\)") + table(100, LEDGER, ("Alpha", "300", "1"))
    (block,) = tables(tmp_path, first, table(740, LEDGER, ("Zulu", "2", "7")))
    assert block.caption == "(in thousands)"


def test_a_table_after_other_text_does_not_take_an_earlier_header(tmp_path):
    prose = lines(72, 600, *["This paragraph stands between the two tables, and it is about something else."] * 4)
    first = table(700, LEDGER, ("Alpha", "300", "1")) + prose
    (block,) = tables(tmp_path, first, table(740, ("Yankee", "1", "2"), ("Zulu", "3", "4")))
    assert block.header is None


def test_justified_prose_with_wide_gaps_is_not_a_table(tmp_path):
    # The spaces of the last two lines are widened so that they end where the first does.
    content = "BT /F 10 Tf 72 700 Td (bed bed bed bed) Tj 38.92 Tw 0 -12 Td (bed bed) Tj 0 -12 Td (bed bed) Tj ET"
    (block,) = page_blocks(write_pdf(tmp_path, content), 1)
    assert block.text == " ".join(["bed"] * 8)


@pytest.mark.parametrize("seed", range(40))
def test_no_figure_is_lost_however_a_page_is_set(tmp_path, seed):
    chance = random.Random(seed)
    figures, drawn = [], []
    for row in range(chance.randint(1, 25)):
        for column in chance.sample(range(6), chance.randint(1, 6)):
            figure = f"{row + 10}{column}.5"
            text = chance.choice([figure, figure, f"{figure} as of then", "Name", "2022", "$", "—", "total and"])
            figures += [figure] * (figure in text)
            x, y = 40 + 90 * column + chance.choice([0, 0, 0, 12]), 760 - 15 * row + chance.choice([0, 0, 0, 7])
            drawn.append(at(x, y, text, chance.choice([9, 9, 9, 7]), chance.choice("FFB")))
    if seed % 2:
        chance.shuffle(drawn)
    text = "\n".join(block.text for block in page_blocks(write_pdf(tmp_path, "".join(drawn)), 1))
    assert not Counter(figures) - Counter(re.findall(r"\d+\.\d+", text))
