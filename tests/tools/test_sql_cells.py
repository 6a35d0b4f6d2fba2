import pytest

from depone.tools.tables.cells import columns_of


@pytest.mark.parametrize(
    ("cells", "type", "first"),
    [
        (["1,200", "7", "N/A"], "BIGINT", "1200"),
        (["$1,200.50", "$3"], "DECIMAL(27, 1)", "1200.50"),
        (["1 200,25", "3"], "DECIMAL(27, 2)", "1200.25"),
        (["(500)", "3"], "BIGINT", "-500"),
        (["４５-", "3"], "BIGINT", "-45"),
        (["−1.5E+3", "3"], "BIGINT", "-1500"),
        (["12,34,567", "3"], "BIGINT", "1234567"),
        (["01/02/2025", "13/02/2025"], "DATE", "2025-02-01"),
        (["1/2/25 3:04 PM", "1/13/25 1:00 AM"], "TIMESTAMP", "2025-01-02T15:04:00"),
        (["Jan 5, 2025"], "DATE", "2025-01-05"),
        (["2025-01-05T10:00:00Z"], "TIMESTAMPTZ", "2025-01-05T10:00:00+00:00"),
        (["TRUE", "false"], "BOOLEAN", "true"),
        (["01234", "55555"], "VARCHAR", None),
        (["1" * 25], "VARCHAR", None),
        ([""], "VARCHAR", None),
    ],
)
def test_a_column_is_typed_however_its_values_are_spelt(cells, type, first):
    (column,) = columns_of(["x"], [cells], ".")
    assert (column.type, column.values.get(cells[0])) == (type, first)


@pytest.mark.parametrize(
    ("cells", "why"),
    [
        (["1.234", "5"], '"1.234" could be 1.234 or 1234'),
        (["01/02/2025"], "could be 2025-02-01 or 2025-01-02"),
        (["$5", "€5"], "mixes $ and €"),
        (["5%", "0.5"], "mixes percentages"),
        (["5", "6", "about 7"], '"about 7" is not a number'),
    ],
)
def test_an_ambiguous_column_stays_text_and_says_why(cells, why):
    (column,) = columns_of(["x"], [cells], None)
    assert column.type == "VARCHAR"
    assert why in column.note


def test_one_columns_decimal_mark_settles_anothers():
    assert columns_of(["x", "y"], [["1.234"], ["0,5"]], None)[0].values == {"1.234": "1234"}
