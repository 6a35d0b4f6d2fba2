"""The commands that run a server: `depone ui` and `depone serve`."""

import asyncio
import contextlib
import dataclasses
import os
import signal
import socket
import webbrowser
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from depone.cli import options as o
from depone.cli.running import interruptible, with_store
from depone.cli.terminal import tell
from depone.core.errors import ConfigError, require
from depone.core.events import Event

if TYPE_CHECKING:
    from depone.serve.service import Service

TOKEN_VARIABLE = "DEPONE_SERVE_TOKEN"
DEFAULT_PORT = 8765

commands = typer.Typer()


@commands.command()
def ui(
    run_id: Annotated[str | None, typer.Argument(metavar="RUN", help="The run that the link opens.")] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="By default 7717, or any free port.")
    ] = None,
    open_browser: Annotated[bool, typer.Option("--open", help="Open the link in your browser.")] = False,
    store: o.StoreOption = None,
) -> None:
    """Look at runs in a browser, live, and answer what they are waiting for."""
    from depone.viewer.server import serving

    if run_id:
        with_store(store, lambda opened: opened.get(run_id))

    async def run() -> None:
        async with serving(store, port) as link:
            link += f"&run={quote(run_id, safe='')}" if run_id else ""
            tell("Whoever has this link can read your runs and approve their tools. Ctrl-C stops the viewer.")
            print(link, flush=True)
            if open_browser:
                await asyncio.to_thread(webbrowser.open, link)
            await asyncio.Event().wait()

    with contextlib.suppress(asyncio.CancelledError):
        interruptible(run())


@commands.command()
@o.with_flags(o.SETUP, o.MODEL, o.LIMITS, "concurrency store")
def serve(
    reference: o.TeamArgument,
    mcp: Annotated[bool, typer.Option("--mcp", help="As an MCP tool: on stdio, or on HTTP with --port.")] = False,
    a2a: Annotated[bool, typer.Option("--a2a", help="As an A2A agent, on HTTP.")] = False,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help=f"Beyond 127.0.0.1, {TOKEN_VARIABLE} must be set.")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help=f"{DEFAULT_PORT} unless given. 0 picks a free one."),
    ] = None,
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="The public address, behind a proxy.")] = None,
    max_runs: Annotated[int, typer.Option(min=1, metavar="N", help="Runs at once. More are refused.")] = 4,
    allow_approvals: Annotated[
        bool, typer.Option("--allow-approvals", help="Let callers approve tool calls, in place of a person.")
    ] = False,
    *,
    flags: o.Flags,
) -> None:
    """Offer a team to other software. Each request is a run, with a budget of its own."""
    from depone.serve.service import Service
    from depone.serve.spans import spans_from_environment

    if mcp == a2a:
        raise ConfigError("Choose one of --mcp and --a2a.")
    team, options = flags.load(reference)
    with spans_from_environment() as spans:

        def on_event(event: Event) -> None:
            if spans:
                spans(event)
            if outcome := event.outcome:
                tell(f"Run {event.run_id}: {outcome.status}{f': {outcome.reason}' if outcome.reason else ''}")

        service = Service(team, dataclasses.replace(options, on_event=on_event), max_runs, allow_approvals)
        # Inside a server's start-up, a store that cannot be used would be reported as a traceback.
        with_store(flags.store, lambda store: store.runs(limit=0))
        if mcp and host is None and port is None and url is None:
            _on_stdio(service)
        else:
            _on_http("mcp" if mcp else "a2a", service, host or "127.0.0.1", DEFAULT_PORT if port is None else port, url)


def _on_stdio(service: "Service") -> None:
    require("mcp", "mcp")
    from depone.serve.mcp_server import serve_stdio

    tell(f"Serving {service.team.name} by MCP, on stdio.")
    # The SDK reads stdin in a thread that cannot be interrupted. Runs are made to survive a kill, so let it be one.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(serve_stdio(service))


def _on_http(protocol: str, service: "Service", host: str, port: int, url: str | None) -> None:
    from depone.serve.apps import app_for

    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    app, uvicorn = app_for(protocol, service, token, url), require("uvicorn", protocol)
    from depone.serve.gate import is_loopback

    if not token and not is_loopback(host):
        raise ConfigError(f"To listen on {host}, set {TOKEN_VARIABLE} to a secret that callers send as a bearer token.")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ConfigError(f"Cannot listen on {host}, port {port}: {os.strerror(error.errno or 0)}.") from error
    address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    tell(f"Serving {service.team.name} by {protocol.upper()}, at {address}{'/mcp' if protocol == 'mcp' else ''}")
    config: dict[str, Any] = {"lifespan": "on", "ws": "none", "log_level": "warning", "timeout_graceful_shutdown": 1}
    # Once it has shut down, uvicorn raises the signal again. As an exception, that lets traces be flushed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with listener, contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, **config)).run([listener])
