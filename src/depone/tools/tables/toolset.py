"""`sql(...)`: a tool that answers one SELECT at a time."""

import asyncio
import contextlib
import importlib.util
import os
import re
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from depone.core.claims import Evidence
from depone.core.encoding import Json, digest
from depone.core.errors import ConfigError, ToolError, require
from depone.documents.readers.office.workbook import WORKBOOKS
from depone.evidence.render import render
from depone.runtime.definitions.tool import Tool, ToolResult, Toolset, tool
from depone.tools.sources import Files, files
from depone.tools.tables.catalog import DOCUMENTS, PAGED, Table, catalog
from depone.tools.tables.lineage import UncitableError, labels_for
from depone.tools.tables.loading import Loaded, Loader, Ready

__all__ = ["sql"]

MAX_QUERY_CHARS = 20_000
_TABLES_NAMED = 40
_QUERY_CHARS_NAMED = 300
_FORMATS = "It reads CSV, TSV, Excel, JSON, JSON Lines, Parquet and SQLite files, and the tables in documents."
_SHOW = re.compile(r'\s*show\s+(?:all\s+)?tables(?:\s+(?:from|in)\s+"?(\w+)"?)?[\s;]*')

DESCRIPTION = """\
Run one read-only SQL query, in DuckDB's dialect, and get up to {max_rows} rows.

Use it for totals, counts and rankings over many rows. {tables}
DESCRIBE name shows a table's columns, SHOW TABLES lists the files, and SHOW TABLES FROM name lists one file's tables.
To cite a row, give the source's name without the query, and quote the row with its labels. A result can be cited only \
if what it selects comes from the tables: columns, aggregates, and arithmetic on them. Literals are fine in WHERE, \
JOIN and CASE conditions, but do not select literals, or cut up or join text."""


def sql(
    *sources: str | os.PathLike[str],
    max_rows: int = 100,
    seconds: float = 30.0,
    memory_mb: int = 1024,
    name: str = "sql",
    required: bool = True,
) -> Toolset:
    """Read-only SQL over the spreadsheets, data files and documents' tables among these files and folders.

    With `required=False`, finding no table, or no DuckDB, gives no tool instead of an error.
    """
    if not sources:
        raise ConfigError('sql() needs at least one file or folder, such as sql("data").')
    if not (max_rows > 0 and seconds > 0 and memory_mb > 0):
        raise ConfigError("sql(): max_rows, seconds and memory_mb must be above 0.")
    return Sql(files(*sources, allow_empty=True), max_rows, seconds, memory_mb, name, required)


@dataclass(frozen=True, eq=False)
class Sql(Toolset):
    files: Files
    max_rows: int
    seconds: float
    memory_mb: int
    name: str
    required: bool

    def __repr__(self) -> str:
        return f"sql({', '.join(repr(str(root)) for root in self.files.roots)})"

    def check(self) -> None:
        self.files.check()
        if self.required:
            self._tables(lambda problem: None)

    @contextlib.asynccontextmanager
    async def open(self, notify: Callable[[str], None]) -> AsyncIterator[Sequence[Tool]]:
        self.files.check()
        if not (tables := await asyncio.to_thread(self._tables, notify)):
            yield []
            return
        description = DESCRIPTION.format(max_rows=self.max_rows, tables=_naming(tables))
        with tempfile.TemporaryDirectory(prefix="depone-sql-") as folder:
            database = _Database(
                self, tables, Loader(self.files, tables, Path(folder).resolve(), self.memory_mb, notify)
            )
            # Each process has its own time limit, so waiting for a turn does not count against a query.
            yield [tool(database.answer, name=self.name, description=description, effect="read", timeout=None)]

    def _tables(self, warn: Callable[[str], None]) -> dict[str, Table]:
        problems: list[str] = []
        tables = catalog(self.files.paths(), problems.append)
        if not tables and self.required:
            found = problems[0] if problems else _FORMATS
            raise ConfigError(f"{self} finds no table. {found}")
        for problem in problems:
            warn(problem)
        if tables and importlib.util.find_spec("duckdb") is None:
            if self.required:
                require("duckdb", "sql")
            if any(table.format not in DOCUMENTS for table in tables.values()):
                warn(
                    "Tables can be searched and read, but not totalled or counted with SQL, because Depone's [sql] "
                    "extra is not installed."
                )
            return {}
        return tables


def _naming(tables: dict[str, Table]) -> str:
    """Tell the model what the tables are called, without opening a file."""
    files = [name for name, table in tables.items() if table.format not in DOCUMENTS]
    parts = [f"Tables: {', '.join(files[:_TABLES_NAMED])}{', and more' * (len(files) > _TABLES_NAMED)}."] * bool(files)
    examples = {
        WORKBOOKS: 'A workbook\'s name is its first sheet, and a sheet such as "Q2 plan" is {0}_q2_plan.',
        PAGED: "The tables on page 12 of a PDF or of slides are named as in {0}_p12 and {0}_p12_2.",
        tuple(set(DOCUMENTS) - set(PAGED)): "A document's first two tables are named as in {0} and {0}_2.",
    }
    for formats, example in examples.items():
        parts += [example.format(name) for name, table in tables.items() if table.format in formats][:1]
    return " ".join(parts)


class _Database:
    """Answers one run's queries."""

    def __init__(self, limits: Sql, tables: dict[str, Table], loader: Loader) -> None:
        self._limits = limits
        self._tables = tables
        self._loader = loader

    async def answer(self, query: str) -> ToolResult:
        if len(query) > MAX_QUERY_CHARS:
            raise ToolError(f"The query is longer than {MAX_QUERY_CHARS:,} characters.")
        if show := _SHOW.fullmatch(query.lower()):
            listed = _listing(await self._loader.tables_beside(show[1])) if show[1] else []
            return ToolResult("\n".join(listed or [f"{name}, from {t.source}" for name, t in self._tables.items()]))
        # Any word may be a table's name. The parser, which runs in the other process, says which ones are.
        words = dict.fromkeys(re.findall(r"\w+", query.lower()))
        nearby: Loaded = {}
        ready: dict[str, Ready] = {}
        for word in words:
            nearby |= (found := await self._loader.tables_beside(word))
            if isinstance(table := found.get(word), Ready):
                ready[word] = table
        limits = {key: getattr(self._limits, key) for key in ("max_rows", "seconds", "memory_mb")}
        job = {"query": query, "tables": {name: table.parquet for name, table in ready.items()}, **limits}
        result = await self._loader.work("querying.py", job, self._limits.seconds)
        notes: list[str] = []
        if result.get("error", "").startswith("Catalog Error: Table"):
            unread = [problem for name, problem in nearby.items() if isinstance(problem, str) and name in words]
            raise ToolError("\n".join(unread or [result["error"], *(_listing(nearby) or ["Try SHOW TABLES."])]))
        if others := _listing({name: table for name, table in nearby.items() if table not in ready.values()}):
            notes += ["Other tables in the same file or page, which this query did not read:", *others]
        if "error" in result:
            raise ToolError("\n".join([result["error"], *_schemas(result.get("columns", {})), *_notes(ready), *notes]))
        return self._shown(query, result, ready, notes)

    def _shown(self, query: str, result: Json, ready: dict[str, Ready], notes: list[str]) -> ToolResult:
        rows = result["rows"][: self._limits.max_rows]
        if len(rows) < len(result["rows"]):
            notes.append(f"There are more than these {len(rows)} rows. Filter or aggregate to see the rest.")
        if not rows:
            return ToolResult("\n".join(["The query gave no rows.", *_notes(ready), *notes]))
        try:
            labels, read = labels_for(result["tree"], result["names"], result["columns"])
        except UncitableError as reason:
            lines = [" | ".join(row) for row in [result["names"], *rows]]
            captions = [caption for table in ready.values() for caption in table.captions]
            refusal = f"This result cannot be cited, because {reason}."
            return ToolResult("\n".join([*lines, *captions, *_notes(ready), *notes, refusal]))
        if len(labels) == 1:  # or a row could be too short to quote
            labels = [f"{labels[0]} in {read[0]}"]
        text = "\n".join(" | ".join(map("{}: {}".format, labels, row)) for row in rows)
        tables = [ready[name] for name in read]
        captions = list(dict.fromkeys(caption for table in tables for caption in table.captions))
        origins = "; ".join(dict.fromkeys(table.origin for table in tables))
        heading = " > ".join([*captions, f"Computed from {origins}"])
        source = _source([table.source for table in tables], query)
        evidence = [Evidence(source, text, row=1, heading=heading)]
        # An answer should be able to say what a total leaves out, and code wrote these notes from the table alone.
        evidence += [Evidence(source, note, heading=f"Notes on {t.origin}") for t in tables for note in t.notes]
        unread = {name: table for name, table in ready.items() if table not in tables}
        return ToolResult("\n".join([render(evidence), *_notes(unread), *notes]), evidence)


def _notes(tables: dict[str, Ready]) -> list[str]:
    return [f"{name}: {note}" for name, table in tables.items() for note in table.notes]


def _listing(tables: Loaded) -> list[str]:
    """Describe each table once, under the first of its names."""
    lines: dict[str, str] = {}
    for name, table in tables.items():
        if isinstance(table, str):
            lines.setdefault(table, table)
        else:
            lines.setdefault(table.parquet, f"{name}, from {table.origin}: {', '.join(table.columns)[:300]}")
    more = [f"There are {len(lines) - _TABLES_NAMED:,} more."] * (len(lines) > _TABLES_NAMED)
    return [*list(lines.values())[:_TABLES_NAMED], *more]


def _schemas(tables: dict[str, dict[str, str]]) -> list[str]:
    return [f"{name} has: {', '.join(map(' '.join, columns.items()))}" for name, columns in tables.items()]


def _source(sources: list[str], query: str) -> str:
    """The files and the query. A model has to copy this, so a long query is cut, and the trace has all of it."""
    text = " ".join(query.split()).rstrip("; ")
    if len(text) > _QUERY_CHARS_NAMED or "--" in text:  # on one line, a comment would seem to hide what follows
        text = f"{text.partition('--')[0][:_QUERY_CHARS_NAMED].rstrip()} ... {digest(query, 6)}".strip()
    return f"{', '.join(dict.fromkeys(sources))} ({text})"
