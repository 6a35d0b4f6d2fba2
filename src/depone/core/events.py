"""What a caller can watch while a run goes on."""

from dataclasses import dataclass, field
from typing import Any

from depone.core.encoding import Json
from depone.core.outcome import Outcome


@dataclass(frozen=True, slots=True)
class Event:
    """A journal record as it is made, or one of four things that are never recorded.

    Those are `text` (a piece of a reply), `tool` (a call starts), `notice` (a line for the user)
    and `done` (the last event, with the outcome).
    """

    kind: str
    run_id: str
    path: str = ""
    data: Json = field(default_factory=dict)
    text: str = ""
    outcome: Outcome[Any] | None = None
