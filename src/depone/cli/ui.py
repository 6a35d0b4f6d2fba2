"""`depone ui`."""

import asyncio
import contextlib
from typing import Annotated
from urllib.parse import quote

import typer

from depone.cli import options as o
from depone.cli.running import interruptible
from depone.cli.terminal import tell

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
    from depone.store.connect import open_store
    from depone.viewer.server import serving

    async def serve() -> None:
        if run_id:
            async with open_store(store) as opened:
                await opened.get(run_id)
        async with serving(store, port) as link:
            link += f"&run={quote(run_id, safe='')}" if run_id else ""
            tell("Whoever has this link can read your runs and approve their tools. Ctrl-C stops the viewer.")
            print(link, flush=True)
            if open_browser:
                import webbrowser

                await asyncio.to_thread(webbrowser.open, link)
            await asyncio.Event().wait()

    with contextlib.suppress(asyncio.CancelledError):
        interruptible(serve())
