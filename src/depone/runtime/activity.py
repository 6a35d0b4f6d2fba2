"""Telling a run that is busy from one in which every branch is blocked."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

_QUIET_SECONDS = 0.02
_QUIET_TURNS = 32


class Activity:
    """Counts threads of control. Each counts as working unless it says otherwise, so a run never parks by mistake."""

    def __init__(self) -> None:
        self.changes = 0
        self._working = 0
        self._blocked = 0
        self._may_be_stalled = asyncio.Event()
        self._wakers: dict[str, asyncio.Event] = {}

    @property
    def busy(self) -> int:
        return self._working

    def shift(self, by: int) -> None:
        self._working += by
        self.changes += 1
        if self._working <= 0 and self._blocked:
            self._may_be_stalled.set()

    @contextlib.contextmanager
    def working(self, count: int = 1) -> Iterator[None]:
        self.shift(count)
        try:
            yield
        finally:
            self.shift(-count)

    @contextlib.contextmanager
    def blocked(self) -> Iterator[None]:
        """The caller can go on only when another branch or a person acts."""
        self._blocked += 1
        try:
            with self.working(-1):
                yield
        finally:
            self._blocked -= 1

    async def together(self, branches: Sequence[Coroutine[Any, Any, T]]) -> list[T]:
        """Run the branches at once. If one raises, the others are cancelled and waited for."""
        if len(branches) == 1:
            return [await branches[0]]
        tasks = [asyncio.create_task(branch) for branch in branches]
        self.shift(len(tasks))
        for task in tasks:
            task.add_done_callback(lambda _: self.shift(-1))
        try:
            with self.working(-1):
                return await asyncio.gather(*tasks)
        finally:
            await cancel_and_wait(tasks)

    def wake(self, topic: str) -> None:
        if waker := self._wakers.pop(topic, None):
            waker.set()

    async def until(
        self,
        topic: str,
        look: Callable[[], Awaitable[T | None]],
        timeout: float | None = None,
        poll: float | None = None,
    ) -> T | None:
        """Look now, and again at each `wake(topic)`, until something is found. None means that time ran out.

        Give `poll` where another process may make the change. Only a wait with neither limit counts as blocked.
        """
        loop = asyncio.get_running_loop()
        deadline = None if timeout is None else loop.time() + timeout
        while True:
            waker = self._wakers.setdefault(topic, asyncio.Event())
            if (found := await look()) is not None:
                return found
            if deadline is not None and loop.time() >= deadline:
                return None
            pauses = [pause for pause in (poll, deadline and deadline - loop.time()) if pause is not None]
            with contextlib.suppress(TimeoutError), contextlib.nullcontext() if pauses else self.blocked():
                async with asyncio.timeout(min(pauses, default=None)):  # `wait_for` can swallow a cancellation
                    await waker.wait()

    async def stalled(self) -> None:
        """Return once something is blocked and nothing works. Hand-overs take a few turns, so it must last."""
        while True:
            await self._may_be_stalled.wait()
            seen = self.changes
            await asyncio.sleep(_QUIET_SECONDS)
            for _ in range(_QUIET_TURNS):
                await asyncio.sleep(0)
            if self._working > 0 or not self._blocked:
                self._may_be_stalled.clear()
            elif self.changes == seen:
                return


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
