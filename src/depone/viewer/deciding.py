"""Decisions made in the browser, and the runs that resume in this process because of them."""

import asyncio
import json
import re
from typing import Any

from pydantic import BaseModel, Field

from depone import control
from depone.control.advice import resume_command, run_arguments
from depone.core.encoding import Json, compact
from depone.core.errors import AlreadyDecidedError, ConfigError, DeponeError
from depone.core.events import log
from depone.core.outcome import Pending
from depone.core.status import RESUMABLE, Status
from depone.core.tasks import cancel_and_wait
from depone.runtime.definitions.options import Options
from depone.store.store import INTERRUPTED, RunInfo, Store

_COMMAND_LINE = re.compile(r"(?<![\w-])--[a-z]|\bdepone (?!ui)[a-z]")


class Decided(BaseModel):
    """A decision, as the page sends it."""

    run: str
    pending: str = Field(min_length=1)
    decision: control.Decision
    question: str | None = None
    """The question that the person read. The decision holds for no other."""
    text: str = ""
    by: str = ""
    arguments: dict[str, Any] | str | None = None
    """The changes, or all of the arguments as the JSON that was typed, whose numbers JavaScript might round."""


class Decisions:
    def __init__(self, store: Store, location: str | None) -> None:
        self._store = store
        self._location = location
        self._resuming: dict[asyncio.Task[Any], str] = {}
        self._obstacles: dict[str, str] = {}

    async def make(self, decided: Decided) -> None:
        """Return once the decision is stored. The run resumes in the background, if it can from here."""
        run_id = decided.run
        try:
            offer = await control.propose(
                self._store, run_id, decided.decision, decided.text, decided.pending, by=decided.by.strip() or None
            )
        except AlreadyDecidedError as error:
            raise ConfigError("Your decision was not recorded: this was already decided, or has expired.") from error
        if decided.question not in (None, offer.item.question):
            raise ConfigError("Your decision was not recorded: the question has changed. Read the new one.")
        arguments = _arguments(decided.arguments, offer.item)
        self._obstacles.pop(run_id, None)
        options = Options(store=self._store, leaves_on_workers=True)
        offer = await control.with_changes(offer, arguments, None, options)
        task = asyncio.create_task(control.apply(offer, None, options, take_over=False))
        self._resuming[task] = run_id
        task.add_done_callback(self._on_done)
        await control.wait_until_recorded(offer, task)

    def advice(self, info: RunInfo, overview: Json) -> Json:
        """Return whether the run is about to resume here, or else the command that resumes it."""
        if info.run_id in self._resuming.values():
            return {"is_going_on": True}
        state, requests = overview["state"], {item["state"] for item in overview["requests"]}
        only_waits = "open" in requests and "saved" not in requests
        if only_waits or not (state in (INTERRUPTED, Status.WAITING) or info.reason in RESUMABLE):
            return {}
        run = run_arguments(info.run_id, self._location) + ("" if info.setup.get("launch") else " --team FILE.py:NAME")
        command = resume_command(run, info.reason, info.detail)
        return compact(command=command, obstacle="saved" in requests and self._obstacles.get(info.run_id))

    async def close(self) -> None:
        """Stop the runs in this process as `cancelled`. They can be resumed."""
        await cancel_and_wait(list(self._resuming))

    def _on_done(self, task: asyncio.Task[Any]) -> None:
        run_id = self._resuming.pop(task)
        if not task.cancelled() and (error := task.exception()):
            self._obstacles[run_id] = without_commands(str(error))
            if not isinstance(error, DeponeError):
                log.error('Run "%s" could not be resumed.', run_id, exc_info=error)


def without_commands(message: str) -> str:
    """Drop an error's advice about commands and flags, unless they are those of `depone ui` itself."""
    problem, *advice = re.split(r"(?<=[.?]) (?=[A-Z`])", message)
    return " ".join([problem, *(each for each in advice if "depone ui" in each or not _COMMAND_LINE.search(each))])


def _arguments(given: Json | str | None, item: Pending) -> Json | None:
    if not isinstance(given, str):
        return given
    try:
        arguments = json.loads(given)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"The arguments are not valid JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise ConfigError("The arguments must be a JSON object, in braces.")
    if removed := [name for name in item.arguments or {} if name not in arguments]:
        raise ConfigError(f'An argument can be changed but not removed. Put "{removed[0]}" back.')
    return arguments
