import pytest

from depone import Evidence, ToolError, tool
from depone.testing import call
from depone.tools import calculator
from tests.tools.trying import claiming, refusal

REPORT = "Sales rose from 980 to 1,250 units."


@tool(effect="read")
def report() -> Evidence:
    return Evidence("report.md", REPORT, line=1)


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("0.1 + 0.2", "0.3"),
        ("1 / 3 * 3", "1"),
        ("2 ^ 3 * 2", "16"),
        ("-2 ** 2", "-4"),
        ("-7 // 2", "-4"),
        ("-7 % 2", "1"),
        ("6 × 7 − 2", "40"),
        ("round(2.5)", "3"),
        ("round(1234.567, -2)", "1200"),
        ("2 ** 100", "1267650600228229401496703205376"),
        ("1 / 8000000000", "0.000000000125"),
        ("mean([1, 2, 6]) + median(1, 9, 3)", "6"),
        ("sqrt(2)", "1.4142135623730950488"),
        ("-1 * 0", "0"),
    ],
)
def test_arithmetic_is_decimal_and_written_without_exponents(expression, result):
    assert calculator(expression).text.rpartition(" = ")[2] == result


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("1 / 0", "divides by zero"),
        ("9 ** 9 ** 9", "out of range"),
        ("sqrt(-1)", "undefined"),
        ("ln(0)", "undefined"),
        ("sum(1,200, 3)", "one number or two"),
        ("15% * 200", "not an expression"),
        ("$5 + 1", "not arithmetic"),
        ("1e3", "plain numbers"),
        ("0x10", "plain numbers"),
        ("True + 1", "plain numbers"),
        ("7 # 980", "not arithmetic"),
        ("open(1)", "cannot be calculated"),
        ("(1).real", "cannot be calculated"),
        ("max()", "does not take 0"),
        ("-" * 3_000 + "1", "nested too deeply"),
        ("1+" * 3_000 + "1", "longer than"),
        ("", "not an expression"),
    ],
    ids=lambda value: value[:20],
)
def test_anything_else_is_refused_with_a_reason(expression, reason):
    with pytest.raises(ToolError, match=reason):
        calculator(expression)


@pytest.mark.parametrize("expression", ["(1250 - 980) / 980 * 100", "round((1250 - 980) / 980 * 100, 3)"])
async def test_a_calculation_from_quoted_numbers_backs_a_claim(expression):
    calls = [call("report"), call("calculator", expression=expression)]
    outcome = await claiming([report, calculator], calls, "Sales rose 27.551%.", REPORT, "report.md")
    assert "calculation" in outcome.output.checks
    assert outcome.output.calculations[0].startswith("(1250 - 980) / 980 * 100 = 27.551")


@pytest.mark.parametrize("expression", ["4321", "980 + 3341", "max(980, 4321)"])
async def test_a_number_cannot_be_made_up_through_the_calculator(expression):
    calls = [call("report"), call("calculator", expression=expression)]
    outcome = await claiming([report, calculator], calls, "Sales were 4321.", REPORT, "report.md")
    assert "4321 is not in its quotes" in refusal(outcome)
