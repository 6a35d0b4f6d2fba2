"""Reaching the claims inside a typed output, however deep they sit."""

import copy
import dataclasses
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from pydantic import BaseModel

from depone.core.claims import Claim
from depone.core.outcome import Outcome


def map_claims(value: Any, change: Callable[[Claim], Claim]) -> Any:
    """A copy of the value with each claim changed."""
    if isinstance(value, Claim):
        value = change(value)
        if type(value) is Claim:
            return value
    if isinstance(value, BaseModel):
        return value.model_copy(update={name: map_claims(item, change) for name, item in value})
    if isinstance(value, Outcome):
        return dataclasses.replace(value, output=map_claims(value.output, change))
    if isinstance(value, dict):
        return {key: map_claims(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        return getattr(type(value), "_make", type(value))([map_claims(item, change) for item in value])
    if isinstance(value, Iterator):  # as pydantic gives an Iterable field
        return [map_claims(item, change) for item in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        changed = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(changed, field.name, map_claims(getattr(value, field.name), change))
        return changed
    return value


def claims_in(value: Any) -> list[Claim]:
    """Return every claim inside the value, in order."""
    found: list[Claim] = []

    def collect(claim: Claim) -> Claim:
        found.append(claim)
        return claim

    map_claims(value, collect)
    return found
