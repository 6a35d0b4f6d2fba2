"""The process that holds llama.cpp. It is run as a script, and imports nothing of Depone.

It reads its settings from the first line of its input, prints its address, and serves until that input closes.
So it cannot outlive its parent, however the parent ends.
"""

import importlib
import json
import os
import sys
import threading
from typing import Any


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_parent).start()
    try:
        with os.fdopen(os.dup(1), "w") as parent:
            os.dup2(2, 1)  # whatever llama.cpp prints belongs in the log
            xllamacpp = importlib.import_module("xllamacpp")
            server = xllamacpp.Server(_parameters(xllamacpp, settings))
            print(server.listening_address, file=parent)
        threading.Event().wait()
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)


def _exit_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


def _parameters(xllamacpp: Any, settings: dict[str, Any]) -> Any:
    parameters = xllamacpp.CommonParams()
    parameters.model.path = settings["file"]
    parameters.hostnames, parameters.port = ["127.0.0.1"], 0
    parameters.api_keys = [settings["key"]]
    parameters.ui = parameters.endpoint_slots = parameters.warmup = parameters.fit_params = False
    parameters.offline = parameters.use_jinja = True
    parameters.verbosity = 1  # errors only
    parameters.n_ctx, parameters.n_parallel, parameters.cache_ram_mib = settings["context"], 1, 0
    parameters.cpuparams.n_threads = parameters.cpuparams_batch.n_threads = settings["threads"]
    parameters.default_template_kwargs = {"enable_thinking": "false"}  # on a CPU, thinking takes minutes a call
    return parameters


if __name__ == "__main__":
    main()
