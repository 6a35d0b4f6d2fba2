"""A model that says what the test tells it to. It is not a real model, and never claims to be."""

import inspect
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from types import TracebackType
from typing import Any, Self

from depone.core.encoding import as_text, plain
from depone.core.messages import Message, ToolCall
from depone.core.usage import Usage
from depone.models.base import Model, Reply, Request


def call(tool: str, /, **arguments: Any) -> ToolCall:
    """Make a step that calls a tool. A list of these is one step of parallel calls."""
    return ToolCall("", tool, as_text(plain(arguments)))


def claim(text: str, source: str, quote: str) -> dict[str, Any]:
    """Make a claim with one citation, as a model writes it."""
    return {"text": text, "citations": [{"source": source, "quote": quote}]}


def prompt_text(request: Request) -> str:
    """Return a request's system prompt and messages as one text, to assert on what a model could see."""
    calls = (call.arguments for message in request.messages for call in message.calls)
    return "\n".join([request.system, *(message.content for message in request.messages), *calls])


class Script:
    """The steps of a ScriptedModel or a ScriptedServer, given out in order."""

    def __init__(self, steps: Iterable[Any] | Callable[[Request], Any] | Mapping[str, Any]) -> None:
        self._routes = {words: Script(own) for words, own in steps.items()} if isinstance(steps, Mapping) else {}
        self._answer = steps if callable(steps) else None
        self._steps = deque(() if callable(steps) or self._routes else [steps] if isinstance(steps, str) else steps)

    @property
    def unused(self) -> list[Any]:
        return [*self._steps, *(step for script in self._routes.values() for step in script.unused)]

    async def next(self, request: Request) -> Any:
        for words, script in self._routes.items():
            if words in request.system:
                return await script.next(request)
        if not self._answer and not self._steps:
            raise AssertionError(f"The script has no step left for the agent told: {request.system[:80]!r}")
        step = self._answer or self._steps.popleft()
        step = step(request) if callable(step) else step
        return await step if inspect.isawaitable(step) else step


def reply_from(step: Any, request: Request) -> Reply:
    """Unless the step is a whole Reply, usage is counted at four characters a token."""
    if isinstance(step, Reply):
        return step
    calls = step if isinstance(step, list) else [step]
    if calls and all(isinstance(item, ToolCall) for item in calls):
        message, written = Message("assistant", calls=tuple(calls)), "".join(item.arguments for item in calls)
    else:
        message = Message("assistant", written := as_text(plain(step)))
    output_tokens = min(len(written) // 4 + 1, request.max_tokens)
    attached = sum(attachment.tokens for each in request.messages for attachment in each.attachments)
    return Reply(
        message, Usage(input_tokens=len(prompt_text(request)) // 4 + 1 + attached, output_tokens=output_tokens)
    )


class ScriptedModel(Model):
    """A model that replies from a script, and keeps what it was asked in `requests`.

    `script` is a list of steps, a function from a Request to a step, or a mapping from words in an agent's
    instructions to that agent's script. A step is a text, a `call(...)`, a list of calls, any other value (sent as
    JSON), a whole Reply, an exception to raise, or a sync or async function from the Request to any of these.

    As a context manager, it fails the test if steps are left over.
    `price` is in US dollars for a million input tokens and a million output tokens.
    """

    backoff = 0.0
    vision = True

    def __init__(
        self,
        script: Iterable[Any] | Callable[[Request], Any] | Mapping[str, Any],
        *,
        name: str = "scripted",
        price: tuple[float, float] | None = None,
    ) -> None:
        self.name = name
        self.requests: list[Request] = []
        self._script = Script(script)
        self._price = price

    async def complete(self, request: Request) -> Reply:
        self.requests.append(request)
        step = await self._script.next(request)
        if isinstance(step, BaseException):
            raise step
        reply = reply_from(step, request)
        if request.on_text and reply.message.content:
            request.on_text(reply.message.content)
        return reply

    def price(self, usage: Usage) -> float | None:
        if self._price is None:
            return None
        return (usage.input_tokens * self._price[0] + usage.output_tokens * self._price[1]) / 1e6

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None and (unused := self._script.unused):
            raise AssertionError(f"{len(unused)} scripted steps were never asked for. The first: {unused[0]!r}")
