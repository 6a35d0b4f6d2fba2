"""The named states that a run, or one agent in it, can end in."""

from enum import StrEnum


class Status(StrEnum):
    COMPLETED = "completed"
    FAILED = "failed"
    BLOCKED = "blocked"
    STOPPED = "stopped"
    WAITING = "waiting"

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self]


class Reason(StrEnum):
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
    def status(self) -> Status:
        """Each reason belongs to one status."""
        return _STATUSES.get(self, Status.STOPPED)


USAGE_EXIT_CODE = 2
_EXIT_CODES = {Status.COMPLETED: 0, Status.FAILED: 1, Status.BLOCKED: 3, Status.STOPPED: 4, Status.WAITING: 5}

_STATUSES = {
    Reason.MODEL_ERROR: Status.FAILED,
    Reason.TOOL_ERROR: Status.FAILED,
    Reason.INVALID_OUTPUT: Status.FAILED,
    Reason.INVALID_INPUT: Status.FAILED,
    Reason.REFUSAL: Status.FAILED,
    Reason.TEAM_ERROR: Status.FAILED,
    Reason.STORE_ERROR: Status.FAILED,
    Reason.DIVERGED: Status.FAILED,
    Reason.MISSING_EVIDENCE: Status.BLOCKED,
    Reason.NOT_APPROVED: Status.BLOCKED,
    Reason.WEAK_MODEL: Status.BLOCKED,
    Reason.APPROVAL: Status.WAITING,
    Reason.CLARIFICATION: Status.WAITING,
    Reason.UNKNOWN_EFFECT: Status.WAITING,
}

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
"""Endings that a larger budget or a working provider can undo: a resume lets such an agent go on."""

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
