"""Runs one query, in a process of its own: a job as JSON on stdin, the result as JSON on stdout.

DuckDB's memory limit and its interrupt both miss a single large function call. A process can always be limited and
killed. This file imports nothing from Depone, so that it starts quickly.
"""

import glob
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb

_ONLY_TABLES = "A query can read only the listed tables, by name."
_MAX_CELL_CHARS = 2_000
_OVERHEAD_MB = 512
"""Room for the threads, and for what DuckDB allocates outside its own count."""
_TABLE_FUNCTIONS = frozenset({"range", "generate_series", "unnest", "json_each", "json_tree"})
"""Others reach files or settings, and DuckDB lets a query write to any path that it may read."""


def limit_process(job: dict[str, Any]) -> None:
    if sys.platform == "win32":
        return
    import resource
    import signal

    signal.alarm(int(job["seconds"]) + 5)  # in case the run that would kill this process is itself killed
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    if sys.platform == "linux" and hard == resource.RLIM_INFINITY:
        mapped = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (mapped + (job["memory_mb"] + _OVERHEAD_MB) * 2**20, hard))


def connect(memory_mb: int, spill: str = "") -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "memory_limit": f"{memory_mb}MiB",
            "temp_directory": spill,
            "threads": 4,
        }
    )
    connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    return connection


def run(job: dict[str, Any]) -> dict[str, Any]:
    connection = connect(job["memory_mb"])
    (parsed,) = connection.execute(
        "SELECT json_serialize_sql(?, skip_null := true, skip_empty := true)", [job["query"]]
    ).fetchall()[0]
    tree = json.loads(parsed)
    if tree.get("error_type") == "parser":
        return {"error": tree["error_message"]}
    if len(tree.get("statements", ())) != 1:
        return {"error": "Only one SELECT, DESCRIBE or SUMMARIZE can run. The tables are read-only."}
    if any(name not in _TABLE_FUNCTIONS for name in _table_functions(tree)):
        return {"error": _ONLY_TABLES}

    patterns = {name: glob.escape(path) for name, path in job["tables"].items()}
    connection.execute("SET allowed_paths = ?", [[*job["tables"].values(), *patterns.values()]])
    connection.execute("SET enable_external_access = false")
    columns = {}
    for name, pattern in patterns.items():
        table = connection.read_parquet(pattern, hive_partitioning=False)
        table.create_view(name)
        columns[name] = dict(zip(table.columns, map(str, table.types), strict=True))
    connection.execute("SET lock_configuration = true")

    try:
        result = connection.sql(job["query"])
        cells = ", ".join(f"left(#{n}::VARCHAR, {_MAX_CELL_CHARS + 1})" for n in range(1, len(result.columns) + 1))
        rows = result.limit(job["max_rows"] + 1).project(cells).fetchall()
    except (duckdb.BinderException, duckdb.ConversionException) as error:
        return {"error": str(error), "columns": columns}
    return {
        "tree": tree["statements"][0]["node"],
        "columns": columns,
        "names": result.columns,
        "rows": [[_shortened(cell) for cell in row] for row in rows],
    }


def _table_functions(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if node.get("type") == "TABLE_FUNCTION":
            yield node["function"].get("function_name", "").lower()
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _table_functions(child)


def _shortened(cell: str | None) -> str:
    if cell is None:
        return "NULL"
    # Cut between words, or the start of a number could be quoted as a number.
    return " ".join(cell.split() if len(cell) <= _MAX_CELL_CHARS else [*cell.split()[:-1], "[cut]"])


def main() -> None:
    job = json.load(sys.stdin)
    limit_process(job)
    try:
        result = run(job)
    except (duckdb.OutOfMemoryException, MemoryError):
        result = {"error": f"The query needs more than {job['memory_mb']:,} MB of memory."}
    except duckdb.PermissionException:
        result = {"error": _ONLY_TABLES}
    except duckdb.Error as error:
        result = {"error": str(error)}
    except RecursionError:
        result = {"error": "The query is nested too deeply."}
    json.dump(result, sys.stdout)


if __name__ == "__main__":
    main()
