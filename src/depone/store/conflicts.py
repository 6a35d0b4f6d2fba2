"""A write that was cut off halfway, and whose data another process changed before it could be repeated."""

from collections.abc import Callable
from typing import TypeVar

from depone.core.errors import StoreError
from depone.store.database import Database, Script

T = TypeVar("T")


class ConflictError(StoreError):
    """Nothing was written, and a fresh script may well succeed."""


async def write_afresh(database: Database, script: Callable[[], Script[T]]) -> T:
    """Retry a contended write with a new script. A conflict needs a lost connection, so retries are few."""
    while True:
        try:
            return await database.write(script())
        except ConflictError:
            continue
