"""A llama.cpp server for one GGUF file, in a child process.

In this process, a damaged file or a lack of memory would abort the whole run, and llama.cpp's logs and signal
handlers would be ours too.
"""

import atexit
import http.client
import json
import os
import secrets
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from depone.core.errors import ConfigError, require

_SMALL_BYTES = 500_000_000
SMALL_CONTEXT, _CONTEXT = 8_192, 16_384
_MAX_THREADS = 8


@dataclass(frozen=True, slots=True)
class Server:
    url: str
    """The base of its Chat Completions API, on 127.0.0.1."""
    key: str = field(repr=False)
    context_window: int
    supports_tools: bool
    process: subprocess.Popen[str] = field(repr=False)

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None


def start(file: Path) -> Server:
    """Blocks until the model is loaded. Raises ConfigError with llama.cpp's reason if it cannot be."""
    key = secrets.token_urlsafe()
    is_small = file.stat().st_size < _SMALL_BYTES
    settings = {
        "file": str(file),
        "key": key,
        "context": SMALL_CONTEXT if is_small else _CONTEXT,
        "threads": 1 if is_small else _idle_cores(),
    }
    with tempfile.TemporaryFile() as log:
        command = [sys.executable, "-P", str(Path(__file__).with_name("child.py"))]
        # In a session of its own, Ctrl-C reaches only the parent, which can then record the call in flight.
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True, start_new_session=True
        )
        atexit.register(_stop, process, os.getpid())
        assert process.stdin and process.stdout
        print(json.dumps(settings), file=process.stdin, flush=True)  # not an argument, which any user could read
        with process.stdout:
            address = process.stdout.readline().strip()
        if not address:
            code = process.wait()
            log.seek(0)
            raise ConfigError(
                f"llama.cpp could not load {file} ({_reason(log.read().decode(errors='replace'), code)})."
            )
    properties = _properties(address, key)
    # A chat template without tool support drops the tools, and says nothing.
    capabilities = properties["chat_template_caps"]
    supports_tools = capabilities["supports_tools"] and capabilities["supports_tool_calls"]
    return Server(f"{address}/v1", key, properties["default_generation_settings"]["n_ctx"], supports_tools, process)


def _properties(address: str, key: str) -> Any:
    connection = http.client.HTTPConnection(address.removeprefix("http://"), timeout=60)
    try:
        connection.request("GET", "/props", headers={"Authorization": f"Bearer {key}"})
        return json.load(connection.getresponse())
    except OSError as error:
        raise ConfigError(f"The embedded model started, but does not answer at {address} ({error}).") from error
    finally:
        connection.close()


def _idle_cores() -> int:
    """llama.cpp's threads spin while they wait for each other, so one that shares a core slows them all."""
    psutil = require("psutil", "local")
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _MAX_THREADS
    cores = min(psutil.cpu_count(logical=False) or 1, allowed, _MAX_THREADS)
    idle = round((os.cpu_count() or 1) * (1 - psutil.cpu_percent(interval=0.2) / 100))
    return max(1, int(min(cores, idle)))


def _reason(log: str, code: int) -> str:
    first = log.strip().partition("\n")[0]
    return first.rpartition(" E ")[2].rstrip(".") or f"it ended with status {code}, perhaps for lack of memory"


def _stop(process: subprocess.Popen[str], parent: int) -> None:
    if os.getpid() == parent:
        process.kill()
        process.wait()
        assert process.stdin
        process.stdin.close()
