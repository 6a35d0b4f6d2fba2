"""Runs to look at, and a viewer to look with."""

import asyncio
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

from playwright.sync_api import expect

from depone import Agent, Claim, team, tool
from depone.testing import ScriptedModel, ScriptedServer, call, claim
from depone.tools import files
from tests.cli.commands import start

QUOTE = "Refunds take 5 to 7 business days"
POLICY = f"# Refunds\n\nWe inspect every return.\n\n🙂 As a rule: {QUOTE} after that.\nNever in cash.\n"


@tool(approval=True)
def refund(ledger: str, amount: int) -> str:
    with Path(ledger).open("a") as file:
        file.write(f"{amount}\n")
    return "It is refunded."


@team
async def shop(run, task: str) -> str:
    return (await run.ask(Agent("clerk", "Refund orders.", tools=[refund]), task)).unwrap()


@tool(effect="read")
async def wait_for(ledger: str) -> None:
    while not Path(ledger).exists():
        await asyncio.sleep(0.02)


@team
async def busy_shop(run, task: str) -> str:
    """It has other work while it waits for approval, so it does not park."""
    refunded, _ = await asyncio.gather(run.team(shop, task), run.call(wait_for, ledger=task))
    return refunded.unwrap()


@tool
def send_and_die(ledger: str) -> str:
    Path(ledger).write_text("sent\n")
    os.kill(os.getpid(), signal.SIGKILL)


@team
async def doomed(run, task: str) -> str:
    return await run.call(send_and_die, ledger=task)


@team
async def three_refunds(run, task: str) -> list[str]:
    calls = [run.call(refund, ledger=task, amount=amount) for amount in (10, 20, 9000)]
    return list(map(str, await asyncio.gather(*calls, return_exceptions=True)))


def clerk(request):
    """The task is the ledger's path."""
    first, last = request.messages[0].content, request.messages[-1].content
    return call("refund", ledger=first, amount=40) if len(request.messages) == 1 else last


def research(folder, text=POLICY, said="A refund takes 5 to 7 days.", quoted=QUOTE):
    """A team and its model. Two agents read the file, one cites it, and a third repeats the citation."""
    (folder / "refunds.md").write_text(text, encoding="utf-8")
    readers = [Agent(name, f"You {name}.", tools=[files(folder)], output=list[Claim]) for name in ("skim", "study")]
    writer = Agent("writer", "You write.", output=list[Claim])

    @team
    async def ask(run, task: str) -> list[Claim]:
        return (await run.ask(writer, task, given=[await run.ask(reader, task) for reader in readers])).unwrap()

    read, found = call("read_file", source="refunds.md"), [claim(said, "refunds.md", quoted)]
    return ask, ScriptedModel({"You skim": [read, "[]"], "You study": [read, found], "You write": [found]})


def go_to(tab, view):
    link = tab.get_by_role("navigation", name="Views").get_by_role("link", name=view)
    link.click()
    expect(link).to_have_attribute("aria-current", "page")


class Viewer:
    """`depone ui`, with a store of its own and a scripted server for the runs that it takes on."""

    def __init__(self, folder, *arguments, script=clerk):
        self._arguments, self._script = arguments, script
        self.store = str(folder / "runs.db")

    def __enter__(self):
        self._threads = ThreadPoolExecutor()
        self.server = ScriptedServer(self._script).__enter__()
        root = Path(__file__).parents[2]  # from where it can import this module's team
        arguments = ["--port", "0", "--store", self.store, *map(str, self._arguments)]
        self._process = start("ui", *arguments, server=self.server, cwd=root, stderr=None)
        self.link = self._process.stdout.readline().strip()
        return self

    def __exit__(self, *error):
        self._process.terminate()
        self._process.communicate()
        self._threads.shutdown()
        self.server.__exit__(*error)
        assert self._process.returncode == 0

    def start(self, target, task, run_id, **options):
        return self._threads.submit(target.run_sync, task, run_id=run_id, store=self.store, **options)

    def run(self, *arguments, **options):
        return self.start(*arguments, **options).result()

    def wait_for(self, coroutine):
        """Playwright holds this thread's event loop, so the coroutine runs in another."""
        return self._threads.submit(asyncio.run, coroutine).result()

    def link_to(self, run_id):
        return f"{self.link}&run={quote(run_id, safe='')}"
