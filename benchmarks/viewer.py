"""How long a run of many agents takes to open in the viewer, and what its live tree costs in a terminal.

    python benchmarks/viewer.py [--agents 1000] [--repeats 3]

The model is scripted: each worker reads a source once and cites it. Every opening is cold: a new `depone ui`
process that has not read the run, and a new browser context. It is timed from navigation to the painted view.
The clock means little on a busy machine, so the CPU of the server and of the page's main thread is given too.
"""

import argparse
import asyncio
import os
import pty
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from depone import Agent, Claim, Evidence, Run, team, tool
from depone.models.base import Request
from depone.testing import ScriptedModel, call, claim

DEPONE = [sys.executable, "-m", "depone"]
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-gpu", "--disable-quic"]
READY = {"answer": "a.source", "timeline": ".packed .span", "tree": "[role=treeitem]"}
PAINTED = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"


@tool(effect="read", source=True)
def report(depot: str) -> Evidence:
    return Evidence(f"{depot}.md", "The stock was counted today.\n" + "Nothing else happened.\n" * 40, line=1)


async def work(request: Request) -> object:
    await asyncio.sleep(0.05)
    depot = request.messages[0].content
    found = claim(f"{depot}.md says that the stock was counted.", f"{depot}.md", "The stock was counted today")
    return call("report", depot=depot) if len(request.messages) == 1 else [found]


worker = Agent("worker", "Read the report.", tools=[report], output=list[Claim], model=ScriptedModel(work))


@team
async def survey(run: Run, agents: str) -> list[Claim]:
    outcomes = await asyncio.gather(*(run.ask(worker, f"depot-{number}") for number in range(int(agents))))
    return [found for outcome in outcomes for found in outcome.unwrap()]


def cpu_of_run(store: Path, agents: int, *flags: str) -> float:
    """Seconds of CPU for one `depone run` on a pseudo-terminal."""
    command = [*DEPONE, "run", f"{__file__}:survey", str(agents), "--store", str(store), "--json", *flags]
    command += ["--max-agents", str(agents), "--max-calls", str(2 * agents), "--max-tokens", str(10_000 * agents)]
    before, (ours, theirs) = resource.getrusage(resource.RUSAGE_CHILDREN), pty.openpty()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs, env={**os.environ, "TERM": "xterm"})
    os.close(theirs)
    try:
        while os.read(ours, 65536):
            pass
    except OSError:
        os.close(ours)
    if process.wait():
        raise SystemExit("The run did not complete.")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def opening(browser, link: str, view: str) -> tuple[float, float]:
    """Seconds on the clock, and seconds of CPU on the page's main thread."""
    address, _, token = link.partition("#token=")
    with browser.new_context() as context:
        if token:
            context.add_init_script(f"localStorage.setItem('depone-token', '{token}')")
        page = context.new_page()
        devtools = context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(f"{address}#/run/survey/{view}", wait_until="commit")
        page.wait_for_function("(ready) => document.querySelector(ready)", arg=READY[view])
        seconds = page.evaluate(PAINTED) / 1000
        metrics = {metric["name"]: metric["value"] for metric in devtools.send("Performance.getMetrics")["metrics"]}
        return seconds, metrics["TaskDuration"]


def served(browser, store: Path, view: str) -> tuple[float, float]:
    """As `opening`, with the server's CPU added."""
    command = [*DEPONE, "ui", "--port", "0", "--store", str(store)]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            link, before = server.stdout.readline().strip(), sum(server.cpu_times()[:2])
            seconds, cpu = opening(browser, link, view)
            return seconds, cpu + sum(server.cpu_times()[:2]) - before
        finally:
            server.terminate()


def show(what: str, openings: list[tuple[float, float]]) -> None:
    seconds, cpu = zip(*openings, strict=True)
    clock = f"median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s"
    print(f"{what}: {clock}; CPU {statistics.median(cpu):.2f} s", flush=True)


def main() -> None:
    from playwright.sync_api import sync_playwright

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--agents", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    repeats = range(arguments.repeats)
    print(f"{arguments.agents:,} agents, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        store, saved = Path(folder, "runs.db"), Path(folder, "run.html")
        cpu_of_run(store, arguments.agents, "--run-id", "survey", "--quiet")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        for view in READY:
            show(f"open the {view}", [served(browser, store, view) for _ in repeats])
        began = time.perf_counter()
        subprocess.run([*DEPONE, "show", "survey", "--html", saved, "--store", store], check=True, capture_output=True)
        print(f"the saved page: {saved.stat().st_size / 1e6:.1f} MB, written in {time.perf_counter() - began:.1f} s")
        show("open the saved page", [opening(browser, saved.as_uri(), "answer") for _ in repeats])
        for what, flags in (("--quiet", ["--quiet"]), ("the live tree", [])):
            cpu = statistics.median(cpu_of_run(store, arguments.agents, *flags) for _ in repeats)
            print(f"the run with {what}: CPU {cpu:.2f} s", flush=True)


if __name__ == "__main__":
    main()
