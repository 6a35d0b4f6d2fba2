"""Who may reach a served team, and with how large a request."""

import hashlib
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from depone.core.errors import ConfigError
from depone.serve.service import MAX_REQUEST_BYTES

MIN_TOKEN_CHARS = 16


class Gate:
    """ASGI middleware that checks a request's host, origin, token and size. The path `public` needs no token."""

    def __init__(self, app: ASGIApp, token: str | None, url: str | None, public: str | None = None) -> None:
        if token and (len(token) < MIN_TOKEN_CHARS or not all("!" <= char <= "~" for char in token)):
            raise ConfigError(
                f"The token needs {MIN_TOKEN_CHARS} or more ASCII characters, and no spaces. "
                "This makes one: openssl rand -hex 24"
            )
        if url and not (url.startswith(("http://", "https://")) and _host_in(url)):
            raise ConfigError(f'The public URL must be like https://agents.example.com, not "{url}".')
        if url and not token and not is_loopback(_host_in(url)):
            raise ConfigError(f"{url} can be reached from other machines, so it needs a token.")
        self._app = RequestBodyLimitMiddleware(app, MAX_REQUEST_BYTES)
        self._token = _hashed(token) if token else None
        self._host = _host_in(url) if url else None
        self._public = public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> PlainTextResponse | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        on_loopback = is_loopback((scope.get("server") or [""])[0])
        if not on_loopback and not self._token:
            return PlainTextResponse("This server has no token, so it answers only on loopback.", 403)
        # A web page can point a name of its own at 127.0.0.1, and then only this header gives it away.
        if on_loopback and not (is_loopback(name := _host_in(f"//{host}")) or name == self._host):
            return PlainTextResponse("This server is not known by that host name. Behind a proxy, set --url.", 421)
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            return PlainTextResponse("Requests from other sites' pages are refused.", 403)
        if self._token and scope["path"].removeprefix(scope.get("root_path", "")) != self._public:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(_hashed(given.strip()), self._token):
                return PlainTextResponse("A bearer token is needed.", 401, {"WWW-Authenticate": "Bearer"})
        return None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


def _host_in(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _hashed(token: str) -> bytes:
    """Hashes are compared, so that the time taken says nothing of the token's length either."""
    return hashlib.sha256(token.encode()).digest()
