"""Depone runs teams of LLM agents: cited, bounded, durable and measured."""

import importlib
from typing import TYPE_CHECKING

from depone.core.attachments import Attachment
from depone.core.claims import Citation, Claim, Evidence
from depone.core.document import CitedDocument, Coverage, LeftOut, Objection
from depone.core.envelope import Envelope
from depone.core.errors import (
    AlreadyDecidedError,
    ConfigError,
    DeponeError,
    FatalToolError,
    RunBusyError,
    StaleWriteError,
    StoreError,
    ToolError,
    UnknownEffectError,
)
from depone.core.events import Event
from depone.core.messages import Message, ToolCall, ToolSpec
from depone.core.outcome import Outcome, Pending, UnwrapError
from depone.core.status import Reason, Status
from depone.core.usage import Budget, Usage
from depone.guided import propose
from depone.runtime.agent.proposals import use_proposer
from depone.runtime.comms.artifacts import Artifact
from depone.runtime.comms.memory import Memory
from depone.runtime.definitions.agent import Agent
from depone.runtime.definitions.middleware import Middleware
from depone.runtime.definitions.options import RunOptions
from depone.runtime.definitions.runnable import Runnable, use_starter
from depone.runtime.definitions.team import Team, team
from depone.runtime.definitions.tool import Tool, ToolResult, Toolset, tool
from depone.runtime.run.context import Context
from depone.runtime.run.run import Run
from depone.runtime.run.runner import execute
from depone.store.blackboard import Entry

if TYPE_CHECKING:
    from depone.evidence.document.export import save_answer
else:

    def __getattr__(name: str) -> object:
        if name != "save_answer":
            raise AttributeError(f"module 'depone' has no attribute {name!r}")
        return importlib.import_module("depone.evidence.document.export").save_answer


# Lower layers cannot import these two, so they are handed in.
use_starter(execute)
use_proposer(propose)

__version__ = "0.2.0"

__all__ = [
    "Agent",
    "AlreadyDecidedError",
    "Artifact",
    "Attachment",
    "Budget",
    "Citation",
    "CitedDocument",
    "Claim",
    "ConfigError",
    "Context",
    "Coverage",
    "DeponeError",
    "Entry",
    "Envelope",
    "Event",
    "Evidence",
    "FatalToolError",
    "LeftOut",
    "Memory",
    "Message",
    "Middleware",
    "Objection",
    "Outcome",
    "Pending",
    "Reason",
    "Run",
    "RunBusyError",
    "RunOptions",
    "Runnable",
    "StaleWriteError",
    "Status",
    "StoreError",
    "Team",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "ToolSpec",
    "Toolset",
    "UnknownEffectError",
    "UnwrapError",
    "Usage",
    "save_answer",
    "team",
    "tool",
]
