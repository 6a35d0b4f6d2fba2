"""The short row that the page holds for each step, and searching the text behind those rows."""

import bisect
import re
from collections.abc import Iterable, Iterator
from typing import Any

from depone.core.encoding import Json, as_text, compact
from depone.core.records import Kind, parent_of
from depone.core.usage import Usage
from depone.store.trace import Span, Trace

_HINT_CHARS = 120
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3})")


def row_of(trace: Trace, span: Span, openings: list[str]) -> Json:
    """`openings` are the opening messages of agents that share the span's name and parent."""
    start = span.body(Kind.AGENT) or span.body(Kind.TEAM) or {}
    # A note on a reply that called no tool sends that reply back to be corrected.
    is_corrected = span.body(Kind.NOTE) and not (span.body(Kind.REPLY) or {}).get("message", {}).get("calls")
    return {
        "number": span.number,
        "parent": trace.spans[parent_of(span.path)].number if span.path else None,
        "kind": span.kind,
        "name": span.title,
        "status": span.status,
        "started": span.started,
        **compact(ended=span.ended, reason=span.reason, budget=start.get("budget")),
        **compact(retries=span.retries, is_corrected=is_corrected, hint=_hint(span, openings)[:_HINT_CHARS]),
        **spending(span.usage),
    }


def spending(usage: Usage) -> Json:
    return compact(calls=usage.calls, tokens=usage.tokens, cost=usage.cost)


def opening_of(agent: Span) -> str:
    return str((agent.body(Kind.AGENT) or {}).get("opening", {}).get("content", ""))


def what_differs(text: str, others: list[str]) -> str:
    """Return the line at which a text first differs from the others, which is a worker's own item."""

    def differs_at(index: int) -> bool:
        return not all(other.startswith(text[: index + 1]) for other in others)

    shared = bisect.bisect_left(range(len(text)), True, key=differs_at) if len(others) > 1 else 0
    start = max(text.rfind("\n", 0, shared) + 1, shared - _HINT_CHARS // 4)
    return text[start : start + _HINT_CHARS].partition("\n")[0]


def search(spans: Iterable[Span], wanted: str) -> list[int]:
    """Return the steps whose arguments, reply, result or error hold the text. 48,200 and 48200 find each other."""
    wanted = _folded(wanted)
    return [span.number for span in spans if any(wanted in _folded(as_text(text)) for text in _texts(span) if text)]


def _folded(text: str) -> str:
    return _THOUSANDS.sub("", text.casefold())


def _texts(span: Span) -> Iterator[Any]:
    yield span.arguments
    for record in span.records:
        yield record.body.get("message", {}).get("content")
        yield from map(record.body.get, ("value", "edited", "detail", "text", "question"))


def _hint(span: Span, openings: list[str]) -> str:
    match span.kind:
        case "tool":
            return _arguments((span.body(Kind.RESULT) or {}).get("edited", span.arguments))
        case "model":
            return span.origin
        case "agent":
            # What an agent is given comes before its task, and is worth showing only where it tells siblings apart.
            opening = opening_of(span)
            return what_differs(opening if len(openings) > 1 else opening.rpartition("</data>")[2].strip(), openings)
    return span.detail if span.kind == "question" else ""


def _arguments(arguments: Any) -> str:
    """Format a call's arguments. The first is shown without its name, since it is usually the query or the file."""
    if not isinstance(arguments, dict):
        return as_text(arguments or "")
    labelled = enumerate(arguments.items())
    return " · ".join(f"{name}: {as_text(value)}" if index else as_text(value) for index, (name, value) in labelled)
