"""Slow set-up that a process does once, whichever run or event loop asks first."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_results: dict[str, Future[Any]] = {}
_lock = threading.Lock()


async def once(key: str, work: Callable[[], T], is_good: Callable[[T], bool] = lambda _: True) -> T:
    """Run `work` in a thread and return its result. It runs again only if it raised or its result went stale."""
    future = start(key, work, is_good)
    return future.result() if future.done() else await asyncio.wrap_future(future)


def start(key: str, work: Callable[[], T], is_good: Callable[[T], bool] = lambda _: True) -> Future[T]:
    """Do as `once` does, but return without waiting."""
    with _lock:
        future = _results.get(key)
        if future is None or (future.done() and (future.exception() or not is_good(future.result()))):
            future = _results[key] = Future()
            future.set_running_or_notify_cancel()  # so that no one waiter can cancel it for the rest
            # A daemon, not a pool's thread: Ctrl-C must not wait for a download.
            threading.Thread(target=_run_into, args=(future, work), name="depone-load", daemon=True).start()
    return future


def _run_into(future: Future[T], work: Callable[[], T]) -> None:
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)
