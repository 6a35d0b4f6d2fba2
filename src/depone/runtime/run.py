"""The Run: everything that team code can do. Each call on it is recorded, and replays on a resume."""

import asyncio
import dataclasses
import functools
import math
import time
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime
from typing import Any, TypeVar

from depone.core.claims import Evidence
from depone.core.encoding import as_text, compact, plain
from depone.core.errors import ConfigError, ToolError
from depone.core.messages import Message
from depone.core.outcome import Outcome
from depone.core.records import Kind
from depone.core.status import Reason
from depone.core.usage import Budget
from depone.runtime import endings, old_paths, people, prompts
from depone.runtime.activity import wait_regardless
from depone.runtime.agent import Agent
from depone.runtime.artifacts import Artifacts
from depone.runtime.asking import outcome_of, run_agent
from depone.runtime.board import Board
from depone.runtime.budget import Limit
from depone.runtime.events import Events
from depone.runtime.identity import OldRule
from depone.runtime.mail import Mail
from depone.runtime.node import Node
from depone.runtime.schemas import return_type, typed_if_possible
from depone.runtime.team import Team
from depone.runtime.tool import Tool, ToolResult, tool
from depone.runtime.tool_calls import Invocation, call_tool

T = TypeVar("T")


class Run:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._execution = node.execution
        self._last: Outcome[Any] | None = None
        node.execution.paths.enter(node.path)

    @property
    def id(self) -> str:
        return self._execution.run_id

    @property
    def board(self) -> Board:
        return Board(self._node)

    @property
    def artifacts(self) -> Artifacts:
        return Artifacts(self._node)

    @property
    def mail(self) -> Mail:
        return Mail(self._node)

    @property
    def events(self) -> Events:
        return Events(self._node)

    async def ask(
        self,
        agent: Agent[T],
        task: Any,
        *,
        given: Any = (),
        history: Iterable[Message] = (),
        timeout: float | None = None,
        key: Any = None,
    ) -> Outcome[T]:
        """Have an agent do a task. It sees the task, `given` and `history`, and nothing else.

        `given` is a value, a list of values or a mapping from labels to values. An Outcome is shown as its report,
        and checked claims stay citable. With a `history`, a task of None carries the conversation on as it stands.

        A resume knows this step by the agent's name and by those three inputs. A `key` takes the place of the inputs,
        so that you can reword them while runs are parked.
        """
        if not isinstance(agent, Agent):
            raise ConfigError(f"run.ask takes an Agent, not {agent!r}. To nest a team, use run.team.")
        if (changed := self._execution.options.fork.get("instructions", {}).get(agent.name)) is not None:
            agent = agent.replace(instructions=changed)
        items, history = prompts.labelled(given), list(history)
        if not all(isinstance(message, Message) for message in history):
            raise ConfigError("history takes messages, such as an earlier outcome's `messages`.")
        opening = prompts.opening(task, items, self._execution.provenance)
        if not opening.content.strip() and not history:
            detail = f'"{agent.name}" was given an empty task.'
            return Outcome.ended(Reason.INVALID_INPUT, detail, run_id=self.id, name=agent.name)
        journal = self._execution.journal

        def old() -> OldRule:
            wording = [agent.instructions, agent._output_type.schema]
            return old_paths.for_ask(journal, wording, task, [items, history], opening, has_key=key is not None)

        inputs = [task, items, [message.content for message in history if message.role != "tool"]]
        path = self._node.key(agent.name, _identity(inputs, key), old)
        start = journal.get(path, Kind.AGENT) or {}
        if journal.may_be_outdated(path) and start.get("opening", {}).get("content", "") != opening.content:
            # It worked from a failure that a resume has since undone, so its key no longer stands for the same work.
            path = path if key is None else self._node.key(agent.name, [key, inputs])
        node = self._node.child(agent.name, path, agent.budget, timeout=timeout)
        has_data = bool(items or history)

        async def work() -> None:
            await run_agent(node, agent, history, opening, has_data)
            await self._execution.inheritance.turn(node, node.path)

        await self._node.request(node.path, "ask", work)
        self._last = outcome = outcome_of(node, agent, history)
        return outcome

    def start(self, agent: Agent[T], task: Any, **options: Any) -> asyncio.Task[Outcome[T]]:
        """Like `ask`, but returns at once with a handle to await or cancel later."""
        return asyncio.create_task(self.ask(agent, task, **options))

    def scope(self, name: str, *, budget: Budget | None = None, share: float = 1.0) -> "Run":
        """A run whose calls also count against `budget`, and may use only `share` of what the budgets above leave."""
        if not 0 < share <= 1:
            raise ConfigError(f"share must be above 0 and at most 1, not {share!r}.")
        node = self._node.child(name, self._node.key(name, None), budget)
        if share < 1:
            # Inside a tool the share is of the calling agent's account, or parallel calls would each take one.
            caller = self._node.parent if self._node.path == self._node.sequencer.scope else None
            node.limits += (Limit((caller or node).path, {}, share),)
        node.start = {"name": name, "scope_only": True}
        return Run(node)

    async def team(
        self,
        team: Team[T] | Callable[["Run", Any], Awaitable[Outcome[T] | T]],
        task: Any = "",
        *,
        name: str | None = None,
        budget: Budget | None = None,
        key: Any = None,
    ) -> Outcome[T]:
        """Run a team inside this one. An `unwrap()` in it ends only that team. `key` is as for `ask`."""
        nested = team if isinstance(team, Team) else Team(team, name=name)
        name, journal = name or nested.name, self._execution.journal
        old = functools.partial(old_paths.for_team, journal, task, has_key=key is not None)
        node = self._node.child(name, self._node.key(name, _identity(task, key), old), budget)
        node.start = {"name": node.name, "task": plain(task)}
        inner, sequencer = Run(node), node.sequencer
        try:
            outcome = endings.from_value(await nested._enter(inner, task), inner._last, self._execution.provenance)
        except ConfigError:
            raise
        except Exception as error:
            outcome, node.drains = endings.from_error(error), True
        finally:
            node.ended = True
            unfinished = sequencer.cancel(node.requests)
        body = endings.outcome_record(outcome)

        async def end() -> None:
            await wait_regardless(unfinished)
            node.announce()
            self._execution.journal.add(node.path, Kind.OUTCOME, body)

        await self._node.request(node.path, "team", end)
        usage = self._execution.ledger.usage(node.path)
        board = {key: entry.value for key, entry in node.written.items()}
        self._last = outcome = dataclasses.replace(
            outcome, board=board, usage=usage, run_id=self.id, name=node.name, path=node.path
        )
        return outcome

    async def call(self, function: Tool | Callable[..., Any], /, **arguments: Any) -> Any:
        """Call a tool from team code, with the guarantees that an agent's calls have. Raises ToolError if it fails.

        A source's result comes as a ToolResult. Any other is read back from JSON, as the function's return type.
        """
        called = function if isinstance(function, Tool) else tool(function)
        node, journal = self._node, self._execution.journal
        path = node.key(called.name, arguments, lambda: old_paths.for_call(journal, plain(arguments)))
        # A call that has begun keeps its arguments, which a person may have approved.
        begun = journal.get(path, Kind.CALL)
        arguments = begun.get("arguments", {}) if begun else plain(arguments)
        try:
            invocation = Invocation(called, arguments, called.validate(arguments))
        except ValueError as error:
            raise ToolError(f"{called.name} did not run, because of invalid arguments: {error}.") from None

        async def work() -> None:
            if journal.get(path, Kind.CALL) is None:
                journal.add(path, Kind.CALL, compact(tool=called.name, arguments=arguments, scope=node.sequencer.scope))
            await call_tool(node, path, invocation, reuse=True)
            await self._execution.inheritance.turn(node, path)

        await node.request(path, "call", work)
        result = journal.get(path, Kind.RESULT) or {}
        if "error" in result:
            raise ToolError(f"{called.name}: {result['value']}")
        if "evidence" in result and isinstance(result["value"], str):
            return ToolResult(result["value"], [Evidence(**passage) for passage in result["evidence"]])
        return typed_if_possible(plain(result["value"]), return_type(called.function))

    async def clarify(self, question: str, *, key: Any = None) -> str:
        """Ask a person. When nothing else can go on, the run parks until they answer. `key` is as for `ask`."""

        async def work(path: str) -> Any:
            if inherited := self._execution.inheritance.value(path):
                return inherited["value"]
            pending = people.question(path, Reason.CLARIFICATION, self._node.name, question)
            return (await self._execution.people.ask(path, pending))["text"]

        old = None if key is None else lambda: old_paths.in_order(question)
        return as_text(await self._node.effect("clarify", _identity(question, key), work, old))

    async def patched(self, name: str) -> bool:
        """Whether to take the new way through code whose order has changed.

        It is false in a run that went past this point before the change, and true in any other. The answer is
        recorded, so it is the same on every resume.
        """
        node, journal = self._node, self._execution.journal
        path = node.key("patched", name)
        if (recorded := journal.get(path, Kind.PATCH)) is None:
            team = next(each for each in node.lineage() if not (each.start or {}).get("scope_only"))
            has_ended = journal.get(team.path, Kind.OUTCOME) is not None
            is_past = (
                has_ended or self._execution.paths.has_unclaimed(team.path)
            ) and not node.sequencer.is_past_records
            recorded = journal.add(path, Kind.PATCH, {"name": name, "applies": not is_past})
        return bool(recorded["applies"])

    async def now(self) -> datetime:
        async def work(path: str) -> Any:
            return (self._execution.inheritance.value(path) or {}).get("value") or time.time()

        return datetime.fromtimestamp(await self._node.effect("now", None, work), UTC)

    async def sleep(self, seconds: float) -> None:
        """A resume waits only for what is left."""
        journal = self._execution.journal

        async def work(path: str) -> None:
            if self._execution.inheritance.value(path) is None:
                timer = journal.get(path, Kind.TIMER) or journal.add(path, Kind.TIMER, {"until": time.time() + seconds})
                await asyncio.sleep(timer["until"] - time.time())
            await self._execution.inheritance.turn(self._node, path)

        await self._node.effect("sleep", seconds, work)

    async def remaining(self) -> Budget:
        """What is left here, of each budget's units."""

        async def work(path: str) -> Any:
            seconds = min(self._node.deadline, self._execution.ends_at) - asyncio.get_running_loop().time()
            in_time = {"seconds": max(seconds, 0.001)} if math.isfinite(seconds) else {}
            return {**self._execution.ledger.remaining(self._node.limits), **in_time}

        left = await self._node.effect("remaining", None, work)
        return Budget(**{unit: amount if unit in ("cost", "seconds") else int(amount) for unit, amount in left.items()})

    async def is_guided(self, agent: Agent[Any]) -> bool:
        """Whether the agent's model is too small to drive tools or to judge."""

        async def work(path: str) -> bool:
            return (await self._execution.model_for(agent)).guided

        return bool(await self._node.effect("guided", agent.name, work))


def _identity(inputs: Any, key: Any) -> Any:
    return inputs if key is None else {"key": key}
