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
from depone.tools.readers.block import Block
from depone.tools.readers.formats import read_blocks
from depone.tools.readers.limits import MB, UnreadableError
from depone.tools.sources import meaning
from depone.tools.sources.index import Entry, Index, Passage, index_folder
from depone.tools.sources.passages import split, with_headers
from depone.tools.sources.tree import File, Tree

T = TypeVar("T")

EMPTY = "it is empty"
MAX_INDEXED_CHARS = 20 * MB
_BATCH_PASSAGES = 4_000
_WATCHED_FILES = 1_000
"""Up to this many, every call looks for changes. Above, each run does, and so does a call that meets one."""


class Library:
    """Safe to share between threads."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.index = Index(index_folder(), tree)
        self.meaning = meaning.Meaning(self.index) if meaning.is_available() else None
        self._lock = threading.RLock()
        self._state: tuple[dict[str, File], dict[str, Entry]] | None = None

    def refresh(self, stop: threading.Event | None = None) -> None:
        """Index what is new or changed, and forget what is gone."""
        with self._lock:
            self._mending(lambda: self._update(stop))

    def readable(self) -> list[File]:
        files, entries = self._current()
        return [file for source, file in files.items() if entries[source].readable]

    def problems(self) -> dict[str, str]:
        """What could not be read of each source, as of the last look."""
        files, entries = self._state or self._current()
        return {source: entries[source].problem for source in files if entries[source].problem}

    def find(self, name: str) -> File:
        """The source of that name, or a ToolError that tells the model what to ask for instead."""
        file = self._named(name) if self._state else None
        if file is None or not file.is_unchanged():
            self.refresh()
            file = self._named(name)
        files, entries = self._state or self._current()
        if file is None:
            close = suggest(name[:200], list(files)[:_WATCHED_FILES])
            raise ToolError(f'"{name}" is not one of your sources.{close or " list_files shows them."}')
        if not entries[file.source].readable:
            raise ToolError(f'"{file.source}" cannot be read: {entries[file.source].problem}.')
        return file

    def search(self, query: str, limit: int) -> list[Evidence]:
        def rank() -> list[Passage]:
            if self.meaning is None:
                return [passage for passage, _ in self.index.matching(query, limit)]
            return self.meaning.rank(query, self.index.matching(query, limit + meaning.CANDIDATES), limit)

        return with_headers((passage.source, passage.block) for passage in self._ranked(rank)) if limit > 0 else []

    def _ranked(self, rank: Callable[[], list[Passage]]) -> list[Passage]:
        """What `rank` finds, never from an old version of a file."""
        files, _ = self._current()
        found = self._mending(rank, refill=True)
        if not all(passage.source in files and files[passage.source].is_unchanged() for passage in found):
            self.refresh()
            found = self._mending(rank, refill=True)
        return found

    def _named(self, name: str) -> File | None:
        files = self._state[0] if self._state else {}
        if file := files.get(name) or files.get(name.strip().replace("\\", "/").removeprefix("./")):
            return file
        with contextlib.suppress(ValueError, OSError):  # a full path, or a link to a source
            real = {os.path.realpath(root / name) for root in self.tree.roots}
            return next((file for file in files.values() if file.path in real), None)
        return None

    def _current(self) -> tuple[dict[str, File], dict[str, Entry]]:
        if self._state is None or len(self._state[0]) <= _WATCHED_FILES:
            self.refresh()
        return self._state or ({}, {})

    def _mending(self, work: Callable[[], T], *, refill: bool = False) -> T:
        """The index is only a cache. If it fails it is built again, and if that fails, built somewhere else."""
        with contextlib.suppress(sqlite3.DatabaseError, OSError):
            return work()
        with self._lock:
            for mend in (lambda: None, self.index.discard, self._move):
                try:
                    mend()
                    if refill:
                        self._update(None)
                    return work()
                except (sqlite3.DatabaseError, OSError) as error:
                    failure = error
        raise ConfigError(
            f"The search index cannot be written ({failure}). Set DEPONE_INDEX_DIR to a folder with free space."
        )

    def _move(self) -> None:
        folder = tempfile.mkdtemp(prefix="depone-index-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.index.path = Path(folder, self.index.path.name)

    def _update(self, stop: threading.Event | None) -> None:
        self.index.create()
        found = self.tree.walk(avoid=self.index.path.parent)
        files = {file.source: file for file in sorted(found, key=lambda file: file.source)}
        entries = self.index.entries()
        if self.meaning and not entries:
            self.meaning.restart()
        changes: list[tuple[str, Entry | None, list[Block]]] = [(gone, None, []) for gone in entries.keys() - files]
        size = 0
        for source, file in files.items():
            if stop and stop.is_set():
                return
            known = entries.get(source)
            # A file that could not be read gets one more try in each process: an extra may have been installed.
            if known and known.stamp == file.stamp and (known.readable or self._state):
                continue
            entries[source], passages = _read(file)
            if entries[source] != known:
                changes.append((source, entries[source], passages))
            if (size := size + len(passages)) >= _BATCH_PASSAGES:
                self.index.replace(changes)
                changes, size = [], 0
        if changes:
            self.index.replace(changes)
        self._state = files, entries


def _read(file: File) -> tuple[Entry, list[Block]]:
    if file.problem:
        return Entry(file.stamp, False, file.problem), []
    problems: list[str] = []
    passages: list[Block] = []
    size = 0
    try:
        for block in read_blocks(Path(file.path), problems.append):
            if (size := size + len(block.text) + 1) > MAX_INDEXED_CHARS:
                too_long = f"it is left out of search, being over {MAX_INDEXED_CHARS // MB} MB; grep reads all of it"
                return Entry(file.stamp, True, too_long), []
            passages += split(block)
    except UnreadableError as error:
        problems.append(f"only its start was read: {error.cause}" if passages else error.cause)
    return Entry(file.stamp, bool(passages), "; ".join(problems) or ("" if passages else EMPTY)), passages
