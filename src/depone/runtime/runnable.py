"""The ways to start a run, shared by agents and teams."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import TYPE_CHECKING, Any, Generic, TypeVar, Unpack

from depone.core.errors import ConfigError, suggest
from depone.core.events import Event
from depone.core.outcome import Outcome
from depone.runtime.options import Options, RunOptions

if TYPE_CHECKING:
    from depone.runtime.agent import Agent
    from depone.runtime.run import Run

T = TypeVar("T")


class Runnable(ABC, Generic[T]):
    name: str
    _module: dict[str, Any] | None

    if TYPE_CHECKING:

        @property
        def output(self) -> Any: ...

    @property
    @abstractmethod
    def agents(self) -> tuple[Agent[Any], ...]:
        """The agents that it is known to use."""

    @property
    def module_globals(self) -> dict[str, Any]:
        """The globals of the module that defined it, if Python code did."""
        return self._module or {}

    @abstractmethod
    def _enter(self, run: Run, task: Any) -> Awaitable[Any]: ...

    def check_task(self, task: Any) -> None:
        """Raise ConfigError for what is known to be wrong, before a run exists."""

    async def run(self, task: Any = "", **options: Unpack[RunOptions]) -> Outcome[T]:
        """Run to a named state. The same `run_id`, `store` and task resume that run, or return its result."""
        from depone.runtime.runner import execute

        return await execute(self, task, options_from(options))

    def run_sync(self, task: Any = "", **options: Unpack[RunOptions]) -> Outcome[T]:
        return block_on(self.run(task, **options))

    async def stream(self, task: Any = "", **options: Unpack[RunOptions]) -> AsyncIterator[Event]:
        """Run, yielding events and the models' text as they come. The last event has the outcome.

        Closing the iterator early cancels the run.
        """
        from depone.runtime.runner import execute

        events: asyncio.Queue[Event | None] = asyncio.Queue()
        listener = options.get("on_event")
        running = asyncio.create_task(
            execute(self, task, options_from({**options, "on_event": events.put_nowait}, stream_text=True))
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


def defining_module() -> dict[str, Any] | None:
    """The globals of the code that is building an agent or a team right now."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").startswith(("depone.runtime", "typing")):
        frame = frame.f_back
    return frame.f_globals if frame else None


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
