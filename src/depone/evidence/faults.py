"""What is wrong with a claim, as data."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

FaultKind: TypeAlias = Literal[
    "text", "citation", "source", "quote", "figure", "scale", "unit", "currency", "sign", "direction", "date", "column"
]


@dataclass(frozen=True, slots=True)
class Fault:
    kind: FaultKind
    text: str
    """The words at fault: a quote, a source's name or a figure."""
    message: str
    """What is wrong and how to fix it, written for the model that made the claim."""
    nearest: str = ""
    """The nearest true text or figure, if there is one."""
