"""Guided mode, for models that cannot drive tools."""

from typing import Any

from depone.core.encoding import Json
from depone.core.errors import Ending
from depone.core.status import Reason
from depone.runtime.agent import Agent
from depone.runtime.conversation import Conversation
from depone.runtime.node import Node


async def propose(node: Node, path: str, agent: Agent[Any], conversation: Conversation) -> Json:
    raise Ending(Reason.WEAK_MODEL, f'"{agent.name}" needs a stronger model than {conversation.role.model.name}.')
