"""Ways for agents to work together. Each is `await shape(run, task, ...)`, and gives an Outcome."""

from depone.patterns.blackboard import Expert, blackboard
from depone.patterns.critique import Defect, Verdict
from depone.patterns.delegate import delegate
from depone.patterns.fan_out import fan_out
from depone.patterns.handoff import active_agent, converse, handoff
from depone.patterns.nesting import pattern
from depone.patterns.peers import peers
from depone.patterns.quarantine import quarantine
from depone.patterns.reports import Findings
from depone.patterns.review import review, write_and_review

__all__ = [
    "Defect",
    "Expert",
    "Findings",
    "Verdict",
    "active_agent",
    "blackboard",
    "converse",
    "delegate",
    "fan_out",
    "handoff",
    "pattern",
    "peers",
    "quarantine",
    "review",
    "write_and_review",
]
