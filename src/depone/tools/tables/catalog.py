"""Which tables a set of files holds, and what each is called in SQL."""

import contextlib
import re
import sqlite3
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from depone.documents.limits import format_of
from depone.documents.readers.office.workbook import WORKBOOKS

SHEETS = (".csv", ".tsv", *WORKBOOKS)
JSON = (".json", ".jsonl", ".ndjson")
PARQUET = (".parquet",)
SQLITE = (".sqlite", ".sqlite3", ".db")
FORMATS = (*SHEETS, *JSON, *PARQUET, *SQLITE)
PAGED = (".pdf", ".pptx", ".pptm", ".ppsx")
_MARKDOWN = (".md", ".markdown", ".mdx")
DOCUMENTS = (*PAGED, *_MARKDOWN, ".docx", ".docm", ".doc", ".odt", ".rtf", ".html", ".htm", ".xhtml", ".epub", ".eml")
_RULE = re.compile(rb"\| ?:?-{2}|-:? ?\|")
_PEEK_BYTES = 1_000_000


@dataclass(frozen=True, slots=True)
class Table:
    """A table, or a workbook or a document that holds some."""

    source: str
    """The file, as citations name it."""
    path: Path
    format: str
    inner: str = ""
    """Its own name in a SQLite file."""


def catalog(paths: Mapping[str, Path], warn: Callable[[str], None]) -> dict[str, Table]:
    """A table is named after its file, or as in its database. Where two would clash, their paths are added."""
    tables: list[Table] = []
    for source, path in paths.items():
        if (format := format_of(Path(source))) in SQLITE:
            try:
                tables += [Table(source, path, format, inner) for inner in _tables_in(path)]
            except sqlite3.Error as error:
                warn(f'"{source}" is left out of SQL: {error}.')
        elif format in FORMATS:
            tables.append(Table(source, path, format))
    short = [identifier(table.inner or _stem(table.source)) for table in tables]
    uses = Counter(short)
    names = [
        name if uses[name] == 1 else identifier(f"{t.source} {t.inner}") for name, t in zip(short, tables, strict=True)
    ]
    # Documents are named last, so that adding one never renames a table.
    documents = [Table(source, path, format_of(Path(source))) for source, path in paths.items()]
    documents = [table for table in documents if _may_hold_tables(table)]
    short = [identifier(_stem(table.source)) for table in documents]
    uses.update(short)
    names += [name if uses[name] == 1 else identifier(t.source) for name, t in zip(short, documents, strict=True)]
    return dict(zip(distinct(names), [*tables, *documents], strict=True))


def _may_hold_tables(table: Table) -> bool:
    """Only Markdown is cheap enough to look into before a query asks for it."""
    if table.format in _MARKDOWN:
        with contextlib.suppress(OSError), table.path.open("rb") as file:
            return len(start := file.read(_PEEK_BYTES)) == _PEEK_BYTES or _RULE.search(start) is not None
    return table.format in DOCUMENTS


def distinct(names: Iterable[str]) -> list[str]:
    """With a number after each repeat. SQL takes no notice of case."""
    taken: dict[str, str] = {}
    for name in names:
        own, count = name, 1
        while own.lower() in taken:
            count += 1
            own = f"{name}_{count}"
        taken[own.lower()] = own
    return list(taken.values())


def open_sqlite(path: Path) -> contextlib.closing[sqlite3.Connection]:
    connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
    connection.text_factory = lambda data: data.decode(errors="replace")
    return contextlib.closing(connection)


def _tables_in(path: Path) -> list[str]:
    query = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY 1"
    with open_sqlite(path) as connection:
        return [name for (name,) in connection.execute(query)]


def _stem(source: str) -> str:
    return PurePosixPath(source.lower().removesuffix(".gz")).stem


def identifier(text: str) -> str:
    name = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", text).lower()).strip("_")
    return name if name[:1].isalpha() else f"t_{name}"
