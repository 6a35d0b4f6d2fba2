"""The events that a caller can watch during a run."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from depone.core.encoding import Json
from depone.core.outcome import Outcome

log = logging.getLogger("depone")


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


class Listener:
    """Passes a run's events to the caller's `on_event`, if there is one."""

    def __init__(self, run_id: str, on_event: Callable[[Event], None] | None) -> None:
        self._run_id = run_id
        self._on_event = on_event
        self._loop = asyncio.get_running_loop()

    def emit(self, kind: str, path: str = "", **fields: Any) -> None:
        if self._on_event:
            try:
                self._on_event(Event(kind, self._run_id, path, **fields))
            except Exception:
                log.exception("The on_event listener raised.")

    def notify(self, text: str) -> None:
        """Show the user a line of text. This is safe to call from any thread."""
        if self._on_event:
            self._loop.call_soon_threadsafe(lambda: self.emit("notice", text=text))
        else:
            log.warning("%s", text)
