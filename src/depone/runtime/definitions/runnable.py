"""The methods that start a run, which agents and teams share."""

import asyncio
import contextlib
import contextvars
import inspect
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar, Unpack

from depone.core.errors import ConfigError, suggest
from depone.core.events import Event
from depone.core.outcome import Outcome
from depone.runtime.definitions.middleware import Middleware
from depone.runtime.definitions.options import Options, RunOptions

T = TypeVar("T")


Starter: TypeAlias = Callable[["Runnable[Any]", Any, Options], Coroutine[Any, Any, Outcome[Any]]]
_starters: list[Starter] = []


def use_starter(starter: Starter) -> None:
    """Set the function that executes a run. It is handed in because it lives in a layer above the definitions."""
    _starters[:] = [starter]


class Runnable(ABC, Generic[T]):
    """An agent or a team: something that can be run on a task."""

    name: str
    middleware: tuple[Middleware, ...]
    module_globals: dict[str, Any]
    """The globals of the module that defined it, if Python code did."""

    if TYPE_CHECKING:

        @property
        def output(self) -> Any: ...

    @property
    @abstractmethod
    def agents(self) -> tuple[Any, ...]:
        """The agents that it is known to use."""

    @abstractmethod
    def enter(self, run: Any, task: Any) -> Awaitable[Any]:
        """Do the work, as team code that directs this Run. The runtime calls this."""

    def check_task(self, task: Any) -> None:
        """Raise ConfigError for what is known to be wrong, before a run exists."""

    async def run(self, task: Any = "", **options: Unpack[RunOptions]) -> Outcome[T]:
        """Run to a named state. The same `run_id`, `store` and task resume that run, or return its result."""
        return await _starters[0](self, task, options_from(options))

    def run_sync(self, task: Any = "", **options: Unpack[RunOptions]) -> Outcome[T]:
        """Like `run`, for code that is not async. It also works in a notebook."""
        return block_on(self.run(task, **options))

    async def stream(self, task: Any = "", **options: Unpack[RunOptions]) -> AsyncIterator[Event]:
        """Run, yielding events and the models' text as they come. The last event has the outcome.

        Closing the iterator early cancels the run.
        """
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        listener = options.get("on_event")
        running = asyncio.create_task(
            _starters[0](self, task, options_from({**options, "on_event": events.put_nowait}, stream_text=True))
        )
        running.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                if listener:
                    listener(event)
                yield event
            running.result()
        finally:
            if running.cancel():
                with contextlib.suppress(asyncio.CancelledError):
                    await running


def defining_module() -> dict[str, Any]:
    """The globals of the code that is building an agent or a team right now."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("depone.runtime", "typing")):
        frame = frame.f_back
    return frame.f_globals if frame else {}


def options_from(options: RunOptions, **internal: Any) -> Options:
    for name in options.keys() - RunOptions.__optional_keys__:
        raise ConfigError(f'A run has no option "{name}".{suggest(name, RunOptions.__optional_keys__)}')
    return Options(**options, **internal)


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine from sync code, even where an event loop is already running, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(contextvars.copy_context().run, asyncio.run, work).result()
    return asyncio.run(work)
