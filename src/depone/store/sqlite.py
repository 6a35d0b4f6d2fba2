"""The default database: one SQLite file, on its own thread, with group commit."""

import asyncio
import contextlib
import os
import queue
import sqlite3
import threading
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from depone.core.encoding import digest
from depone.core.errors import StoreError
from depone.store.database import LOCK, Script

T = TypeVar("T")

_BUSY_SECONDS = 60
_ADVICE = {
    sqlite3.SQLITE_FULL: "the disk is full. Free some space and resume: what was recorded is safe",
    sqlite3.SQLITE_IOERR: "the disk failed or is full. Mend that and resume: what was recorded is safe",
    sqlite3.SQLITE_READONLY: "it is read-only. Make it writable, or choose another with --store",
    sqlite3.SQLITE_CANTOPEN: "it cannot be opened. Check the path and its permissions",
    sqlite3.SQLITE_CORRUPT: "it is corrupt. Restore it from a backup, or choose another with --store",
    sqlite3.SQLITE_NOTADB: "it is corrupt, or not a Depone store. Choose another with --store",
    sqlite3.SQLITE_BUSY: f"another program has kept it locked for {_BUSY_SECONDS} s",
}


@dataclass(slots=True)
class _Job:
    script: Script[Any]
    writes: bool
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None

    def deliver(self) -> None:
        if self.future.done():
            return
        if self.error:
            self.future.set_exception(self.error)
        else:
            self.future.set_result(self.result)


class Sqlite:
    def __init__(self, path: Path) -> None:
        self.location = str(path)
        self._path = path
        self._connection: sqlite3.Connection | None = None
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="depone-store", daemon=True)
        self._thread.start()

    async def read(self, script: Script[T]) -> T:
        return cast("T", await self._submit(script, writes=False))

    async def write(self, script: Script[T]) -> T:
        return cast("T", await self._submit(script, writes=True))

    @contextlib.asynccontextmanager
    async def own(self, name: str) -> AsyncIterator[bool]:
        # An exclusive lock on an empty database: portable, and the system drops it when its owner dies.
        file = self._path.with_name(f"{self._path.name}-{digest(name, 16)}.lock")
        try:
            lock = sqlite3.connect(file, timeout=0, isolation_level=None)
        except sqlite3.Error as error:
            raise self._explain(error) from error
        with contextlib.closing(lock):
            try:
                lock.executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
            except sqlite3.OperationalError:
                owned = False
            else:
                owned = True
            try:
                yield owned
            finally:
                if owned:
                    with contextlib.suppress(OSError):
                        file.unlink()

    async def close(self) -> None:
        self._jobs.put(None)
        await asyncio.to_thread(self._thread.join)

    def _submit(self, script: Script[Any], *, writes: bool) -> asyncio.Future[Any]:
        future = asyncio.get_running_loop().create_future()
        self._jobs.put(_Job(script, writes, future))
        return future

    def _serve(self) -> None:
        while True:
            waiting = [self._jobs.get()]
            while not self._jobs.empty():
                waiting.append(self._jobs.get())
            if jobs := [job for job in waiting if job]:
                self._transact(jobs)
            for job in jobs:
                with contextlib.suppress(RuntimeError):  # its event loop has closed
                    job.future.get_loop().call_soon_threadsafe(job.deliver)
            if None in waiting:
                if self._connection:
                    self._connection.close()
                return

    def _transact(self, jobs: list[_Job]) -> None:
        """Everything that is waiting shares one commit. A script that raises undoes only its own writes."""
        try:
            self._connection = connection = self._connection or self._connect()
            connection.execute("BEGIN IMMEDIATE" if any(job.writes for job in jobs) else "BEGIN")
            for job in jobs:
                shares = job.writes and len(jobs) > 1
                if shares:
                    connection.execute("SAVEPOINT job")
                try:
                    job.result = _drive(job.script, connection)
                except Exception as error:
                    if _code(error) in _ADVICE:
                        raise
                    is_refusal = isinstance(error, sqlite3.Error | UnicodeEncodeError | OverflowError)
                    job.error = self._explain(error) if is_refusal else error
                    if job.writes:
                        connection.execute("ROLLBACK TO job" if shares else "ROLLBACK")
            connection.commit()
        except (sqlite3.Error, OSError, StoreError) as error:
            for job in jobs:
                job.error = self._explain(error)
            if self._connection:
                with contextlib.suppress(sqlite3.Error):
                    self._connection.rollback()

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        # Few cached statements, because a many-row insert is large and seldom recurs at the same size.
        connection = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level=None, cached_statements=16)
        try:
            tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            if tables and ("depone_schema",) not in tables:
                raise StoreError(f"{self._path} is another program's database. Choose another file with --store.")
            if not tables:
                connection.execute("PRAGMA page_size=1024")  # records are small, and each commit writes whole pages
            _enter_wal_mode(connection)
            connection.executescript("PRAGMA synchronous=FULL; PRAGMA secure_delete=ON; PRAGMA wal_autocheckpoint=4000")
        except BaseException:
            connection.close()
            raise
        return connection

    def _explain(self, error: Exception) -> StoreError:
        if isinstance(error, StoreError):
            return error
        advice = _ADVICE.get(_code(error)) or getattr(error, "strerror", None) or error
        return StoreError(f"The store {self._path} cannot be used: {advice}.")


def _code(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _enter_wal_mode(connection: sqlite3.Connection) -> None:
    """SQLite's busy timeout does not cover this switch, which processes race for on a new file."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
        else:
            return


def _drive(script: Script[T], connection: sqlite3.Connection) -> T:
    try:
        sql, parameters = next(script)
        while True:
            # A write transaction already excludes every other writer.
            rows = [] if sql == LOCK else connection.execute(sql, parameters).fetchall()
            sql, parameters = script.send(rows)
    except StopIteration as end:
        return cast("T", end.value)
