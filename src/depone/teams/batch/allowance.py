"""One budget shared by many runs.

Each run is lent a share as its own budget, and gives back what it did not use. The shares never add up to more
than is left, so the total holds wherever the runs execute, with no word between them.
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
        """An ample share, going by the runs so far. Zero until one has spent something."""
        self._concurrency = concurrency
        self._borrowers = 0
        self._queue = asyncio.Lock()
        self._returned = asyncio.Event()

    async def lend(self, most: Amounts, *, insist: bool = False) -> Amounts:
        """A share of up to `most`. With `insist`, all of that, or else all that is left once no other run has any."""
        async with self._queue:
            while True:
                wanted = {unit: min(most[unit], math.inf if insist else self._fair(unit)) for unit in self.units}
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
        """Whether the one run that has a share has all that is left."""
        return self._borrowers == 1 and self._free[unit] <= 0

    def settle(self, share: Amounts, before: Usage, after: Usage) -> None:
        """Take a share back from a run whose usage went from `before` to `after`."""
        margin = 2 + _RESERVATION_TOKENS / max(1, after.tokens)
        for unit in self.units:
            self._free[unit] += share[unit] - (amounts(after)[unit] - amounts(before)[unit])
            self._enough[unit] = max(self._enough[unit], amounts(after)[unit] * margin)
        self._borrowers -= 1
        self._returned.set()

    def _fair(self, unit: str) -> float:
        return max(self._enough[unit] or math.inf, self._free[unit] / (self._concurrency - self._borrowers))
