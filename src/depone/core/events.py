"""The events that a caller can watch during a run."""

from dataclasses import dataclass, field
from typing import Any

from depone.core.encoding import Json
from depone.core.outcome import Outcome


@dataclass(frozen=True, slots=True)
class Event:
    """A new journal record, or one of four kinds of event that are never recorded.

    Those are `text` (a piece of a reply), `tool` (a call starts), `notice` (a message for the user) and `done` (the
    last event, with the outcome).
    """

    kind: str
    run_id: str
    path: str = ""
    data: Json = field(default_factory=dict)
    text: str = ""
    outcome: Outcome[Any] | None = None
