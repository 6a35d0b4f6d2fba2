import pytest

from depone import Citation, Claim, Evidence
from depone.documents.readers.formats import read_blocks
from depone.evidence.check import check_claims, check_statement
from tests.evidence.judging import kinds, verdict

REPORT = """Results were as follows (in millions, except per share data):

|  | Retail |  | Online |  |
|---|---|---|---|---|
|  | 2022 | 2021 | 2022 | 2021 |
| Sales | $4,210 | $4,630 | $1,875 | $1,320 |
| Wages | 812 | 790 | 255 | 231 |
| Profit (loss) | (96) | 148 | 310 | 205 |
| Dividends paid | (40) | (38) | (12) | (11) |
| Profit per share | 0.35 | 0.54 | 1.13 | 0.75 |
"""


@pytest.fixture(params=["tool", "file"])
def report(request, tmp_path):
    """The table as the plain text of a tool's result, and as a reader gives it."""
    if request.param == "tool":
        return Evidence("report", REPORT)
    (tmp_path / "a.md").write_text(REPORT)
    return next(block for block in read_blocks(tmp_path / "a.md") if block.kind == "rows").evidence("report")


@pytest.mark.parametrize(
    ("quote", "true", "false", "kind"),
    [
        ("Sales | $4,210", "Retail sales were $4.2 billion in 2022.", "Retail sales were $4.2 million.", "scale"),
        ("Sales | $4,210", "Sales were $4,210,000,000.", "Sales were $4,210.", "scale"),
        ("Sales | $4,210", "In FY21 they were $4,630m.", "In FY22 they were $4,630m.", "column"),
        ("Sales | $4,210", "Online sales were $1,875 million.", "Online sales were $4,210 million.", "column"),
        ("Sales | $4,210", "They fell to $4.21bn from $4.63bn.", "They rose to $4.21bn from $4.63bn.", "direction"),
        ("Wages | 812", "They rose from $790m to $812m.", "They fell from $812m to $790m.", "direction"),
        ("Wages | 812", "Wages were $812 million.", "Wages were £812 million.", "currency"),
        ("Wages | 812", "Wages were 812 million.", "Wages were 812%.", "unit"),
        ("Profit (loss) | (96)", "There was a loss of $96 million.", "Profit was $96 million.", "sign"),
        ("Profit (loss) | (96)", "Profit was $148 million.", "There was a loss of $148 million.", "sign"),
        ("Dividends paid | (40)", "Dividends were $40 million.", "Dividends were $40 million in 2019.", "date"),
        ("Profit per share | 0.35", "It was $0.35 a share.", "It was $0.35 million.", "scale"),
    ],
)
def test_a_cell_takes_its_scale_unit_and_labels_from_its_table(report, quote, true, false, kind):
    assert verdict(true, report, quote).faults == ()
    assert kinds(false, report, quote) == [kind]


def test_a_wrong_column_is_answered_with_the_right_cell(report):
    (fault,) = verdict("Online wages were $255 million in 2021.", report, "Wages | 812").faults
    assert fault.nearest == "$231 million"


@pytest.mark.parametrize(
    ("expression", "true", "false", "kind"),
    [
        ("4630 - 4210", "They fell by $420 million.", "They rose by $420 million.", "direction"),
        ("4210 - 4630", "The change was -$0.42 billion.", "The change was -$420 billion.", "scale"),
        ("4210 / 4630 - 1", "They were down 9.1%.", "They were up 9.1%.", "direction"),
        ("1875 / 4210 * 100", "That is 44.5%.", "That is 0.445%.", "unit"),
        ("(4210 + 4630 + 1875) / 3", "The mean is $3.57 billion.", "The mean is €3.57 billion.", "currency"),
    ],
)
def test_a_calculation_keeps_the_scale_unit_and_direction_of_its_operands(report, expression, true, false, kind):
    assert "calculation" in verdict(true, report, "Sales | $4,210", calculate=[expression]).claim.checks
    assert kinds(false, report, "Sales | $4,210", calculate=[expression]) == [kind]


def test_a_sum_may_be_divided_only_by_the_number_of_its_terms(report):
    assert kinds("It is $974 million.", report, "Sales | $4,210", calculate=["(4210 + 4630 + 1875) / 11"]) == ["figure"]


def test_a_scale_that_the_table_does_not_give_is_marked_and_one_that_nothing_gives_is_refused():
    table = "Item | 2022\nRent | 1,840"
    assert kinds("Rent was 1,840 million.", table, "Rent | 1,840") == ["scale"]
    (note,) = verdict(
        "Rent was 1,840 million.", f"We have 2 million users.\n\n{table}", "Rent | 1,840"
    ).claim.unverified
    assert "scale" in note


@pytest.mark.parametrize(
    ("source", "quote"),
    [
        ("year,units,returns\n2023,90,15\n2024,120,300", "2024,120,300"),
        ("year: 2024 | units: 120 | returns: 300", "units: 120 | returns: 300"),
    ],
)
def test_rows_of_a_csv_file_and_of_a_query_have_columns_too(source, quote):
    assert kinds("In 2024 there were 120 units and 300 returns.", Evidence("t", source), quote) == []
    assert kinds("There were 120 returns.", Evidence("t", source), quote) == ["column"]


def test_a_table_that_only_spaces_divide_has_its_years_and_its_scale():
    page = "Costs by year (in thousands):\n2022 Change 2021\nRent $ 1,840 15 % $ 1,600\nPower 310 (6) % 330"
    assert kinds("Power cost $310,000 in 2022, down 6%.", page, "Power 310 (6) %") == []
    assert kinds("Power cost $310,000 in 2021.", page, "Power 310 (6) %") == ["column"]


def test_a_cell_of_an_answer_takes_its_scale_and_year_from_its_labels(report):
    citations = verdict("See this.", report, "Sales | $4,210").claim.citations

    def faults(text, column):
        return [fault.kind for fault in check_statement(text, citations, labels=["Retail", column]).faults]

    assert faults("4.2", "2022 ($ billions)") == []
    assert faults("4,210", "2022 ($ billions)") == ["scale"]
    assert faults("4.2", "2021 ($ billions)") == ["column"]


@pytest.mark.parametrize(
    ("text", "quote", "passes"),
    [
        ("Research cost $26.3 billion.", "Research | 26,251", True),
        ("Research cost $26.3 million.", "Research | 26,251", False),
        ("There were 16.2 billion basic shares.", "Basic | 16,215,963", True),
    ],
)
def test_a_scale_that_a_note_gives_to_shares_is_not_that_of_money(text, quote, passes):
    header = (
        "(In millions, except number of shares which are reflected in thousands and per share amounts)\n|  | 2022 |"
    )
    rows = "| Products | $316,199 |\n| Operating costs: |  |\n| Research | 26,251 |\n"
    rows += "| Shares used: |  |\n| Basic | 16,215,963 |"
    claim = Claim(text=text, citations=[Citation(source="a.pdf", quote=quote)])
    assert bool(check_claims(claim, [Evidence("a.pdf", rows, page=1, header=header)]).passed) == passes


@pytest.mark.parametrize("period", ["Years ended June 30", "Ninety days ending June 30"])
def test_a_header_that_names_the_period_does_not_excuse_a_missing_scale(period):
    table = f"(in millions)\n\n|  | {period}, 2022 | {period}, 2021 |\n|---|---|---|\n| Sales | $4,210 | $4,630 |\n"
    assert kinds("Sales were $4,210 million.", table, "Sales | $4,210") == []
    assert kinds("Sales were $4,210.", table, "Sales | $4,210") == ["scale"]


ZONES = """In millions of CHF

|  | Sales | Loans in USD | GBP |
|---|---|---|---|
| Zone EUR | 9,467 | 310 | 75 |
| Bonds (EUR) | 1,200 |  |  |
"""


@pytest.mark.parametrize(
    ("quote", "true", "false"),
    [
        ("Zone EUR | 9,467", "CHF 9,467 million", "EUR 9,467 million"),
        ("Zone EUR | 9,467", "CHF 75 million", "£75 million"),
        ("Zone EUR | 9,467", "USD 310 million", "CHF 310 million"),
        ("Bonds (EUR) | 1,200", "EUR 1,200 million", "CHF 1,200 million"),
    ],
)
def test_a_currency_in_a_name_does_not_replace_that_of_the_note(quote, true, false):
    assert kinds(f"It had {true}.", ZONES, quote) == []
    assert kinds(f"It had {false}.", ZONES, quote) == ["currency"]


@pytest.mark.parametrize("payout", ["Dividends", "Distributions"])
def test_a_payout_that_is_deducted_from_equity_needs_no_minus_sign(payout):
    table = (
        f"(in millions)\n\n|  | Retained earnings | Total equity |\n|---|---|---|\n| {payout} | (416.2) | (416.2) |\n"
    )
    assert kinds(f"{payout} came to $416.2 million.", table, f"{payout} | (416.2)") == []


@pytest.mark.parametrize("cell", ["$60,665", "60,665"])
def test_the_value_of_shares_is_not_in_the_scale_of_their_number(cell):
    table = (
        "(in millions, except number of shares, which are reflected in thousands)\n\n"
        f"|  | Shares Purchased | Value of Shares Left |\n|---|---|---|\n| Total | 160,219 | {cell} |\n"
    )
    assert kinds("It bought 160.2 million shares, leaving $60.7 billion.", table, "Total | 160,219") == []
    assert kinds("That left $60.7 million.", table, "Total | 160,219") == ["scale"]


def test_the_nearest_result_is_named_as_the_calculator_gave_it(report):
    text, quotes = "Wages were 17 points of sales.", ("Wages | 812", "Sales | $4,210")
    (fault,) = verdict(text, report, *quotes, calculate=["812 / 4210 * 100"]).faults
    assert fault.nearest.startswith("19.29")


@pytest.mark.parametrize("label", ["(In millions, except par value)", "Los Angeles ($ millions)", "Des Moines ($m)"])
def test_a_word_that_looks_foreign_does_not_make_a_comma_decimal(label):
    table = f"|  | 2022 | 2021 |\n|  | {label} | {label} |\n|---|---|---|\n| Assets | $20,850 | $26,626 |\n"
    assert kinds("Assets were $26,626 million in 2021.", table, "Assets | $20,850") == []
