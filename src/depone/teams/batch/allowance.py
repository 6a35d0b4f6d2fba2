"""One budget shared by many runs.

Each run is lent a share as its own budget, and gives back what it did not use. The shares never add up to more
than is left, so the total holds wherever the runs execute, without their having to communicate.
"""

import asyncio
import math
from typing import TypeAlias

from depone.core.errors import ConfigError
from depone.core.usage import Budget, Usage

Amounts: TypeAlias = dict[str, float]

UNITS = ("tokens", "cost")
_RESERVATION_TOKENS = 20_000
"""A call reserves far more than it usually spends: its whole output cap, at several times the price of input."""


def amounts(usage: Usage) -> Amounts:
    return {"tokens": usage.tokens, "cost": usage.cost or 0.0}


class Allowance:
    def __init__(self, total: Budget | None, spent: Usage, concurrency: int) -> None:
        limits = total.explicit if total else {}
        if others := limits.keys() - set(UNITS):
            raise ConfigError(f"A total budget limits tokens or cost, not {' or '.join(sorted(others))}.")
        self.units = tuple(limits)
        self._free = {unit: limit - amounts(spent)[unit] for unit, limit in limits.items()}
        self._enough = dict.fromkeys(limits, 0.0)
        """A share that is large enough, judging by the runs so far. It is zero until one has spent something."""
        self._concurrency = concurrency
        self._borrowers = 0
        self._queue = asyncio.Lock()
        self._returned = asyncio.Event()

    async def lend(self, most: Amounts, *, wants_all: bool = False) -> Amounts:
        """Wait for a share of up to `most`. With `wants_all`, wait for all of it, or until no other run has a share."""
        async with self._queue:
            while True:
                wanted = {unit: min(most[unit], math.inf if wants_all else self._fair(unit)) for unit in self.units}
                if not self._borrowers or all(wanted[unit] <= self._free[unit] for unit in self.units):
                    break
                self._returned.clear()
                await self._returned.wait()
        share = {unit: max(0.0, min(wanted[unit], self._free[unit])) for unit in self.units}
        self._borrowers += 1
        for unit in self.units:
            self._free[unit] -= share[unit]
        return share

    def has_no_more(self, unit: str) -> bool:
        """Return whether the one run that has a share has all that is left."""
        return self._borrowers == 1 and self._free[unit] <= 0

    def give_back(self, share: Amounts, before: Usage, after: Usage) -> None:
        """Take a share back from a run whose usage went from `before` to `after`."""
        margin = 2 + _RESERVATION_TOKENS / max(1, after.tokens)
        for unit in self.units:
            self._free[unit] += share[unit] - (amounts(after)[unit] - amounts(before)[unit])
            self._enough[unit] = max(self._enough[unit], amounts(after)[unit] * margin)
        self._borrowers -= 1
        self._returned.set()

    def _fair(self, unit: str) -> float:
        return max(self._enough[unit] or math.inf, self._free[unit] / (self._concurrency - self._borrowers))
