"""Real queries through DuckDB's parser, without the process that `sql()` starts for each."""

import duckdb
import pytest

from depone.tools.tables.lineage import UncitableError, labels_for
from depone.tools.tables.querying import run


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("tables") / "sales.parquet")
    row = "SELECT 'North' AS region, DATE '2025-01-31' AS day, 5 AS cost, 9 AS profit, [{'sku': 'a'}] AS items"
    duckdb.sql(row).write_parquet(path)

    def labels(query):
        result = run({"query": query, "tables": {"sales": path}, "max_rows": 5, "memory_mb": 256})
        return labels_for(result["tree"], result["names"], result["columns"])[0]

    return labels


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT * EXCLUDE items FROM sales WHERE region IN ('any words', 'x')", ["region", "day", "cost", "profit"]),
        ("SELECT count(*) FILTER (WHERE region = 'any words') FROM sales", ["count of rows"]),
        ("SELECT round(100.0 * sum(cost) / nullif(sum(profit), 0), 1) FROM sales",
         ["round(((100 * sum(cost)) / nullif(sum(profit))))"]),
        ("SELECT strftime(day, '%Y-%m'), extract(year FROM day) FROM sales", ["strftime(day)", "date_part(day)"]),
        ("SELECT sum(CASE WHEN cost > 4321 THEN 1 ELSE 0 END) FROM sales", ["sum(case(1, 0))"]),
        ("SELECT s.cost - lag(s.cost, 3) OVER (ORDER BY day) FROM sales s", ["(cost - lag(cost))"]),
        ("SELECT percentile_cont(0.9) WITHIN GROUP (ORDER BY cost) FROM sales", ["quantile_cont(cost)"]),
        ("SELECT item.sku FROM (SELECT unnest(items) AS item FROM sales)", ["unnest(items).sku"]),
        ("SELECT (SELECT max(cost) FROM sales)", ["max(cost)"]),
        ("SELECT cost FROM sales UNION ALL SELECT cost FROM sales", ["cost"]),
        # An alias never becomes a label.
        ('SELECT cost AS "bribes paid to the director" FROM sales', ["cost"]),
        ("SELECT cost AS profit FROM sales", ["cost"]),
        ('WITH t AS (SELECT sum(cost) AS "bribes paid" FROM sales) SELECT * FROM t', ["sum(cost)"]),
        ("SELECT profit FROM (SELECT cost AS profit FROM sales)", ["value"]),
        ("SELECT profit FROM (SELECT cost FROM sales) t(profit)", ["value"]),
        ("SELECT profit FROM sales WHERE false UNION ALL SELECT cost FROM sales", ["value"]),
        ("SELECT profit FROM (SELECT * REPLACE (cost AS profit) FROM sales)", ["value"]),
        ("SELECT * FROM (SELECT count(*) FILTER (WHERE region = 'any words') FROM sales)", ["value"]),
    ],
)  # fmt: skip
def test_a_column_is_labelled_by_what_it_was_made_from(labels, query, expected):
    assert labels(query) == expected


@pytest.mark.parametrize(
    "query",
    [
        "SELECT 'any words I like'",
        "SELECT count(*)",
        "SELECT region, 4321 FROM sales",
        "SELECT cost * 0 + 4321 FROM sales",
        "SELECT 100 * 100 FROM sales",
        "SELECT region || ' took a bribe' FROM sales",
        "SELECT replace(region, 'North', 'any words') FROM sales",
        "SELECT chr(cost * 12) FROM sales",
        "SELECT substr(region, 2) FROM sales",
        "SELECT coalesce(NULL, 'any words') FROM sales",
        "SELECT CASE WHEN cost > 0 THEN 'any words' END FROM sales",
        "SELECT lag(region, 9, 'any words') OVER () FROM sales",
        "SELECT mode() WITHIN GROUP (ORDER BY lower('any words')) FROM sales",
        "SELECT strftime(day, 'any words %Y') FROM sales",
        "SELECT (SELECT 'any words') FROM sales",
        "SELECT region FROM sales UNION ALL SELECT 'any words'",
        "SELECT * FROM sales, (VALUES ('any words'))",
        "SELECT * FROM sales, unnest(['any words'])",
        "SELECT count(*) FROM sales, range(4321)",
        "SELECT * REPLACE ('any words' AS region) FROM sales",
        "WITH sales AS (SELECT 'any words' AS region) SELECT region FROM sales",
        "WITH RECURSIVE t(n) AS (SELECT cost FROM sales UNION SELECT n + 1 FROM t WHERE n < 9) SELECT max(n) FROM t",
        'SELECT t FROM (SELECT cost AS "any words" FROM sales) t',
        'SELECT profit::VARCHAR FROM (SELECT cost AS "any words" FROM sales) profit',
        'SELECT profit.min() FROM (SELECT cost AS "any words" FROM sales) profit',
        'SELECT unnamed_subquery FROM (SELECT cost AS "any words" FROM sales)',
        'SELECT struct_pack("any words" := cost) FROM sales',
        'SELECT items[1]::STRUCT(sku VARCHAR, "any words" INT) FROM sales',
        'SELECT alias("any words") FROM (SELECT cost AS "any words" FROM sales)',
        'UNPIVOT (SELECT cost AS "any words" FROM sales) ON "any words"',
        'DESCRIBE SELECT cost AS "any words" FROM sales',
        "SELECT current_query() FROM sales",
    ],
)
def test_the_querys_own_words_and_numbers_make_its_result_uncitable(labels, query):
    with pytest.raises(UncitableError):
        labels(query)
