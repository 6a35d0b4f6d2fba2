"""Conversations: each is a list of entries, and an entry holds the messages that one run added.

A turn's run points at its own entry, and its history is all that comes before that. Only the last entry ever changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from depone.core.encoding import plain
from depone.core.errors import StoreError
from depone.core.messages import Message
from depone.store.database import Database, Script, query
from depone.store.packing import pack, unpack


@dataclass(frozen=True, slots=True)
class OpenTurn:
    """A turn whose run has more records than its entries account for."""

    run_id: str
    position: int
    seen: int
    """The last of the run's records that its entries account for."""
    settled: int
    """How many of the turn's messages are already stored in their final form."""


class Conversation:
    def __init__(self, database: Database, id: str) -> None:
        self.id = id
        self._database = database

    async def messages(self, before: int | None = None, *, whole: bool = False) -> list[Message]:
        """Return the messages before this position: all of them, or only those from the last compaction on."""
        end = "" if before is None else f"AND position < {before:d}"

        def script() -> Script[Sequence[Sequence[str]]]:
            where = f"FROM turns WHERE conversation = ? {end}"
            last = () if whole else (yield f"SELECT position {where} AND compacts = 1 {_LAST}", [self.id])
            return (yield f"SELECT messages {where} AND position >= ? ORDER BY position", [self.id, _first(last)])

        try:
            messages = [
                Message.from_plain(each) for (row,) in await self._database.read(script()) for each in unpack(row)
            ]
        except ValueError as error:
            raise StoreError(f'The store is corrupt: conversation "{self.id}" cannot be read.') from error
        compactions = [n for n, message in enumerate(messages) if message.view is not None]
        return messages[compactions[-1] :] if compactions and not whole else messages

    async def run_ids(self) -> list[str]:
        """Return the turns' runs, oldest first."""
        sql = "SELECT run_id FROM turns WHERE conversation = ? ORDER BY position"
        return list(dict.fromkeys(id for (id,) in await self._database.read(query(sql, self.id))))

    async def last_run_id(self) -> str | None:
        rows = await self._database.read(query(f"SELECT run_id FROM turns WHERE conversation = ? {_LAST}", self.id))
        return rows[0][0] if rows else None

    async def open_turns(self) -> tuple[list[OpenTurn], int]:
        """Return the turns whose entries are out of date, in the order of their last change, and the last position."""

        def script() -> Script[tuple[list[OpenTurn], int]]:
            rows = yield (
                "SELECT run_id, position, seen, settled FROM turns JOIN runs USING (run_id) WHERE conversation = ? "
                "AND seen IS NOT NULL AND (seen < last_seq OR status = 'running') ORDER BY updated",
                [self.id],
            )
            last = yield f"SELECT position FROM turns WHERE conversation = ? {_LAST}", [self.id]
            return [OpenTurn(*row) for row in rows], _first(last)

        return await self._database.read(script())

    def put(
        self, position: int, run_id: str, messages: Sequence[Message], seen: int | None, settled: int = 0
    ) -> Script[None]:
        """Write an entry. `seen` is the run's last record so far, or None if the entry needs no more updates."""
        yield "UPDATE turns SET seen = NULL WHERE run_id = ?", [run_id]
        yield "DELETE FROM turns WHERE conversation = ? AND position = ?", [self.id, position]
        compacts = int(any(message.view is not None for message in messages))
        row = [self.id, position, run_id, seen, settled, compacts, pack(plain(messages))]
        yield "INSERT INTO turns VALUES (?,?,?,?,?,?,?)", row


_LAST = "ORDER BY position DESC LIMIT 1"


def _first(rows: Sequence[Sequence[int]]) -> int:
    return rows[0][0] if rows else 0
