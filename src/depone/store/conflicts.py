"""A write that was cut off halfway, and whose data another process changed before it could be repeated."""

from collections.abc import Callable
from typing import TypeVar

from depone.core.errors import StoreError
from depone.store.database import Database, Script

T = TypeVar("T")


class ConflictError(StoreError):
    """Nothing was written, and a fresh script may well succeed."""


async def write_afresh(database: Database, script: Callable[[], Script[T]]) -> T:
    """For writes that processes contend for. Each conflict takes a lost connection, so they cannot go on for long."""
    while True:
        try:
            return await database.write(script())
        except ConflictError:
            continue
