"""Search by meaning. Passages are embedded in the background, and a search uses as many as are ready."""

import atexit
import contextlib
import importlib.util
import logging
import os
import sqlite3
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from depone.core.errors import ConfigError
from depone.documents.index.corpus import Corpus
from depone.documents.index.passages import PASSAGE_CHARS, split
from depone.documents.index.records import Passage, in_context

if TYPE_CHECKING:
    from depone.models.encoders.embeddings import Embedder

CANDIDATES = 50
_PATIENCE_SECONDS = 4.0
_WORTH_AWAITING_CHARS = 100 * PASSAGE_CHARS
"""A search waits only if so little is left that all will be ready. Part of an index ranks no better than none."""
_BATCH = 8
_END = 2**63 - 1
_SCALE = 400  # No part of a unit vector this long is much above 0.3, so each fits a byte.
_RELATED = 0.3
"""The least similarity at which a passage that shares no word with the query is worth showing."""
_WORD_WEIGHT = 0.6

_exiting = threading.Event()


def is_available() -> bool:
    switch = os.environ.get("DEPONE_EMBEDDINGS", "").strip().lower()
    return switch not in ("0", "false", "no", "off") and importlib.util.find_spec("onnxruntime") is not None


class Embeddings:
    """The vectors of a corpus. A page has one for each passage-sized piece, and is as similar as the nearest."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._changed = threading.Condition()
        self._listeners: list[Callable[[str], None] | None] = []
        self._working = False
        self._has_waited_in_vain = False
        self._changes_seen = self._cursor = self._loaded = 0
        self._embedder: Embedder | None = None
        self.failure = ""
        self._rows: dict[int, range] = {}
        self._keys: list[int] = []
        self._vectors = bytearray()

    @contextlib.contextmanager
    def embedding(self, notify: Callable[[str], None] | None = None) -> Iterator[None]:
        """Embedding goes on for as long as anyone is inside."""
        with self._changed:
            self._listeners.append(notify)
            if self.failure and notify:
                notify(self.failure)
            elif not (self.failure or self._working):
                self._working = True
                _Worker(target=self._work, name="depone-embed", daemon=True).start()
        try:
            yield
        finally:
            with self._changed:
                self._listeners.remove(notify)

    def finish(self, notify: Callable[[str], None] | None, timeout: float | None = None) -> bool:
        """Wait until every passage is embedded, and return False if the time ran out first."""
        with self.embedding(notify), self._changed:
            return self._changed.wait_for(lambda: not self._working, timeout)

    def rank(
        self, query: str, by_words: Sequence[tuple[Passage, float]], sources: Collection[str] | None
    ) -> list[tuple[Passage, float]]:
        """Rank passages by their keyword score, as a share of the best, plus their similarity to the query."""
        if not (self.failure or self._has_waited_in_vain) and self._is_nearly_done():
            self._has_waited_in_vain = not self.finish(None, _PATIENCE_SECONDS)
        if self._embedder is None or not self._rows or not query.strip():
            return list(by_words)
        similar = self._similarities(self._embedder, query, [passage.key for passage, _ in by_words])
        scores: dict[Passage, float] = {}
        for passage, score in by_words:
            share = score / by_words[0][1]
            # A passage that is not embedded yet is taken to be as close in meaning as it is in words.
            scores[passage] = share * _WORD_WEIGHT + similar.get(passage.key, share * _WORD_WEIGHT)
        for passage in self._corpus.database.with_keys(sorted(similar.keys() - {passage.key for passage in scores})):
            if (sources is None or passage.source in sources) and self._corpus.indexed(passage.source):
                scores[passage] = similar[passage.key]
        return sorted(scores.items(), key=lambda item: -item[1])

    def _is_nearly_done(self) -> bool:
        start = self._cursor if self._changes_seen == self._corpus.changes else 0
        left = self._corpus.database.without_vectors(start, limit=400)
        return len(left) < 400 and sum(len(passage.block.text) for passage in left) <= _WORTH_AWAITING_CHARS

    def _similarities(self, embedder: "Embedder", query: str, keys: Sequence[int]) -> dict[int, float]:
        """Return the similarity of those keys that are embedded, and of the nearest passages of all."""
        import numpy as np

        wanted = embedder.embed([query[:2_000]])[0] / _SCALE
        with self._changed:
            # einsum converts the bytes piece by piece, so no copy in floats is ever held.
            found = np.einsum("ij,j->i", np.frombuffer(self._vectors, np.int8).reshape(len(self._keys), -1), wanted)
            count = min(2 * CANDIDATES, len(found))
            nearest = [self._keys[row] for row in np.argpartition(found, -count)[-count:] if found[row] >= _RELATED]
            return {key: float(found[self._rows[key]].max()) for key in (*nearest, *keys) if key in self._rows}

    def _work(self) -> None:
        from depone.models.encoders.embeddings import Embedder

        try:
            embedder = Embedder.load(self._tell)
            self._load(embedder)
            self._embedder = embedder
            while batch := self._next(embedder):
                self._embed(embedder, batch)
            return
        except (sqlite3.Error, OSError):
            self._cursor = 0  # The next search repairs the index, and starts this again.
        except Exception as error:
            cause = error if isinstance(error, ConfigError) else repr(error)
            self._tell(f"Search is by keywords only: {cause}", for_good=True)
        with self._changed:
            self._working = False
            self._changed.notify_all()

    def _next(self, embedder: "Embedder") -> list[Passage]:
        """Return what to embed now. With nothing, the work ends in the same step, so that no request is missed."""
        with self._changed:
            if self._changes_seen != self._corpus.changes:  # New passages may have any ids.
                self._changes_seen, self._cursor = self._corpus.changes, 0
            is_wanted = self._listeners and not _exiting.is_set()
            batch = self._corpus.database.without_vectors(self._cursor, _BATCH, embedder.name) if is_wanted else []
            self._cursor = batch[-1].id if batch else _END if is_wanted else self._cursor
            self._working = bool(batch)
            self._changed.notify_all()
            return batch

    def _embed(self, embedder: "Embedder", batch: Sequence[Passage]) -> None:
        made = []
        for passage in batch:
            if not _exiting.is_set():
                vectors = embedder.embed([in_context(passage.source, piece) for piece in split(passage.block)])
                made.append((passage.key, (vectors * _SCALE).round().clip(-127, 127).astype("int8").tobytes()))
        self._corpus.database.add_vectors(embedder.name, made)
        for key, data in made:
            self._keep(embedder, key, data)
        self._load(embedder)

    def _load(self, embedder: "Embedder") -> None:
        """Take in what earlier runs and other processes have embedded."""
        while stored := self._corpus.database.vectors(embedder.name, self._loaded):
            for _, key, data in stored:
                self._keep(embedder, key, data)
            self._loaded = stored[-1][0]

    def _keep(self, embedder: "Embedder", key: int, data: bytes) -> None:
        count, is_damaged = divmod(len(data), embedder.dimensions)
        with self._changed:
            if count and not is_damaged and key not in self._rows:
                self._rows[key] = range(len(self._keys), len(self._keys) + count)
                self._keys += [key] * count
                self._vectors += data

    def _tell(self, notice: str, *, for_good: bool = False) -> None:
        with self._changed:
            if for_good:
                self.failure = notice
            for listener in list(filter(None, self._listeners)) or [logging.getLogger("depone").warning]:
                listener(notice)


class _Worker(threading.Thread):
    """A daemon, so that leaving never waits for a download."""


@atexit.register
def _stop_workers() -> None:
    # A daemon that is inside the model's native code when Python ends takes the process down with it.
    _exiting.set()
    for thread in threading.enumerate():
        if isinstance(thread, _Worker) and "onnxruntime" in sys.modules:
            thread.join(10)
