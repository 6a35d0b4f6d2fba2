"""Whether a tool call may start. What the journal holds about a call outranks what its tool declares today."""

from collections.abc import Sequence

from depone.core.encoding import Json, digest
from depone.core.errors import Ending
from depone.core.outcome import Pending
from depone.core.records import Kind
from depone.core.status import Reason
from depone.runtime.family import SideEffect, warning
from depone.runtime.node import Node
from depone.runtime.people import question
from depone.runtime.tool import Tool
from depone.runtime.writes import settled_result, unknown_effect


async def decided_result(node: Node, path: str, tool: Tool | None) -> Json | None:
    """Wait for the answer to each question about this call. Return its result, if the answers mean it must not run.

    `tool` is None if today's code cannot make the call.
    """
    journal, people = node.execution.journal, node.execution.people
    for pending in map(Pending.from_plain, journal.questions(path)):
        if pending.kind is not Reason.APPROVAL:
            continue
        if tool is None and not people.is_rejected(path, pending) and not journal.get(path, Kind.INTENT):
            detail = f"The call of {pending.tool} at {path} was put to a person, and today's code cannot make it."
            node.execution.halt(ending := Ending(Reason.DIVERGED, f"{detail} Restore the tool, or reject the call."))
            raise ending
        if (answer := await people.ask(path, pending))["decision"] != "approve":
            text = f"A person rejected this call, so it did not run. {answer['text']}"
            return {"value": text.strip(), "error": "rejected"}
    intent = journal.get(path, Kind.INTENT)
    if not intent and tool and tool.effect == "write" and (attempt := journal.get(path, Kind.ATTEMPT)):
        # It began as an idempotent tool, and is no longer declared safe to run twice.
        intent = journal.add(path, Kind.INTENT, _intent(node, tool, attempt["arguments"], 1))
    if intent and (answer := await people.ask(path, unknown_effect(path, intent)))["decision"] != "retry":
        return settled_result(answer)
    return None


async def start(node: Node, path: str, tool: Tool, arguments: Json) -> str | None:
    """Record that the call starts, and return its idempotency key. If a person must approve it first, record that
    question instead and return None. Call this only after `decided_result` has found no objection.
    """
    execution = node.execution
    journal, family = execution.journal, execution.family
    intent, attempt = journal.get(path, Kind.INTENT), journal.get(path, Kind.ATTEMPT)
    key = attempt["key"] if attempt else digest([family.origin, path, arguments])
    is_write = tool.effect == "write" or intent is not None
    if tool.effect == "read" and not is_write:
        return None if _needs_approval(node, path, tool, arguments, []) else key

    async with family.exclusive():
        earlier = await family.side_effects(tool.name)
        if journal.reordered:
            earlier += family.abandoned(tool.name, node.lineage()[-1].sequencer.unasked)
        if not is_write and (same := key if attempt else _earlier_key(node, path, arguments, earlier)):
            key, earlier = same, []  # under the same key, running it again changes nothing
        if _needs_approval(node, path, tool, arguments, earlier):
            return None
        if is_write:
            journal.add(path, Kind.INTENT, _intent(node, tool, arguments, intent["attempt"] + 1 if intent else 1))
        elif not attempt:
            journal.add(path, Kind.ATTEMPT, {"tool": tool.name, "arguments": arguments, "key": key})
        await journal.flush()
    return key


def _intent(node: Node, tool: Tool, arguments: Json, attempt: int) -> Json:
    return {"agent": node.name, "tool": tool.name, "arguments": arguments, "attempt": attempt}


def _earlier_key(node: Node, path: str, arguments: Json, earlier: Sequence[SideEffect]) -> str | None:
    """The key under which a relative made this same call, unless this run has used it for another call."""
    journal = node.execution.journal
    used = {body["key"] for body in journal.all(Kind.ATTEMPT).values()} if earlier else set()
    for effect in sorted(earlier, key=lambda effect: effect.path != path):
        is_reused = (journal.get(effect.path, Kind.RESULT) or {}).get("reused")
        if effect.key and effect.arguments == arguments and effect.key not in used and not is_reused:
            return effect.key
    return None


def _needs_approval(node: Node, path: str, tool: Tool, arguments: Json, earlier: Sequence[SideEffect]) -> bool:
    """Record the question that a person must answer first, unless there is none or they have approved it."""
    execution = node.execution
    journal = execution.journal
    if not earlier and (not tool.approval or execution.options.dry_run):
        return False
    if not earlier and (journal.get(path, Kind.INTENT) or journal.get(path, Kind.ATTEMPT)):
        return False  # it began before the tool needed approval
    text = f"{warning(earlier, arguments)} Run it again?" if earlier else f"Run {tool.name}?"
    # An approval covers only the side effects that its question told of. Each later one makes a new question.
    news = sum(not effect.is_inherited for effect in earlier)
    pending = question(path, Reason.APPROVAL, node.name, text, tool.name, arguments, news)
    answer = execution.people.answer_to(path, pending)
    return answer is None or answer["decision"] != "approve"
