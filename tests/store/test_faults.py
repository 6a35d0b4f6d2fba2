import asyncio
import contextlib
import os
import sqlite3
import stat
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from depone import Agent, RunBusyError, StoreError, runs, tool
from depone.core.records import Kind, Record
from depone.store.connect import open_store
from depone.testing import ScriptedModel, call

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and limits")
plain = Agent("a", "")

PRELUDE = """
import asyncio, os, sys
from depone import Agent, tool
from depone.testing import ScriptedModel, call

@tool(effect="read")
def fetch(n: int) -> str:
    return str(n) * 50

def model(steps):
    return ScriptedModel(lambda r: call("fetch", n=len(r.messages)) if len(r.messages) < 2 * steps else "done")

agent = Agent("a", "", tools=[fetch], max_steps=1000)
"""


def python(code, *arguments):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code), *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def ok():
    return ScriptedModel(lambda request: "ok")


@posix_only
async def test_the_store_is_readable_by_its_user_alone(tmp_path):
    await plain.run("go", model=ok(), store=tmp_path / "new" / "runs.db")
    assert stat.S_IMODE((tmp_path / "new" / "runs.db").stat().st_mode) == 0o600
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["runs.db"]


@posix_only
def test_a_full_disk_stops_the_run_and_loses_nothing():
    script = """
    import resource
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, unlimited[1]))
    first = agent.run_sync("go", model=model(100), run_id="r")
    resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    second = agent.run_sync("go", model=model(100), run_id="r")
    print(first.reason, "full" in first.detail, first.usage.calls > 5, second.output, second.usage.calls <= 102)
    """
    assert python(script).communicate()[0] == "store_error True True done True\n"


@posix_only
def test_a_read_only_store_is_refused_by_name_and_left_alone(tmp_path):
    script = """
    import tempfile, pathlib
    from depone import StoreError
    agent.run_sync("go", model=model(1))  # imports all that is needed, while the source is still readable
    if os.geteuid() == 0:
        os.seteuid(65534)  # permissions do not bind root
    with tempfile.TemporaryDirectory() as folder:
        store = pathlib.Path(folder, "runs.db")
        agent.run_sync("go", model=model(1), store=store, run_id="r")
        before = store.read_bytes()
        store.chmod(0o400)
        try:
            agent.run_sync("go", model=model(1), store=store)
        except StoreError as error:
            print("read-only" in str(error), store.read_bytes() == before)
    """
    assert python(script).communicate()[0] == "True True\n"


@pytest.mark.parametrize("start", [0, 4096])
async def test_a_corrupt_store_is_refused_and_left_alone(store, start):
    await plain.run("go", model=ok(), run_id="r")
    data = Path(store).read_bytes()
    Path(store).write_bytes(damaged := data[:start] + b"\xff" * (len(data) - start))
    with pytest.raises(StoreError, match="corrupt"):
        await plain.run("go", model=ok(), run_id="r")
    assert Path(store).read_bytes() == damaged


@pytest.mark.parametrize(
    ("sql", "message"),
    [("INSERT INTO depone_schema VALUES (999)", "Upgrade Depone"), ("DROP TABLE depone_schema", "another program")],
)
async def test_a_newer_or_foreign_database_is_refused(store, sql, message):
    await plain.run("go", model=ok())
    with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as database:
        database.execute(sql)
    with pytest.raises(StoreError, match=message):
        await plain.run("go", model=ok())


async def test_a_folder_is_not_a_store(tmp_path):
    with pytest.raises(StoreError, match="cannot be opened"):
        await plain.run("go", model=ok(), store=tmp_path)


async def test_eight_processes_share_one_new_store():
    script = "print([agent.run_sync('go', model=model(10)).output for _ in range(3)])"
    processes = [python(script) for _ in range(8)]
    assert [process.communicate()[0] for process in processes] == ["['done', 'done', 'done']\n"] * 8
    async with open_store() as store:
        assert [info.summary["usage"]["calls"] for info in await store.runs()] == [11] * 24


async def test_a_live_owner_refuses_a_second_process_and_a_killed_one_does_not():
    script = """
    async def hang(request):
        print("calling", flush=True)
        await asyncio.sleep(120)
    Agent("a", "").run_sync("go", model=ScriptedModel(hang), run_id="r")
    """
    with python(script) as owner:
        try:
            assert await asyncio.to_thread(owner.stdout.readline) == "calling\n"
            with pytest.raises(RunBusyError):
                await plain.run("go", model=ok(), run_id="r")
            with pytest.raises(RunBusyError):
                await runs.delete("r")
        finally:
            owner.kill()
    outcome = await plain.run("go", model=ok(), run_id="r")
    assert (outcome.output, outcome.usage.calls, outcome.usage.estimated_calls) == ("ok", 2, 1)
    assert outcome.usage.output_tokens > 4096


async def test_a_stale_owner_cannot_write():
    async with open_store() as store:
        stale = await store.begin("r", "t", "go", None, {})
        await store.begin("r", "t", "go", None, {})
        with pytest.raises(RunBusyError, match="taken over"):
            await store.append(stale, [Record("", Kind.NOTE, {}, 0.0)], {})
        assert await store.records("r") == []


async def test_twice_the_steps_take_twice_the_room(tmp_path):
    @tool(effect="read")
    def fetch(n: int) -> str:
        return str(n) * 100

    async def size(steps):
        model = ScriptedModel(lambda r: call("fetch", n=len(r.messages)) if len(r.messages) < 2 * steps else "done")
        await Agent("a", "", tools=[fetch], max_steps=999).run("go", model=model, store=tmp_path / f"{steps}.db")
        return (tmp_path / f"{steps}.db").stat().st_size

    empty = await size(0)
    assert 1.7 < (await size(200) - empty) / (await size(100) - empty) < 2.3
