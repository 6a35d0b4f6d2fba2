"""Guided mode, for models that cannot drive tools.

Code proposes the search and picks the answer from what it finds, with two small encoders. The chat model writes only
outputs that cite nothing. Whatever is proposed here goes through the same loop and checks as a model's own reply.
"""

from depone.core.messages import Message
from depone.models.base import Request
from depone.runtime.agent.proposals import Step


async def propose(step: Step) -> Message | Request:
    """Propose one step of a guided agent. This is the runtime's `Proposer`."""
    from depone.guided.step import GuidedStep  # loaded on first use, because it needs numpy

    return await GuidedStep(step).propose()
