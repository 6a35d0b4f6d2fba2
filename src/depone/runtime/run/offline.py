"""Hosts that run team code over a stored run's journal. They call no model and write nothing."""

import asyncio
import itertools
from collections.abc import Sequence
from typing import Any, NoReturn

from depone.core.errors import Ending
from depone.core.messages import Message, ToolCall
from depone.core.records import FATAL, Kind, Record
from depone.core.status import Reason
from depone.runtime.agent import policy
from depone.runtime.agent.host import Host
from depone.runtime.agent.prompts import Assignment
from depone.runtime.definitions.agent import Agent
from depone.runtime.definitions.options import Options
from depone.runtime.definitions.tool import Tool
from depone.runtime.replay.node import Node
from depone.runtime.replay.sequencer import Work
from depone.runtime.run.execution import Execution
from depone.store.store import RunInfo, Store


class Replay(Host):
    """Ends as the stored run did, at the first request that has no recorded result."""

    def __init__(self, store: Store, info: RunInfo, records: Sequence[Record]) -> None:
        super().__init__(store, info.run_id)
        self._info = info
        is_fatal = any(record.kind == Kind.RESULT and record.body.get("error") == FATAL for record in records)
        self._has_all_results = info.is_final and info.reason != Reason.NO_PROGRESS and not is_fatal

    def live_work(self, path: str, op: str, work: Work) -> NoReturn:
        info = self._info
        if self._has_all_results:
            raise Ending(Reason.DIVERGED, f"The team asks for {path}, which is not recorded.")
        detail = (info.summary or {}).get("detail", "The run was interrupted here.")
        raise Ending(Reason(info.reason or Reason.CANCELLED), detail)


class Rehearsal(Host):
    """Shows whether a run would resume. Each branch goes as far as its first piece of new work, and waits there."""

    def __init__(self, store: Store, run_id: str, records: Sequence[Record], options: Options) -> None:
        super().__init__(store, run_id)
        self.tools: dict[str, Tool] = {}
        """The tool of each call that would run next, by path."""
        self.execution = Execution(self, records, options)
        self._supervisor = self.execution.supervisor
        self._ender = self._supervisor.spawn(self._end_when_idle())

    def live_work(self, path: str, op: str, work: Work) -> Work:
        return work if op in ("ask", "call") else self._wait_for_ever

    async def before_tool(self, node: Node, path: str, tool: Tool) -> None:
        """Enter a tool only if it has no effect of its own, and has asked for something through its Context."""
        self.tools[path] = tool
        if tool.effect != "read" or not node.sequencer.paths.has_children(path):
            await self._wait_for_ever()

    async def run_elsewhere(self, node: Node, agent: Agent[Any], assignment: Assignment) -> None:
        """Take the place of the agent loop, and go straight to the tool calls that have no result yet."""
        journal, calls = node.journal, self.execution.services.agents.tools
        if journal.get(node.path, Kind.OUTCOME) is not None:
            return
        steps = next(n for n in itertools.count() if not journal.get(f"{node.path}/{n + 1}", Kind.REPLY))
        last = journal.get(f"{node.path}/{steps}", Kind.REPLY)
        tools = {item.name: item for item in agent.tools if isinstance(item, Tool)}

        async def visit(path: str, call: ToolCall) -> None:
            is_in_toolset = call.name not in tools and len(tools) < len(agent.tools)  # no toolset is opened here
            if not is_in_toolset and (calls.has_begun(path) or node.sequencer.paths.has_children(path)):
                await calls.call(node, path, policy.validate(call, tools), reuse=False)

        asked = Message.from_plain(last["message"]).calls if last else ()
        branches = [visit(f"{node.path}/{steps}.{n}", call) for n, call in enumerate(asked)]
        await self._supervisor.together([*branches, self._wait_for_ever()])

    async def close(self) -> None:
        self._ender.cancel()

    async def _wait_for_ever(self) -> None:
        with self._supervisor.blocked():
            await asyncio.Future()

    async def _end_when_idle(self) -> None:
        await self._supervisor.stalled()
        raise Ending(Reason.CANCELLED, "The rehearsal is over.")
