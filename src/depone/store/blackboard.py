"""Versioned entries with compare-and-swap, and their history."""

import json
import time
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from depone.core.encoding import dumps
from depone.store.database import LOCK, Database, Row, Script, query

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Entry(Generic[T_co]):
    """One version of a key. Version 0 means that nothing has been written."""

    key: str
    value: T_co
    version: int = 0
    author: str = ""
    at: float = 0.0


class Blackboard(Protocol):
    async def read(self, key: str) -> Entry[Any]: ...

    async def write(self, key: str, value: Any, *, expect: int | None, author: str, token: str) -> Entry[Any] | None:
        """Add a version, or return None if the current one is not `expect`.

        A write that repeats a `token` returns the first one's entry and changes nothing. That is what makes
        a crash between a write and its journal record harmless, on any backend.
        """

    async def entries(self) -> list[Entry[Any]]:
        """The current version of every key."""

    async def history(self, key: str | None = None) -> list[Entry[Any]]:
        """Every version of one key, or of all, oldest first within a key."""


_SELECT = "SELECT key, value, version, author, at FROM board WHERE space = ?"


class SqlBlackboard:
    def __init__(self, database: Database, space: str) -> None:
        self._database = database
        self._space = space

    async def read(self, key: str) -> Entry[Any]:
        found = await self._select("AND key = ? ORDER BY version DESC LIMIT 1", key)
        return found[0] if found else Entry(key, None)

    async def write(self, key: str, value: Any, *, expect: int | None, author: str, token: str) -> Entry[Any] | None:
        def script() -> Script[Entry[Any] | None]:
            yield LOCK, [f"board {self._space} {key}"]
            if repeated := (yield f"{_SELECT} AND token = ?", [self._space, token]):
                return _entry(repeated[0])
            ((current,),) = yield (
                "SELECT COALESCE(MAX(version), 0) FROM board WHERE space = ? AND key = ?",
                [self._space, key],
            )
            if expect is not None and expect != current:
                return None
            entry = Entry(key, value, current + 1, author, time.time())
            yield (
                "INSERT INTO board VALUES (?,?,?,?,?,?,?)",
                [self._space, key, entry.version, dumps(value), author, entry.at, token],
            )
            return entry

        return await self._database.write(script())

    async def entries(self) -> list[Entry[Any]]:
        latest = "SELECT key, MAX(version) FROM board WHERE space = ? GROUP BY key"
        return await self._select(f"AND (key, version) IN ({latest}) ORDER BY key", self._space)

    async def history(self, key: str | None = None) -> list[Entry[Any]]:
        if key is None:
            return await self._select("ORDER BY key, version")
        return await self._select("AND key = ? ORDER BY version", key)

    async def _select(self, clause: str, *parameters: Any) -> list[Entry[Any]]:
        return list(map(_entry, await self._database.read(query(f"{_SELECT} {clause}", self._space, *parameters))))


def _entry(row: Row) -> Entry[Any]:
    key, value, *rest = row
    return Entry(key, json.loads(value), *rest)
