"""Knowing when team code has done all that it can with what it was given.

Every task and callback that team code starts inherits its context, so that is how they are recognised.
asyncio has no public view of its queues. On a loop that hides them, such as uvloop, a fixed number of
turns stands in.
"""

import asyncio
import math
from collections.abc import Reversible
from contextvars import ContextVar
from typing import Any

team_scope: ContextVar[object] = ContextVar("depone_team_scope", default=None)

_MAX_TURNS = 64


async def settle(scope: object) -> None:
    ready = getattr(asyncio.get_running_loop(), "_ready", None)
    for _ in range(_MAX_TURNS):
        # A copy, because other threads append to the queue.
        if ready is not None and not _any_of(scope, ready.copy()):
            return
        await asyncio.sleep(0)


def has_timers(scope: object, within: float = math.inf) -> bool:
    """Whether the team code is in `asyncio.sleep` or `wait_for`, and so will act again unprompted."""
    loop = asyncio.get_running_loop()
    horizon = loop.time() + within
    return _any_of(scope, [timer for timer in getattr(loop, "_scheduled", ()) if timer.when() <= horizon])


def _any_of(scope: object, handles: Reversible[Any]) -> bool:
    return any(handle._context.get(team_scope) is scope and not handle.cancelled() for handle in reversed(handles))
