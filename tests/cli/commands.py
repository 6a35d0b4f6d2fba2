"""Running `depone` as a user does: as its own process."""

import json
import os
import subprocess
import sys

COMMAND = [sys.executable, "-m", "depone"]


def environment(server=None, **variables):
    scripted = {**server.env, "DEPONE_MODEL": "chat:scripted"} if server else {}
    return {**os.environ, **scripted, **variables}


def depone(*arguments, server=None, input="", cwd=None, **variables):
    command, env = [*COMMAND, *map(str, arguments)], environment(server, **variables)
    done = subprocess.run(command, env=env, cwd=cwd, input=input, capture_output=True, encoding="utf-8")
    assert "Traceback" not in done.stderr and "Warning: " not in done.stderr, done.stderr
    return done


def as_json(*arguments, **options):
    return json.loads(depone(*arguments, "--json", **options).stdout)


def start(*arguments, server=None, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], env=environment(server), text=True, **pipes)
