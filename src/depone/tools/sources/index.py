"""The search index: one SQLite file for each choice of roots and filters, so no search can see past its own."""

import contextlib
import hashlib
import itertools
import json
import os
import re
import sqlite3
import time
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from depone.core.encoding import digest
from depone.core.folders import cache_folder
from depone.documents.blocks import Block
from depone.tools.sources.tree import Tree
from depone.tools.sources.words import TOKENIZER, query_terms, searchable

# Raise it when reading, cutting or `searchable` changes. A row leaves `words` only if given exactly as it went in.
_VERSION = 7_000 + int(unicodedata.unidata_version.split(".")[0])
_UNUSED_SECONDS = 30 * 24 * 3600
_MAX_SCORED = 8_000
_SCHEMA = (
    "CREATE TABLE files (source TEXT PRIMARY KEY, stamp TEXT, readable INT, problem TEXT)",
    "CREATE TABLE passages (id INTEGER PRIMARY KEY AUTOINCREMENT, source TEXT, key INT,"
    " line INT, page INT, sheet TEXT, row INT, heading TEXT, header TEXT, text TEXT)",
    "CREATE INDEX passages_by_source ON passages (source)",
    "CREATE INDEX passages_by_key ON passages (key)",
    f"CREATE VIRTUAL TABLE words USING fts5 (title, heading, body, content='', tokenize=\"{TOKENIZER}\")",
    "CREATE TABLE vectors (id INTEGER PRIMARY KEY AUTOINCREMENT, key INT UNIQUE, model TEXT, vector BLOB)",
    f"PRAGMA user_version = {_VERSION}",
)
_SCORE = """
    SELECT rowid, -bm25(words, 2, 2, 1) AS score FROM words
    WHERE words MATCH ? AND +rowid IN (SELECT rowid FROM words WHERE words MATCH ?)
    ORDER BY score DESC, rowid LIMIT ?"""
_PASSAGE = "SELECT id, key, source, text, line, page, sheet, row, heading, header FROM passages"


@dataclass(frozen=True, slots=True)
class Entry:
    """What is known of one version of a file."""

    stamp: str
    readable: bool
    problem: str = ""


@dataclass(frozen=True, slots=True)
class Passage:
    id: int
    key: int
    """A hash of `in_context`, so that an embedding outlives an edit elsewhere in the file."""
    source: str
    block: Block


def in_context(source: str, block: Block) -> str:
    return "\n".join(filter(None, [_title(source), block.heading, block.text]))


def index_folder() -> Path:
    chosen = os.environ.get("DEPONE_INDEX_DIR")
    return Path(chosen).expanduser().absolute() if chosen else cache_folder() / "index"


class Index:
    """Each call has a connection of its own, so threads and processes share an index through SQLite's locks."""

    def __init__(self, folder: Path, tree: Tree) -> None:
        name = digest([[os.fsencode(root).hex() for root in tree.roots], tree.include, tree.exclude], 24)
        self.path = folder / f"{name}.index"

    def create(self) -> None:
        """Make sure that it exists. Raises sqlite3.DatabaseError if what is there must be discarded."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.touch(mode=0o600)
        with self._connect() as db:
            version = db.execute("PRAGMA user_version").fetchone()[0]
        if version == 0:
            with self._connect(write=True) as db:
                if db.execute("PRAGMA user_version").fetchone()[0] == 0:
                    for statement in _SCHEMA:
                        db.execute(statement)
            self._drop_unused()
        elif version != _VERSION:
            raise sqlite3.DatabaseError("the index is of another version")

    def discard(self) -> None:
        for suffix in ("-journal", ""):
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)

    def _drop_unused(self) -> None:
        for other in self.path.parent.glob(f"{'[0-9a-f]' * 24}.index"):
            with contextlib.suppress(OSError):
                if time.time() - other.stat().st_mtime > _UNUSED_SECONDS:
                    other.unlink()

    @contextlib.contextmanager
    def _connect(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        connection = sqlite3.connect(f"{self.path.as_uri()}?mode=rw", uri=True, timeout=120, isolation_level=None)
        with contextlib.closing(connection) as db, db:
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield db

    def entries(self) -> dict[str, Entry]:
        with self._connect() as db:
            return {source: Entry(*rest) for source, *rest in db.execute("SELECT * FROM files")}

    def replace(self, changes: Iterable[tuple[str, Entry | None, Sequence[Block]]]) -> None:
        """Put each file's passages in place of those it had. A file with no entry is gone."""
        with self._connect(write=True) as db:
            dropped = []
            for source, entry, blocks in changes:
                # Only what differs is written, so a log that has grown costs little more than its new lines.
                new = dict.fromkeys(blocks)
                for old in map(_passage, db.execute(f"{_PASSAGE} WHERE source = ?", [source]).fetchall()):
                    if old.block in new:
                        del new[old.block]
                    else:
                        _delete(db, old)
                        dropped.append([old.key])
                for block in new:
                    _insert(db, source, block)
                db.execute("DELETE FROM files WHERE source = ?", [source])
                if entry:
                    db.execute("INSERT INTO files VALUES (?,?,?,?)", [source, *astuple(entry)])
            unused = "NOT EXISTS (SELECT 1 FROM passages WHERE passages.key = vectors.key)"
            db.executemany(f"DELETE FROM vectors WHERE key = ? AND {unused}", dropped)

    def matching(self, query: str, limit: int, spare: int = 0) -> list[tuple[Passage, float]]:
        """Passages with their BM25 scores, best first, and up to `spare` more where they cost nothing to find."""
        terms = query_terms(query)
        scores: dict[int, float] = {}
        with self._connect() as db:
            for scored, candidates in _worth_scoring(db, terms):
                scores.update(db.execute(_SCORE, [" OR ".join(scored), candidates, limit + spare]))
                if len(scores) >= limit:
                    break
            best = sorted(scores, key=scores.__getitem__, reverse=True)[: limit + spare]
            return [(_passage(db.execute(f"{_PASSAGE} WHERE id = ?", [id]).fetchone()), scores[id]) for id in best]

    def with_keys(self, keys: Iterable[int]) -> list[Passage]:
        with self._connect() as db:
            return [_passage(row) for key in keys for row in db.execute(f"{_PASSAGE} WHERE key = ? LIMIT 1", [key])]

    def size(self, most: int) -> int:
        """The number of passages, counted no further than `most`."""
        with self._connect() as db:
            return int(db.execute("SELECT count(*) FROM (SELECT key FROM passages LIMIT ?)", [most]).fetchone()[0])

    def without_vectors(self, model: str, after: int, limit: int) -> list[Passage]:
        with self._connect() as db:
            lacking = "NOT EXISTS (SELECT 1 FROM vectors WHERE vectors.key = passages.key AND model = ?)"
            rows = db.execute(f"{_PASSAGE} WHERE id > ? AND {lacking} ORDER BY id LIMIT ?", [after, model, limit])
            return list(map(_passage, rows))

    def add_vectors(self, model: str, vectors: Iterable[tuple[int, bytes]]) -> None:
        with self._connect(write=True) as db:
            db.executemany("REPLACE INTO vectors VALUES (NULL,?,?,?)", ((key, model, data) for key, data in vectors))

    def vectors(self, model: str, after: int) -> list[tuple[int, int, bytes]]:
        """The next few thousand, each with its id and key."""
        with self._connect() as db:
            query = "SELECT id, key, vector FROM vectors WHERE id > ? AND model = ? ORDER BY id LIMIT 4000"
            return db.execute(query, [after, model]).fetchall()


def _worth_scoring(db: sqlite3.Connection, terms: Sequence[str]) -> Iterator[tuple[Sequence[str], str]]:
    """The terms to score by, with ever wider queries for candidates.

    Scoring is what takes time, so a large index starts with the passages that hold the rarer words. BM25 gives no
    weight to a word that half of all passages hold, so those are not scored by it.
    """
    everywhere = max(_MAX_SCORED, (db.execute("SELECT max(id) FROM passages").fetchone()[0] or 0) // 2) + 1
    count = "SELECT count(*) FROM (SELECT 1 FROM words WHERE words MATCH ? LIMIT ?)"
    counts = {term: db.execute(count, [term, everywhere]).fetchone()[0] for term in terms}
    present = sorted(filter(counts.get, terms), key=counts.__getitem__)
    rare = sum(total <= _MAX_SCORED for total in itertools.accumulate(map(counts.__getitem__, present)))
    if rare:
        yield [term for term in terms if counts[term] < everywhere], " OR ".join(present[:rare])
    if common := present[rare:]:
        yield terms, " AND ".join(common)
        yield terms, " OR ".join(common)


def _title(source: str) -> str:
    return re.sub(r"\.\w{1,8}$", "", source).replace("_", " ").replace("/", " / ")


def _columns(source: str, block: Block) -> list[str]:
    header = block.header.text[:300] if block.header else ""
    return [searchable(_title(source)), searchable(f"{block.heading} {header}"), searchable(block.text)]


def _insert(db: sqlite3.Connection, source: str, block: Block) -> None:
    key = int.from_bytes(hashlib.blake2b(in_context(source, block).encode(), digest_size=8).digest(), signed=True)
    top = block.header
    header = top and json.dumps([top.text, top.line, top.page, top.sheet, top.row])
    row = [source, key, block.line, block.page, block.sheet, block.row, block.heading, header, block.text]
    id = db.execute("INSERT INTO passages VALUES (NULL,?,?,?,?,?,?,?,?,?)", row).lastrowid
    db.execute("INSERT INTO words (rowid, title, heading, body) VALUES (?,?,?,?)", [id, *_columns(source, block)])


def _delete(db: sqlite3.Connection, passage: Passage) -> None:
    row = [passage.id, *_columns(passage.source, passage.block)]
    db.execute("INSERT INTO words (words, rowid, title, heading, body) VALUES ('delete',?,?,?,?)", row)
    db.execute("DELETE FROM passages WHERE id = ?", [passage.id])


def _passage(row: Any) -> Passage:
    try:
        id, key, source, text, line, page, sheet, number, heading, header = row
        top = header and Block(*json.loads(header))
    except (TypeError, ValueError) as error:
        raise sqlite3.DatabaseError("a passage is damaged") from error
    return Passage(id, key, source, Block(text, line, page, sheet, number, heading, top))
