"""Questions and drafts from the browser, and the runs that they start in this process."""

import asyncio
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from depone import control
from depone.control import verifying
from depone.control.pages import CitedPages, roots_of
from depone.core.attachments import labelled_text
from depone.core.encoding import Json
from depone.core.errors import ConfigError, DeponeError
from depone.core.events import Event, log
from depone.core.outcome import Outcome
from depone.core.tasks import cancel_and_wait
from depone.evidence.document.export import check_format, render
from depone.runtime.definitions.options import Options
from depone.runtime.run.runner import new_run_id
from depone.store.conversations import Conversation
from depone.store.store import RUNNING, RunInfo, Store
from depone.viewer.folder import Folder

MAX_RUNS = 4
_RECENT = 8
_SEARCHED_FOR_RECENT = 200
_TITLE_CHARS = 300

_Start: TypeAlias = Callable[[Options], Coroutine[Any, Any, Outcome[Any]]]


@dataclasses.dataclass(frozen=True)
class Setup:
    """What the command line chose for every run that the page starts. No request can change it."""

    sources: Sequence[Path]
    options: Options
    effort: str | None = None


class Asking:
    def __init__(self, store: Store, setup: Setup) -> None:
        self.folder = Folder(setup.sources)
        self.folder.refresh()
        self._store = store
        self._setup = setup
        self._running: dict[str, asyncio.Task[Outcome[Any]]] = {}
        self._notices: dict[str, str] = {}

    async def ask(self, question: str, follows: str | None) -> str:
        """Start a run, and return its id."""
        if not question.strip():
            raise ConfigError("The question is empty.")
        chosen: Json = {"sources": self.folder.files.roots, "effort": self._setup.effort, "follows": follows}
        return await self._start(functools.partial(control.ask, question.strip(), **chosen))

    async def verify(self, name: str, content: bytes) -> str:
        """Start to check a draft, and return the run's id. The name only says what format the content has."""
        draft = await asyncio.to_thread(verifying.draft_from_bytes, content, name)
        return await self._start(functools.partial(verifying.verify, draft, self.folder.files.roots))

    async def stop(self, run_id: str) -> None:
        if run_id in self._running:
            await cancel_and_wait([self._running[run_id]])
        elif await self._store.state(await self._store.get(run_id)) == RUNNING:
            await control.cancel(self._store, run_id)

    async def thread(self, run_id: str) -> Json:
        """Return the runs of the conversation that this one is in, oldest first, with the last one's notice."""
        info = await self._store.get(run_id)
        ids = await Conversation(self._store.database, info.conversation).run_ids() if info.conversation else []
        ids = ids or [run_id]
        return {"runs": ids, "title": title_of(info), "notice": self._notices.get(ids[-1], "")}

    async def recent(self, team: str) -> list[Json]:
        """Return a team's latest conversations or drafts on these folders, each under its first question or name."""
        found: dict[str, Json] = {}
        async with contextlib.aclosing(control.list_runs(self._store, team=team)) as runs:
            for _ in range(_SEARCHED_FOR_RECENT):
                if (latest := await anext(runs, None)) is None:
                    break
                if not (info := latest[0]).batch and roots_of(info) == self.folder.files.roots:
                    row = {"id": info.run_id, "title": title_of(info), "created": info.created}
                    found[info.conversation or info.run_id] = row
        return list(found.values())[:_RECENT]

    async def saved(self, run_id: str, suffix: str) -> bytes:
        """Return a run's answer as a file."""
        check_format(suffix)
        info = await self._store.get(run_id)
        if not info.summary or info.status == RUNNING or info.summary["output"] is None:
            raise ConfigError("This run has no answer to save.")
        pictures = CitedPages(info, self.folder.files).for_saving
        return await asyncio.to_thread(render, Outcome.from_json(info.summary), suffix, title_of(info), pictures)

    async def close(self) -> None:
        """Stop the runs in this process as `cancelled`. They can be resumed."""
        await cancel_and_wait(list(self._running.values()))
        await self.folder.close()

    async def _start(self, start: _Start) -> str:
        """Return once the run is stored. What keeps it from starting, such as a missing API key, is raised here."""
        if len(self._running) >= MAX_RUNS:
            raise ConfigError(f"{MAX_RUNS} runs are at work already. Wait for one to end, or stop it.")
        run_id = new_run_id()

        def on_event(event: Event) -> None:
            if event.kind == "notice":
                self._notices[run_id] = event.text
            elif event.kind == "tool":
                self._notices.pop(run_id, None)

        options = dataclasses.replace(self._setup.options, store=self._store, run_id=run_id, on_event=on_event)
        task = self._running[run_id] = asyncio.create_task(start(options))
        task.add_done_callback(functools.partial(self._on_done, run_id))
        while not await self._store.find(run_id):
            if task.done():
                return task.result().run_id
            await asyncio.wait([task], timeout=0.05)
        return run_id

    def _on_done(self, run_id: str, task: asyncio.Task[Outcome[Any]]) -> None:
        del self._running[run_id]
        self._notices.pop(run_id, None)
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, DeponeError):
            log.error('Run "%s" ended with an error.', run_id, exc_info=error)


def title_of(info: RunInfo) -> str:
    """Return a run's question, or the name of its draft."""
    is_draft = info.team == "verify" and isinstance(info.task, dict)
    return " ".join(labelled_text(info.task.get("name", "") if is_draft else info.task).split())[:_TITLE_CHARS]
