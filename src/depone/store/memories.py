"""Memories: JSON values by namespace and key, with an index of their words.

The index is an ordinary table, so that SQLite and PostgreSQL rank alike and a deletion leaves no word behind.
"""

import contextlib
import heapq
import json
import math
import sqlite3
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from depone.core.encoding import Json, as_text, dumps
from depone.documents.index.query import parse_query
from depone.documents.index.words import TOKENIZER, searchable
from depone.store.database import LOCK, Script, insert

_TABLES = ("memories", "memory_words")
_LONGEST_WORD = 64
_K1, _B = 1.2, 0.75
"""The usual constants of BM25."""


def get(namespace: str, key: str) -> Script[Json]:
    rows = yield "SELECT value FROM memories WHERE namespace = ? AND key = ?", [namespace, key]
    return {key: json.loads(rows[0][0])} if rows else {}


def everything(namespace: str) -> Script[Json]:
    rows = yield "SELECT key, value FROM memories WHERE namespace = ? ORDER BY updated, key", [namespace]
    return {key: json.loads(value) for key, value in rows}


def put(namespace: str, key: str, value: Any, tags: Mapping[str, str]) -> Script[None]:
    """Store a value. It keeps the tags of the one it replaces, so that erasing by those still finds it."""
    words = _words(searchable(f"{key}\n{as_text(value)}"))
    yield _lock(namespace)
    earlier = yield "SELECT tags FROM memories WHERE namespace = ? AND key = ?", [namespace, key]
    tags = {**(json.loads(earlier[0][0]) if earlier else {}), **tags}
    yield from remove(namespace, key)
    yield from insert("memories", [(namespace, key, dumps(value), dumps(tags), sum(words.values()), time.time())])
    yield from insert("memory_words", [(namespace, key, word, count) for word, count in words.items()])


def remove(namespace: str, key: str | None) -> Script[None]:
    """Remove one memory or, without a key, all of the namespace's."""
    yield _lock(namespace)
    clause, keys = ("", []) if key is None else ("AND key = ?", [key])
    for table in _TABLES:
        yield f"DELETE FROM {table} WHERE namespace = ? {clause}", [namespace, *keys]


def remove_tagged(tags: Mapping[str, str], before: float) -> Script[None]:
    """Remove the memories, in any namespace, that have all of these tags and were last written before this time."""
    sql = "SELECT namespace, key, tags FROM memories WHERE tags <> '{}' AND updated < ? ORDER BY namespace"
    for namespace, key, own in (yield sql, [before]):
        if tags.items() <= json.loads(own).items():
            yield from remove(namespace, key)


def search(namespace: str, text: str, limit: int) -> Script[Json]:
    """Return the memories that share words with the text, best first by BM25."""
    if not (words := list(_words(" ".join(parse_query(text).words)))):
        return {}
    hits = yield (
        "SELECT word, key, count, words FROM memory_words JOIN memories USING (namespace, key) "
        f"WHERE namespace = ? AND word IN ({','.join('?' * len(words))})",
        [namespace, *words],
    )
    ((size, total),) = yield "SELECT COUNT(*), SUM(words) FROM memories WHERE namespace = ?", [namespace]
    scores = _scores(hits, size, float(total) / size) if hits and total else {}
    found: Json = {}
    for key in heapq.nsmallest(limit, scores, key=lambda key: (-scores[key], key)):
        found |= yield from get(namespace, key)
    return found


def _scores(hits: Sequence[Sequence[Any]], size: int, mean_length: float) -> dict[str, float]:
    by_word = defaultdict(list)
    for word, *hit in hits:
        by_word[word].append(hit)
    scores: defaultdict[str, float] = defaultdict(float)
    for _, holders in sorted(by_word.items()):
        rarity = math.log(1 + (max(0, size - len(holders)) + 0.5) / (len(holders) + 0.5))
        for key, count, length in holders:
            scores[key] += rarity * count / (count + _K1 * (1 - _B + _B * length / mean_length))
    return scores


def _words(text: str) -> dict[str, int]:
    """Count the text's words, stemmed and without accents, as the search of files does."""
    with contextlib.closing(sqlite3.connect(":memory:")) as scratch:
        scratch.execute(f'CREATE VIRTUAL TABLE texts USING fts5(text, tokenize="{TOKENIZER}")')
        scratch.execute("CREATE VIRTUAL TABLE words USING fts5vocab(texts, row)")
        scratch.execute("INSERT INTO texts VALUES (?)", [text.replace("\0", " ")])
        return dict(
            scratch.execute("SELECT term, cnt FROM words WHERE length(CAST(term AS BLOB)) < ?", [_LONGEST_WORD])
        )


def _lock(namespace: str) -> tuple[str, list[str]]:
    return LOCK, [f"memory {namespace}"]
