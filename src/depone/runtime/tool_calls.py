"""One tool call: approved if need be, run at most once if it writes, and recorded."""

import asyncio
import contextlib
import contextvars
import inspect
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from depone.core.claims import Evidence
from depone.core.encoding import Json, as_text, compact, digest, plain
from depone.core.errors import ConfigError, Ending, StoreError, ToolError, UnknownEffectError
from depone.core.outcome import UnwrapError
from depone.core.records import Kind
from depone.core.status import Reason
from depone.evidence.echoes import without_echoes
from depone.evidence.render import render
from depone.runtime.activity import shielded
from depone.runtime.artifacts import set_aside
from depone.runtime.node import Node
from depone.runtime.people import question
from depone.runtime.sequencer import Sequencer
from depone.runtime.settling import team_scope
from depone.runtime.tool import Context, Tool, ToolResult
from depone.runtime.writes import settled_result, unknown_effect

if TYPE_CHECKING:
    from depone.runtime.run import Run


@dataclass(frozen=True, slots=True)
class Invocation:
    """A call that passed validation."""

    tool: Tool
    arguments: Json
    keywords: dict[str, Any]


async def call_tool(node: Node, path: str, call: Invocation, *, reuse: bool, max_chars: int | None = None) -> Json:
    """The result's record, from the journal if it is there.

    `reuse` says that a fork reached this call unchanged. A result longer than `max_chars` becomes an artifact.
    """
    execution, tool = node.execution, call.tool
    journal = execution.journal
    if (recorded := journal.get(path, Kind.RESULT)) is not None:
        return recorded
    inherited = journal.inherited(path, Kind.RESULT) if reuse else None
    # A tool that delegates is entered again, because the change may lie in an agent below it.
    if inherited is not None and (tool.effect == "write" or not inherited.get("nested")):
        return journal.add(path, Kind.RESULT, {**inherited, "reused": True})

    def record(result: Json) -> Json:
        return journal.add(path, Kind.RESULT, set_aside(journal, result, max_chars) if max_chars else result)

    if execution.options.dry_run and (tool.effect == "write" or (tool.effect == "idempotent" and not tool.context)):
        return record({"value": "Done.", "dry_run": True})
    warning = execution.inheritance.earlier_write(node, tool.name) if tool.effect == "write" else None
    if warning or (tool.approval and not execution.options.dry_run):
        text = f"{warning} Run it again?" if warning else f"Run {tool.name}?"
        answer = await execution.people.ask(
            path, question(path, Reason.APPROVAL, node.name, text, tool.name, call.arguments)
        )
        if answer["decision"] != "approve":
            return record(_failure("rejected", f"A person rejected this call, so it did not run. {answer['text']}"))

    if tool.effect != "write":
        try:
            return record(await _run(node, path, call))
        except UnknownEffectError as error:
            return record(_failure("timeout", str(error)))

    async def write(attempt: int) -> Json:
        journal.add(
            path, Kind.INTENT, {"agent": node.name, "tool": tool.name, "arguments": call.arguments, "attempt": attempt}
        )
        await journal.flush()
        return record(await _run(node, path, call))

    while True:
        if intent := journal.get(path, Kind.INTENT):
            answer = await execution.people.ask(path, unknown_effect(path, intent))
            if answer["decision"] != "retry":
                return record(settled_result(answer))
        with contextlib.suppress(UnknownEffectError):
            return await shielded(write(intent["attempt"] + 1 if intent else 1))


async def _run(node: Node, path: str, call: Invocation) -> Json:
    execution, tool = node.execution, call.tool
    execution.emit("tool", path, data={"agent": node.name, "tool": tool.name, "arguments": call.arguments})
    scope = _ChildScope(node, path)
    keywords = call.keywords
    if tool.context:
        key = digest([execution.options.fork.get("origin", execution.run_id), path, call.arguments])
        keywords = {**keywords, tool.context: Context(key, execution.options.deps, scope.open)}
    started = time.perf_counter()
    try:
        async with asyncio.timeout(tool.timeout) as timer:
            result = _success(node, call, await scope.call(tool.function, keywords))
    except UnknownEffectError:
        raise
    except asyncio.CancelledError:
        if execution.halted.done() or _is_cancelling():
            raise
        result = _failure("exception", "Something that the tool was waiting for was cancelled.")
    except (ToolError, UnwrapError) as error:
        result = _failure("refused", str(error))
    except Exception as error:
        if timer.expired():
            raise UnknownEffectError(f"{tool.name} did not finish within {tool.timeout:g} s.") from None
        if isinstance(error, StoreError | Ending) or (isinstance(error, ConfigError) and scope.run):
            raise
        result = _failure("exception", f"{type(error).__name__}: {error}")
    return {**result, **compact(ms=round((time.perf_counter() - started) * 1000, 1), nested=bool(scope.run))}


def _is_cancelling() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


class _ChildScope:
    """The run that a tool may open through its Context. A tool that does so is team code."""

    def __init__(self, node: Node, path: str) -> None:
        self.run: Run | None = None
        self._node = node
        self._path = path
        self._child: Node | None = None

    def open(self) -> "Run":
        from depone.runtime.run import Run

        if self.run is None:
            node = self._node
            sequencer = Sequencer(node.execution, self._path, marker=self)
            self._child = Node(node.execution, sequencer, self._path, node.name, node.limits, node, node.deadline)
            self.run = Run(self._child)
            # A write is shielded from the run's end, but nothing that it asks for can be answered after that.
            node.execution.halted.add_done_callback(self._interrupt)
        return self.run

    def _interrupt(self, halted: object) -> None:
        if self._child:
            self._child.sequencer.interrupt()

    async def call(self, function: Callable[..., Any], keywords: dict[str, Any]) -> Any:
        token = team_scope.set(self)
        try:
            value = (
                function(**keywords) if inspect.iscoroutinefunction(function) else await _in_thread(function, keywords)
            )
            value = await value if inspect.isawaitable(value) else value
            if self._child and (ending := self._child.sequencer.divergence()):
                self._node.execution.halt(ending)
                raise ending
            return value
        finally:
            team_scope.reset(token)
            if self._child:
                self._node.execution.halted.remove_done_callback(self._interrupt)
                await self._child.sequencer.close()


def _in_thread(function: Callable[..., Any], keywords: dict[str, Any]) -> asyncio.Future[Any]:
    """A daemon thread for each call: a pool would cap parallel tools, and a hung one would keep the process alive."""
    loop = asyncio.get_running_loop()
    future = loop.create_future()

    def deliver(settle: Callable[[Any], None], outcome: Any) -> None:
        with contextlib.suppress(RuntimeError):  # the event loop has closed
            loop.call_soon_threadsafe(lambda: None if future.done() else settle(outcome))

    def work() -> None:
        try:
            deliver(future.set_result, function(**keywords))
        except (StopIteration, SystemExit) as error:  # a future cannot carry the one, nor a run survive the other
            deliver(future.set_exception, RuntimeError(repr(error)))
        except BaseException as error:
            deliver(future.set_exception, error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), name="depone-tool", daemon=True).start()
    return future


def _success(node: Node, call: Invocation, value: Any) -> Json:
    passages = [value] if isinstance(value, Evidence) else value
    if isinstance(passages, list | tuple) and passages and all(isinstance(item, Evidence) for item in passages):
        value = ToolResult(render(passages), passages)
    if isinstance(value, ToolResult):
        return {"value": value.text, "evidence": plain(value.evidence)}
    try:
        value = plain(value)
    except ConfigError:
        value = str(value)  # it has acted, so it must not be reported as failed
    if call.tool.source:
        return _as_source(call, as_text(value) if value else "")
    passed_on = list(dict.fromkeys(node.execution.provenance.evidence_in(value)))
    return {"value": value, **compact(evidence=plain(passed_on))}


def _as_source(call: Invocation, text: str) -> Json:
    """All that it returned is evidence, except what only repeats the model's own arguments."""
    if not text:
        return {"value": "Nothing was found.", "evidence": []}
    name, pieces = call.tool.name, without_echoes(text, call.arguments)
    note = "" if pieces == [text] else "\n(Words that repeat your own arguments cannot be quoted.)"
    return {"value": render([Evidence(name, text)]) + note, "evidence": plain([Evidence(name, p) for p in pieces])}


def _failure(error: str, text: str) -> Json:
    return {"value": text.strip(), "error": error}
