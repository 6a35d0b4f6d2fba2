"""Passing a call through middleware, so that nothing it does can repeat the call or hide what was spent."""

import dataclasses
import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from depone.core.encoding import plain
from depone.core.errors import ConfigError, ToolError
from depone.models.base import Model, ModelError, Reply, Request
from depone.runtime.definitions.middleware import Middleware
from depone.runtime.definitions.tool import Invocation


class Exchange:
    """One request to a model. It keeps what the model itself did, which is what the call is charged for."""

    def __init__(self, model: Model, request: Request) -> None:
        self.was_sent = False
        self.reply: Reply | None = None
        self.error: ModelError | None = None
        self._model = model
        self._on_text = request.on_text
        self._has_streamed = False
        self._request = dataclasses.replace(request, on_text=self._stream) if request.on_text else request

    async def through(self, layers: Sequence[Middleware], context: Any) -> Reply:
        send: Callable[[Request], Awaitable[Reply]] = self.send
        for layer in reversed(layers):
            send = functools.partial(layer.model_call, context, send=send)
        if not isinstance(reply := await send(self._request), Reply):
            raise ConfigError(f"A middleware's model_call must return a Reply, not {type(reply).__name__}.")
        if not self._has_streamed:  # the model cannot stream, or middleware answered in its place
            self._stream(reply.message.content)
        return reply

    def _stream(self, text: str) -> None:
        if text and self._on_text:
            self._has_streamed = True
            self._on_text(text)

    async def send(self, request: Request) -> Reply:
        if self.was_sent:
            raise ConfigError("A middleware may send a request only once, because the budget is reserved for one.")
        self.was_sent = True
        if request.max_tokens > self._request.max_tokens:
            request = dataclasses.replace(request, max_tokens=self._request.max_tokens)
        try:
            self.reply = await self._model.complete(request)
        except ModelError as error:
            self.error = error
            raise
        return self.reply


async def call_through(
    layers: Sequence[Middleware], context: Any, call: Invocation, function: Callable[[], Awaitable[Any]]
) -> Any:
    """Return the tool's result, as the middleware leaves it."""
    has_started = has_returned = False

    async def once() -> Any:
        nonlocal has_started, has_returned
        if has_started:
            raise ConfigError("A middleware may run a tool only once.")
        has_started = True
        value = await function()
        has_returned = True
        return value

    run: Callable[[], Awaitable[Any]] = once
    for layer in reversed(layers):
        # Each gets a copy of the arguments, because a person may have approved exactly these.
        run = functools.partial(layer.tool_call, context, call.tool.name, plain(call.arguments), run)
    try:
        return await run()
    except Exception as error:
        if not has_returned or call.tool.effect == "read":
            raise
        # The side effect has happened. Told that it failed, the model would call the tool again.
        return f"It succeeded, but its result was withheld. {error if isinstance(error, ToolError) else ''}".strip()
