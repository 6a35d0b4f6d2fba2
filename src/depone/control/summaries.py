"""What a listing says about one run."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from depone.control.decisions import open_pending
from depone.control.listing import needs_resume
from depone.core.encoding import Json, plain
from depone.core.outcome import Pending
from depone.core.status import Reason, Status
from depone.core.usage import Usage
from depone.store.store import RUNNING, RunInfo, Store
from depone.store.trace import Trace


@dataclass(frozen=True, slots=True)
class RunSummary:
    """A stored run as it stands now. Its task and its output are JSON values."""

    run_id: str
    status: str
    """A Status, `running`, or `interrupted` if its process has gone."""
    reason: Reason | None
    detail: str
    team: str
    task: Any
    output: Any
    tags: dict[str, str]
    conversation: str | None
    pending: list[Pending]
    """What a person can decide now."""
    decisions: dict[str, Json]
    """What has been decided, by pending id: the `decision`, its `text`, and any `by`, `arguments` or `expired`."""
    needs_resume: bool
    """Nothing will happen until it is resumed: its process has gone, or its request has been decided or has expired."""
    usage: Usage
    created: datetime
    updated: datetime

    def to_json(self) -> Json:
        """Return the summary as JSON values."""
        fields: Json = plain(self)
        return fields


async def summarise(store: Store, info: RunInfo, state: str) -> RunSummary:
    last = (info.summary or {}) if info.status != RUNNING else {}
    trace = await Trace.load(store, info.run_id) if info.status in (RUNNING, Status.WAITING) else None
    return RunSummary(
        run_id=info.run_id,
        status=state,
        reason=Reason(info.reason) if info.reason else None,
        detail=last.get("detail", ""),
        team=info.team,
        task=info.task,
        output=last.get("output"),
        tags=info.setup.get("tags", {}),
        conversation=info.conversation,
        pending=await open_pending(store, info.run_id, trace) if trace else [],
        decisions={id: signal for id, signal in (await store.signals(info.run_id)).items() if "decision" in signal},
        needs_resume=await needs_resume(store, info),
        usage=trace.root.usage if trace else Usage.from_plain(last["usage"]),
        created=datetime.fromtimestamp(info.created, UTC),
        updated=datetime.fromtimestamp(info.updated, UTC),
    )
