"""The one point at which user code surrounds model calls and tool calls."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from depone.core.encoding import Json
from depone.core.errors import ConfigError
from depone.models.base import Reply, Request


class Middleware:
    """Subclass this for guardrails, redaction or logging, and override either method.

    It runs only around calls that are really made. What it returns is recorded, so a resume does not run it again.
    `context` is a Context without a `run`.
    """

    async def model_call(self, context: Any, request: Request, send: Callable[[Request], Awaitable[Reply]]) -> Reply:
        """Return the reply. Call `send` at most once, with this request or a changed one."""
        return await send(request)

    async def tool_call(self, context: Any, name: str, arguments: Json, run: Callable[[], Awaitable[Any]]) -> Any:
        """Return the result. Call `run` at most once, or raise ToolError to refuse the call."""
        return await run()


def as_middleware(owner: str, items: Iterable[Middleware]) -> tuple[Middleware, ...]:
    layers = tuple(items) if isinstance(items, Iterable) else (items,)
    if not isinstance(items, Iterable) or not all(isinstance(layer, Middleware) for layer in layers):
        raise ConfigError(f'"{owner}": middleware takes a list of Middleware objects.')
    return layers
