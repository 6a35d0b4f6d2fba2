"""The Run: everything that team code can do. Each call on it is recorded, and replays on a resume."""

import asyncio
import dataclasses
import functools
import math
import time
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime
from typing import Any, TypeVar

from depone.core.attachments import attachments_in, restored
from depone.core.claims import Evidence
from depone.core.encoding import as_text, compact, plain
from depone.core.errors import ConfigError, ToolError
from depone.core.messages import Message
from depone.core.outcome import Outcome
from depone.core.records import Kind
from depone.core.status import Reason
from depone.core.tasks import wait_regardless
from depone.core.usage import Budget, Limit
from depone.evidence.document.findings import Findings, findings_in
from depone.evidence.provenance import Provenance
from depone.runtime.agent import approvals, prompts
from depone.runtime.agent.lifecycle import Agents
from depone.runtime.agent.prompts import Assignment
from depone.runtime.comms.artifacts import Artifacts
from depone.runtime.comms.board import Board
from depone.runtime.comms.events import Events
from depone.runtime.comms.hub import Hub
from depone.runtime.comms.mail import Mail
from depone.runtime.comms.memory import Memory, RunMemory
from depone.runtime.definitions.agent import Agent
from depone.runtime.definitions.runnable import NO_TASK, Runnable
from depone.runtime.definitions.schemas import typed_if_possible
from depone.runtime.definitions.signatures import return_type
from depone.runtime.definitions.team import Team
from depone.runtime.definitions.tool import Invocation, Tool, ToolResult, as_tool
from depone.runtime.replay import old_paths
from depone.runtime.replay.identity import OldRule
from depone.runtime.replay.node import Node
from depone.runtime.run import endings

T = TypeVar("T")
Task = TypeVar("Task")


@dataclasses.dataclass(frozen=True, slots=True)
class Services:
    """What every Run of one execution works through."""

    agents: Agents
    provenance: Provenance
    hub: Hub


class Run:
    """What a team function does all of its work through. Each call is recorded, and returns its record on a resume."""

    def __init__(self, node: Node, services: Services) -> None:
        self._node = node
        self._journal = node.journal
        self._services = services
        self._agents = services.agents
        self._fork = services.hub.fork
        self._last: Outcome[Any] | None = None
        node.sequencer.paths.enter(node.path)

    @property
    def id(self) -> str:
        """The run's id."""
        return self._services.hub.run_id

    @property
    def tags(self) -> dict[str, str]:
        """The run's tags."""
        return dict(self._services.hub.tags)

    def memory(self, namespace: str) -> Memory:
        """Return the memory under this namespace, which all runs on the store share. Each call on it is recorded."""
        return RunMemory(namespace, self._services.hub, self._node)

    @property
    def history(self) -> list[Message]:
        """The conversation before this turn, from its last compaction on. Give it to `ask` as `history`."""
        return list(self._agents.history.messages)

    @property
    def board(self) -> Board:
        """The run's blackboard."""
        return Board(self._node, self._services.hub)

    @property
    def artifacts(self) -> Artifacts:
        """Texts that are stored once and passed by reference."""
        return Artifacts(self._node)

    @property
    def mail(self) -> Mail:
        """The run's mailboxes."""
        return Mail(self._node, self._services.hub)

    @property
    def events(self) -> Events:
        """The run's topics."""
        return Events(self._node, self._services.hub, self)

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
        if (changed := self._fork.instructions.get(agent.name)) is not None:
            agent = agent.replace(instructions=changed)
        items, history = prompts.labelled(given), list(history)
        if not all(isinstance(message, Message) for message in history):
            raise ConfigError("history takes messages, such as an earlier outcome's `messages`.")
        provenance = self._services.provenance
        findings = Findings(provenance, findings_in(history)) if agent.output_type.is_document else None
        opening = prompts.opening(task, items, provenance, findings)
        shared = self._agents.history.shared_with(history)
        self._journal.keep_attachments(plain([each for m in (*history[shared:], opening) for each in m.attachments]))
        has_data = bool(items or history or self._agents.history.turn)  # the same in each turn, for providers' caches
        assignment = Assignment(history, opening, has_data, shared)
        if not opening.content.strip() and not history:
            detail = f'"{agent.name}" was given an empty task.'
            return Outcome.ended(Reason.INVALID_INPUT, detail, run_id=self.id, name=agent.name)
        node = self._node.child(agent.name, self._path_of(agent, task, items, assignment, key), agent.budget, timeout)
        node.middleware = agent.middleware

        async def work() -> None:
            await self._agents.run(node, agent, assignment)
            await self._fork.wait_for_turn(node.sequencer, node.path)

        await self._node.request(node.path, "ask", work)
        self._last = outcome = self._agents.outcome(node, agent, history)
        return outcome

    def _path_of(self, agent: Agent[Any], task: Any, given: Any, assignment: Assignment, key: Any) -> str:
        journal, opening, history = self._journal, assignment.opening, assignment.history[assignment.shared :]

        def old() -> OldRule:
            wording = [agent.description, agent.output_type.schema]
            return old_paths.for_ask(journal, wording, task, [given, history], opening, has_key=key is not None)

        inputs = [task, given, [message.content for message in history if message.role != "tool"]]
        path = self._node.key(agent.name, _identity(inputs, key), old)
        if key is not None and journal.may_be_outdated(path):
            recorded = (journal.get(path, Kind.AGENT) or {}).get("opening", {})
            # If it worked from a failure that a resume has since retried, its key no longer stands for the same work.
            if recorded.get("content", "") != opening.content:
                return self._node.key(agent.name, [key, inputs])
        return path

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
        node.start = {"name": name, "scope_only": True, **compact(budget=budget and budget.explicit)}
        return Run(node, self._services)

    async def team(
        self,
        team: Team[T, Task] | Callable[["Run", Task], Awaitable[Outcome[T] | T]],
        task: Task = NO_TASK,
        *,
        name: str | None = None,
        budget: Budget | None = None,
        key: Any = None,
    ) -> Outcome[T]:
        """Run a team inside this one. An `unwrap()` in it ends only that team. `key` is as for `ask`."""
        nested = team if isinstance(team, Team) else Team(team, name=name)
        name, journal = name or nested.name, self._journal
        old = functools.partial(old_paths.for_team, journal, task, has_key=key is not None)
        node = self._node.child(name, self._node.key(name, _identity(task, key), old), budget)
        node.start = {"name": node.name, "task": plain(task), **compact(budget=budget and budget.explicit)}
        try:
            outcome = await enter(nested, task, node, self._services)
        except ConfigError:
            raise
        except Exception as error:
            outcome, node.drains = endings.from_error(error), True
        finally:
            node.ended = True
            unfinished = node.sequencer.cancel(node.requests)
        body = endings.outcome_record(outcome)

        async def end() -> None:
            await wait_regardless(unfinished)
            node.record_start()
            self._journal.add(node.path, Kind.OUTCOME, body)

        await self._node.request(node.path, "team", end)
        usage = self._agents.ledger.usage(node.path)
        board = {key: entry.value for key, entry in node.written.items()}
        self._last = outcome = dataclasses.replace(
            outcome, board=board, usage=usage, run_id=self.id, name=node.name, path=node.path
        )
        return outcome

    async def call(self, function: Tool | Callable[..., Any], /, **arguments: Any) -> Any:
        """Call a tool from team code, with the guarantees that an agent's calls have. Raises ToolError if it fails.

        A source's result comes as a ToolResult. Any other is read back from JSON, as the function's return type.
        """
        called = as_tool(function)
        node, journal = self._node, self._journal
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
            if any(attachments_in(arguments)):
                invocation.keywords.update(restored(invocation.keywords))
                await journal.load_attachments(invocation.keywords)
            result = await self._agents.tools.call(node, path, invocation, reuse=True)
            await journal.load_attachments(list(attachments_in(result)))
            await self._fork.wait_for_turn(node.sequencer, path)

        await node.request(path, "call", work)
        result = journal.get(path, Kind.RESULT) or {}
        if "error" in result:
            raise ToolError(f"{called.name}: {result['value']}")
        if "evidence" in result and isinstance(result["value"], str):
            evidence = [Evidence(**passage) for passage in result["evidence"]]
            return ToolResult(result["value"], evidence, tuple(journal.fill_attachments(result.get("attachments"))))
        value = typed_if_possible(plain(result["value"]), return_type(called.function))
        if any(attachments_in(result)):
            journal.fill_attachments(value := restored(value))
        return value

    async def clarify(self, question: str, *, key: Any = None) -> str:
        """Ask a person. When nothing else can go on, the run parks until they answer. `key` is as for `ask`."""

        async def work(path: str) -> Any:
            if inherited := self._fork.release(path):
                return inherited["value"]
            pending = approvals.question(path, Reason.CLARIFICATION, self._node.name, question)
            return (await self._agents.approvals.ask(path, pending))["text"]

        old = None if key is None else lambda: old_paths.in_order(question)
        return as_text(await self._node.effect("clarify", _identity(question, key), work, old))

    async def patched(self, name: str) -> bool:
        """Whether to take the new way through code whose order has changed.

        It is false in a run that went past this point before the change, and true in any other. The answer is
        recorded, so it is the same on every resume.
        """
        node, journal = self._node, self._journal
        path = node.key("patched", name)
        if (recorded := journal.get(path, Kind.PATCH)) is None:
            team = next(each for each in node.lineage() if not (each.start or {}).get("scope_only"))
            has_ended = journal.get(team.path, Kind.OUTCOME) is not None
            has_more = has_ended or node.sequencer.paths.has_unclaimed(team.path)
            is_past = has_more and not node.sequencer.is_past_records
            recorded = journal.add(path, Kind.PATCH, {"name": name, "applies": not is_past})
        return bool(recorded["applies"])

    async def now(self) -> datetime:
        """Return the time. A resume returns the time that was recorded."""

        async def work(path: str) -> Any:
            return (self._fork.release(path) or {}).get("value") or time.time()

        return datetime.fromtimestamp(await self._node.effect("now", None, work), UTC)

    async def sleep(self, seconds: float) -> None:
        """Wait for this long. A resume waits only for the time that is left."""
        journal = self._journal

        async def work(path: str) -> None:
            if self._fork.release(path) is None:
                timer = journal.get(path, Kind.TIMER) or journal.add(path, Kind.TIMER, {"until": time.time() + seconds})
                await asyncio.sleep(timer["until"] - time.time())
            await self._fork.wait_for_turn(self._node.sequencer, path)

        await self._node.effect("sleep", seconds, work)

    async def remaining(self) -> Budget:
        """Return the remaining budget of this scope."""

        async def work(path: str) -> Any:
            seconds = min(self._node.deadline, self._agents.ledger.ends_at) - asyncio.get_running_loop().time()
            in_time = {"seconds": max(seconds, 0.001)} if math.isfinite(seconds) else {}
            return {**self._agents.ledger.remaining(self._node.limits), **in_time}

        left = await self._node.effect("remaining", None, work)
        return Budget(**{unit: amount if unit in ("cost", "seconds") else int(amount) for unit, amount in left.items()})

    def notify(self, text: str) -> None:
        """Show a line of progress to whoever is watching. It is not recorded, so a resume may show it again."""
        self._agents.resources.notify(text)

    async def is_guided(self, agent: Agent[Any]) -> bool:
        """Whether the agent's model is too small to drive tools or to judge."""

        async def work(path: str) -> bool:
            return (await self._agents.resources.model_for(agent)).guided

        return bool(await self._node.effect("guided", agent.name, work))


async def enter(target: Runnable[T], task: Any, node: Node, services: Services) -> Outcome[T]:
    """Run an agent's or a team's code at this node, and turn what it returns into an outcome."""
    run, node.middleware = Run(node, services), target.middleware
    return endings.from_value(await target.enter(run, task), run._last, services.provenance)  # noqa: SLF001


def _identity(inputs: Any, key: Any) -> Any:
    return inputs if key is None else {"key": key}
