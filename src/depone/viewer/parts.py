"""One run, in the parts that the page asks for by name. The server and the saved page both read these."""

import asyncio
import base64
import itertools
from typing import Any

from depone import control
from depone.control.pages import CitedPages
from depone.core.attachments import PDF, bytes_in, media_type_of, with_labels
from depone.core.encoding import Json, plain
from depone.core.errors import ConfigError
from depone.core.outcome import Outcome
from depone.core.records import Kind, Record, lineage, parent_of
from depone.core.usage import Budget
from depone.evals.diagnosis import diagnose
from depone.store.batches import labels_of
from depone.store.store import RUNNING, RunInfo, Store
from depone.store.trace import Span, Trace
from depone.viewer.citations import Readings, numbered, page_part
from depone.viewer.requests import list_requests
from depone.viewer.rows import opening_of, row_of, search
from depone.viewer.steps import details, outcome_at, pretty, tool_spec

_CLOCK_SKEW = 0.05


class RunParts:
    """Call `refresh` first. Each call reads only the records that are new."""

    def __init__(self, store: Store, info: RunInfo, pages: CitedPages) -> None:
        self.info = info
        self._pages = pages
        self.trace = Trace(info.run_id)
        self._store = store
        self._readings = Readings(self.trace)
        self._spans: list[Span] = []
        self._changed_at: dict[str, int] = {}
        self._pauses: list[tuple[float, float]] = []
        self._latest = 0.0
        self._state = info.status
        self._models: dict[str, None] = {}
        self._openings: dict[tuple[str, str], list[str]] = {}
        """The first two distinct opening messages of the agents that share a name and a parent."""

    async def refresh(self, info: RunInfo) -> None:
        info, state = await control.with_state(self._store, info)
        records = await self._store.records(info.run_id, after=self.trace.last_seq)
        for record in records:
            if record.seq > self.trace.last_seq:  # another request may have read it meanwhile
                self._add(record)
        self.info, self._state, self._spans = info, state, list(self.trace.spans.values())

    def _add(self, record: Record) -> None:
        known = len(self.trace.spans)
        self.trace.add(record)
        if record.kind == Kind.INHERITED:
            return
        self._readings.add(record)
        new = itertools.islice(reversed(self.trace.spans), len(self.trace.spans) - known)
        self._changed_at.update(dict.fromkeys([*lineage(record.path), *new], record.seq))
        if record.kind == Kind.SESSION and self._latest and record.at > self._latest + _CLOCK_SKEW:
            self._pauses.append((self._latest, record.at))
        if record.kind == Kind.REPLY and (model := self.trace.spans[record.path].replied_by):
            self._models[model] = None
        if record.kind == Kind.AGENT:
            span = self.trace.spans[record.path]
            openings = self._openings.setdefault((parent_of(span.path), span.name), [])
            if len(openings) < 2 and opening_of(span) not in openings:
                openings.append(opening_of(span))
        self._latest = max(self._latest, record.at)

    async def overview(self, after: int = 0) -> Json:
        """Return the run's state, and a short row for each span that has changed since that `seq`."""
        info, state, trace = self.info, self._state, self.trace

        def has_changed(span: Span) -> bool:
            return self._changed_at.get(span.path, 1) > after

        requests = await list_requests(
            self._store, trace, lambda span: after > 0 and has_changed(span), is_running=state == RUNNING
        )
        labels = await labels_of(self._store, [info.run_id] if info.batch else [])
        chosen = [info.setup.get("model"), *info.setup.get("roles", {}).values()]
        return {
            "id": info.run_id,
            "team": info.team,
            "task": pretty(with_labels(info.task)[0]),
            "batch": info.batch,
            "created": info.created,
            "row": labels.get(info.run_id),
            "conversation": info.conversation,
            "tags": info.setup.get("tags", {}),
            "state": state,
            "reason": info.reason,
            "detail": info.detail,
            "models": list(self._models or dict.fromkeys(filter(None, chosen))),
            "budget": Budget(**info.setup.get("budget", {})).model_dump(),
            "seq": trace.last_seq,
            "latest": self._latest,
            "pauses": self._pauses,
            "requests": requests,
            "pending": [item for item in requests if item["state"] == "open"],
            "spans": [self._row(span) for span in self._spans if has_changed(span)],
        }

    async def part(self, name: str) -> Any:
        run_id = self.info.run_id
        match name.split("/"):
            case ["steps", number]:
                span = self._span(number)
                return await details(self._store, self.trace, span, self._outcome(span), self.info.task)
            case ["citations", number]:
                return self._readings.trace_back(self._outcome(self._span(number)))
            case ["pages", number, citation]:
                cited = {str(n): each for n, each in enumerate(numbered(self._outcome(self._span(number))), 1)}
                if citation in cited:
                    return await asyncio.to_thread(page_part, self._pages, *cited[citation])
            case ["definitions", hash]:
                return _definition(await self._store.content(run_id, hash) or {})
            case ["images", hash]:
                return _image(await self._store.content(run_id, hash))
            case ["board"]:
                return [_as_text(entry, "value") for entry in await control.board_writes(self._store, self.trace)]
            case ["messages"]:
                return [_as_text(envelope, "body") for envelope in await control.envelopes(self._store, self.trace)]
            case ["search", *text]:
                return search(self._spans, "/".join(text))
            case ["usage"]:
                return plain(self.trace.root.usage)
            case ["diagnosis"]:
                findings = diagnose(self.trace, is_running=self._state == RUNNING)
                return [{**plain(found), "step": self.trace.spans[found.path].number} for found in findings]
        raise ConfigError(f'A run has no part "{name}".')

    def _span(self, number: str) -> Span:
        if not (number.isdecimal() and len(number) < 10 and int(number) < len(self._spans)):
            raise ConfigError(f'This run has no step "{number}".')
        return self._spans[int(number)]

    def _outcome(self, span: Span) -> Outcome[Any] | None:
        if span is not self.trace.root:
            return outcome_at(span)
        return Outcome.from_json(self.info.summary) if self.info.summary and self.info.status != RUNNING else None

    def _row(self, span: Span) -> Json:
        return row_of(self.trace, span, self._openings.get((parent_of(span.path), span.name), []))


def _as_text(item: Json, field: str) -> Json:
    return {**item, field: pretty(item[field]), "is_json": not isinstance(item[field], str)}


def _image(stored: Any) -> Json:
    """The type is told from the bytes, never from the record, so only a PNG, JPEG, GIF or WebP reaches the page."""
    media_type = media_type_of(data := bytes_in(stored) or b"")
    return {} if media_type in (None, PDF) else {"url": f"data:{media_type};base64,{base64.b64encode(data).decode()}"}


def _definition(stored: Json) -> Json:
    tools = list(map(tool_spec, stored.get("tools", ())))
    return {**stored, "tools": tools, "schema": stored.get("schema") and pretty(stored["schema"])}
