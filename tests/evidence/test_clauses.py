"""Sentences with several figures, in which a label or a year must not be given to the wrong one."""

import pytest

from tests.evidence.judging import kinds, verdict

ACCOUNTS = """In millions:

|  | 2024 | 2023 | 2022 |
|---|---|---|---|
| Turnover | $6,140 | $6,720 | $5,310 |
| Rent and rates | 410 | 385 | 340 |
| Trading surplus | 1,260 | 1,580 | 1,190 |
"""
MARGINS = """|  | Reported | Reported | Reported | Adjusted |
|---|---|---|---|---|
|  | Q2 2024 | Q2 2023 | vs. Q2 2023 | Q2 2024 |
| Margin | 21.4% | 27.9% | down 6.5 ppts | 25.2% |
"""
UNITS = """| Unit | Q2 2024 | vs. Q2 2023 | vs. Q2 2023 | 2024 | vs. 2023 | vs. 2023 |
|---|---|---|---|---|---|---|
| Ferries | $310 million | down | 4% | $1.4 billion | up | 9% |
"""


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (ACCOUNTS, "Turnover was $6,140 million (2023: $6,720 million)."),
        (ACCOUNTS, "Der Umsatz betrug 6,14 Mrd. US-Dollar (2023: 6,72 Mrd. US-Dollar)."),
        (ACCOUNTS, "The surplus fell to $1,260m from $1,580m, as turnover declined to $6,140m from $6,720m."),
        (ACCOUNTS, "It fell to $1.26bn from $1.58bn, and turnover fell from $6.7bn in 2023 to $6.1bn in 2024."),
        (ACCOUNTS, "Turnover was $6,140 million, down from 2023, while rent was $410 million."),
        (ACCOUNTS, "Turnover, which peaked in 2023, was $6.1 billion."),
        (ACCOUNTS, "Turnover fell to $6.1 billion in 2024 but stayed above the $5.3 billion of 2022."),
        (ACCOUNTS, "Higher rents took the surplus to $1,260 million from $1,580 million."),
        (ACCOUNTS, "Turnover fell, so profit dropped to $1.26 billion."),
        (MARGINS, "The Q2 2024 margin fell 6.5 percentage points to 21.4% from 27.9%."),
        (MARGINS, "The margin was 21.4% (adjusted 25.2%)."),
        (MARGINS, "The margin was 21.4% (25.2% adjusted)."),
        (UNITS, "Ferries slipped 4% to $310 million, but grew 9% over the year."),
        ("Sales grew 19% in 2023 and 6% in 2024.", "Growth slowed from 19% to 6%."),
    ],
)
def test_a_true_sentence_with_several_figures_or_clauses_is_accepted(source, text):
    assert kinds(text, source) == []


@pytest.mark.parametrize(
    ("source", "text", "kind"),
    [
        (ACCOUNTS, "Turnover was $6,720 million (2023: $6,140 million).", "column"),
        (ACCOUNTS, "Rent and rates were $6,140 million, and turnover was $410 million.", "column"),
        (ACCOUNTS, "The surplus rose to $1,260m from $1,580m, as turnover fell to $6,140m.", "direction"),
        (MARGINS, "The adjusted margin was 21.4%.", "column"),
        (MARGINS, "The adjusted margin was 21.4%, and the reported margin 25.2%.", "column"),
        (UNITS, "Ferries rose 4%.", "direction"),
        (UNITS, "Ferries fell 9%.", "direction"),
    ],
)
def test_a_label_or_direction_that_is_plainly_wrong_is_still_refused(source, text, kind):
    rows = [line for line in source.splitlines() if line.startswith(("| Tu", "| Re", "| Tr", "| Ma", "| Fe"))]
    assert kind in kinds(text, source, *rows)


def test_a_total_is_shown_with_what_it_is_a_total_of():
    table = "|  | 2024 | 2023 |\n|---|---|---|\n| Hulls | $52 | $47 |\n| Paint | 9 | 8 |\n| Total costs | $61 | $55 |"
    (citation,) = verdict("Upkeep cost $61.", table, "Total costs | $61").claim.citations
    assert citation.heading == "Below the rows Hulls; Paint"


def test_a_table_is_shown_with_the_heading_that_opens_the_paragraph_above_it():
    text = "Fleet Upkeep: Ships are docked yearly.\n\n|  | 2024 | 2023 |\n|---|---|---|\n| Paint | $9 | $8 |"
    (citation,) = verdict("Paint cost $9.", text, "Paint | $9").claim.citations
    assert citation.header.startswith("Fleet Upkeep\n")


def test_less_between_two_amounts_is_not_a_fall():
    claim = verdict("It is turnover of $6,140 million less rent of $410 million.", ACCOUNTS).claim
    assert claim.checks
    assert claim.unverified == []


@pytest.mark.parametrize(
    ("text", "source"),
    [
        ("Direct channels made up 38% of sales.", "Direct channels accounted for 38% of total net sales."),
        ("It launched an M2-powered laptop.", "The new laptop is powered by the M2 chip."),
    ],
)
def test_plain_rewording_leaves_no_doubt_for_the_critic(text, source):
    assert not verdict(text, source).claim.unverified
