"""Calling async code from sync code, even where an event loop is already running, as in a notebook."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import queue
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterator
from typing import Any, ParamSpec, TypeVar

from depone.core.tasks import detached_tasks, wait_regardless

P = ParamSpec("P")
T = TypeVar("T")


def block_on(work: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine. A KeyboardInterrupt cancels it."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with _on_own_thread(work) as result:
            return result.result()
    return asyncio.run(work)


def iterate(source: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """Yield the items of an async generator, which runs ahead on a thread. Closing this closes that."""
    items: queue.SimpleQueue[tuple[T] | None] = queue.SimpleQueue()

    async def pump() -> None:
        async with contextlib.aclosing(source):
            async for item in source:
                items.put((item,))

    with _on_own_thread(pump()) as result:
        result.add_done_callback(lambda _: items.put(None))
        while item := items.get():
            yield item[0]
        result.result()


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """Return the sync form of an async function."""
    return functools.wraps(function)(lambda *args, **kwargs: block_on(function(*args, **kwargs)))


def blocking_iterator(function: Callable[P, AsyncGenerator[T, None]]) -> Callable[P, Generator[T, None, None]]:
    """Return the sync form of an async generator function."""
    return functools.wraps(function)(lambda *args, **kwargs: iterate(function(*args, **kwargs)))


@contextlib.contextmanager
def _on_own_thread(work: Coroutine[Any, Any, T]) -> Iterator[concurrent.futures.Future[T]]:
    """Run the work on a new event loop. Leaving early cancels it, and waits until it has stopped."""
    result: concurrent.futures.Future[T] = concurrent.futures.Future()
    started: concurrent.futures.Future[asyncio.Task[T]] = concurrent.futures.Future()
    detached: list[asyncio.Task[Any]] = []

    async def main() -> None:
        started.set_result(task := asyncio.create_task(work))
        try:
            await asyncio.wait([task])
            detached.extend(detached_tasks())
            result.set_result(task.result())
        except BaseException as error:
            result.set_exception(error)
        await wait_regardless(detached)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(asyncio.run, main()), daemon=True)
    thread.start()
    try:
        yield result
    finally:
        # A daemon thread no longer runs once the interpreter is exiting, so nothing may wait for it then.
        if threading.main_thread().is_alive():
            task = started.result()
            with contextlib.suppress(RuntimeError):  # its loop has closed
                task.get_loop().call_soon_threadsafe(task.cancel)
            concurrent.futures.wait([result])
            if not detached:
                thread.join()
