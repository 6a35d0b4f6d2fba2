"""Whether a tool call may start. What the journal holds about a call outranks what its tool declares today."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from depone.core.encoding import Json, digest
from depone.core.errors import Ending
from depone.core.outcome import Pending
from depone.core.records import Kind
from depone.core.status import Reason
from depone.runtime.agent.approvals import Approvals, confirmed_result, question, unknown_effect
from depone.runtime.definitions.tool import Tool
from depone.runtime.replay.family import Family, SideEffect, warning
from depone.runtime.replay.node import Node
from depone.store.journal import Journal


@dataclass(frozen=True, slots=True)
class Permission:
    journal: Journal
    approvals: Approvals
    family: Family
    dry_run: bool

    async def decided_result(self, node: Node, path: str, tool: Tool | None) -> Json | None:
        """Wait for the answer to each question about this call, and return its result if the call must not run.

        `tool` is None if today's code cannot make the call.
        """
        journal, approvals = self.journal, self.approvals
        intent = journal.get(path, Kind.INTENT)
        for pending in map(Pending.from_plain, journal.questions(path)):
            if pending.kind is not Reason.APPROVAL:
                continue
            if tool is None and not intent and not approvals.is_rejected(path, pending):
                detail = f"The call of {pending.tool} at {path} was put to a person, and today's code cannot make it."
                raise node.supervisor.halt(Ending(Reason.DIVERGED, f"{detail} Restore the tool, or reject the call."))
            if (answer := await approvals.ask(path, pending))["decision"] != "approve":
                text = f"A person rejected this call, so it did not run. {answer['text']}"
                return {"value": text.strip(), "error": "rejected"}
        if not intent and tool and tool.effect == "write" and (attempt := journal.get(path, Kind.ATTEMPT)):
            # It began as an idempotent tool, and is no longer declared safe to run twice.
            intent = self._record_intent(node, path, tool, attempt["arguments"])
        if intent and (answer := await approvals.ask(path, unknown_effect(path, intent)))["decision"] != "retry":
            return confirmed_result(answer)
        return None

    async def start(self, node: Node, path: str, tool: Tool, arguments: Json) -> str | None:
        """Record that the call starts, and return its idempotency key. Call `decided_result` first.

        If a person must approve the call, record that question instead and return None.
        """
        journal, family = self.journal, self.family
        attempt = journal.get(path, Kind.ATTEMPT)
        key = attempt["key"] if attempt else digest([family.origin, path, arguments])
        is_write = self.is_write(path, tool)
        if not tool.approval and await family.withholds_approval(tool.name, arguments):
            tool = replace(tool, approval=True)
        if tool.effect == "read" and not is_write:
            return None if self._needs_approval(node, path, tool, arguments, []) else key

        async with family.exclusive():
            earlier = await family.side_effects(tool.name)
            if journal.reordered:
                earlier += family.abandoned(tool.name, node.lineage()[-1].sequencer.unasked)
            if not is_write and (same := key if attempt else self._earlier_key(path, arguments, earlier)):
                key, earlier = same, []  # under the same key, running it again changes nothing
            if self._needs_approval(node, path, tool, arguments, earlier):
                return None
            if is_write:
                self._record_intent(node, path, tool, arguments)
            elif not attempt:
                journal.add(path, Kind.ATTEMPT, {"tool": tool.name, "arguments": arguments, "key": key})
            await journal.flush()
        return key

    def is_write(self, path: str, tool: Tool) -> bool:
        return tool.effect == "write" or self.journal.get(path, Kind.INTENT) is not None

    def _record_intent(self, node: Node, path: str, tool: Tool, arguments: Json) -> Json:
        attempt = (self.journal.get(path, Kind.INTENT) or {}).get("attempt", 0) + 1
        intent = {"agent": node.name, "tool": tool.name, "arguments": arguments, "attempt": attempt}
        return self.journal.add(path, Kind.INTENT, intent)

    def _earlier_key(self, path: str, arguments: Json, earlier: Sequence[SideEffect]) -> str | None:
        """Return the key under which a relative made this same call, unless this run has used it for another call."""
        used = {body["key"] for body in self.journal.all(Kind.ATTEMPT).values()} if earlier else set()
        for effect in sorted(earlier, key=lambda effect: effect.path != path):
            is_reused = (self.journal.get(effect.path, Kind.RESULT) or {}).get("reused")
            if effect.key and effect.arguments == arguments and effect.key not in used and not is_reused:
                return effect.key
        return None

    def _needs_approval(
        self, node: Node, path: str, tool: Tool, arguments: Json, earlier: Sequence[SideEffect]
    ) -> bool:
        """Record the question that a person must answer first, unless there is none or they have approved it."""
        if not earlier and (not tool.approval or self.dry_run):
            return False
        if not earlier and (self.journal.get(path, Kind.INTENT) or self.journal.get(path, Kind.ATTEMPT)):
            return False  # it began before the tool needed approval
        text = f"{warning(earlier, arguments)} Run it again?" if earlier else f"Run {tool.name}?"
        # An approval covers only the side effects that its question told of. Each later one makes a new question.
        news = sum(not effect.is_inherited for effect in earlier)
        pending = question(path, Reason.APPROVAL, node.name, text, tool.name, arguments, news)
        return (self.approvals.answer_to(path, pending) or {}).get("decision") != "approve"
