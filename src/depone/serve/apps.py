"""A team as an ASGI app. The SDKs load when an app is asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

from depone.core.errors import require
from depone.runtime.definitions.options import RunOptions
from depone.runtime.definitions.runnable import Runnable, options_from
from depone.serve.service import DEFAULT_MAX_RUNS, Service

if TYPE_CHECKING:
    from starlette.types import ASGIApp


def mcp_app(
    team: Runnable[Any],
    *,
    token: str | None = None,
    url: str | None = None,
    max_runs: int = DEFAULT_MAX_RUNS,
    allow_approvals: bool = False,
    **options: Unpack[RunOptions],
) -> ASGIApp:
    """The team as an MCP tool, at `/mcp`. `options` are those of `run`, and apply to each request's run alone.

    Without a `token`, only this machine is answered. `url` is where callers reach the app, if a proxy stands between.
    """
    return app_for("mcp", Service(team, options_from(options), max_runs, allow_approvals), token, url)


def a2a_app(
    team: Runnable[Any],
    *,
    token: str | None = None,
    url: str | None = None,
    max_runs: int = DEFAULT_MAX_RUNS,
    allow_approvals: bool = False,
    **options: Unpack[RunOptions],
) -> ASGIApp:
    """The team as an A2A agent, whose tasks are runs in the store. The arguments are those of `mcp_app`."""
    return app_for("a2a", Service(team, options_from(options), max_runs, allow_approvals), token, url)


def app_for(protocol: str, service: Service, token: str | None, url: str | None) -> ASGIApp:
    for module in (protocol, "starlette", "sse_starlette"):
        require(module, protocol)
    from depone.serve.gate import Gate

    if protocol == "mcp":
        from depone.serve.mcp_server import http_app, team_server

        return Gate(http_app(team_server(service)), token, url)
    from depone.serve.a2a_server import CARD_PATH, agent_app

    return Gate(agent_app(service, url, needs_token=bool(token)), token, url, public=CARD_PATH)
