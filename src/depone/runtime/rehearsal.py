"""Trying today's code on a stored run, to learn whether it would resume. Nothing is called and nothing is written."""

import asyncio
import dataclasses
import itertools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NoReturn

from depone.core.errors import Ending
from depone.core.messages import Message
from depone.core.records import Kind, Record
from depone.core.status import Reason
from depone.runtime import policy
from depone.runtime.agent import Agent
from depone.runtime.execution import Execution
from depone.runtime.node import Node
from depone.runtime.options import Options
from depone.runtime.tool import Tool
from depone.runtime.tool_calls import call_tool
from depone.store.store import Store


class Rehearsal(Execution):
    """Team code runs over the journal, and each branch waits for ever at its first piece of new work."""

    def __init__(self, store: Store, run_id: str, records: Sequence[Record], options: Options) -> None:
        super().__init__(store, run_id, None, records, dataclasses.replace(options, on_event=None))
        self.hand_out = self._visit
        self.spawn(self._end_when_idle())

    def live_work(self, path: str, op: str, work: Callable[[], Awaitable[Any]]) -> Callable[[], Awaitable[Any]]:
        return work if op in ("ask", "call") else self._wait_for_ever

    async def before_tool(self, path: str, tool: Tool) -> None:
        """Only a tool that has no effect of its own, and has asked for something through its Context, is entered."""
        if tool.effect != "read" or not self.paths.has_children(path):
            await self._wait_for_ever()

    async def _visit(self, node: Node, agent: Agent[Any], *_: object) -> None:
        """Take the place of the agent loop: go straight to the tool calls that have no result yet."""
        if self.journal.get(node.path, Kind.OUTCOME) is not None:
            return
        replies = (self.journal.get(f"{node.path}/{step}", Kind.REPLY) for step in itertools.count(1))
        recorded = list(itertools.takewhile(bool, replies))
        calls = Message.from_plain(recorded[-1]["message"]).calls if recorded and recorded[-1] else ()
        tools = {item.name: item for item in agent.tools if isinstance(item, Tool)}

        async def visit_call(path: str, call: Any) -> None:
            has_begun = self.journal.questions(path) or self.paths.has_children(path)
            is_in_toolset = call.name not in tools and len(tools) < len(agent.tools)  # none is opened here
            if not has_begun or is_in_toolset or self.journal.get(path, Kind.RESULT) is not None:
                return
            await call_tool(node, path, policy.validate(call, tools), reuse=False)

        branches = [visit_call(f"{node.path}/{len(recorded)}.{n}", call) for n, call in enumerate(calls)]
        await self.activity.together([*branches, self._wait_for_ever()])

    async def _wait_for_ever(self) -> NoReturn:
        with self.activity.blocked():
            await asyncio.Future()
        raise AssertionError

    async def _end_when_idle(self) -> None:
        idle = asyncio.ensure_future(self.activity.stalled())
        ends: list[asyncio.Future[Any]] = [idle, self.halted]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        idle.cancel()
        self.halt(Ending(Reason.CANCELLED, "The rehearsal is over."))
