"""Looking at runs never needs to write, whichever version of Depone wrote the store."""

import asyncio
import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from depone import Agent, runs
from depone.store import schema
from depone.store.connect import open_store
from depone.testing import ScriptedModel
from tests.cli.in_process import depone  # noqa: F401
from tests.store.test_fixtures import FIXTURES, VERSIONS

LOOKS = [
    ("runs",),
    ("show", "done"),
    ("show", "parked"),
    ("show", "fork", "--board"),
    ("show", "done", "--messages"),
    ("show", "done", "--diagnose"),
    ("show", "done", "--html", "page.html"),
    ("export", "done", "run.json"),
]
LOOK_AS_ANOTHER_USER = """
import asyncio, os, sys
from depone import StoreError, runs
from depone.store.connect import open_store
from depone.viewer.listing import list_runs

async def look(location):
    async with open_store(location) as store:
        states = {row["id"]: row["state"] for row in (await list_runs(store, {}))["runs"]}
        print(states["done"], states["stopped"], len(await runs.pending("parked", store=store)))
        try:
            await runs.delete("done", store=store)
        except StoreError as error:
            print("read-only" in str(error))

asyncio.run(asyncio.to_thread(int))  # loads the last module that is needed, while it is still readable
if os.geteuid() == 0:
    os.seteuid(65534)  # permissions do not bind root
asyncio.run(look(sys.argv[1]))
"""


def connect(path):
    return contextlib.closing(sqlite3.connect(path, isolation_level=None))


@pytest.mark.parametrize("version", VERSIONS)
def test_commands_that_look_do_not_wait_for_a_writer_or_change_the_store(depone, store, version):  # noqa: F811
    before = Path(shutil.copy(FIXTURES / f"v{version}.db", store)).read_bytes()
    with connect(store) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert [depone(*command).code for command in LOOKS] == [0] * len(LOOKS)
    assert Path(store).read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize("side_files", [(), ("-wal",), ("-wal", "-shm")])
def test_a_store_in_a_read_only_folder_can_be_read_with_whatever_its_log_holds(store, side_files):
    shutil.copy(FIXTURES / "v1.db", store)
    with tempfile.TemporaryDirectory() as folder, connect(store) as writer:
        writer.execute("UPDATE runs SET status = 'running' WHERE run_id = 'stopped'")
        if not side_files:
            writer.execute("PRAGMA wal_checkpoint")
        for suffix in ("", *side_files):
            Path(shutil.copy(store + suffix, f"{folder}/runs.db{suffix}")).chmod(0o444)
        Path(folder).chmod(0o555)
        command = [sys.executable, "-c", LOOK_AS_ANOTHER_USER, f"{folder}/runs.db"]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "completed interrupted 1\nTrue\n", done.stderr


async def test_an_older_store_is_upgraded_by_its_first_write_and_not_before(store, monkeypatch):
    await Agent("a", "").run("go", model=ScriptedModel(["ok"]), run_id="r")
    added = ["CREATE TABLE later (id TEXT)", "CREATE INDEX runs_by_something ON runs (team)"]
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, added])
    monkeypatch.setattr(schema, "VERSION", schema.VERSION + 1)

    def later_rows():
        return (yield "SELECT * FROM later", [])

    async with open_store() as opened:
        with connect(store) as other:
            assert await opened.database.read(later_rows()) == []
            assert other.execute("SELECT MAX(version) FROM depone_schema").fetchone() == (schema.VERSION - 1,)
            await runs.delete("r")
            other.execute("INSERT INTO later VALUES ('x')")
            assert await opened.database.read(later_rows()) == [("x",)]


async def test_two_that_look_at_once_do_not_mistake_each_other_for_the_owner(any_store):
    async with open_store(any_store) as store:
        await store.begin("r", "t", "go", None, {})
        info = await store.get("r")
        assert await asyncio.gather(*(store.state(info) for _ in range(8))) == ["interrupted"] * 8
        async with store.database.own("r"):
            assert await store.state(info) == "running"
