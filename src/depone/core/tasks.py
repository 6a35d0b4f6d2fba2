"""Waiting for asyncio tasks in ways that a cancellation cannot cut short."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


async def cancel_and_wait(tasks: Sequence[asyncio.Future[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await wait_regardless(tasks)


async def wait_regardless(tasks: Sequence[asyncio.Future[Any]]) -> None:
    """Wait for the tasks even if the caller is cancelled meanwhile, and only then pass that on."""
    cancelled = None
    while unfinished := [task for task in tasks if not task.done()]:
        try:
            await asyncio.wait(unfinished)
        except asyncio.CancelledError as error:
            cancelled = error
    for task in tasks:
        if not task.cancelled():
            task.exception()
    if cancelled:
        raise cancelled


async def shielded(work: Coroutine[Any, Any, T], when: Callable[[], bool] = lambda: True) -> T:
    """If the caller is cancelled and `when()` holds at that moment, the work is finished first."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await (wait_regardless if when() else cancel_and_wait)([task])
        raise
