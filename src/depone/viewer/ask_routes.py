"""The routes of a viewer that was started with folders. The server's guard stands before them, as before all others."""

import base64
from typing import TypeVar

from aiohttp import web
from pydantic import Base64Bytes, BaseModel, Field, ValidationError

from depone.core.encoding import Json, dumps
from depone.core.errors import ConfigError
from depone.viewer.asking import Asking

MAX_DRAFT_BYTES = 20_000_000
_MAX_QUESTION_CHARS = 20_000
_RUN_ID = r"^[^\x00]{1,200}$"

_Body = TypeVar("_Body", bound=BaseModel)


class _Question(BaseModel):
    question: str = Field(max_length=_MAX_QUESTION_CHARS)
    follows: str | None = Field(None, pattern=_RUN_ID)


class _Draft(BaseModel):
    name: str = Field(pattern=r"^[^\x00]{1,255}$")
    content: Base64Bytes


class _Run(BaseModel):
    run: str = Field(pattern=_RUN_ID)
    format: str = ""


def add_routes(app: web.Application, asking: Asking) -> None:
    async def folder(request: web.Request) -> web.Response:
        if request.query.get("refresh"):
            asking.folder.refresh()
        return _json(await asking.folder.listing() | {"max_draft_bytes": MAX_DRAFT_BYTES})

    async def recent(request: web.Request) -> web.Response:
        team = "verify" if request.query.get("page") == "verify" else "research"
        return _json({"recent": await asking.recent(team)})

    async def thread(request: web.Request) -> web.Response:
        return _json(await asking.thread(_parse(_Run, dumps(dict(request.query))).run))

    async def answer(request: web.Request) -> web.Response:
        wanted = _parse(_Run, dumps(dict(request.query)))
        return _json({"content": base64.b64encode(await asking.saved(wanted.run, f".{wanted.format}")).decode()})

    async def ask(request: web.Request) -> web.Response:
        asked = _parse(_Question, await request.read())
        return _json({"run": await asking.ask(asked.question, asked.follows)})

    async def verify(request: web.Request) -> web.Response:
        try:
            body = await request.clone(client_max_size=MAX_DRAFT_BYTES * 4 // 3 + 10_000).read()
        except web.HTTPRequestEntityTooLarge:
            raise ConfigError(f"A draft may have at most {MAX_DRAFT_BYTES // 1_000_000} MB.") from None
        draft = _parse(_Draft, body)
        return _json({"run": await asking.verify(draft.name, draft.content)})

    async def stop(request: web.Request) -> web.Response:
        await asking.stop(_parse(_Run, await request.read()).run)
        return _json({})

    app.add_routes(web.get(f"/api/{handler.__name__}", handler) for handler in (folder, recent, thread, answer))
    app.add_routes(web.post(f"/api/{handler.__name__}", handler) for handler in (ask, verify, stop))
    app.on_shutdown.append(lambda _: asking.close())


def _parse(model: type[_Body], body: bytes | str) -> _Body:
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise ConfigError(
            f"The {' '.join(map(str, first['loc'])) or 'request'} is not valid: {first['msg']}."
        ) from None


def _json(value: Json) -> web.Response:
    return web.json_response(value, dumps=dumps)
