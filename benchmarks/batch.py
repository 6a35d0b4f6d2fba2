"""A one-call team over many rows: time and memory, then a kill half way and the same command again.

    python benchmarks/batch.py [--rows 10000]

The model is the scripted server, which answers at once. It runs in this process, and `depone run` in another.
"""

import argparse
import asyncio
import csv
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from depone.store.connect import open_store
from depone.testing import ScriptedServer

TEAM = 'from depone import Agent\nwriter = Agent("writer", "Describe the product in one sentence.")\n'


def start(folder, server, store):
    command = [sys.executable, "-m", "depone", "run", "team.py", "Describe {name}", "--model", "chat:scripted"]
    command += ["--input", "rows.csv", "--output", "results.csv", "--store", store, "--quiet"]
    return subprocess.Popen(command, cwd=folder, env=os.environ | server.env, stdout=subprocess.DEVNULL)


def finish(process):
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"depone ended with status {status}"
    return usage


def check(folder, rows):
    with (folder / "results.csv").open(newline="", encoding="utf-8") as file:
        results = list(csv.DictReader(file))
    assert [row["output"] for row in results] == [f"Done: Describe product {n}" for n in range(rows)]
    assert len({row["run_id"] for row in results}) == rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    rows = parser.parse_args().rows
    asked = Counter()

    def answer(request):
        asked[request.messages[-1].content] += 1
        return f"Done: {request.messages[-1].content}"

    with tempfile.TemporaryDirectory() as name, ScriptedServer(answer) as server:
        folder = Path(name)
        (folder / "team.py").write_text(TEAM)
        (folder / "rows.csv").write_text("name,price\n" + "".join(f"product {n},{n % 90}.50\n" for n in range(rows)))

        began = time.monotonic()
        usage = finish(start(folder, server, "whole.db"))
        seconds, megabytes = time.monotonic() - began, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        check(folder, rows)
        print(f"{rows:,} rows: {seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {megabytes:.0f} MB")
        print(f"store: {(folder / 'whole.db').stat().st_size / 1e6:.0f} MB")

        asked.clear()
        process = start(folder, server, "killed.db")
        while len(asked) < rows // 2 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
        process.wait()
        finished = finished_tasks(folder / "killed.db")
        finish(start(folder, server, "killed.db"))
        check(folder, rows)
        twice = {task for task, count in asked.items() if count > 1}
        print(f"killed with {len(finished):,} rows finished; run again, each row is there exactly once")
        print(f"finished rows paid for twice: {len(twice & finished)}")
        print(f"calls in flight at the kill, made again: {len(twice - finished)}")
        assert not twice & finished


def finished_tasks(store):
    async def read():
        async with open_store(store) as opened:
            return {info.task for info in await opened.runs(status="completed", limit=sys.maxsize)}

    return asyncio.run(read())


if __name__ == "__main__":
    main()
