"""Search by meaning. Passages are embedded in the background, and a search uses as many as are ready."""

import atexit
import contextlib
import importlib.util
import logging
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from depone.core.errors import ConfigError
from depone.tools.sources.index import Index, Passage, in_context

if TYPE_CHECKING:
    from depone.models.encoders.embeddings import Embedder

CANDIDATES = 50
PATIENCE_SECONDS = 4.0
"""How long the searches of a small index may wait for embeddings, all told. Those of a large one never wait."""
_SMALL_INDEX = 5_000
_WORTH_AWAITING = 100
_URGENT = 20
_BATCH = 8
_SCALE = 400  # no part of a unit vector this long is much above 0.3, so each fits a byte
_RELATED = 0.3
"""The least similarity at which a passage that shares no word with the query is worth showing."""
_WORD_WEIGHT = 0.6

_exiting = threading.Event()


def is_available() -> bool:
    switch = os.environ.get("DEPONE_EMBEDDINGS", "").strip().lower()
    return switch not in ("0", "false", "no", "off") and importlib.util.find_spec("onnxruntime") is not None


class Meaning:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._changed = threading.Condition()
        self._listeners: list[Callable[[str], None] | None] = []
        self._working = False
        self._cursor = 0
        self._urgent: dict[int, Passage] = {}
        self._patience = PATIENCE_SECONDS
        self._embedder: Embedder | None = None
        self._failure = ""
        self._rows: dict[int, int] = {}
        self._keys: list[int] = []
        self._vectors = bytearray()
        self._loaded = 0

    @contextlib.contextmanager
    def embedding(self, notify: Callable[[str], None] | None = None) -> Iterator[None]:
        """Embedding goes on for as long as anyone is inside."""
        with self._changed:
            self._listeners.append(notify)
            if self._failure and notify:
                notify(self._failure)
            elif not (self._failure or self._working):
                self._working = True
                _Worker(target=self._work, name="depone-embed", daemon=True).start()
        try:
            yield
        finally:
            with self._changed:
                self._listeners.remove(notify)

    def finish(self, notify: Callable[[str], None] | None) -> None:
        with self.embedding(notify), self._changed:
            self._changed.wait_for(lambda: not self._working)

    def restart(self) -> None:
        """The index was built anew, so its row ids start over."""
        self._cursor = self._loaded = 0

    def rank(self, query: str, by_words: Sequence[tuple[Passage, float]], limit: int) -> list[Passage]:
        """Passages by their BM25 score, as a share of the best, and their similarity to the query."""
        self._await([passage for passage, _ in by_words[:_URGENT]])
        if self._embedder is None or not self._rows or not query.strip():
            return [passage for passage, _ in by_words[:limit]]
        similar = self._similarities(self._embedder, query, [passage.key for passage, _ in by_words], limit)
        scores: dict[Passage, float] = {}
        for passage, score in by_words:
            share = score / by_words[0][1]
            # A passage that is not embedded yet is taken to be as close in meaning as it is in words.
            scores[passage] = share * _WORD_WEIGHT + similar.get(passage.key, share * _WORD_WEIGHT)
        others = similar.keys() - {passage.key for passage in scores}
        scores |= {passage: similar[passage.key] for passage in self._index.with_keys(sorted(others))}
        return sorted(scores, key=scores.__getitem__, reverse=True)[:limit]

    def _await(self, candidates: Sequence[Passage]) -> None:
        """Have these embedded next, and wait for them if patience allows. If little is left, wait for all of it."""
        size = self._index.size(_SMALL_INDEX + 1)
        with self._changed:
            self._urgent = {p.key: p for p in candidates if p.key not in self._rows} | self._urgent
            self._urgent = dict(list(self._urgent.items())[: 10 * _URGENT])

        def is_ready() -> bool:
            far_off = size - len(self._rows) > _WORTH_AWAITING and self._embedder is not None
            return not self._working or (far_off and all(passage.key in self._rows for passage in candidates))

        with self.embedding(), self._changed:
            if size <= _SMALL_INDEX and self._patience > 0 and not (size <= len(self._rows) and not self._urgent):
                started = time.monotonic()
                self._changed.wait_for(is_ready, self._patience)
                self._patience -= time.monotonic() - started

    def _similarities(self, embedder: "Embedder", query: str, keys: Sequence[int], limit: int) -> dict[int, float]:
        """Of those keys that are embedded, and of the nearest passages of all."""
        import numpy as np

        wanted = embedder.embed([query[:2_000].encode(errors="replace").decode()])[0] / _SCALE
        with self._changed:
            # einsum converts the bytes piece by piece, so no copy in floats is ever held.
            found = np.einsum("ij,j->i", np.frombuffer(self._vectors, np.int8).reshape(len(self._keys), -1), wanted)
            count = min(limit + CANDIDATES, len(found))
            nearest = (row for row in np.argpartition(found, -count)[-count:] if found[row] >= _RELATED)
            rows = [*nearest, *(self._rows[key] for key in keys if key in self._rows)]
            return {self._keys[row]: float(found[row]) for row in rows}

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
            pass  # the next search mends the index, and starts this again
        except Exception as error:
            cause = error if isinstance(error, ConfigError) else repr(error)
            self._tell(f"Search is by keywords only: {cause}", for_good=True)
        with self._changed:
            self._working = False
            self._changed.notify_all()

    def _next(self, embedder: "Embedder") -> list[Passage]:
        """What to embed now. With nothing, the work has ended, in the same step, so that no request is missed."""
        with self._changed:
            self._urgent = {key: passage for key, passage in self._urgent.items() if key not in self._rows}
            batch = list(self._urgent.values())[:_BATCH]
            if not batch and self._listeners:
                batch = self._index.without_vectors(embedder.name, self._cursor, _BATCH)
                self._cursor = batch[-1].id if batch else self._cursor
            self._working = bool(batch) and not _exiting.is_set()
            self._changed.notify_all()
            return batch if self._working else []

    def _embed(self, embedder: "Embedder", batch: Sequence[Passage]) -> None:
        vectors = embedder.embed([in_context(passage.source, passage.block) for passage in batch])
        packed = (vectors * _SCALE).round().clip(-127, 127).astype("int8")
        made = [(passage.key, vector.tobytes()) for passage, vector in zip(batch, packed, strict=True)]
        self._index.add_vectors(embedder.name, made)
        with self._changed:
            for key, vector in made:
                self._keep(key, vector)
        self._load(embedder)

    def _load(self, embedder: "Embedder") -> None:
        """Take in what earlier runs and other processes have embedded."""
        while stored := self._index.vectors(embedder.name, self._loaded):
            with self._changed:
                for _, key, vector in stored:
                    if len(vector) == embedder.dimensions:
                        self._keep(key, vector)
            self._loaded = stored[-1][0]

    def _keep(self, key: int, vector: bytes) -> None:
        if key not in self._rows:
            self._vectors += vector
            self._rows[key] = len(self._keys)
            self._keys.append(key)

    def _tell(self, notice: str, *, for_good: bool = False) -> None:
        with self._changed:
            if for_good:
                self._failure = notice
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
