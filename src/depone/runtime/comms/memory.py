"""Memory across runs: one interface, from outside a run, from a tool and from team code."""

import asyncio
import builtins
import functools
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, TypeAlias, TypeVar, overload

from depone.core.blocking import block_on
from depone.core.encoding import as_text, plain
from depone.core.errors import ConfigError
from depone.core.tags import check_tags
from depone.runtime.comms.hub import Hub
from depone.runtime.definitions.schemas import typed
from depone.runtime.replay.node import Node
from depone.store import memories
from depone.store.connect import Location, open_store
from depone.store.database import Script, write_with_retry

T = TypeVar("T")
Work: TypeAlias = Callable[[], Awaitable[Any]]

_MAX_NAME_CHARS = 200
_MAX_VALUE_CHARS = 100_000
_CHANGES = ("set", "delete")


class Memory:
    """JSON values that outlive a run, under a namespace such as a customer's id.

    Make one to work outside a run. Inside a run, use `context.memory(namespace)` or `run.memory(namespace)`.
    `tags` go on whatever is written through it, so that `runs.delete(tags=...)` erases that too.
    """

    def __init__(self, namespace: str, *, store: Location = None, tags: Mapping[str, str] | None = None) -> None:
        self.namespace = _check_name("namespace", namespace)
        self._store = store
        self._tags = check_tags(tags)

    @property
    def sync(self) -> "SyncMemory":
        """The same methods, for code that is not async."""
        return SyncMemory(self, self._wait)

    async def set(self, key: str, value: Any) -> None:
        """Store a value, in place of any that the key had."""
        key, value = _check_name("key", key), plain(value)
        if len(as_text(value)) > _MAX_VALUE_CHARS:
            raise ConfigError(f'The memory "{key}" is longer than {_MAX_VALUE_CHARS:,} characters. Store it in parts.')
        script = functools.partial(memories.put, self.namespace, key, value, self._tags)
        await self._perform("set", [key, value], functools.partial(self._write, script))

    @overload
    async def get(self, key: str, type: builtins.type[T]) -> T | None: ...
    @overload
    async def get(self, key: str, type: Any = Any) -> Any: ...
    async def get(self, key: str, type: Any = Any) -> Any:
        """Return the key's value, validated as `type`, or None if it has none."""
        found = await self._read("get", memories.get, _check_name("key", key))
        return typed(found[key], type) if found else None

    async def search(self, query: str, limit: int = 10) -> dict[str, Any]:
        """Return the memories whose keys or values share words with the query, by key, best first."""
        if not isinstance(query, str) or not isinstance(limit, int) or limit < 1:
            raise ConfigError("A search of memory takes a text, and a limit of 1 or more.")
        return await self._read("search", memories.search, query, limit)

    async def all(self) -> dict[str, Any]:
        """Return every memory in the namespace, by key, in the order in which they were last written."""
        return await self._read("all", memories.everything)

    async def delete(self, key: str) -> None:
        """Erase the key and every value that it has had."""
        await self._erase(_check_name("key", key))

    async def clear(self) -> None:
        """Erase the whole namespace."""
        await self._erase(None)

    async def _erase(self, key: str | None) -> None:
        script = functools.partial(memories.remove, self.namespace, key)
        await self._perform("delete", [key], functools.partial(self._write, script, scrub=True))

    async def _read(self, op: str, script: Callable[..., Script[Any]], *inputs: Any) -> dict[str, Any]:
        async def read() -> Any:
            async with open_store(self._store) as store:
                return await store.database.read(script(self.namespace, *inputs))

        found: dict[str, Any] = plain(await self._perform(op, inputs, read))  # a copy, so no caller can change a record
        return found

    async def _write(self, script: Callable[[], Script[None]], *, scrub: bool = False) -> None:
        async with open_store(self._store) as store:
            await write_with_retry(store.database, script)
            if scrub:
                await store.database.scrub()

    async def _perform(self, op: str, inputs: Any, work: Work) -> Any:
        return await work()

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return block_on(work)


class ContextMemory(Memory):
    """Memory for a tool or a hook. It is read and written directly, and the journal has only what that code returns."""

    def __init__(self, namespace: str, hub: Hub) -> None:
        super().__init__(namespace, store=hub.store, tags=hub.tags)
        self._hub = hub

    async def _perform(self, op: str, inputs: Any, work: Work) -> Any:
        return None if op in _CHANGES and self._hub.is_trial else await work()

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        """The store's connections belong to the run's event loop, so the work goes there."""
        try:
            is_on_loop = asyncio.get_running_loop() is self._hub.loop
        except RuntimeError:
            is_on_loop = False
        if is_on_loop:
            work.close()
            raise ConfigError("In async code, await the memory's own methods. `sync` would block the run.")
        return asyncio.run_coroutine_threadsafe(work, self._hub.loop).result()


class RunMemory(ContextMemory):
    """Memory for team code. Each call is an effect, so a resume or a fork reads what was read and repeats no write."""

    def __init__(self, namespace: str, hub: Hub, node: Node) -> None:
        super().__init__(namespace, hub)
        self._node = node

    async def _perform(self, op: str, inputs: Any, work: Work) -> Any:
        async def effect(path: str) -> Any:
            if inherited := self._hub.fork.release(path):
                return inherited.get("value")
            return await ContextMemory._perform(self, op, inputs, work)  # noqa: SLF001

        return await self._node.effect(f"memory.{op}", [self.namespace, inputs], effect)


class SyncMemory:
    """A Memory's methods, for a sync tool, a script or a notebook."""

    def __init__(self, memory: Memory, wait: Callable[[Coroutine[Any, Any, Any]], Any]) -> None:
        self._memory = memory
        self._wait = wait

    def set(self, key: str, value: Any) -> None:
        self._wait(self._memory.set(key, value))

    @overload
    def get(self, key: str, type: builtins.type[T]) -> T | None: ...
    @overload
    def get(self, key: str, type: Any = Any) -> Any: ...
    def get(self, key: str, type: Any = Any) -> Any:
        return self._wait(self._memory.get(key, type))

    def search(self, query: str, limit: int = 10) -> dict[str, Any]:
        return dict(self._wait(self._memory.search(query, limit)))

    def all(self) -> dict[str, Any]:
        return dict(self._wait(self._memory.all()))

    def delete(self, key: str) -> None:
        self._wait(self._memory.delete(key))

    def clear(self) -> None:
        self._wait(self._memory.clear())


def _check_name(what: str, name: object) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= _MAX_NAME_CHARS and name.isprintable()):
        raise ConfigError(f"A memory's {what} is 1 to {_MAX_NAME_CHARS} printable characters, not {name!r:.80}.")
    return name
