"""The agent loop. There is only this one.

Each step is recorded under `path/step`, and each of its tool calls under `path/step.index`. On a resume the loop
runs from its first step and finds those records, so it reaches the live step in the state it was in.
"""

import inspect
import itertools
from typing import Any

from depone.core.claims import Claim
from depone.core.encoding import Json, compact, plain
from depone.core.errors import Ending
from depone.core.messages import Message
from depone.core.records import Kind
from depone.core.status import Reason
from depone.evidence.check import check_claims
from depone.runtime import policy
from depone.runtime.agent import Agent
from depone.runtime.conversation import Conversation
from depone.runtime.model_calls import call_model
from depone.runtime.node import Node
from depone.runtime.policy import Complete, Correct, Execute, Progress, Stop
from depone.runtime.proposals import propose
from depone.runtime.schemas import typed_if_possible
from depone.runtime.tool_calls import Invocation, call_tool
from depone.store.transcript import result_message


class Loop:
    def __init__(self, node: Node, agent: Agent[Any], conversation: Conversation) -> None:
        self.findings: list[Claim] = []
        """The claims of the latest answer that passed their checks, for when the agent does not complete."""
        self._node = node
        self._journal = node.execution.journal
        self._agent = agent
        self._conversation = conversation
        self._progress = Progress()

    async def run(self) -> Json:
        """The body of the agent's outcome record. Raises Ending if it does not complete."""
        conversation, progress = self._conversation, self._progress
        max_steps = self._node.execution.options.max_steps or self._agent.max_steps
        for step in itertools.count(1):
            if step > max_steps and not self._is_recorded(step):
                break
            path = f"{self._node.path}/{step}"
            record = await self._propose(path)
            reply, stop = Message.from_plain(record["message"]), record.get("stop", "end")
            conversation.add(reply, record.get("usage"))
            note = self._journal.get(path, Kind.NOTE)

            output = None
            problems: list[str] = []
            if not reply.calls and stop == "end":
                # A recorded refusal stands, even if the user's checks would now judge otherwise.
                output, problems = await self._check(reply.content, with_user_checks=not note)
                problems = problems or ([note["text"]] if note else [])
            decision: policy.Decision | None = policy.decide(progress, reply, stop, conversation.tools, problems)
            if isinstance(decision, Stop) and self._has_begun_calls(path, reply):
                # Today's rules or tools judge the step otherwise, but it has been acted on.
                decision = Execute([policy.validate(call, conversation.tools) for call in reply.calls])

            if isinstance(decision, Complete):
                return self._completed(output)
            if isinstance(decision, Correct):
                progress.corrections += 1
            if isinstance(decision, Execute):
                if await self._execute(path, reply, decision, reuse=record.get("reused", False)):
                    return {"final": True}
                decision = policy.review_step(progress, max_steps - step)
            if isinstance(decision, Stop) and not self._is_recorded(step + 1):
                raise Ending(decision.reason, decision.detail)

            # Nothing is slipped in before a step that is already recorded.
            if not note and isinstance(decision, Correct) and not self._is_recorded(step + 1):
                note = self._journal.add(path, Kind.NOTE, {"text": decision.note})
            if note:
                conversation.add(Message("user", note["text"]))
        raise Ending(Reason.STEP_BUDGET, f'"{self._agent.name}" used all of its {max_steps} steps (max_steps).')

    def _completed(self, output: Any) -> Json:
        stored = plain(output)
        # Validators, aliases and secrets can keep a value from surviving JSON. Such a one is parsed from the reply.
        survives = typed_if_possible(stored, self._agent.output) == output
        return {"output": stored, **compact(claims=plain(self.findings), reparse=not survives)}

    async def _propose(self, path: str) -> Json:
        node, conversation = self._node, self._conversation
        if (recorded := self._journal.get(path, Kind.REPLY)) is not None:
            return recorded
        if conversation.role.model.guided:
            return await propose(node, path, self._agent, conversation)

        def on_text(text: str) -> None:
            node.execution.emit("text", path, data={"agent": node.name}, text=text)

        request = conversation.request(on_text if node.execution.options.stream_text else None)
        return await call_model(node, path, conversation.role.model, request, conversation.tokens, conversation.hash)

    async def _execute(self, path: str, reply: Message, plan: Execute, *, reuse: bool) -> bool:
        """Run the step's calls at once. Says whether one of them ends the agent's turn."""
        conversation = self._conversation
        longest = conversation.max_result_chars
        branches = [
            call_tool(self._node, f"{path}.{index}", call, reuse=reuse, max_chars=longest)
            for index, call in enumerate(plan.calls)
        ]
        results = await self._node.execution.activity.together(branches)
        for call, result in zip(reply.calls, results, strict=True):
            conversation.add(result_message(call.id, result))
        self._progress.observe(plan.calls, results)
        return any(
            isinstance(call, Invocation) and call.tool.final and "error" not in result
            for call, result in zip(plan.calls, results, strict=True)
        )

    async def _check(self, text: str, *, with_user_checks: bool) -> tuple[Any, list[str]]:
        """The typed output, and what is wrong with it: first its form, then its claims, then the user's checks."""
        try:
            output = self._agent._output_type.parse(text)
        except ValueError as error:
            return None, [str(error)]
        if not isinstance(output, str):
            checked = check_claims(output, self._conversation.evidence)
            output, self.findings = checked.output, checked.passed
            if checked.problems:
                return None, checked.problems
        problems: list[str] = []
        for check in self._agent.checks if with_user_checks else ():
            try:
                verdict = check(output)
                verdict = await verdict if inspect.isawaitable(verdict) else verdict
            except (ValueError, AssertionError) as error:
                verdict = str(error) or False
            if verdict is False:
                problems.append(f'It fails the check "{getattr(check, "__name__", check)}".')
            elif isinstance(verdict, str) and verdict:
                problems.append(verdict)
        return output, problems

    def _has_begun_calls(self, path: str, reply: Message) -> bool:
        places = (f"{path}.{index}" for index in range(len(reply.calls)))
        kinds = (Kind.RESULT, Kind.INTENT, Kind.ATTEMPT)
        journal = self._journal
        return any(journal.questions(place) or any(journal.get(place, kind) for kind in kinds) for place in places)

    def _is_recorded(self, step: int) -> bool:
        return self._journal.get(f"{self._node.path}/{step}", Kind.REPLY) is not None
