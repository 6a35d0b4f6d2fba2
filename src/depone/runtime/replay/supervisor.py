"""The tasks of one run: starting them, halting them all, and telling whether any can still make progress."""

import asyncio
import contextlib
import contextvars
import math
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Reversible, Sequence
from typing import Any, TypeVar

from depone.core.tasks import cancel_and_wait

T = TypeVar("T")
E = TypeVar("E", bound=BaseException)

team_scope: contextvars.ContextVar[object] = contextvars.ContextVar("depone_team_scope", default=None)
"""Every task and callback that team code starts inherits this, which is how they are recognized."""

_QUIET_SECONDS = 0.02
_QUIET_TURNS = 32
_MAX_TURNS = 64


class Supervisor:
    """Counts threads of control. Each counts as working unless it says otherwise, so a run never parks by mistake."""

    def __init__(self) -> None:
        self.halted: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        """Why the whole run must stop now."""
        self.changes = 0
        self._working = 0
        self._blocked = 0
        self._may_be_stalled = asyncio.Event()
        self._wakers: dict[str, asyncio.Event] = {}
        self._context = contextvars.copy_context()
        self._context.run(team_scope.set, None)

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a task that is not team code. If it raises, the run halts."""
        task = asyncio.create_task(work, context=self._context.copy())
        task.add_done_callback(self._halt_on_error)
        return task

    def halt(self, cause: E) -> E:
        """Stop the whole run, unless it is already stopping. The cause is returned, so that it can also be raised."""
        if not self.halted.done():
            self.halted.set_result(cause)
        return cause

    def _halt_on_error(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self.halt(error)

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
        """The caller can continue only when another branch or a person acts."""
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
        """Call `look` now and at each `wake(topic)`, until it finds something. Return None on a timeout.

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
        """Return once something is blocked and nothing has run for a while. A wake-up can take a few loop turns."""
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


async def drain(scope: object) -> None:
    """Let the team code of this scope do all that it can with the results that it has been given."""
    # asyncio has no public view of its queues. On a loop that hides them, such as uvloop, a fixed count is used.
    ready = getattr(asyncio.get_running_loop(), "_ready", None)
    for _ in range(_MAX_TURNS):
        # A copy, because other threads append to the queue.
        if ready is not None and not _any_of(scope, ready.copy()):
            return
        await asyncio.sleep(0)


def has_timers(scope: object, within: float = math.inf) -> bool:
    """Return whether the team code is in `asyncio.sleep` or `wait_for`, and so will act again by itself."""
    loop = asyncio.get_running_loop()
    horizon = loop.time() + within
    return _any_of(scope, [timer for timer in getattr(loop, "_scheduled", ()) if timer.when() <= horizon])


def _any_of(scope: object, handles: Reversible[Any]) -> bool:
    contexts = (handle._context for handle in reversed(handles) if not handle.cancelled())  # noqa: SLF001
    return any(context.get(team_scope) is scope for context in contexts)
