"""The tools of an MCP server, by stdio or HTTP, through the official SDK."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import json
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TextIO
from urllib.parse import urlsplit

from depone.core.attachments import Attachment
from depone.core.command_lines import split_command
from depone.core.encoding import as_text
from depone.core.errors import ConfigError, ToolError, UnknownEffectError, require, suggest
from depone.runtime.agent.tool_results import from_bytes
from depone.runtime.definitions.approval_rules import ApprovalRule
from depone.runtime.definitions.tool import DEFAULT_TIMEOUT, Effect, Tool, Toolset

if TYPE_CHECKING:
    from mcp import Client, types

START_SECONDS = 60.0
_MAX_PAGES = 100
_LOG_TAIL_CHARS = 500


def mcp(
    server: str | Sequence[str | os.PathLike[str]],
    *,
    tools: Iterable[str] | None = None,
    read: Iterable[str] = (),
    idempotent: Iterable[str] = (),
    sources: Iterable[str] = (),
    approval: Iterable[str] | Mapping[str, bool | ApprovalRule] = (),
    approval_timeout: float | timedelta | None = None,
    env: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    prefix: str = "",
    timeout: float = DEFAULT_TIMEOUT,
) -> Toolset:
    """The tools of an MCP server. `server` is a URL, a command line, or a command as a list.

    `tools` names the only ones that the agent gets. Each is a `write`, whatever the server says of it, unless it is
    named in `read` or `idempotent`. What those in `sources` return is evidence, and those in `approval` wait for a
    person. In these four, "*" stands for every tool. `approval` may also map names to what `tool` takes as `approval`.
    """
    require("mcp", "mcp")
    url = server if isinstance(server, str) and server.lower().startswith(("http://", "https://")) else ""
    try:
        command = [] if url else split_command(server) if isinstance(server, str) else [str(part) for part in server]
    except ValueError as error:
        raise ConfigError(f"mcp(): the command line cannot be read: {error}.") from None
    if not url and not command:
        raise ConfigError("mcp() needs a server's URL, or the command that starts it.")
    if (url and (env or cwd)) or (command and headers):
        raise ConfigError("mcp(): env and cwd go with a command, and headers with a URL.")
    if not timeout > 0:
        raise ConfigError("mcp(): timeout must be above 0.")
    lists = {"read": read, "idempotent": idempotent, "sources": sources, "approval": approval}
    lists["tools"] = "*" if tools is None else tools
    chosen = {option: frozenset([names] if isinstance(names, str) else names) for option, names in lists.items()}
    rules = {name: approval[name] if isinstance(approval, Mapping) else True for name in chosen["approval"]}
    return McpServer(
        url, command, chosen, rules, approval_timeout, dict(env or {}), dict(headers or {}), cwd, prefix, timeout
    )


@dataclass(frozen=True, eq=False, repr=False)
class McpServer(Toolset):
    url: str
    command: list[str]
    chosen: dict[str, frozenset[str]]
    """The tools named in each of `mcp`'s lists."""
    approval: dict[str, bool | ApprovalRule]
    approval_timeout: float | timedelta | None
    env: dict[str, str]
    headers: dict[str, str]
    cwd: str | os.PathLike[str] | None
    prefix: str
    timeout: float

    def __repr__(self) -> str:
        # Keys are often passed in a URL's path or query, or as a command's arguments.
        return f'the MCP server "{urlsplit(self.url).netloc.rpartition("@")[2] or self.command[0]}"'

    @contextlib.asynccontextmanager
    async def open(self, notify: Callable[[str], None]) -> AsyncIterator[Sequence[Tool]]:
        # Keep the server's log out of the terminal, but save it to explain a failure to start.
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
            async with contextlib.AsyncExitStack() as stack:
                try:
                    client = await stack.enter_async_context(self._connect(log))
                    offered = await _list_tools(client)
                except Exception as error:
                    log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_CHARS))
                    last_output = f" It last wrote: {tail}" if (tail := log.read().strip()) else ""
                    problem = f"Cannot use {self}: {_cause(error)}.{last_output}"
                else:
                    problem = self._unknown_name([item.name for item in offered])
                if not problem:
                    yield [self._tool(client, item) for item in offered if self._has("tools", item.name)]
        # Raised out here, because the SDK's task groups would wrap it in an ExceptionGroup.
        if problem:
            raise ConfigError(problem)

    @contextlib.asynccontextmanager
    async def _connect(self, log: TextIO) -> AsyncIterator[Client]:
        import httpx2
        from mcp import Client, StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        async with contextlib.AsyncExitStack() as stack:
            if self.url:
                http = httpx2.AsyncClient(headers=self.headers, timeout=httpx2.Timeout(START_SECONDS, read=None))
                await stack.enter_async_context(http)
                transport = streamable_http_client(self.url, http_client=http, keep_open_on_network_error=True)
            else:
                program, *arguments = self.command
                cwd = os.fspath(self.cwd) if self.cwd else None
                parameters = StdioServerParameters(command=program, args=arguments, env=self.env, cwd=cwd)
                transport = stdio_client(parameters, log)
            # A result that misses its own schema must not turn a write that happened into an error.
            async with Client(transport, read_timeout_seconds=START_SECONDS, validate_tool_results=False) as client:
                yield client

    def _has(self, option: str, name: str) -> bool:
        return not self.chosen[option].isdisjoint([name, "*"])

    def _unknown_name(self, offered: list[str]) -> str:
        for option, names in self.chosen.items():
            for name in sorted(names - {"*", *offered}):
                known = f"{suggest(name, offered)} It has: {', '.join(offered) or 'none'}."
                return f'{option}= names "{name}", but {self} has no such tool.{known}'
        return ""

    def _tool(self, client: Client, offered: types.Tool) -> Tool:
        from mcp import MCPError, types

        name, rejections = offered.name, (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
        effect: Effect = (
            "idempotent" if self._has("idempotent", name) else "read" if self._has("read", name) else "write"
        )

        async def call(**arguments: Any) -> Any:
            try:
                # Let the runtime time out first, because it handles a timeout according to the tool's effect.
                result = await client.call_tool(name, arguments, read_timeout_seconds=self.timeout + 1)
            except Exception as error:
                was_rejected = isinstance(error, MCPError) and error.code in rejections
                if was_rejected:
                    raise ToolError(f"{name} was refused by its server: {_cause(error)}.") from error
                problem = UnknownEffectError if effect == "write" else ConnectionError
                raise problem(f"{name} gave no result from {self}: {_cause(error)}.") from error
            parts = await asyncio.to_thread(_parts, result)
            text = "\n\n".join(map(str, parts))
            if result.is_error:
                raise ToolError(text or f"{name} failed, and gave no reason.")
            return parts if any(isinstance(part, Attachment) for part in parts) else text

        return Tool.from_schema(
            self.prefix + name,
            offered.description or "",
            offered.input_schema,
            call,
            effect=effect,
            repeatable=None,  # it may be a write only by default, and in truth a poll
            approval=self.approval.get(name, self.approval.get("*", False)),
            approval_timeout=self.approval_timeout,
            source=self._has("sources", name),
            timeout=self.timeout,
        )


async def _list_tools(client: Client) -> list[types.Tool]:
    offered: list[types.Tool] = []
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        offered += page.tools
        if not (cursor := page.next_cursor):
            return offered
    raise ValueError(f"its list of tools runs past {_MAX_PAGES} pages")


def _parts(result: types.CallToolResult) -> list[str | Attachment]:
    from mcp import types

    parts: list[str | Attachment] = []
    for block in result.content:
        match block:
            case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
                parts.append(text)
            case types.ImageContent(data=data):
                parts.append(_decoded(data, ""))
            case types.EmbeddedResource(resource=types.BlobResourceContents(blob=data, uri=uri)):
                parts.append(_decoded(data, str(uri).rpartition("/")[2]))
            case types.ResourceLink():
                parts.append(f"{block.name}: {block.uri}")
            case _:
                parts.append(f"[{block.type} left out: only text, images and PDFs are passed on]")
    texts = [part for part in parts if isinstance(part, str)]
    if result.structured_content is not None and not _is_repeated(result.structured_content, texts):
        parts.append(as_text(result.structured_content))
    return parts


def _decoded(data: str, name: str) -> str | Attachment:
    try:
        return from_bytes(base64.b64decode(data), name)
    except ValueError:
        return "(a file that is not valid base64)"


def _is_repeated(structured: Any, texts: list[str]) -> bool:
    """Servers are advised to give their structured content as text too. Python's wraps a bare value in `result`."""
    values: list[Any] = []
    for text in texts:
        try:
            values.append(json.loads(text))
        except (ValueError, RecursionError):
            values.append(text)
    return any(structured in (value, {"result": value}) for value in (*texts, *values, texts, values) if texts)


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return (str(error) or type(error).__name__).rstrip(".")
