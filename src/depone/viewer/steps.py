"""Exactly what one step was given and returned.

Values go to the page as text, since JavaScript would round a large integer and refuse a NaN.
"""

import contextlib
import json
import unicodedata
from typing import Any

from pydantic import ValidationError

from depone.core.attachments import attachments_in, with_labels
from depone.core.claims import Claim
from depone.core.encoding import Json, compact, plain
from depone.core.messages import Message
from depone.core.outcome import Outcome, read_answer_notes
from depone.core.records import Kind, Record, parent_of
from depone.evals.words import plain_claims
from depone.evidence.document.layout import Page
from depone.store.store import Store
from depone.store.trace import Span, Trace
from depone.store.transcript import messages_at


def pretty(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def tool_spec(stored: Json) -> Json:
    return {**stored, "parameters": pretty(stored["parameters"])}


def outcome_at(span: Span) -> Outcome[Any] | None:
    """Return an agent's or a nested team's outcome. Its record is untyped, so `Readings` locates each quote again."""
    if span.ended is None or (body := span.body(Kind.OUTCOME)) is None:
        return None
    claims = []
    for value in plain_claims([body.get("output"), body.get("claims"), body.get("document")]):
        with contextlib.suppress(ValidationError):
            claims.append(Claim.model_validate(value))
    cited = [claim for claim in claims if claim.citations]
    return Outcome(output=body.get("output"), claims=cited, approved=body.get("approved"), **read_answer_notes(body))


async def details(store: Store, trace: Trace, span: Span, outcome: Outcome[Any] | None, run_task: Any) -> Json:
    fields = compact(path=span.path, detail=span.detail, result=outcome and _result(outcome))
    if span.kind == "tool":
        result = span.body(Kind.RESULT)
        fields["arguments"] = pretty(span.arguments)
        if result is not None:
            fields |= {"value": pretty(result["value"]), "evidence": _passages(result)}
            fields |= compact(hidden_error=result.get("detail"), attachments=_attachments(result))
            fields |= compact(edited="edited" in result and pretty(result["edited"]))
    elif span.kind == "model":
        fields |= _model_call(trace, span)
        if added := await trace.added_tool(store, span):
            fields["added_tool"] = tool_spec(added)
    elif start := span.body(Kind.AGENT):
        history = [{**_message(message), "is_history": True} for message in await trace.history(store, span)]
        fields |= {"definition": start["definition"], "messages": [*history, *_conversation(trace, span)]}
        fields["evidence"] = _passages(start.get("opening", {}))
    elif span is trace.root:
        fields |= compact(attachments=_attachments(run_task))
    elif start := span.body(Kind.TEAM):
        fields |= compact(task=pretty(with_labels(start.get("task", ""))[0]), attachments=_attachments(start))
    if span.kind in ("effect", "question"):
        fields["records"] = [{"kind": record.kind, "body": pretty(record.body)} for record in span.records]
    return fields


def _model_call(trace: Trace, span: Span) -> Json:
    """Its input is the start of its agent's conversation, which the page fetches once for all the steps."""
    reply = span.body(Kind.REPLY) or {}
    errors = [_error(record) for record in span.records if record.kind == Kind.ERROR]
    return compact(
        agent=trace.spans[parent_of(span.path)].number,
        reply=reply and _message(Message.from_plain(reply["message"])),
        is_aside=not span.name.isdecimal(),
        stop=reply.get("stop"),
        usage=reply.get("usage"),
        note=(span.body(Kind.NOTE) or {}).get("text"),
        errors=errors,
    )


def _error(record: Record) -> str:
    return f"{record.body['error']}: {record.body['detail']}"


def _conversation(trace: Trace, agent: Span) -> list[Json]:
    """Each reply and each tool result of the agent's own carries the number of its step."""
    shown = []
    step = call = 0
    for message in messages_at(trace.index, agent.path):
        span = None
        if message.role == "assistant":
            step, call = step + 1, 0
            span = trace.spans.get(f"{agent.path}/{step}")
        elif message.role == "tool":
            span, call = trace.spans.get(f"{agent.path}/{step}.{call}"), call + 1
        # A transcript fills in a result for a call that has none, but no model has read that yet.
        if not (span and span.kind == "tool" and span.body(Kind.RESULT) is None):
            shown.append({**_message(message), **compact(step=span and span.number)})
    return shown


def _message(message: Message) -> Json:
    if message.view is not None:
        return {"role": "compaction", "view": list(map(_message, message.view))}
    calls = [{"name": call.name, "arguments": call.arguments} for call in message.calls]
    fields = compact(calls=calls, is_error=message.is_error, attachments=_attachments(plain(message.attachments)))
    return compact(role=message.role, content=message.content, model=message.model, **fields)


def _attachments(value: Any) -> list[Json]:
    return [plain(attachment) for attachment in dict.fromkeys(attachments_in(value))]


def _passages(holder: Json) -> list[Json]:
    """Return the passages in the Unicode normal form that quotes are located in."""
    return [
        {**item, "text": unicodedata.normalize("NFC", item["text"])}
        for item in holder.get("evidence", ())
        if item["text"]
    ]


def _result(outcome: Outcome[Any]) -> Json:
    is_text = isinstance(outcome.output, str | None)
    as_json = None if is_text else pretty(plain(outcome.output))
    return {**plain(Page(outcome, has_buttons=True)), "approved": outcome.approved, "json": as_json}
