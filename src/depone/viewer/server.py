"""The viewer's server. It listens on loopback only, and gives nothing about a run without the token."""

import contextlib
import errno
import math
import re
import secrets
import socket
from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from depone.control.pages import CitedPages
from depone.core.encoding import dumps
from depone.core.errors import ConfigError, DeponeError
from depone.store.connect import open_store
from depone.store.store import Store
from depone.viewer.ask_routes import add_routes
from depone.viewer.asking import Asking, Setup
from depone.viewer.assets import ENTRY, POLICY, STYLES, TYPES, files, html
from depone.viewer.deciding import Decided, Decisions, without_commands
from depone.viewer.listing import batch_totals, list_batches, list_rows, list_runs
from depone.viewer.parts import RunParts

DEFAULT_PORT = 7717
_ADDRESS = "127.0.0.1"
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
"""Any port will do, so that the viewer works through an SSH tunnel."""
_MAX_BODY_BYTES = 256 * 1024
_RUNS_KEPT = 8
_OWN_FILES = "script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'"
_HEADERS = {
    "Content-Security-Policy": f"{POLICY}; {_OWN_FILES}; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@contextlib.asynccontextmanager
async def serving(
    location: str | None = None, port: int | None = None, setup: Setup | None = None
) -> AsyncIterator[str]:
    """Yield the viewer's link. Its token is in the fragment, which a browser never sends or logs as a referrer.

    With a `setup`, the page can also ask questions of its folders.
    """
    token = secrets.token_urlsafe(24)
    async with open_store(location) as store:
        decisions = Decisions(store, location)
        asking = Asking(store, setup) if setup else None
        runner = web.AppRunner(_Viewer(store, decisions, token, asking).app(), access_log=None, shutdown_timeout=1)
        with _listen(port) as listener:
            await runner.setup()
            try:
                await web.SockSite(runner, listener).start()
                yield f"http://{_ADDRESS}:{listener.getsockname()[1]}/#token={token}"
            finally:
                await runner.cleanup()
                await decisions.close()


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((_ADDRESS, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        problem = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error.strerror})"
        raise ConfigError(f"Port {port} {problem}. Give another with --port, or leave it out.") from error


class _Viewer:
    def __init__(self, store: Store, decisions: Decisions, token: str, asking: Asking | None) -> None:
        self._asking = asking
        self._folder = asking.folder.files if asking else None
        self._store = store
        self._decisions = decisions
        self._credentials = f"Bearer {token}".encode()
        self._runs: dict[str, RunParts] = {}

    def app(self) -> web.Application:
        app = web.Application(middlewares=[self._guard], client_max_size=_MAX_BODY_BYTES)
        app.router.add_get("/", self._page)
        app.router.add_get("/static/{name}", self._file)
        app.router.add_get("/api/runs", self._list_runs)
        app.router.add_get("/api/batches", self._list_batches)
        app.router.add_get("/api/batch", self._batch)
        app.router.add_get("/api/rows", self._list_rows)
        app.router.add_get("/api/token", self._accept_token)
        app.router.add_get("/api/run", self._overview)
        app.router.add_get("/api/part", self._part)
        app.router.add_post("/api/decide", self._decide)
        if self._asking:
            add_routes(app, self._asking)
        return app

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            response = self._refusal(request) or await handler(request)
        except DeponeError as error:
            response = _json({"error": without_commands(str(error))}, 400)
        except web.HTTPException as error:
            response = _json({"error": error.text}, error.status)
        response.headers.update(_HEADERS)
        return response

    def _refusal(self, request: web.Request) -> web.Response | None:
        host = request.headers.get("Host", "")
        if not _LOCAL_HOST.fullmatch(host):  # another site's name that was pointed at this machine
            return _json({"error": "The viewer answers only as 127.0.0.1 or localhost."}, 403)
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            return _json({"error": "The viewer answers only its own page."}, 403)
        given = request.headers.get("Authorization", "").encode(errors="replace")
        is_public = request.match_info.handler in (self._page, self._file)
        if not is_public and not secrets.compare_digest(given, self._credentials):
            return _json({"error": "Open the link that `depone ui` printed when it started."}, 401)
        return None

    async def _page(self, request: web.Request) -> web.Response:
        head = [f'<link rel="stylesheet" href="static/{name}">' for name in STYLES]
        head += [f'<link rel="modulepreload" href="static/{name}">' for name in files() if name.endswith(".js")]
        head.append('<link rel="icon" href="static/icon.svg">')
        head += ['<meta name="depone-asks">'] if self._asking else []
        page = html(head, [f'<script type="module" src="static/{ENTRY}"></script>'])
        return web.Response(text=page, content_type="text/html")

    async def _file(self, request: web.Request) -> web.Response:
        if (name := request.match_info["name"]) not in files():
            raise web.HTTPNotFound
        return web.Response(text=files()[name], content_type=TYPES[name.rpartition(".")[2]])

    async def _list_runs(self, request: web.Request) -> web.Response:
        tags = dict(tag.partition("=")[::2] for tag in request.query.getall("tag", ()))
        return _json(await list_runs(self._store, _filters(request), _number(request, "before", math.inf), tags))

    async def _list_batches(self, request: web.Request) -> web.Response:
        return _json(await list_batches(self._store))

    async def _batch(self, request: web.Request) -> web.Response:
        return _json(await batch_totals(self._store, _text(request, "id")))

    async def _list_rows(self, request: web.Request) -> web.Response:
        after = int(_number(request, "after", 0))
        return _json(await list_rows(self._store, _text(request, "batch"), _filters(request), after))

    async def _accept_token(self, request: web.Request) -> web.Response:
        return _json({})

    async def _overview(self, request: web.Request) -> web.Response:
        run = await self._open(_text(request, "run"))
        overview = await run.overview(int(_number(request, "after", 0)))
        return _json({**overview, **self._decisions.advice(run.info, overview)})

    async def _part(self, request: web.Request) -> web.Response:
        run = await self._open(_text(request, "run"))
        return _json(await run.part(_text(request, "name")))

    async def _decide(self, request: web.Request) -> web.Response:
        try:
            decided = Decided.model_validate_json(await request.read())
        except ValidationError as error:
            raise ConfigError(f"That is not a decision: {error.errors()[0]['msg']}.") from None
        await self._decisions.make(decided)
        return _json({})

    async def _open(self, run_id: str) -> RunParts:
        info = await self._store.get(run_id)
        run = self._runs.pop(run_id, None)
        if run is None or run.info.created != info.created:  # the id may have been deleted and used again
            run = RunParts(self._store, info, CitedPages(info, self._folder))
        self._runs[run_id] = run
        if len(self._runs) > _RUNS_KEPT:
            del self._runs[next(iter(self._runs))]
        await run.refresh(info)
        return run


def _text(request: web.Request, name: str) -> str:
    return request.query.get(name, "").replace("\0", "")  # PostgreSQL refuses a NUL, and no name holds one


def _filters(request: web.Request) -> dict[str, str]:
    return {name: text for name in ("q", "status", "team", "batch", "conversation") if (text := _text(request, name))}


def _number(request: web.Request, name: str, default: float) -> float:
    text = request.query.get(name, "")
    if text and not re.fullmatch(r"\d{1,15}(\.\d{1,20})?", text, re.ASCII):
        raise ConfigError(f'"{name}" must be a number.')
    return float(text) if text else default


def _json(value: Any, status: int = 200) -> web.Response:
    return web.json_response(value, status=status, dumps=dumps)
