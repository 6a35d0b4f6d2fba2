"""An agent from its start record to its outcome."""

import asyncio
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from pydantic_core import ValidationError

from depone.core.claims import Claim
from depone.core.encoding import Json, compact, plain
from depone.core.errors import Ending
from depone.core.messages import Message
from depone.core.outcome import Outcome
from depone.core.records import Kind
from depone.core.status import SET_IN_TEAM, Reason
from depone.evidence.walk import claims_in, map_claims
from depone.runtime.agent import Agent
from depone.runtime.conversation import Conversation, Role
from depone.runtime.loop import Loop
from depone.runtime.node import Node
from depone.runtime.prompts import Opening, system_prompt
from depone.runtime.schemas import explain, typed
from depone.runtime.sequencer import RESTORE
from depone.runtime.tool import Tool
from depone.runtime.tool_calls import unavailable
from depone.runtime.writes import settle_abandoned
from depone.store.transcript import messages_at

_REMOVED = Tool("removed", "", {}, unavailable, dict, effect="read")


async def run_agent(
    node: Node, agent: Agent[Any], history: Sequence[Message], opening: Opening, has_data: bool
) -> None:
    """Take the agent on from whatever is recorded, until it has an outcome record."""
    execution, journal = node.execution, node.execution.journal
    if execution.hand_out:
        await execution.hand_out(node, agent, history, opening, has_data)
    if journal.get(node.path, Kind.OUTCOME) is not None:
        return
    start = journal.get(node.path, Kind.AGENT)
    # Once a model has replied, the agent keeps its instructions, schemas and task, or its history would not fit them.
    begun = start if journal.get(f"{node.path}/1", Kind.REPLY) else None
    role = await (_recorded_role(node, agent, begun["definition"]) if begun else _role(node, agent, has_data))
    loop: Loop | None = None
    try:
        if start is None:
            await execution.ledger.admit([limit for limit in node.limits if limit.path != node.path], node.path)
        if not begun or begun["definition"] != role.definition or node.path not in _started(node):
            fields = compact(
                scope=node.sequencer.scope,
                history=[journal.keep(plain(message)) for message in history],
                opening=begun.get("opening") if begun else opening.content and plain(opening),
            )
            begun = journal.add(node.path, Kind.AGENT, {"name": agent.name, "definition": role.definition, **fields})
        first = [Message.from_plain(begun["opening"])] if "opening" in begun else []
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
    try:
        if body.get("reparse"):
            checked = iter(claims)
            parsed = agent._output_type.parse(fields["messages"][-1].content)
            output = map_claims(parsed, lambda claim: claim.model_copy(update=dict(next(checked))))
        else:
            output = typed(body["output"], agent.output) if "output" in body else None
    except ValueError as error:
        why = explain(error) if isinstance(error, ValidationError) else error
        detail = f"The recorded output of {node.path} does not fit the agent's output type today ({why}). {RESTORE}"
        execution.halt(ending := Ending(Reason.DIVERGED, detail))
        raise ending from None
    return Outcome(output=output, claims=claims_in(output), **fields)


async def _role(node: Node, agent: Agent[Any], has_data: bool) -> Role:
    execution = node.execution
    model, tools = await execution.model_for(agent), await execution.tools_for(agent)
    if (agent, has_data) not in execution.roles:
        schema = agent._output_type.schema
        system = system_prompt(agent.instructions, agent._output_type, reads_data=has_data or bool(tools))
        execution.roles[agent, has_data] = Role.of(execution.journal, model, system, tools, schema)
    return execution.roles[agent, has_data]


async def _recorded_role(node: Node, agent: Agent[Any], definition: str) -> Role:
    """The role as the agent began with it, on today's model and with today's code behind its tools."""
    execution = node.execution
    model, tools = await execution.model_for(agent), await execution.tools_for(agent)
    if (agent, definition) not in execution.roles:
        recorded = await execution.journal.fetch(definition)
        offered = {
            spec["name"]: dataclasses.replace(tools.get(spec["name"], _REMOVED), **spec) for spec in recorded["tools"]
        }
        role = Role.of(execution.journal, model, recorded["system"], offered, recorded["schema"])
        execution.roles[agent, definition] = role
    return execution.roles[agent, definition]


async def _before_deadline(node: Node, loop: Loop) -> Json:
    if node.deadline == math.inf:
        return await loop.run()
    seconds = max(0.0, node.deadline - asyncio.get_running_loop().time())
    try:
        async with asyncio.timeout_at(node.deadline) as timer:
            return await loop.run()
    except TimeoutError:
        if not timer.expired():
            raise
        detail = f'"{node.name}" ran out of time: its timeout or budget gave it {seconds:.3g} seconds.'
        raise Ending(Reason.DEADLINE, f"{detail} {SET_IN_TEAM}") from None


def _started(node: Node) -> dict[str, None]:
    return node.execution.journal.started.get(node.sequencer.scope, {})
