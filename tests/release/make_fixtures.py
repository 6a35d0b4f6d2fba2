"""Make fixtures/store.sql and fixtures/replies.json with release 0.1.0. They are not meant to be made again.

Check out commit 08711d9, install it in an environment of its own, and from the root of this repository run:

    THAT_ENVIRONMENT/bin/python -m tests.release.make_fixtures
"""

import asyncio
import contextlib
import hashlib
import json
import multiprocessing
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import depone
from tests.release.cases import CASES, ROOT, guided, logged, shop

FIXTURES = Path(__file__).with_name("fixtures")
RELEASED_SOURCE = "1a3904d989be607d"


def require_release():
    """The version number alone would not tell the release from the commits that follow it."""
    sources = sorted(Path(depone.__file__).parent.rglob("*.py"))
    if hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16] != RELEASED_SOURCE:
        sys.exit(f"This is not release 0.1.0 of Depone.\n\n{__doc__}")


class Log:
    """The replies that one run was given. They go to a file, because some runs are killed."""

    def __init__(self, run_id):
        self.path = Path(f"{run_id}.replies")
        self.path.touch()

    def append(self, line):
        with self.path.open("a") as file:
            file.write(line + "\n")

    def __len__(self):
        return len(self.path.read_text().splitlines())


async def begin(run_id, case):
    from depone.runtime.options import Options
    from depone.runtime.runner import execute
    from depone.runtime.schemas import typed_if_possible

    from depone import Budget, runs, teams
    from depone.models.base import ModelError
    from depone.testing import ScriptedModel

    log = Log(run_id)

    async def reply(request):
        if case.after is not None and len(log) >= case.after:
            if case.stops == "killed":
                await asyncio.sleep(0.3)
                os._exit(9)
            raise ModelError("rejected", "The quota is used up.")
        return logged(case.script, log)(request)

    model = ScriptedModel(reply)
    model.guided = case.script is guided
    launch = teams.launch(case.team, [] if "." in case.team else [case.team], case.settings)
    team = teams.from_launch(launch)
    budget = Budget(calls=case.after) if case.stops == "call_budget" else None
    task = typed_if_possible(case.task, getattr(team, "task_type", str))
    outcome = await execute(team, task, Options(model=model, run_id=run_id, budget=budget, launch=launch))
    for text in case.earlier_answers:
        outcome = await runs.answer(run_id, text, model=model)
    assert outcome.reason == case.stops, (run_id, outcome.reason, outcome.detail)


async def fork():
    """The parent is complete. Its fork reuses the notice, and waits to be told whether to make the same refund."""
    from depone import runs
    from depone.testing import ScriptedModel

    await begin("parent", CASES["blackboard"])
    await runs.approve("parent", model=ScriptedModel(logged(shop, Log("parent"))))
    model = ScriptedModel(logged(shop, Log("fork")))
    outcome = await runs.fork("parent", run_id="fork", instructions={"clerk": "Role: clerk. Be kind."}, model=model)
    assert outcome.status == "waiting", outcome


def in_child(work, *arguments, code=0, **environment):
    def main():
        os.environ.update(environment)
        asyncio.run(work(*arguments))

    child = multiprocessing.get_context("fork").Process(target=main)
    child.start()
    child.join()
    assert child.exitcode == code, arguments


def command(name, *arguments, typed="", code=0, **environment):
    from depone.testing import ScriptedServer

    with ScriptedServer(logged(shop, Log(name))) as server:
        environment = {**os.environ, **server.env, "DEPONE_MODEL": "chat:scripted", **environment}
        done = subprocess.run([sys.executable, "-m", "depone", *arguments], input=typed.encode(), env=environment)
    assert done.returncode == code, arguments


def make():
    for run_id, case in CASES.items():
        if case.stops == "unknown_effect":
            in_child(begin, run_id, case, code=9, SHOP_DIES_AFTER_NOTIFYING="customer")
        in_child(begin, run_id, case, code=9 if case.stops == "killed" else 0)
    in_child(fork)
    command("chat", "chat", "shop.py:host", "--run-id", "chat", typed="one\ntwo\nthree\n")
    command("chat-turns", "chat", "shop.py:fan_out", "--run-id", "chat-turns", typed="one\ntwo\n")
    batch = ("run", "shop.py:mailer", "--input", "rows.csv", "--concurrency", "1")
    command("batch", *batch, code=9, SHOP_DIES_AFTER_NOTIFYING="Cy")
    command("named-batch", *batch, "--run-id", "named-batch", code=9, SHOP_DIES_AFTER_NOTIFYING="Cy")


def main():
    require_release()
    with tempfile.TemporaryDirectory() as folder:
        project = shutil.copytree(FIXTURES / "project", Path(folder, "project").resolve())
        os.environ.update(DEPONE_STORE=f"{project}/store.db", DEPONE_INDEX_DIR=f"{folder}/index", DEPONE_EMBEDDINGS="0")
        with contextlib.chdir(project):
            make()
        with contextlib.closing(sqlite3.connect(project / "store.db")) as store:
            dump = "\n".join(store.iterdump()).replace(str(project), ROOT)
        replies = {path.stem: path.read_text().splitlines() for path in sorted(project.glob("*.replies"))}
    (FIXTURES / "store.sql").write_text(dump + "\n", encoding="utf-8")
    (FIXTURES / "replies.json").write_text(json.dumps(replies, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
