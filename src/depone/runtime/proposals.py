"""Steps for a model that cannot drive tools: a proposer chooses the reply, and the runtime records it."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from depone.core.encoding import Json, digest, plain
from depone.core.messages import Message
from depone.core.records import Kind
from depone.core.tokens import estimate_tokens
from depone.models.base import Request
from depone.runtime.agent import Agent
from depone.runtime.conversation import TOKENS_A_MESSAGE, Conversation
from depone.runtime.model_calls import call_model, with_call_ids
from depone.runtime.node import Node


class Step:
    """What a proposer may know about one step of an agent, and the one thing that it may do."""

    def __init__(self, node: Node, path: str, agent: Agent[Any], conversation: Conversation) -> None:
        self.agent = agent
        self.role = conversation.role
        self.opening = conversation.opening
        self.turn = conversation.messages[conversation.turn_start :]
        """The replies, tool results and corrections since the agent was given its task."""
        self.request = conversation.request(None)
        """The request that a model able to drive tools would be sent."""
        self.notify: Callable[[str], None] = node.execution.notify
        self._node, self._path = node, path

    async def choose(self, name: str, request: Request, choices: Sequence[str]) -> str:
        """Ask the model to pick one of `choices`. The call is budgeted, and recorded under `name` within the step."""
        prompt = [request.system, *(message.content for message in request.messages)]
        estimate = sum(estimate_tokens(text) + TOKENS_A_MESSAGE for text in prompt)
        input = digest([self.role.model.name, prompt, choices], 12)
        record = await call_model(self._node, f"{self._path}.{name}", self.role.model, request, estimate, input)
        return Message.from_plain(record["message"]).content.strip()


class Proposer(Protocol):
    async def __call__(self, step: Step) -> Message | Request:
        """Return the step's reply, or a request for the model to write it. Raise Ending if neither would do."""


_proposers: list[Proposer] = []


def use_proposer(proposer: Proposer) -> None:
    """Set the proposer for guided models. It is handed in because it lives in a layer above the runtime."""
    _proposers[:] = [proposer]


async def propose(node: Node, path: str, agent: Agent[Any], conversation: Conversation) -> Json:
    """Return the record of a guided step's reply."""
    journal = node.execution.journal
    # A fork that reaches this step unchanged reuses its reply, and with it the results of its searches.
    earlier = journal.inherited(path, Kind.REPLY)
    if earlier and earlier["input"] == conversation.hash and earlier.get("by") == "code":
        return journal.add(path, Kind.REPLY, {**earlier, "reused": True})
    proposal = await _proposers[0](Step(node, path, agent, conversation))
    if isinstance(proposal, Request):
        return await call_model(node, path, conversation.role.model, proposal, conversation.tokens, conversation.hash)
    message = with_call_ids(proposal, path)
    return journal.add(path, Kind.REPLY, {"message": plain(message), "input": conversation.hash, "by": "code"})
