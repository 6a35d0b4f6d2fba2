"""Usage and budgets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from depone.core.encoding import Json
from depone.core.errors import ConfigError


@dataclass(frozen=True, slots=True)
class Usage:
    """The calls, tokens and cost that were spent, in all and by agent."""

    calls: int = 0
    """Requests sent to a model, retries included."""
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """In US dollars. None where a price is unknown."""
    cached_tokens: int = 0
    """The part of `input_tokens` read from a provider's cache."""
    cache_write_tokens: int = 0
    """The part of `input_tokens` written to it."""
    reasoning_tokens: int = 0
    """The part of `output_tokens` spent on reasoning."""
    estimated_calls: int = 0
    """Calls charged at an estimate, because their reply was lost or reported no usage."""
    overshoot_tokens: int = 0
    """Tokens that calls used beyond what they had reserved."""
    by_agent: Mapping[str, "Usage"] = field(default_factory=dict)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        by_agent = dict(self.by_agent)
        for name, usage in other.by_agent.items():
            by_agent[name] = by_agent[name] + usage if name in by_agent else usage
        costs = [usage.cost for usage in (self, other) if usage.tokens or usage.cost is not None]
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            sum(cost or 0.0 for cost in costs) if costs and None not in costs else None,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            self.estimated_calls + other.estimated_calls,
            self.overshoot_tokens + other.overshoot_tokens,
            by_agent,
        )

    def __plain__(self) -> Json:
        data: Json = {name: getattr(self, name) for name in _ALWAYS}
        data.update((name, count) for name in _WHEN_USED if (count := getattr(self, name)))
        if self.by_agent:
            data["by_agent"] = {name: usage.__plain__() for name, usage in self.by_agent.items()}
        return data

    @classmethod
    def from_plain(cls, data: Json) -> Self:
        by_agent = {name: cls(**usage) for name, usage in data.get("by_agent", {}).items()}
        return cls(**{**data, "by_agent": by_agent})


_ALWAYS = ("calls", "input_tokens", "output_tokens", "cost")
_WHEN_USED = ("cached_tokens", "cache_write_tokens", "reasoning_tokens", "estimated_calls", "overshoot_tokens")


class Budget(BaseModel):
    """Limits on a run, a scope or an agent.

    The defaults apply to a whole run. Inside one, only the limits that you set are added.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    tokens: int = Field(default=2_000_000, ge=0)
    cost: float = Field(default=10.0, ge=0)
    calls: int = Field(default=5_000, ge=0)
    seconds: float = Field(default=3_600.0, gt=0)
    agents: int = Field(default=2_000, ge=0)

    def __init__(self, **limits: Any) -> None:
        try:
            super().__init__(**{name: limit for name, limit in limits.items() if limit is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            raise ConfigError(f"Budget({problem['loc'][0]}={problem['input']!r}): {problem['msg']}.") from None

    @property
    def explicit(self) -> Json:
        """The limits that were set, as opposed to defaults."""
        return self.model_dump(exclude_unset=True)


@dataclass(frozen=True, slots=True)
class Limit:
    """The budget on one path and everything under it."""

    path: str
    caps: dict[str, float]
    share: float = 1.0
    """How much of what the enclosing budgets leave this path may use. The rest is held back."""
    needs_prices: bool = False

    @classmethod
    def of(cls, path: str, budget: Budget) -> "Limit":
        explicit = budget.explicit
        limits = explicit if path else budget.model_dump()
        return cls(
            path, {unit: cap for unit, cap in limits.items() if unit != "seconds"}, needs_prices="cost" in explicit
        )
