"""The named states that a run, or one agent in it, can end in."""

from enum import StrEnum


class Status(StrEnum):
    """How a run, a team or an agent ended."""

    COMPLETED = "completed"
    FAILED = "failed"
    BLOCKED = "blocked"
    STOPPED = "stopped"
    WAITING = "waiting"

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self]


class Reason(StrEnum):
    """Why a run, a team or an agent did not complete."""

    MODEL_ERROR = "model_error"
    TOOL_ERROR = "tool_error"
    INVALID_OUTPUT = "invalid_output"
    INVALID_INPUT = "invalid_input"
    REFUSAL = "refusal"
    TEAM_ERROR = "team_error"
    STORE_ERROR = "store_error"
    DIVERGED = "diverged"

    MISSING_EVIDENCE = "missing_evidence"
    NOT_APPROVED = "not_approved"
    WEAK_MODEL = "weak_model"

    STEP_BUDGET = "step_budget"
    TOKEN_BUDGET = "token_budget"
    COST_BUDGET = "cost_budget"
    CALL_BUDGET = "call_budget"
    AGENT_LIMIT = "agent_limit"
    CONTEXT_LIMIT = "context_limit"
    DEADLINE = "deadline"
    REPEATED_ACTION = "repeated_action"
    NO_PROGRESS = "no_progress"
    INVALID_TOOL = "invalid_tool"
    HANDOFF_LIMIT = "handoff_limit"
    MESSAGE_LIMIT = "message_limit"
    CANCELLED = "cancelled"

    APPROVAL = "approval"
    CLARIFICATION = "clarification"
    UNKNOWN_EFFECT = "unknown_effect"

    @property
    def is_retryable(self) -> bool:
        """Whether a larger limit or a working provider can undo this ending."""
        return self in RETRYABLE

    @property
    def is_resumable(self) -> bool:
        """Whether a run that ended this way can be resumed."""
        return self in RESUMABLE

    @property
    def status(self) -> Status:
        """The status that this reason belongs to."""
        return _STATUSES.get(self, Status.STOPPED)


USAGE_EXIT_CODE = 2
_EXIT_CODES = {Status.COMPLETED: 0, Status.FAILED: 1, Status.BLOCKED: 3, Status.STOPPED: 4, Status.WAITING: 5}

_STATUSES = {
    **dict.fromkeys([Reason.MODEL_ERROR, Reason.TOOL_ERROR, Reason.TEAM_ERROR, Reason.STORE_ERROR], Status.FAILED),
    **dict.fromkeys([Reason.INVALID_OUTPUT, Reason.INVALID_INPUT, Reason.REFUSAL, Reason.DIVERGED], Status.FAILED),
    **dict.fromkeys([Reason.MISSING_EVIDENCE, Reason.NOT_APPROVED, Reason.WEAK_MODEL], Status.BLOCKED),
    **dict.fromkeys([Reason.APPROVAL, Reason.CLARIFICATION, Reason.UNKNOWN_EFFECT], Status.WAITING),
}

SET_IN_TEAM = "That limit is set in the team's code or file, so raise it there."
"""Ends the detail of an outcome that no option of the run can undo."""

RETRYABLE = frozenset(
    {
        Reason.MODEL_ERROR,
        Reason.STEP_BUDGET,
        Reason.TOKEN_BUDGET,
        Reason.COST_BUDGET,
        Reason.CALL_BUDGET,
        Reason.AGENT_LIMIT,
        Reason.CONTEXT_LIMIT,
        Reason.DEADLINE,
    }
)
"""A larger budget or a working provider can fix these, so an agent that ended this way continues on a resume."""

RESUMABLE = RETRYABLE | {
    Reason.CANCELLED,
    Reason.TEAM_ERROR,
    Reason.STORE_ERROR,
    Reason.DIVERGED,
    Reason.APPROVAL,
    Reason.CLARIFICATION,
    Reason.UNKNOWN_EFFECT,
}
"""A run that ended for any other reason is final, and running it again returns its result."""
