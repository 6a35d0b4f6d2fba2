"""A remote A2A agent as a member of a team, through the official SDK."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlsplit

from depone.core.encoding import Json, as_text, digest, plain
from depone.core.errors import ConfigError, ToolError, UnknownEffectError, require
from depone.runtime.definitions.approval_rules import ApprovalRule
from depone.runtime.definitions.team import Team
from depone.runtime.definitions.tool import Effect, Tool, tool
from depone.runtime.run.context import Context
from depone.runtime.run.run import Run

if TYPE_CHECKING:
    import httpx
    from a2a.client import Client
    from a2a.types import Part, Task

MAX_RESPONSE_BYTES = 5_000_000
MAX_QUESTIONS = 10
_CONNECT_SECONDS = 30.0
_POLL_SECONDS = (0.05, 2.0)
_BUSY = ("submitted", "working", "unspecified")

DESCRIPTION = "Hand a task to another agent, and get its answer."
CAUTION = "It sees only the task that you write. Its answer is unchecked, and cannot be cited."


def remote_agent(
    url: str,
    *,
    name: str = "remote_agent",
    description: str = DESCRIPTION,
    token: str | None = None,
    effect: Effect = "write",
    approval: bool | ApprovalRule = False,
    approval_timeout: float | timedelta | None = None,
    timeout: float = 600.0,
) -> Tool:
    """An A2A agent, as a tool that takes a `task`. Give it to an agent, or call it with `run.call`.

    What it returns is never evidence. A resumed run picks the remote task up again and does not send it twice.
    `effect` is that of sending it a message, and `timeout` is how long it may work on one.
    """
    require("a2a", "a2a")
    if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
        raise ConfigError(f'{name} needs the URL of an A2A agent, such as "https://agents.example.com".')
    remote = _Remote(url, name, token, timeout)
    send = tool(remote.send, name=f"{name}_send", effect=effect, timeout=remote.request_seconds)
    wait = tool(remote.wait, name=f"{name}_wait", effect="read", timeout=None)

    async def ask(task: str, context: Context) -> str:
        run = context.run
        reply = await run.call(send, text=task, message_id=context.key)
        for turn in range(MAX_QUESTIONS + 1):
            if isinstance(reply, str):  # a person resolved a send whose reply was lost, or this is a dry run
                return reply
            if reply["state"] in _BUSY:
                reply = await run.call(wait, task_id=reply["task_id"])
            if reply["state"] == "completed":
                return str(reply["text"])
            if reply["state"] != "input_required":
                raise ToolError(f"{name} ended as {reply['state']}. {reply['text']}")
            answer = await run.clarify(f"The remote agent {name} asks: {reply['text']}")
            # The remote's operator may have answered meanwhile. Do not send this answer to a later question.
            asked, reply = reply, await run.call(wait, task_id=reply["task_id"])
            if reply == asked:
                ids = {"task_id": reply["task_id"], "context_id": reply["context_id"]}
                reply = await run.call(send, text=answer, message_id=digest([context.key, turn]), **ids)
        raise ToolError(f"{name} asked more than {MAX_QUESTIONS} questions.")

    return tool(
        ask,
        name=name,
        description=f"{description} {CAUTION}",
        effect="idempotent",
        approval=approval,
        approval_timeout=approval_timeout,
        timeout=None,
    )


def remote_team(
    url: str,
    *,
    name: str = "remote_team",
    description: str = DESCRIPTION,
    token: str | None = None,
    effect: Effect = "write",
    approval: bool | ApprovalRule = False,
    approval_timeout: float | timedelta | None = None,
    timeout: float = 600.0,
) -> Team[str]:
    """An A2A agent as a team, to be a member of `fan_out` or `delegate`. The arguments are those of `remote_agent`."""
    ask = remote_agent(
        url,
        name=name,
        description=description,
        token=token,
        effect=effect,
        approval=approval,
        approval_timeout=approval_timeout,
        timeout=timeout,
    )

    async def relay(run: Run, task: Any) -> str:
        return str(await run.call(ask, task=as_text(plain(task))))

    relay.__doc__ = ask.description  # a lead is told a team's docstring as its role
    return Team(relay, name=name)


@dataclass(frozen=True, slots=True)
class _Remote:
    url: str
    name: str
    token: str | None = field(repr=False)
    timeout: float

    @property
    def request_seconds(self) -> float:
        """Allow a minimum time for each request. A send that timed out would park the run, and a cancel be lost."""
        return max(self.timeout, _CONNECT_SECONDS)

    async def send(self, text: str, message_id: str, task_id: str = "", context_id: str = "") -> Json:
        from a2a.client import A2AClientError
        from a2a.types import Message, Part, Role, SendMessageConfiguration, SendMessageRequest
        from a2a.utils.errors import A2AError, InternalError

        message = Message(
            role=Role.ROLE_USER, message_id=message_id, task_id=task_id, context_id=context_id, parts=[Part(text=text)]
        )
        request = SendMessageRequest(message=message, configuration=SendMessageConfiguration(return_immediately=True))
        async with self._connect() as client:
            try:
                (response,) = [item async for item in client.send_message(request)]
            except Exception as error:
                status = getattr(getattr(error.__cause__, "response", None), "status_code", 0)
                answered = isinstance(error, A2AError) and not isinstance(error, A2AClientError | InternalError)
                problem = ToolError if answered or 400 <= status < 500 else UnknownEffectError
                raise problem(f"{self.name} did not take the message: {error}") from error
        if response.HasField("message"):
            return {"state": "completed", "text": _text(response.message.parts)}
        return _reply(response.task)

    async def wait(self, task_id: str) -> Json:
        from a2a.client import A2AClientError
        from a2a.types import CancelTaskRequest, GetTaskRequest
        from a2a.utils.errors import A2AError

        pause, longest = _POLL_SECONDS
        last_error = ""
        async with self._connect() as client:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self.timeout):
                    while True:
                        try:
                            reply = _reply(await client.get_task(GetTaskRequest(id=task_id, history_length=0)))
                            if reply["state"] not in _BUSY:
                                return reply
                        except A2AClientError as error:  # the task may well outlive a dropped connection
                            last_error = f" The last connection error was: {error}"
                        await asyncio.sleep(pause := min(pause * 1.5, longest))
            with contextlib.suppress(A2AError, TimeoutError):
                await asyncio.wait_for(client.cancel_task(CancelTaskRequest(id=task_id)), _CONNECT_SECONDS)
        raise ToolError(f"{self.name} did not finish within {self.timeout:g} s, and was asked to cancel.{last_error}")

    @contextlib.asynccontextmanager
    async def _connect(self) -> AsyncIterator[Client]:
        import httpx
        from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
        from a2a.utils.errors import A2AError

        headers = {"Accept-Encoding": "identity", **({"Authorization": f"Bearer {self.token}"} if self.token else {})}
        timeout = httpx.Timeout(self.request_seconds, connect=_CONNECT_SECONDS)
        async with httpx.AsyncClient(headers=headers, timeout=timeout, event_hooks={"response": [_limit]}) as http:
            try:
                card = await A2ACardResolver(http, self.url).get_agent_card()
                # The card is untrusted, so it must not redirect the task or the token to another server.
                own = [item for item in card.supported_interfaces if _origin(item.url) == _origin(self.url)]
                if not own:
                    elsewhere = ", ".join(item.url for item in card.supported_interfaces) or "no address"
                    raise ToolError(f"The card of {self.name} gives {elsewhere}, which is not the server configured.")
                del card.supported_interfaces[:]
                card.supported_interfaces.extend(own)
                config = ClientConfig(False, httpx_client=http, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"])
                client = ClientFactory(config).create(card)
            except (A2AError, ValueError) as error:
                raise ToolError(f"{self.name} cannot be reached: {error}") from error
            yield client


async def _limit(response: httpx.Response) -> None:
    import httpx

    if response.headers.get("Content-Encoding", "identity") != "identity":
        raise ToolError("The remote agent sent a compressed reply, though none was asked for.")
    source = cast("httpx.AsyncByteStream", response.stream)

    class Limited(httpx.AsyncByteStream):
        async def __aiter__(self) -> AsyncIterator[bytes]:
            size = 0
            async for chunk in source:
                if (size := size + len(chunk)) > MAX_RESPONSE_BYTES:
                    raise ToolError(f"The remote agent's reply is larger than {MAX_RESPONSE_BYTES:,} bytes.")
                yield chunk

        async def aclose(self) -> None:
            await source.aclose()

    response.stream = Limited()


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def _reply(task: Task) -> Json:
    from a2a.types import TaskState

    state = TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower()
    message = _text(task.status.message.parts)
    output = "\n\n".join(_text(artifact.parts) for artifact in task.artifacts) if state == "completed" else ""
    return {"state": state, "text": output or message, "task_id": task.id, "context_id": task.context_id}


def _text(parts: Iterable[Part]) -> str:
    """Return the text parts or, if there are none, the data as JSON. Files are named, and never fetched."""
    from google.protobuf.json_format import MessageToDict

    parts = list(parts)
    texts = [part.text for part in parts if part.HasField("text")]
    data = [as_text(MessageToDict(part.data)) for part in parts if part.HasField("data")]
    attached = [
        f"[file: {part.filename or part.url}]" for part in parts if part.HasField("raw") or part.HasField("url")
    ]
    return "\n".join([*(texts or data), *attached])
