"""One provider's limit on requests in flight. It falls on a 429 and climbs back with each success."""

import asyncio
import math
from collections import deque

_LONGEST_PAUSE = 120.0
"""Past this the runtime gives the call up, so holding the others back would only delay their fallback."""
_CAUTIOUS_ROUNDS = 8


class Throttle:
    def __init__(self) -> None:
        self._limit = math.inf
        self._active = 0
        self._cautious = 0
        """Successes to go before the limit climbs quickly again."""
        self._pause: asyncio.TimerHandle | None = None
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def __aenter__(self) -> None:
        if self._has_room() and not self._waiting:
            self._active += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # admitted and cancelled in the same moment
                await self.__aexit__()
            raise

    async def __aexit__(self, *error: object) -> None:
        self._active -= 1
        self._admit()

    def succeeded(self) -> None:
        """While cautious the limit gains one a round; after that it doubles each round."""
        self._cautious -= 1
        self._limit += 1 / self._limit if self._cautious > 0 else 1

    def refused(self, retry_after: float | None) -> None:
        """Once a burst's refusals are all in, the requests left in flight are what the provider will take."""
        self._limit = max(1, min(self._limit, self._active) - 1)
        self._cautious = int(_CAUTIOUS_ROUNDS * self._limit)
        if retry_after and retry_after <= _LONGEST_PAUSE:
            loop = asyncio.get_running_loop()
            until = loop.time() + retry_after
            if self._pause:
                until = max(until, self._pause.when())
                self._pause.cancel()
            self._pause = loop.call_at(until, self._resume)

    def _resume(self) -> None:
        self._pause = None
        self._admit()

    def _has_room(self) -> bool:
        return self._pause is None and self._active + 1 <= self._limit

    def _admit(self) -> None:
        while self._waiting and self._has_room():
            if not (turn := self._waiting.popleft()).cancelled():
                self._active += 1
                turn.set_result(None)
