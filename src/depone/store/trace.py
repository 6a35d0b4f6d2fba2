"""A run's records as a tree. `depone show`, the viewer and the diagnosis all read this."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from depone.core.encoding import Json, as_text
from depone.core.errors import ConfigError
from depone.core.messages import Message, visible
from depone.core.outcome import Pending
from depone.core.records import SEGMENT, Kind, Record, lineage, parent_of
from depone.core.status import Reason
from depone.core.usage import Usage
from depone.store.charges import charge_in
from depone.store.conversations import Conversation
from depone.store.journal import Index
from depone.store.store import Store
from depone.store.transcript import messages_at

SpanKind: TypeAlias = Literal["run", "team", "scope", "agent", "model", "tool", "question", "effect"]


@dataclass(slots=True, eq=False)
class Span:
    """One thing that happened, with what happened inside it. A step's tool calls are children of its agent."""

    number: int
    """Its position among the run's spans, which never changes. The run itself is 0."""
    path: str
    kind: SpanKind
    name: str
    started: float
    ended: float | None = None
    status: str = "running"
    """A Status, or `running`."""
    reason: str | None = None
    detail: str = ""
    usage: Usage = field(default_factory=Usage)
    arguments: Any = None
    """A tool call's."""
    records: list[Record] = field(default_factory=list)
    children: list["Span"] = field(default_factory=list)

    def body(self, kind: Kind) -> Json | None:
        """Of its latest record of that kind."""
        return next((record.body for record in reversed(self.records) if record.kind == kind), None)

    @property
    def replied_by(self) -> str:
        """The model that gave a step's reply, which may be a fallback."""
        return str((self.body(Kind.REPLY) or {}).get("message", {}).get("model", ""))

    @property
    def retries(self) -> int:
        """How many times a model call or a write was made again."""
        if self.kind == "model":
            return sum(record.kind == Kind.ERROR for record in self.records) - (self.status == "failed")
        return max(0, sum(record.kind == Kind.INTENT for record in self.records) - 1)

    @property
    def origin(self) -> str:
        """Where a step's reply came from, if that may not be the agent's own model."""
        reply = self.body(Kind.REPLY) or {}
        author = reply.get("by") or (self.retries and self.replied_by)
        return "reused" if reply.get("reused") else f"by {author}" if author else ""

    @property
    def title(self) -> str:
        """Its name for a reader. A model call is named by its step, or by the step that it made room for."""
        if self.kind != "model":
            return self.name
        step, is_summary, _ = self.name.partition(".summary")
        return f"summary for step {step}" if is_summary else f"step {step}"

    def walk(self) -> Iterator["Span"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def end(self, at: float, status: str = "completed", reason: str | None = None, detail: str = "") -> None:
        self.ended, self.status, self.reason, self.detail = at, status, reason, detail


class Trace:
    """Feed it records in order, all at once or as they are made."""

    def __init__(self, run_id: str, records: Iterable[Record] = ()) -> None:
        self.run_id = run_id
        self.root = Span(0, "", "run", "", 0.0)
        self.spans: dict[str, Span] = {"": self.root}
        self.index = Index()
        self.last_seq = 0
        for record in records:
            self.add(record)

    @classmethod
    async def load(cls, store: Store, run_id: str) -> "Trace":
        await store.get(run_id)
        return cls(run_id, await store.records(run_id))

    @property
    def pending(self) -> list[Pending]:
        """What waits for a person."""
        questions = (span for span in self.spans.values() if span.kind == "question" and self._is_open(span))
        return [Pending.from_plain(span.body(Kind.PENDING) or {}) for span in questions]

    def _is_open(self, question: Span) -> bool:
        """A question lapses with the branch that asked it, unless it is whether a write took effect."""
        if question.reason == Reason.UNKNOWN_EFFECT:
            return True
        return all(self.spans[path].ended is None for path in lineage(question.path) if path)

    def messages(self, agent: Span) -> list[Message]:
        """From its task on. The history it was handed is kept by hash, under `history` in its start record."""
        return [message for message in messages_at(self.index, agent.path) if message.view is None]

    async def given(self, store: Store, span: Span) -> tuple[Json, list[Message]]:
        """The definition (model, system, tools, schema) and the messages that a step of an agent was sent.

        For the agent itself, that is its whole conversation.
        """
        agent = span if span.kind == "agent" else self.spans[parent_of(span.path)]
        start = self.index.get(agent.path, Kind.AGENT)
        if start is None or span.kind not in ("agent", "model"):
            raise ConfigError(f"Step {span.number} is not an agent that started, or one of its model calls.")
        definition = await store.content(self.run_id, start["definition"])
        definition["model"] = span.replied_by or definition["model"]
        if span.kind == "model" and not span.name.isdecimal():
            return {**definition, "system": "(Depone wrote this prompt. It is not recorded.)", "tools": []}, []
        if (added := await self.added_tool(store, span)) and added not in definition["tools"]:
            definition["tools"].append(added)
        step = None if span.kind == "agent" else int(span.name)
        messages = [*await self.history(store, agent), *messages_at(self.index, agent.path, step)]
        return definition, visible(messages) if step else [message for message in messages if message.view is None]

    async def history(self, store: Store, agent: Span) -> list[Message]:
        """The messages before an agent's task: its conversation's earlier turns, and those that it was handed."""
        start = self.index.get(agent.path, Kind.AGENT) or {}
        history = [Message.from_plain(await store.content(self.run_id, hash)) for hash in start.get("history", ())]
        if turn := start.get("turn"):
            history[:0] = await Conversation(store.database, turn["conversation"]).messages(turn["position"])
        return history

    async def added_tool(self, store: Store, step: Span) -> Json | None:
        """The tool that Depone offered in this model call beside the agent's own, if it did."""
        hash = (step.body(Kind.RESERVE) or {}).get("added_tool")
        return await store.content(self.run_id, hash) if hash else None

    def find(self, name: str) -> Span:
        """By number, by path, or by the end of a path without its hashes, such as `writer` or `researcher/2.0`."""
        spans = list(self.spans.values())
        if name.isdecimal() and int(name) < len(spans):
            return spans[int(name)]
        found = [s for s in spans if s.path == name or f"/{_without_hashes(s.path)}".endswith(f"/{name}")]
        if len(found) == 1:
            return found[0]
        if found:
            numbers = ", ".join(str(span.number) for span in found[:10])
            raise ConfigError(f'"{name}" fits {len(found)} steps of this run. Give its number: {numbers}.')
        raise ConfigError(f'This run has no step "{name}". `depone show {self.run_id}` numbers them.')

    def add(self, record: Record) -> None:
        self.last_seq = record.seq
        self.index.apply(record)
        if record.kind in (Kind.INHERITED, Kind.PATCH):
            return
        span = self._span(record.path, record.at)
        span.records.append(record)
        self._describe(span, record)
        if usage := charge_in(record):
            for path in lineage(record.path):
                self.spans[path].usage += usage
        parent = self.spans[parent_of(record.path)]
        if parent.kind == "scope" and span is not parent:  # a scope has no end of its own
            is_open = any(child.ended is None for child in reversed(parent.children))
            parent.ended, parent.status = (None, "running") if is_open else (record.at, "completed")

    def _span(self, path: str, at: float) -> Span:
        if path not in self.spans:
            parent = self._span(parent_of(path), at)
            name = _without_hashes(path.rpartition("/")[2])
            self.spans[path] = Span(len(self.spans), path, "effect", name, at)
            parent.children.append(self.spans[path])
        return self.spans[path]

    def _describe(self, span: Span, record: Record) -> None:
        body, at = record.body, record.at
        match record.kind:
            case Kind.SESSION:
                span.name, span.started = body["name"], span.started or at
            case Kind.TEAM:
                span.kind, span.name = "scope" if body.get("scope_only") else "team", body["name"]
            case Kind.AGENT:
                span.kind, span.name = "agent", body["name"]
            case Kind.OUTCOME:
                if "name" in body:  # an agent that was refused its start has no other record
                    span.kind, span.name = "agent", body["name"]
                reason = body.get("reason")
                span.end(at, Reason(reason).status.value if reason else "completed", reason, body.get("detail", ""))
            case Kind.RETRY | Kind.RESERVE:
                span.ended, span.status, span.reason, span.detail = None, "running", None, ""
                span.kind = "model" if record.kind == Kind.RESERVE else span.kind
            case Kind.COMPACTION:
                span.kind = "model"
            case Kind.ERROR:
                span.end(at, "failed", body["error"], body["detail"])
            case Kind.REPLY:
                span.kind = "model"
                span.end(at)
                for number, call in enumerate(body["message"].get("calls", ())):
                    tool = self._span(f"{span.path}.{number}", at)
                    tool.kind, tool.name, tool.arguments = "tool", call["name"], _parsed(call["arguments"])
            case Kind.CALL:
                span.kind, span.name, span.arguments = "tool", body["tool"], body.get("arguments", {})
            case Kind.RESULT:
                error = body.get("error")
                span.end(at, "failed" if error else "completed", error, str(body["value"]) if error else "")
            case Kind.PENDING:
                span.kind, span.name, span.status, span.reason = "question", body["kind"], "waiting", body["kind"]
                span.detail = body["question"]
            case Kind.ANSWER:
                span.end(at, detail=_decision(body))
            case Kind.RELEASE if span.ended is None:
                span.end(at, *(("stopped", "cancelled") if body.get("cancelled") else ()))


def _decision(answer: Json) -> str:
    words = [
        "expired" if answer.get("expired") else answer["decision"],
        f"(by {answer['by']})" if "by" in answer else "",
        f"with {as_text(answer['arguments'])}" if "arguments" in answer else "",
        answer["text"],
    ]
    return " ".join(filter(None, words))


def _without_hashes(path: str) -> str:
    return SEGMENT.sub(r"\g<name>", path)


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments
