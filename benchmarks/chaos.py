"""Kill real processes at random moments, while the server fails too, and count what was repeated or lost.

Each run is a team of six workers and a lead. A worker makes two writes, one after the other, and then updates a
counter on the blackboard by compare-and-swap. Requests are counted by the server, and writes in the tool's own file.
The model is scripted.
"""

import argparse
import asyncio
import contextlib
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from depone import Agent, Budget, StaleWriteError, runs, team
from depone.core.records import Kind, parent_of
from depone.models import build_model
from depone.store.connect import open_store
from depone.testing import Cut, Raw, ScriptedServer, Stall, call

WORKERS, WRITES = 6, 2
EFFECTS = Path("effects.txt")


def pay(invoice: str) -> str:
    """Pay an invoice."""
    time.sleep(0.01)
    with EFFECTS.open("a") as file:
        file.write(invoice + "\n")
    time.sleep(0.01)
    return "paid"


@team
async def payroll(run, name):
    finished = []

    async def work(number):
        (await run.ask(Agent("worker", "Pay.", tools=[pay]), f"{name}-{number}")).unwrap()
        finished.append(number)
        while True:
            entry = await run.board.read("done")
            with contextlib.suppress(StaleWriteError):
                return await run.board.write("done", (entry.value or 0) + 1, expect=entry.version)

    await asyncio.gather(*map(work, range(WORKERS)))
    return (await run.ask(Agent("lead", "Sum up."), f"{name}-lead", given=finished)).unwrap()


async def work_on(run_id):
    """What the process that gets killed does. It settles an unknown effect as a person would: by looking."""
    model = build_model("chat:scripted", timeout=0.3)
    model.backoff = 0.01
    options = {"model": model, "store": "runs.db", "budget": Budget(tokens=10**9)}
    model.check()  # loads the HTTP client now, so that kills land in the work and not in imports
    print("ready", flush=True)
    outcome = await payroll.run(run_id, run_id=run_id, **options)
    while outcome.reason in ("unknown_effect", "model_error"):
        if outcome.reason == "model_error":
            outcome = await runs.resume(run_id, team=payroll, **options)
            continue
        item = outcome.pending[0]
        word = "done" if item.arguments["invoice"] in EFFECTS.read_text().split() else "retry"
        outcome = await runs.answer(run_id, word, pending=item.id, team=payroll, **options)
    sys.exit(0 if (outcome.output, outcome.board) == ("done", {"done": WORKERS}) else f"{run_id}: {outcome}")


class Provider:
    def __init__(self, rng):
        self.rng, self.counts = rng, Counter()
        self.recorded, self.answered = set(), set()

    async def answer(self, request):
        task = request.messages[0].content.splitlines()[-1]
        step = sum(message.role == "assistant" for message in request.messages) + 1
        self.counts["recorded calls paid again"] += (task, step) in self.recorded
        await asyncio.sleep(self.rng.uniform(0, 0.05))
        if self.rng.random() < 0.15:
            self.counts["faults injected"] += 1
            busy = Raw({"error": {"message": "Slow down."}}, 429, {"retry-after": "0.02"})
            return self.rng.choice([busy, Raw("<h1>Oops</h1>", 500), Stall(), Cut()])
        self.counts["calls answered"] += 1
        self.counts["calls in flight at a kill, paid again"] += (task, step) in self.answered - self.recorded
        self.answered.add((task, step))
        return call("pay", invoice=f"{task}-{step}") if request.tools and step <= WRITES else "done"


async def read_journal(path, run_id):
    async with open_store(path) as store:
        return await store.records(run_id)


def replies_in(records):
    tasks = {r.path: r.body["opening"]["content"].splitlines()[-1] for r in records if r.kind == Kind.AGENT}
    return {(tasks[parent_of(r.path)], int(r.path.rpartition("/")[2])) for r in records if r.kind == Kind.REPLY}


def attempt(run_id, folder, env, lifetime):
    """The process's exit code, or None if it had to be killed."""
    command = [sys.executable, Path(__file__).resolve(), "--child", run_id]
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            return process.wait(lifetime)
        except subprocess.TimeoutExpired:
            process.kill()
            return None


def chaos(folder, kills, rng):
    provider, store = Provider(rng), folder / "runs.db"
    counts = provider.counts
    (folder / EFFECTS).touch()
    with ScriptedServer(provider.answer) as server:
        while counts["kills"] < kills:
            run_id, code, before = f"run{counts['runs']}", None, []
            counts["runs"] += 1
            while code is None:
                lifetime = rng.uniform(0, 0.8) if counts["kills"] < kills else 300
                code = attempt(run_id, folder, os.environ | server.env, lifetime)
                records = asyncio.run(read_journal(store, run_id))
                counts["lost or corrupt runs"] += bool(code) or records[: len(before)] != before
                counts["kills"] += code is None
                counts["kills that cut work short"] += code is None and len(records) > len(before)
                provider.recorded |= replies_in(before := records)
            counts["unknown effects put to a person"] += sum(record.kind == Kind.ANSWER for record in records)
    with contextlib.closing(sqlite3.connect(store)) as database:
        counts["lost or corrupt runs"] += database.execute("PRAGMA integrity_check").fetchone() != ("ok",)
    effects = (folder / EFFECTS).read_text().split()
    counts["side effects"] = len(effects)
    counts["side effects repeated"] = len(effects) - len(set(effects))
    counts["side effects missing"] = counts["runs"] * WORKERS * WRITES - len(set(effects))
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        asyncio.run(work_on(args.child))
    with tempfile.TemporaryDirectory() as folder:
        counts = chaos(Path(folder), args.kills, random.Random(args.seed))
    for name, count in sorted(counts.items()):
        print(f"{count:>7,}  {name}")
    faults = ("side effects repeated", "side effects missing", "recorded calls paid again", "lost or corrupt runs")
    sys.exit(any(counts[name] for name in faults))


if __name__ == "__main__":
    main()
