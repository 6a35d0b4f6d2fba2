"""An agent from its start record to its outcome."""

import asyncio
import math
from collections.abc import Sequence
from typing import Any

from depone.core.claims import Claim
from depone.core.encoding import Json, compact, plain
from depone.core.errors import Ending
from depone.core.messages import Message
from depone.core.outcome import Outcome
from depone.core.records import Kind
from depone.core.status import Reason
from depone.evidence.walk import claims_in, map_claims
from depone.runtime.agent import Agent
from depone.runtime.conversation import Conversation, Role
from depone.runtime.loop import Loop
from depone.runtime.node import Node
from depone.runtime.prompts import Opening, system_prompt
from depone.runtime.schemas import typed
from depone.runtime.writes import settle_abandoned
from depone.store.transcript import messages_at


async def run_agent(
    node: Node, agent: Agent[Any], history: Sequence[Message], opening: Opening, has_data: bool
) -> None:
    """Take the agent on from whatever is recorded, until it has an outcome record."""
    execution, journal = node.execution, node.execution.journal
    if execution.hand_out:
        await execution.hand_out(node, agent, history, opening, has_data)
    if journal.get(node.path, Kind.OUTCOME) is not None:
        return
    role = await _role(node, agent, has_data)
    loop: Loop | None = None
    try:
        start = journal.get(node.path, Kind.AGENT)
        if start is None:
            await execution.ledger.admit([limit for limit in node.limits if limit.path != node.path], node.path)
        if start is None or start["definition"] != role.definition or node.path not in _started(node):
            fields = compact(
                scope=node.sequencer.scope,
                history=[journal.keep(plain(message)) for message in history],
                opening=start.get("opening") if start else opening.content and plain(opening),
            )
            start = journal.add(node.path, Kind.AGENT, {"name": agent.name, "definition": role.definition, **fields})
        first = [Message.from_plain(start["opening"])] if "opening" in start else []
        loop = Loop(node, agent, Conversation(journal, role, [*history, *first], opening))
        body = await _before_deadline(node, loop)
    except Ending as ending:
        if execution.halted.done():
            raise
        # A deadline can fall inside a write. The team must not hear of it, and try again, before that is settled.
        await settle_abandoned(execution, node.path)
        claims = compact(claims=plain(loop.findings if loop else []))
        body = {"name": agent.name, "reason": ending.reason.value, "detail": ending.detail, **claims}
    journal.add(node.path, Kind.OUTCOME, body)


def outcome_of(node: Node, agent: Agent[Any], history: Sequence[Message]) -> Outcome[Any]:
    """Built from the records alone, so that a resumed run gets just what the first one did."""
    execution = node.execution
    body = execution.journal.get(node.path, Kind.OUTCOME) or {}
    fields: dict[str, Any] = {
        "messages": [*history, *messages_at(execution.journal, node.path)],
        "usage": execution.ledger.usage(node.path),
        "run_id": execution.run_id,
        "name": agent.name,
        "path": node.path,
    }
    claims = typed(body["claims"], list[Claim]) if "claims" in body else []
    if "reason" in body:
        return Outcome.ended(body["reason"], body["detail"], claims=claims, **fields)
    if body.get("reparse"):
        checked = iter(claims)
        parsed = agent._output_type.parse(fields["messages"][-1].content)
        output = map_claims(parsed, lambda claim: claim.model_copy(update=dict(next(checked))))
    else:
        output = typed(body["output"], agent.output) if "output" in body else None
    return Outcome(output=output, claims=claims_in(output), **fields)


async def _role(node: Node, agent: Agent[Any], has_data: bool) -> Role:
    execution = node.execution
    model, tools = await execution.model_for(agent), await execution.tools_for(agent)
    if (agent, has_data) not in execution.roles:
        schema = agent._output_type.schema
        system = system_prompt(agent.instructions, agent._output_type, reads_data=has_data or bool(tools))
        execution.roles[agent, has_data] = Role.of(execution.journal, model, system, tools, schema)
    return execution.roles[agent, has_data]


async def _before_deadline(node: Node, loop: Loop) -> Json:
    if node.deadline == math.inf:
        return await loop.run()
    try:
        async with asyncio.timeout_at(node.deadline) as timer:
            return await loop.run()
    except TimeoutError:
        if not timer.expired():
            raise
        raise Ending(Reason.DEADLINE, f'"{node.name}" ran out of time.') from None


def _started(node: Node) -> dict[str, None]:
    return node.execution.journal.started.get(node.sequencer.scope, {})
