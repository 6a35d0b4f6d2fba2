"""A loopback server that speaks every wire, and says what the test tells it to. It is not a real model."""

from __future__ import annotations

import asyncio
import dataclasses
import itertools
import json
import secrets
import socket
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from depone.core.encoding import Json
from depone.core.usage import Usage
from depone.models.base import ModelError, Reply, Request
from depone.models.services import SERVICES
from depone.testing.scripted import Script, reply_from
from depone.testing.server_wires import WIRES, Wire

if TYPE_CHECKING:
    from aiohttp import web

_STATUSES = {"rate_limit": 429, "server": 500, "unreachable": 503, "context": 413}


@dataclass(frozen=True, slots=True)
class Raw:
    """A step that is the reply's own body: text or bytes as they are, and anything else as JSON.

    A request for a stream gets a JSON object with status 200 as that wire's events.
    """

    body: Any = ""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Events:
    """A step that is a stream of exactly these events: text as it is, and anything else as JSON."""

    events: Sequence[Any]


@dataclass(frozen=True, slots=True)
class Cut:
    """A step that sends the first half of another, and then drops the connection."""

    step: Any = "This reply is never finished."


@dataclass(frozen=True, slots=True)
class Stall:
    """A step that never answers."""


class ScriptedServer:
    """A loopback server that replies from a script like that of ScriptedModel, or with Raw, Events, Cut and Stall.

    It runs on a thread of its own inside a `with` block, and so do the script's functions. On leaving the block it
    raises what they raised, and fails the test if steps ran out or are left over.
    """

    def __init__(self, script: Iterable[Any] | Callable[[Request], Any] | Mapping[str, Any]) -> None:
        self.url = ""
        """The base URL, for any wire."""
        self.requests: list[Request] = []
        self.bodies: list[Json] = []
        """Each request as it was sent, and in `headers` its headers, with names in lower case."""
        self.headers: list[dict[str, str]] = []
        self.usage = Usage()
        """Every request in `calls`, and the tokens of every scripted reply that was sent whole."""
        self._script = Script(script)
        self._ids = itertools.count(1)
        self._errors: list[BaseException] = []

    @property
    def env(self) -> dict[str, str]:
        """The variables that point every wire here."""
        addresses = {service.url_variable: self.url for service in SERVICES.values()}
        keys = {service.key_variables[0]: "scripted-key" for service in SERVICES.values()}
        return addresses | keys | {"AWS_REGION": "us-east-1", "GOOGLE_CLOUD_PROJECT": "scripted"}

    def __enter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
        # Wires remember a server's quirks by its address, and a port may be given out again.
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/{secrets.token_hex(4)}/v1"
        started: Future[Callable[[], object]] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(listener, started)), daemon=True)
        self._thread.start()
        self._stop = started.result(timeout=60)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._stop()
        self._thread.join()
        if self._errors:
            raise self._errors[0]
        if error is None and (unused := self._script.unused):
            raise AssertionError(f"{len(unused)} scripted steps were never asked for. The first: {unused[0]!r}")

    async def _serve(self, listener: socket.socket, started: Future[Callable[[], object]]) -> None:
        from aiohttp import web

        app = web.Application(client_max_size=2**30)
        app.router.add_post(f"/{{prefix:.*}}{{wire:(?:{'|'.join(WIRES)})}}", self._handle)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=2048).start()
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        started.set_result(lambda: loop.call_soon_threadsafe(stopping.set))
        await stopping.wait()
        await runner.cleanup()

    async def _handle(self, http: web.Request) -> web.StreamResponse:
        wire, data = WIRES[http.match_info["wire"]], await http.read()
        try:
            body = json.loads(data)
            request = wire.read(body)
            self.requests.append(request)
            self.bodies.append(body)
            self.headers.append({name.lower(): value for name, value in http.headers.items()})
            self.usage += Usage(calls=1)
            step = await self._script.next(request)
            if isinstance(step, BaseException):
                raise step
        except ModelError as error:
            step = _fault(error)
        except Exception as error:
            self._errors.append(error)
            return await _send(http, Raw({"error": {"message": f"The script failed: {error}"}}, 400))

        if isinstance(step, Stall):
            await asyncio.Event().wait()
        step, is_cut = (step.step, True) if isinstance(step, Cut) else (step, False)
        if not isinstance(step, Raw | Events):
            reply = self._with_ids(reply_from(step, request))
            if reply.usage and not is_cut:
                self.usage += dataclasses.replace(reply.usage, calls=0)
            step = Raw(wire.write(reply, body.get("model", "scripted")))
        return await _send(http, _as_asked(step, wire, body), is_cut=is_cut)

    def _with_ids(self, reply: Reply) -> Reply:
        calls = (dataclasses.replace(call, id=call.id or f"call_{next(self._ids)}") for call in reply.message.calls)
        return dataclasses.replace(reply, message=dataclasses.replace(reply.message, calls=tuple(calls)))


def _fault(error: ModelError) -> Raw | Cut | str:
    """What a server does to cause this error."""
    if error.kind in ("interrupted", "empty"):
        return Cut() if error.kind == "interrupted" else ""
    headers = {"retry-after": str(error.retry_after)} if error.retry_after else {}
    return Raw({"error": {"message": str(error)}}, _STATUSES.get(error.kind, 400), headers)


def _as_asked(step: Raw | Events, wire: Wire, body: Json) -> Raw:
    if isinstance(step, Raw):
        if not (body.get("stream") and step.status == 200 and isinstance(step.body, dict)):
            return step
        step = Events([step.body] if step.body.get("error") else list(wire.stream(step.body)))
    if wire is WIRES["api/chat"]:
        text = "".join(f"{event if isinstance(event, str) else json.dumps(event)}\n" for event in step.events)
        return Raw(text, headers={"content-type": "application/x-ndjson"})
    lines = []
    for event in step.events:
        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        lines.append(f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n")
    return Raw("".join(lines), headers={"content-type": "text/event-stream"})


async def _send(http: web.Request, raw: Raw, *, is_cut: bool = False) -> web.StreamResponse:
    from aiohttp import web

    text = raw.body if isinstance(raw.body, str | bytes) else json.dumps(raw.body)
    data = text.encode() if isinstance(text, str) else text
    headers = {"content-type": "application/json", **{name.lower(): value for name, value in raw.headers.items()}}
    if not is_cut:
        return web.Response(body=data, status=raw.status, headers=headers)
    response = web.StreamResponse(status=raw.status, headers=headers)
    await response.prepare(http)
    await response.write(data[: len(data) // 2])
    if http.transport:
        http.transport.close()
    return response
