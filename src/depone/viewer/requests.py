"""What a run has asked of people, and what has become of each request."""

from collections.abc import Callable

from depone import control
from depone.core.encoding import Json, compact, plain
from depone.core.outcome import Pending
from depone.core.records import Kind
from depone.runtime.agent.approvals import EXPIRED
from depone.store.store import Store
from depone.store.trace import Span, Trace
from depone.viewer.steps import pretty


async def list_requests(
    store: Store, trace: Trace, has_changed: Callable[[Span], bool], *, is_running: bool
) -> list[Json]:
    """Return the requests that the run has not acted on yet, and the others if they have changed.

    The `state` of each is `open`, `saved` (it is decided, but the run has not seen that), `applied` or `withdrawn`.
    """
    waiting = {item.id: item for item in await control.open_pending(store, trace.run_id, trace)}
    decisions = await store.signals(trace.run_id)  # Read second, so that a request never closes without its decision.
    asked = {
        item.id: (item, trace.spans[path])
        for path, item in control.unfinished_writes(trace).items()
        if not is_running or item.id in decisions
    }
    for path, body in trace.index.all(Kind.PENDING).items():
        if trace.index.get(path, Kind.ANSWER) is None or has_changed(trace.spans[path]):
            asked[body["id"]] = Pending.from_plain(body), trace.spans[path]
    unanswered = {item.id for item in trace.pending}

    def describe(item: Pending, span: Span) -> Json:
        applied = span.body(Kind.ANSWER)
        answer = applied or decisions.get(item.id) or (EXPIRED if item.is_expired and item.id in unanswered else {})
        return {
            **plain(waiting.get(item.id, item)),
            "arguments": item.tool and pretty(item.arguments),
            "decisions": control.DECISIONS[item.kind],
            "step": span.number,
            "state": "applied" if applied else "saved" if answer else "open" if item.id in waiting else "withdrawn",
            **compact(answer=answer and {**answer, "arguments": "arguments" in answer and pretty(answer["arguments"])}),
        }

    return [describe(item, span) for item, span in asked.values()]
