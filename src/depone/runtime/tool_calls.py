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
from depone.core.encoding import Json, as_text, compact, dumps, plain
from depone.core.errors import ConfigError, Ending, StoreError, ToolError, UnknownEffectError
from depone.core.outcome import UnwrapError
from depone.core.records import Kind
from depone.evidence.echoes import without_echoes
from depone.evidence.render import render
from depone.runtime import permission
from depone.runtime.activity import shielded
from depone.runtime.artifacts import set_aside
from depone.runtime.node import Node
from depone.runtime.sequencer import Sequencer
from depone.runtime.settling import team_scope
from depone.runtime.tool import Context, Tool, ToolResult

if TYPE_CHECKING:
    from depone.runtime.run import Run


@dataclass(frozen=True, slots=True)
class Invocation:
    """A call that passed validation."""

    tool: Tool
    arguments: Json
    keywords: dict[str, Any]


def unavailable() -> None:
    """Stands for the function of a tool that an agent started with, and that today's code no longer has."""


async def call_tool(
    node: Node, path: str, call: Invocation | str, *, reuse: bool, max_chars: int | None = None
) -> Json:
    """The result's record, from the journal if it is there. A `call` that is text says why it cannot run.

    `reuse` says that a fork reached this call unchanged. A result longer than `max_chars` becomes an artifact.
    """
    execution = node.execution
    journal = execution.journal
    if (recorded := journal.get(path, Kind.RESULT)) is not None:
        return recorded

    def record(result: Json) -> Json:
        return journal.add(path, Kind.RESULT, set_aside(journal, result, max_chars) if max_chars else result)

    if isinstance(call, str) or call.tool.function is unavailable:
        why = call if isinstance(call, str) else f"{call.tool.name} is no longer available."
        return record(await permission.decided_result(node, path, None) or _failure("invalid", why))
    tool = call.tool
    inherited = journal.inherited(path, Kind.RESULT) if reuse else None
    # A tool that delegates is entered again, because the change may lie in an agent below it.
    if inherited is not None and (journal.inherited(path, Kind.INTENT) or not inherited.get("nested")):
        return journal.add(path, Kind.RESULT, {**inherited, "reused": True})
    if execution.options.dry_run and tool.effect != "read":
        return record({"value": "Done.", "dry_run": True})

    async def attempt() -> Json | None:
        """None if a person must be asked first: for approval, or whether a write took effect."""
        if (key := await permission.start(node, path, tool, call.arguments)) is None:
            return None
        try:
            return record(await _run(node, path, call, key))
        except UnknownEffectError as error:
            return None if journal.get(path, Kind.INTENT) else record(_failure("timeout", str(error)))

    while True:
        if decided := await permission.decided_result(node, path, tool):
            return record(decided)
        await execution.before_tool(path, tool)
        is_write = tool.effect == "write" or journal.get(path, Kind.INTENT)
        if result := await (shielded(attempt()) if is_write else attempt()):
            return result


async def _run(node: Node, path: str, call: Invocation, key: str) -> Json:
    execution, tool = node.execution, call.tool
    execution.emit("tool", path, data={"agent": node.name, "tool": tool.name, "arguments": call.arguments})
    scope = _ChildScope(node, path)
    keywords = call.keywords
    if tool.context:
        keywords = {**keywords, tool.context: Context(key, execution.options.deps, scope.open)}
    started = time.perf_counter()
    try:
        async with asyncio.timeout(tool.timeout) as timer:
            value = await scope.call(tool.function, keywords)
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
    else:
        # Taking the echoes out of a source's large result would hold up the event loop.
        result = await asyncio.to_thread(_success, node, call, value) if tool.source else _success(node, call, value)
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
            journal = node.execution.journal
            if (attempt := journal.get(self._path, Kind.ATTEMPT)) and not attempt.get("nested"):
                journal.add(self._path, Kind.ATTEMPT, {**attempt, "nested": True})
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
    """The tool has run, so whatever it returned, it must not be reported as failed: the model would call it again."""
    with contextlib.suppress(Exception):  # serializers are the user's code, and may raise anything
        result = _result_of(node, call, value)
        dumps(result["value"])
        return result
    with contextlib.suppress(Exception):
        return _result_of(node, call, str(value))
    return {"value": f"It succeeded, but its result, a {type(value).__name__}, cannot be shown."}


def _result_of(node: Node, call: Invocation, value: Any) -> Json:
    passages = [value] if isinstance(value, Evidence) else value
    if isinstance(passages, list | tuple) and passages and all(isinstance(item, Evidence) for item in passages):
        value = ToolResult(render(passages), passages)
    if isinstance(value, ToolResult):
        return {"value": value.text, "evidence": plain(value.evidence)}
    value = plain(value)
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
