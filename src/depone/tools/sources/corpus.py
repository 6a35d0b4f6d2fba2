"""The files of a tree as they are now, and an index that is kept up with them."""

import contextlib
import os
import shutil
import sqlite3
import tempfile
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from depone.core.claims import Evidence
from depone.core.errors import ConfigError, ToolError, suggest
from depone.documents.blocks import Block
from depone.documents.limits import MB, UnreadableError
from depone.documents.readers.formats import read_blocks
from depone.documents.readers.text import BINARY
from depone.tools.sources import meaning
from depone.tools.sources.index import Entry, Index, Passage, index_folder
from depone.tools.sources.passages import split, with_headers
from depone.tools.sources.tree import File, Tree

T = TypeVar("T")

EMPTY = "it is empty"
MAX_INDEXED_CHARS = 20 * MB
TOO_LONG = f"it holds more than {MAX_INDEXED_CHARS // MB} MB of text, so use grep on it"
# SQLite's own message about a damaged file may itself not be text.
_INDEX_ERRORS = (sqlite3.DatabaseError, OSError, UnicodeDecodeError)
_BATCH_PASSAGES = 4_000
_WATCHED_FILES = 1_000
"""Up to this many, every call looks for changes. Above, each run does, and so does a call that meets one."""


class Corpus:
    """Safe to share between threads."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._index = Index(index_folder(), tree)
        self.meaning = meaning.Meaning(self._index) if meaning.is_available() else None
        self._lock = threading.RLock()
        self._files: dict[str, File] = {}
        self._entries: dict[str, Entry] = {}

    def refresh(self, stop: threading.Event | None = None) -> None:
        """Index what is new or changed, and forget what is gone."""
        with self._lock:
            self._mending(lambda: self._update(stop))

    def readable(self) -> list[File]:
        if len(self._files) <= _WATCHED_FILES:
            self._look()
        return [file for file in self._files.values() if self._entry(file).readable]

    def problems(self) -> dict[str, str]:
        """What could not be read of each source, as of the last look."""
        known = self._entries
        return {source: known[source].problem for source in self._files if source in known and known[source].problem}

    def find(self, name: str) -> File:
        """The source of that name, or a ToolError that tells the model what to ask for instead."""
        file = self._named(name)
        if file is None or not (file.is_unchanged() and file.is_in_place()):
            self._look()
            file = self._named(name)
        if file is None:
            close = suggest(name[:200], list(self._files)[:_WATCHED_FILES])
            raise ToolError(f'"{name}" is not one of your sources.{close or " list_files shows them."}')
        if not (entry := self._entry(file)).readable:
            raise ToolError(f'"{file.source}" cannot be read: {entry.problem}.')
        return file

    def search(self, query: str, limit: int) -> list[Evidence]:
        """The best passages, never from an old version of a file."""
        found = self._rank(query, limit) if len(self._files) > _WATCHED_FILES else None
        if found is None or not all(self._is_current(passage.source) for passage in found):
            self.refresh()
            found = self._rank(query, limit)
        return with_headers((passage.source, passage.block) for passage in found)

    def _rank(self, query: str, limit: int) -> list[Passage]:
        def rank() -> list[Passage]:
            if self.meaning is None:
                return [passage for passage, _ in self._index.matching(query, limit)]
            return self.meaning.rank(query, self._index.matching(query, limit, meaning.CANDIDATES), limit)

        return self._mending(rank, refill=True) if limit > 0 else []

    def _is_current(self, source: str) -> bool:
        file, entry = self._files.get(source), self._entries.get(source)
        return bool(file and entry and entry.stamp == file.stamp and file.is_unchanged())

    def _entry(self, file: File) -> Entry:
        """A file that changed since it was indexed is taken to be readable, and reading it will tell."""
        known = self._entries.get(file.source)
        return known if known and known.stamp == file.stamp else Entry(file.stamp, not file.problem, file.problem)

    def _named(self, name: str) -> File | None:
        files = self._files
        if file := files.get(name) or files.get(name.strip().replace("\\", "/").removeprefix("./")):
            return file
        with contextlib.suppress(ValueError, OSError):  # a full path, or a link to a source
            real = {os.path.realpath(root / name) for root in self._tree.roots}
            return next((file for file in files.values() if file.path in real and not file.problem), None)
        return None

    def _look(self) -> dict[str, File]:
        found = sorted(self._tree.walk(avoid=self._index.path.parent), key=lambda file: file.source)
        self._files = files = {file.source: file for file in found}
        return files

    def _mending(self, work: Callable[[], T], *, refill: bool = False) -> T:
        """The index is only a cache. If it fails it is built again, and if that fails, built somewhere else."""
        with contextlib.suppress(*_INDEX_ERRORS):
            return work()
        with self._lock:
            for mend in (None, self._index.discard, self._move):  # another process may have mended it already
                try:
                    if mend:
                        mend()
                    if refill:
                        self._update(None)
                    return work()
                except _INDEX_ERRORS as error:
                    failure = error
        raise ConfigError(
            f"The search index cannot be written ({failure}). Set DEPONE_INDEX_DIR to a folder with free space."
        )

    def _move(self) -> None:
        folder = tempfile.mkdtemp(prefix="depone-index-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._index.path = Path(folder, self._index.path.name)

    def _update(self, stop: threading.Event | None) -> None:
        self._index.create()
        entries, files = self._index.entries(), self._look()
        if self.meaning and not entries:
            self.meaning.restart()
        changes: list[tuple[str, Entry | None, list[Block]]] = [(gone, None, []) for gone in entries.keys() - files]
        size = 0
        for source, file in files.items():
            if stop and stop.is_set():
                return
            known = entries.get(source)
            # What failed gets one more try in each process, since an extra may have been installed.
            if known and known.stamp == file.stamp and (known.readable or known.problem == BINARY or self._entries):
                continue
            entries[source], passages = _read(file)
            if entries[source] != known:
                changes.append((source, entries[source], passages))
            if (size := size + len(passages)) >= _BATCH_PASSAGES:
                self._index.replace(changes)
                changes, size = [], 0
        if changes:
            self._index.replace(changes)
        self._entries = entries


def _read(file: File) -> tuple[Entry, list[Block]]:
    if file.problem:
        return Entry(file.stamp, False, file.problem), []
    problems: list[str] = []
    passages: list[Block] = []
    size = 0
    try:
        for block in read_blocks(Path(file.path), problems.append):
            if (size := size + len(block.text) + 1) > MAX_INDEXED_CHARS:
                return Entry(file.stamp, True, TOO_LONG), []
            passages += split(block)
    except UnreadableError as error:
        problems.append(f"only its start was read: {error.cause}" if passages else error.cause)
    return Entry(file.stamp, bool(passages), "; ".join(problems) or ("" if passages else EMPTY)), passages
