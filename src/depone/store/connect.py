"""Opening a store from a path or a URL. Runs that are open at once share one connection."""

import contextlib
import os
import threading
from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TypeAlias

from depone.core.errors import ConfigError
from depone.store import schema
from depone.store.sqlite import Sqlite
from depone.store.store import Store

Location: TypeAlias = str | os.PathLike[str] | Store | None

_stores: dict[Path, Store] = {}
_migrated: set[Path] = set()
_users: Counter[Path] = Counter()
_guard = threading.Lock()


def default_location() -> str:
    import platformdirs

    return os.environ.get("DEPONE_STORE") or str(platformdirs.user_data_path("depone") / "depone.db")


@contextlib.asynccontextmanager
async def open_store(location: Location = None) -> AsyncIterator[Store]:
    if isinstance(location, Store):
        yield location
        return
    where = os.fspath(location or default_location())
    scheme, is_url, _ = where.removeprefix("sqlite:///").partition("://")
    if is_url:
        raise ConfigError(f'Unknown kind of store "{scheme}://". Give a file path or a postgresql:// URL.')
    async with _open_sqlite(Path(where.removeprefix("sqlite:///")).expanduser().resolve()) as store:
        yield store


@contextlib.asynccontextmanager
async def _open_sqlite(path: Path) -> AsyncIterator[Store]:
    with _guard:
        store = _stores[path] = _stores.get(path) or Store(Sqlite(path))
        _users[path] += 1
    try:
        if path not in _migrated:
            await store.database.write(schema.migrate(str(path)))
            _migrated.add(path)
        yield store
    finally:
        with _guard:
            _users[path] -= 1
            if is_last := not _users[path]:
                del _stores[path], _users[path]
                _migrated.discard(path)
        if is_last:
            await store.database.close()
