"""Turning whatever team code returns or raises into an outcome."""

import dataclasses
import traceback
from pathlib import Path
from typing import Any

from depone.core.encoding import Json, compact, plain
from depone.core.errors import ConfigError, Ending, StoreError, ToolError
from depone.core.outcome import Outcome, UnwrapError
from depone.core.status import Reason
from depone.evidence.provenance import Provenance
from depone.evidence.walk import claims_in

_PACKAGE = str(Path(__file__).parents[1])


def from_value(value: Any, last: Outcome[Any] | None, provenance: Provenance) -> Outcome[Any]:
    """A team that returns the output of its last step keeps that step's review and conversation."""
    if isinstance(value, Outcome):
        outcome = value
    elif last and value is last.output and last.reason is None:
        outcome = last
    else:
        outcome = Outcome(output=value)
    return dataclasses.replace(outcome, claims=list(map(provenance.vouch, outcome.claims or claims_in(outcome.output))))


def from_error(error: BaseException) -> Outcome[Any]:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, UnwrapError):
        return error.outcome
    if isinstance(error, Ending):
        return Outcome.ended(error.reason, error.detail)
    if isinstance(error, ToolError):
        return Outcome.ended(Reason.TOOL_ERROR, str(error))
    if isinstance(error, ConfigError):
        return Outcome.ended(Reason.STORE_ERROR if isinstance(error, StoreError) else Reason.TEAM_ERROR, str(error))
    frames = traceback.extract_tb(error.__traceback__)
    frames = [frame for frame in frames if not frame.filename.startswith(_PACKAGE)] or frames  # type: ignore[assignment]
    where = f" ({Path(frames[-1].filename).name}:{frames[-1].lineno})" if frames else ""
    return Outcome.ended(Reason.TEAM_ERROR, f"{type(error).__name__}: {error}{where}")


def outcome_record(outcome: Outcome[Any]) -> Json:
    reviewed = {} if outcome.approved is None else {"approved": outcome.approved}
    why = compact(reason=outcome.reason and outcome.reason.value, detail=outcome.detail)
    return {"output": plain(outcome.output), **reviewed, **why, **outcome.answer_notes()}
