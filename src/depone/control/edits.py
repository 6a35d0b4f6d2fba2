"""Checking an approver's changes to a call's arguments, before the decision is stored."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from depone.control.run import load_team
from depone.core.encoding import dumps, plain
from depone.core.errors import ConfigError
from depone.core.records import Kind, lineage, parent_of
from depone.runtime.agent.approvals import Offer
from depone.runtime.definitions.options import Options
from depone.runtime.definitions.runnable import Runnable
from depone.runtime.definitions.tool import Tool
from depone.runtime.run import runner
from depone.store.journal import Index


async def with_changes(
    offer: Offer, changes: Mapping[str, Any] | None, team: Runnable[Any] | None, options: Options
) -> Offer:
    """Return the approval with these arguments changed and the others kept. Raise ConfigError if they are invalid."""
    if changes is None:
        return offer
    if offer.answer["decision"] != "approve":
        raise ConfigError("Only an approval can change a call's arguments.")
    if not isinstance(changes, Mapping):
        raise ConfigError(f'arguments takes a mapping, such as {{"amount": 80}}, not {changes!r:.80}.')
    original = offer.item.arguments or {}
    if dumps(arguments := {**original, **plain(changes)}) == dumps(original):
        return offer
    tool = await _tool_of(offer, team, options)
    try:
        tool.validate(arguments)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{tool.name} cannot take those arguments: {error}. The request still waits.") from None
    return dataclasses.replace(offer, answer={**offer.answer, "arguments": arguments})


async def _tool_of(offer: Offer, team: Runnable[Any] | None, options: Options) -> Tool:
    """Find the tool in today's code, by rehearsing the run as far as the approved call."""
    store, item = offer.store, offer.item
    info, index = await store.get(offer.run_id), Index(await store.records(offer.run_id))
    path = next(parent_of(place) for place, body in index.all(Kind.PENDING).items() if body["id"] == item.id)
    reached: dict[str, Tool] = {}
    if problem := await runner.rehearse(store, info, team or load_team(info), options, offer, reached):
        raise ConfigError(offer.declined(problem).detail)
    if path in reached:
        return reached[path]
    # A rehearsal opens no toolset, so such a tool is known only by the schema that its agent was given.
    for start in filter(None, (index.get(above, Kind.AGENT) for above in lineage(path))):
        for spec in (await store.content(offer.run_id, start["definition"]))["tools"]:
            if spec["name"] == item.tool:
                return Tool.from_schema(**spec, function=dict)
    raise ConfigError(f"The arguments of {item.tool} cannot be checked from here. Approve it as it is, or reject it.")
