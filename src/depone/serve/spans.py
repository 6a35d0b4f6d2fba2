"""A run's events as OpenTelemetry spans, in the GenAI conventions."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import depone
from depone.core.encoding import Json, as_text, compact
from depone.core.errors import ConfigError, require
from depone.core.events import Event, log
from depone.core.records import Kind, lineage, parent_of
from depone.core.status import Reason, Status

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer, TracerProvider

_STEP = re.compile(r"/\d+(\.\d+)?$")
_PROVIDERS = {"gemini": "gcp.gemini", "chat": "openai"}
_FINISH_REASONS = {"length": "length", "refusal": "content_filter"}
_USAGE = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_creation.input_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
    "cost": "depone.usage.cost",
}


class Spans:
    """A listener for `on_event=`, which any number of runs may share. Each session of a run is one tree of spans.

    Without a `provider`, the global one is used. Tasks, replies, arguments and results are left out unless `content`.
    """

    def __init__(self, provider: TracerProvider | None = None, *, content: bool = False) -> None:
        self._tracer = require("opentelemetry.trace", "otel").get_tracer("depone", depone.__version__, provider)
        self._content = content
        self._sessions: dict[str, _Session] = {}

    def __call__(self, event: Event) -> None:
        if event.kind == "session":
            self._sessions[event.run_id] = _Session(self._tracer, event.run_id, event.data["name"], self._content)
        elif event.outcome and (session := self._sessions.pop(event.run_id, None)):
            session.close(event.outcome.reason, event.outcome.detail)
        elif session := self._sessions.get(event.run_id):
            session.add(event.kind, event.path, event.data)


class _Session:
    def __init__(self, tracer: Tracer, run_id: str, name: str, content: bool) -> None:
        self._tracer = tracer
        self._run_id = run_id
        self._content = content
        self._open: dict[str, Span] = {}
        self._call_ids: dict[str, str] = {}
        self._start("", "invoke_workflow", name, {"gen_ai.workflow.name": name})

    def add(self, kind: str, path: str, data: Json) -> None:
        match kind:
            case Kind.TEAM if not data.get("scope_only"):
                self._start(path, "invoke_workflow", data["name"], {"gen_ai.workflow.name": data["name"]})
            case Kind.AGENT:
                self._agent(path, data["name"])
                if opening := data.get("opening"):
                    self._set_content(path, "gen_ai.input.messages", [{"role": "user", "parts": _parts(opening)}])
            case Kind.RESERVE:
                self._agent(parent_of(path), data["agent"])
                self._start(path, "chat", "", {"gen_ai.request.max_tokens": data["output"]})
            case Kind.REPLY:
                self._reply(path, data)
            case Kind.ERROR:
                self._end(path, _usage(data), data["error"], data["detail"])
            case "tool":
                if _STEP.search(path):
                    self._agent(parent_of(path), data["agent"])
                call = {"gen_ai.tool.name": data["tool"], "gen_ai.tool.call.id": self._call_ids.pop(path, None)}
                self._start(path, "execute_tool", data["tool"], compact(**call))
                self._set_content(path, "gen_ai.tool.call.arguments", data["arguments"])
            case Kind.RESULT:
                self._set_content(path, "gen_ai.tool.call.result", data["value"])
                self._end(path, {}, data.get("error"), as_text(data["value"]) if "error" in data else "")
            case Kind.PENDING:
                self._nearest(path).add_event("depone.pending", {"depone.reason": data["kind"]})
            case Kind.OUTCOME:
                if (output := data.get("output")) is not None:
                    self._set_content(
                        path, "gen_ai.output.messages", [_assistant_message({"content": as_text(output)}, "stop")]
                    )
                if path:
                    self._conclude(path, data.get("reason"), data.get("detail", ""))
            case Kind.RELEASE if data.get("cancelled"):
                self._conclude(path, Reason.CANCELLED, "")

    def close(self, reason: Reason | None, detail: str) -> None:
        """Whatever is still open was cut short by the way that the run ended."""
        for path in reversed(list(self._open)):
            self._conclude(path, reason or (Reason.CANCELLED if path else None), detail)

    def _agent(self, path: str, name: str) -> None:
        """Open an agent's span if need be, since an agent that is resumed does not record its start again."""
        if path not in self._open:
            self._start(path, "invoke_agent", name, {"gen_ai.agent.name": name})

    def _reply(self, path: str, data: Json) -> None:
        message = data["message"]
        calls = message.get("calls", ())
        self._call_ids.update({f"{path}.{number}": call["id"] for number, call in enumerate(calls)})
        provider, _, model = message.get("model", "").partition(":")
        finish = _FINISH_REASONS.get(data.get("stop", ""), "tool_call" if calls else "stop")
        attributes = {
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
            "gen_ai.request.model": model or provider,
            "gen_ai.response.finish_reasons": [finish],
        }
        if span := self._open.get(path):
            span.update_name(f"chat {model or provider}")
        self._set_content(path, "gen_ai.output.messages", [_assistant_message(message, finish)])
        self._end(path, attributes | _usage(data))

    def _start(self, path: str, operation: str, name: str, attributes: Json) -> None:
        from opentelemetry.trace import SpanKind, set_span_in_context

        self._end(path, {}, Reason.UNKNOWN_EFFECT)  # only a write that is tried again starts twice
        self._open[path] = self._tracer.start_span(
            f"{operation} {name}".strip(),
            # The run itself goes under whichever span its caller is in.
            set_span_in_context(self._nearest(path)) if path else None,
            SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
            {"gen_ai.operation.name": operation, "gen_ai.conversation.id": self._run_id, "depone.path": path}
            | attributes,
        )

    def _nearest(self, path: str) -> Span:
        return next(self._open[above] for above in lineage(path) if above in self._open)

    def _set_content(self, path: str, attribute: str, value: Any) -> None:
        if self._content and (span := self._open.get(path)):
            span.set_attribute(attribute, as_text(value))

    def _conclude(self, path: str, reason: str | None, detail: str) -> None:
        status = Reason(reason).status if reason else Status.COMPLETED
        ending = compact(**{"depone.status": str(status), "depone.reason": reason and str(reason)})
        is_intended = status is Status.WAITING or reason == Reason.CANCELLED
        self._end(path, ending, None if is_intended else reason, detail)

    def _end(self, path: str, attributes: Json, error: str | None = None, detail: str = "") -> None:
        from opentelemetry.trace import StatusCode

        if span := self._open.pop(path, None):
            span.set_attributes(attributes)
            if error:
                span.set_attribute("error.type", str(error))
                span.set_status(StatusCode.ERROR, detail if self._content else None)  # it may quote the content
            span.end()


def _usage(data: Json) -> Json:
    """Return token counts for a model call's span. On parent spans too, a backend would count them twice."""
    return {
        _USAGE[name]: count for name, count in data.get("usage", {}).items() if name in _USAGE and count is not None
    }


def _parts(message: Json) -> list[Json]:
    text = [{"type": "text", "content": message["content"]}] if message.get("content") else []
    return text + [{"type": "tool_call", **call} for call in message.get("calls", ())]


def _assistant_message(message: Json, finish: str) -> Json:
    return {"role": "assistant", "parts": _parts(message), "finish_reason": finish}


@contextlib.contextmanager
def spans_from_environment() -> Iterator[Spans | None]:
    """Yield a listener if the standard OTEL_ variables ask for traces. They are flushed on the way out."""
    setting = {name: value.strip().lower() for name, value in os.environ.items() if name.startswith("OTEL_")}
    has_endpoint = setting.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or setting.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    exporter = setting.get("OTEL_TRACES_EXPORTER") or ("otlp" if has_endpoint else "none")
    provider = None
    if exporter != "none" and setting.get("OTEL_SDK_DISABLED") != "true":
        protocol = setting.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or setting.get("OTEL_EXPORTER_OTLP_PROTOCOL")
        try:
            provider = _provider(exporter, protocol or "http/protobuf")
        except ConfigError as error:  # the variables may be meant for other programs, so the run continues
            log.warning("No traces are sent. %s", error)
    capture = setting.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
    try:
        yield provider and Spans(provider, content=capture in ("true", "span_only", "span_and_event"))
    finally:
        if provider:
            provider.shutdown()


def _provider(exporter: str, protocol: str) -> Any:
    sdk, export, resources = (
        require(f"opentelemetry.sdk.{name}", "otel") for name in ("trace", "trace.export", "resources")
    )
    if exporter == "console":
        sender = export.ConsoleSpanExporter(out=sys.stderr)
    elif (exporter, protocol) == ("otlp", "http/protobuf"):
        sender = require("opentelemetry.exporter.otlp.proto.http.trace_exporter", "otel").OTLPSpanExporter()
    else:
        raise ConfigError(
            f"Depone exports to the console, or by OTLP as http/protobuf, not by {exporter} as {protocol}."
        )
    resource = resources.Resource({"service.name": "depone"}).merge(resources.OTELResourceDetector().detect())
    provider = sdk.TracerProvider(resource=resources.Resource.create().merge(resource), shutdown_on_exit=False)
    # A wide fan-out ends thousands of spans at once, and the default queue would drop them.
    queue = None if "OTEL_BSP_MAX_QUEUE_SIZE" in os.environ else 65_536
    provider.add_span_processor(export.BatchSpanProcessor(sender, max_queue_size=queue))
    return provider
