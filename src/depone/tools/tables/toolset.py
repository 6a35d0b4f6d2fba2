"""`sql(...)`: a tool that answers one SELECT at a time."""

import asyncio
import contextlib
import importlib.util
import json
import os
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from depone.core.claims import Evidence
from depone.core.encoding import Json, digest, dumps
from depone.core.errors import ConfigError, ToolError, require
from depone.evidence.render import render
from depone.runtime.definitions.tool import Tool, ToolResult, Toolset, tool
from depone.tools.sources import Files, files
from depone.tools.tables.catalog import PARQUET, Table, catalog
from depone.tools.tables.lineage import UncitableError, labels_for

__all__ = ["sql"]

MAX_QUERY_CHARS = 20_000
CONVERT_SECONDS = 600.0
_PROCESSES = 2
_TABLES_NAMED = 40
_QUERY_CHARS_NAMED = 300

DESCRIPTION = """\
Run one read-only SQL query, in DuckDB's dialect, and get up to {max_rows} rows.

Tables: {tables}. Use DESCRIBE name to see a table's columns, and SHOW TABLES to list them all.
To cite a row, copy the source's name exactly as shown and quote the row with its labels. A result can be cited only \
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
    """Read-only SQL over the CSV, Excel, JSON, Parquet and SQLite files among these files and folders.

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
        named = ", ".join(list(tables)[:_TABLES_NAMED]) + ", and more" * (len(tables) > _TABLES_NAMED)
        description = DESCRIPTION.format(max_rows=self.max_rows, tables=named)
        with tempfile.TemporaryDirectory(prefix="depone-sql-") as folder:
            database = _Database(self, tables, Path(folder).resolve(), notify)
            # Each process has its own time limit, so waiting for a turn does not count against a query.
            yield [tool(database.answer, name=self.name, description=description, effect="read", timeout=None)]

    def _tables(self, warn: Callable[[str], None]) -> dict[str, Table]:
        problems: list[str] = []
        tables = catalog(self.files.paths(), problems.append)
        if not tables and self.required:
            found = problems[0] if problems else "It reads CSV, TSV, Excel, JSON, JSON Lines, Parquet and SQLite files."
            raise ConfigError(f"{self} finds no table. {found}")
        for problem in problems:
            warn(problem)
        if tables and importlib.util.find_spec("duckdb") is None:
            if self.required:
                require("duckdb", "sql")
            warn("Tables cannot be queried with SQL, because Depone's [sql] extra is not installed.")
            return {}
        return tables


@dataclass(frozen=True, slots=True)
class _Ready:
    parquet: Path
    notes: list[str] = field(default_factory=list)


class _Database:
    """One run's view of the tables. Each is read when a query first names it."""

    def __init__(self, limits: Sql, tables: dict[str, Table], folder: Path, notify: Callable[[str], None]) -> None:
        self._limits = limits
        self._tables = tables
        self._folder = folder
        self._notify = notify
        self._ready: dict[str, _Ready | str] = {}
        """Each table's Parquet file, or why it has none."""
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._slots = asyncio.Semaphore(_PROCESSES)

    async def answer(self, query: str) -> ToolResult:
        if len(query) > MAX_QUERY_CHARS:
            raise ToolError(f"The query is longer than {MAX_QUERY_CHARS:,} characters.")
        if re.fullmatch(r"\s*show\s+(all\s+)?tables[\s;]*", query, re.IGNORECASE):
            return ToolResult("\n".join(f"{name}, from {table.source}" for name, table in self._tables.items()))
        # Any word may be a table's name. The parser, which runs in the other process, says which ones are.
        named = [word for word in dict.fromkeys(re.findall(r"\w+", query.lower())) if word in self._tables]
        ready = {name: await self._prepare(name) for name in named}
        limits = {key: getattr(self._limits, key) for key in ("max_rows", "seconds", "memory_mb")}
        paths = {name: str(table.parquet) for name, table in ready.items() if isinstance(table, _Ready)}
        result = await self._work("querying.py", {"query": query, "tables": paths, **limits}, self._limits.seconds)
        notes = [
            f"{name}: {note}" for name, table in ready.items() if isinstance(table, _Ready) for note in table.notes
        ]
        if "error" in result:
            unread = [problem for problem in ready.values() if isinstance(problem, str)]
            if unread and result["error"].startswith("Catalog Error"):
                raise ToolError("\n".join(unread))
            raise ToolError("\n".join([result["error"], *_schemas(result.get("columns", {})), *notes]))
        return self._shown(query, result, notes)

    def _shown(self, query: str, result: Json, notes: list[str]) -> ToolResult:
        rows = result["rows"][: self._limits.max_rows]
        if len(rows) < len(result["rows"]):
            notes.append(f"There are more than these {len(rows)} rows. Filter or aggregate to see the rest.")
        if not rows:
            return ToolResult("\n".join(["The query gave no rows.", *notes]))
        try:
            labels, read = labels_for(result["tree"], result["names"], result["columns"])
        except UncitableError as reason:
            lines = [" | ".join(row) for row in [result["names"], *rows]]
            return ToolResult("\n".join([*lines, *notes, f"This result cannot be cited, because {reason}."]))
        if len(labels) == 1:  # or a row could be too short to quote
            labels = [f"{labels[0]} in {read[0]}"]
        text = "\n".join(" | ".join(map("{}: {}".format, labels, row)) for row in rows)
        evidence = [Evidence(_source([self._tables[name].source for name in read], query), text, row=1)]
        return ToolResult("\n".join([render(evidence), *notes]), evidence)

    async def _prepare(self, name: str) -> _Ready | str:
        table = self._tables[name]
        if table.path.resolve() != table.path:
            return f'"{table.source}" has been replaced by a link.'
        if table.format in PARQUET:
            return _Ready(table.path)
        async with self._locks[name]:
            if name not in self._ready:
                target = self._folder / f"{digest(name)}.parquet"
                job = {"path": str(table.path), "format": table.format, "inner": table.inner, "target": str(target)}
                done = await self._work("converting.py", {**job, "memory_mb": self._limits.memory_mb}, CONVERT_SECONDS)
                if "error" in done:
                    self._ready[name] = problem = f'"{table.source}" cannot be read: {done["error"].rstrip(".")}.'
                    self._notify(problem)
                else:
                    self._ready[name] = _Ready(target, done["notes"])
        return self._ready[name]

    async def _work(self, script: str, job: Json, seconds: float) -> Json:
        pipe = asyncio.subprocess.PIPE
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, "-P", str(Path(__file__).with_name(script))]
        async with self._slots:
            process = await asyncio.create_subprocess_exec(
                *command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment
            )
            try:
                output, log = await asyncio.wait_for(process.communicate(dumps(job).encode()), seconds)
            except TimeoutError:
                return {"error": f"It was stopped after {seconds:g} s."}
            finally:
                if process.returncode is None:
                    process.kill()
                    await process.wait()
        if process.returncode:
            last = log.decode(errors="replace").strip().rpartition("\n")[2]
            return {"error": f"DuckDB stopped, perhaps at its limit of {self._limits.memory_mb:,} MB. {last}".strip()}
        result: Json = json.loads(output)
        return result


def _schemas(tables: dict[str, dict[str, str]]) -> list[str]:
    return [f"{name} has: {', '.join(map(' '.join, columns.items()))}" for name, columns in tables.items()]


def _source(sources: list[str], query: str) -> str:
    """The files and the query. A model has to copy this, so a long query is cut, and the trace has all of it."""
    text = " ".join(query.split()).rstrip("; ")
    if len(text) > _QUERY_CHARS_NAMED or "--" in text:  # on one line, a comment would seem to hide what follows
        text = f"{text.partition('--')[0][:_QUERY_CHARS_NAMED].rstrip()} ... {digest(query, 6)}".strip()
    return f"{', '.join(dict.fromkeys(sources))} ({text})"
