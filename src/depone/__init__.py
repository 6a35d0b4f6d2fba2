"""Depone runs teams of LLM agents: cited, bounded, durable and measured."""

from depone.core.claims import Citation, Claim, Evidence
from depone.core.envelope import Envelope
from depone.core.errors import (
    AlreadyDecidedError,
    ConfigError,
    DeponeError,
    RunBusyError,
    StaleWriteError,
    StoreError,
    ToolError,
    UnknownEffectError,
)
from depone.core.events import Event
from depone.core.messages import Message
from depone.core.outcome import Outcome, Pending, UnwrapError
from depone.core.status import Reason, Status
from depone.core.usage import Budget, Usage
from depone.guided import propose
from depone.runtime.agent import Agent
from depone.runtime.artifacts import Artifact
from depone.runtime.proposals import use_proposer
from depone.runtime.run import Run
from depone.runtime.team import Team, team
from depone.runtime.tool import Context, Tool, ToolResult, Toolset, tool

use_proposer(propose)

__version__ = "0.1.0"

__all__ = [
    "Agent",
    "AlreadyDecidedError",
    "Artifact",
    "Budget",
    "Citation",
    "Claim",
    "ConfigError",
    "Context",
    "DeponeError",
    "Envelope",
    "Event",
    "Evidence",
    "Message",
    "Outcome",
    "Pending",
    "Reason",
    "Run",
    "RunBusyError",
    "StaleWriteError",
    "Status",
    "StoreError",
    "Team",
    "Tool",
    "ToolError",
    "ToolResult",
    "Toolset",
    "UnknownEffectError",
    "UnwrapError",
    "Usage",
    "team",
    "tool",
]
