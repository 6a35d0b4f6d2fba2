"""Servers on a real loopback port, for the length of a test."""

import asyncio
import contextlib
import socket
import sys
from pathlib import Path

import uvicorn


@contextlib.asynccontextmanager
async def hosted(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            await serving


def serve_command(*flags):
    return [sys.executable, "-m", "depone", "serve", f"{Path(__file__).with_name('desk.py')}:desk", *flags]


@contextlib.asynccontextmanager
async def launched(*flags):
    """`depone serve` in a process of its own, and its address."""
    process = await asyncio.create_subprocess_exec(
        *serve_command(*flags, "--port", "0"), stderr=asyncio.subprocess.PIPE
    )
    try:
        line = (await process.stderr.readline()).decode()
        assert line.startswith("Serving"), line
        yield process, line.split()[-1]
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()
