"""One run, in the parts that the page asks for by name. The server and the saved page both read these."""

import asyncio
import base64
import bisect
import dataclasses
import itertools
from typing import Any

from depone.control import DECISIONS, open_pending
from depone.control.pages import CitedPages
from depone.core.attachments import PDF, bytes_in, media_type_of, with_labels
from depone.core.encoding import Json, as_text, compact, plain
from depone.core.errors import ConfigError
from depone.core.outcome import Outcome
from depone.core.records import Kind, Record, lineage, parent_of
from depone.core.usage import Budget, Usage
from depone.evals.diagnosis import diagnose
from depone.store.schema import run_space
from depone.store.store import RUNNING, RunInfo, Store
from depone.store.trace import Span, Trace
from depone.viewer.citations import Readings, numbered, page_part
from depone.viewer.steps import details, outcome_at, pretty

_HINT_CHARS = 120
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
        self._openings: dict[tuple[str, str], list[str]] = {}
        """The first two distinct opening messages of the agents that share a name and a parent."""

    async def refresh(self, info: RunInfo) -> None:
        records = await self._store.records(info.run_id, after=self.trace.last_seq)
        for record in records:
            if record.seq > self.trace.last_seq:  # another request may have read it meanwhile
                self._add(record)
        self.info, self._spans = info, list(self.trace.spans.values())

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
        if record.kind == Kind.AGENT:
            span = self.trace.spans[record.path]
            openings = self._openings.setdefault((parent_of(span.path), span.name), [])
            if len(openings) < 2 and _opening(span) not in openings:
                openings.append(_opening(span))
        self._latest = max(self._latest, record.at)

    async def overview(self, after: int = 0) -> Json:
        """Return the run's state, and a short row for each span that has changed since that `seq`."""
        info, trace = self.info, self.trace
        state, pending = await self._store.state(info), await open_pending(self._store, info.run_id, trace)
        asked_at = {span.path.rpartition("?")[2]: span.number for span in self._spans if span.kind == "question"}
        return {
            "id": info.run_id,
            "team": info.team,
            "task": pretty(with_labels(info.task)[0]),
            "batch": info.batch,
            "created": info.created,
            "state": state,
            "reason": info.reason,
            "detail": "" if info.status == RUNNING else (info.summary or {}).get("detail", ""),
            "models": list(
                dict.fromkeys(filter(None, [info.setup.get("model"), *info.setup.get("roles", {}).values()]))
            ),
            "budget": Budget(**info.setup.get("budget", {})).model_dump(),
            "seq": trace.last_seq,
            "latest": self._latest,
            "pauses": self._pauses,
            "pending": [
                {
                    **plain(item),
                    "arguments": item.tool and pretty(item.arguments),
                    "decisions": DECISIONS[item.kind],
                    "step": asked_at.get(item.id),
                }
                for item in pending
            ],
            "spans": [self._row(span) for span in self._spans if self._changed_at.get(span.path, 1) > after],
        }

    async def part(self, name: str) -> Any:
        run_id = self.info.run_id
        match name.split("/"):
            case ["steps", number]:
                span = self._span(number)
                return await details(self._store, self.trace, span, self._outcome(span))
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
                entries = await self._store.board(run_space(run_id)).history()
                return [plain(dataclasses.replace(entry, value=pretty(entry.value))) for entry in entries]
            case ["messages"]:
                envelopes = await self._store.events(run_space(run_id)).history()
                return [dataclasses.replace(item, body=pretty(item.body)).to_json() for item in envelopes]
            case ["usage"]:
                return plain(self.trace.root.usage)
            case ["diagnosis"]:
                return [{**plain(found), "step": self.trace.spans[found.path].number} for found in diagnose(self.trace)]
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
        return {
            "number": span.number,
            "parent": self.trace.spans[parent_of(span.path)].number if span.path else None,
            "kind": span.kind,
            "name": span.name,
            "status": span.status,
            "started": span.started,
            **compact(ended=span.ended, reason=span.reason, hint=self._hint(span)[:_HINT_CHARS]),
            **spending(span.usage),
        }

    def _hint(self, span: Span) -> str:
        match span.kind:
            case "tool":
                return _arguments(span.arguments)
            case "model":
                reply = span.body(Kind.REPLY) or {}
                return "reused" if reply.get("reused") else f"by {reply['by']}" if "by" in reply else ""
            case "agent":
                return _what_differs(_opening(span), self._openings.get((parent_of(span.path), span.name), []))
        return span.detail if span.kind == "question" else ""


def spending(usage: Usage) -> Json:
    return compact(calls=usage.calls, tokens=usage.tokens, cost=usage.cost)


def _arguments(arguments: Any) -> str:
    """Format a call's arguments. The first is shown without its name, since it is usually the query or the file."""
    if not isinstance(arguments, dict):
        return as_text(arguments or "")
    labelled = enumerate(arguments.items())
    return " · ".join(f"{name}: {as_text(value)}" if index else as_text(value) for index, (name, value) in labelled)


def _opening(agent: Span) -> str:
    return str((agent.body(Kind.AGENT) or {}).get("opening", {}).get("content", ""))


def _what_differs(opening: str, others: list[str]) -> str:
    """Return the line at which an opening message first differs from the others, which is a worker's own item."""

    def differs_at(index: int) -> bool:
        return not all(other.startswith(opening[: index + 1]) for other in others)

    shared = bisect.bisect_left(range(len(opening)), True, key=differs_at) if len(others) > 1 else 0
    start = max(opening.rfind("\n", 0, shared) + 1, shared - _HINT_CHARS // 4)
    return opening[start : start + _HINT_CHARS].partition("\n")[0]


def _image(stored: Any) -> Json:
    """The type is told from the bytes, never from the record, so only a PNG, JPEG, GIF or WebP reaches the page."""
    media_type = media_type_of(data := bytes_in(stored) or b"")
    return {} if media_type in (None, PDF) else {"url": f"data:{media_type};base64,{base64.b64encode(data).decode()}"}


def _definition(stored: Json) -> Json:
    tools = [{**tool, "parameters": pretty(tool["parameters"])} for tool in stored.get("tools", ())]
    return {**stored, "tools": tools, "schema": stored.get("schema") and pretty(stored["schema"])}
