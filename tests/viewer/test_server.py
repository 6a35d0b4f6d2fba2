import asyncio
import contextlib
import socket

import aiohttp
import pytest

from depone import Agent, Budget, runs
from depone.core.errors import ConfigError
from depone.models.base import ModelError
from depone.store.connect import open_store
from depone.store.database import query
from depone.teams.batch import run_batch
from depone.testing import ScriptedModel, ScriptedServer
from depone.viewer.server import serving
from tests.servers import on_servers
from tests.viewer.looking import QUOTE, busy_shop, clerk, research, shop


@contextlib.asynccontextmanager
async def client(store):
    async with serving(store, 0) as link:
        address, _, token = link.partition("#token=")
        async with aiohttp.ClientSession(address, headers={"Authorization": f"Bearer {token}"}) as session:
            yield session


async def get(session, path, **parameters):
    async with session.get(f"/api/{path}", params=parameters) as response:
        return await response.json()


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=on_servers)])
def any_store(request, store):
    return store if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer wröng"}, 401),
        ({"Host": "localhost.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
async def test_a_request_from_anyone_else_reads_and_decides_nothing(store, tmp_path, headers, status):
    parked = await shop.run(str(tmp_path / "ledger"), model=ScriptedModel(clerk), run_id="r")
    decision = {"run": "r", "pending": parked.pending[0].id, "decision": "approve"}
    async with client(store) as session:
        for path in ("runs", "batches", "run?run=r", "part?run=r&name=steps/1"):
            assert (await session.get(f"/api/{path}", headers=headers)).status == status
        assert (await session.post("/api/decide", json=decision, headers=headers)).status == status
    assert await runs.pending("r") == parked.pending


async def test_the_page_is_public_on_loopback_under_a_strict_policy(store):
    async with client(store) as session:
        response = await session.get("/", headers={"Authorization": "", "Host": "localhost:8000"})
        assert (response.status, response.url.host) == (200, "127.0.0.1")
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert (await session.get("/static/..%2Fserver.py")).status == 404


async def test_bad_requests_get_a_sentence(store):
    await Agent("a", "Say.").run("Hi.", model=ScriptedModel(["Hi."]), run_id="r")
    async with client(store) as session:
        assert 'no run "x"' in (await get(session, "run", run="x"))["error"]
        assert "must be a number" in (await get(session, "run", run="r", after="inf"))["error"]
        assert 'no step "99"' in (await get(session, "part", run="r", name="steps/99"))["error"]
        assert "not a decision" in await (await session.post("/api/decide", data="[")).text()
        assert (await session.post("/api/decide", data="x" * 300_000)).status == 413
        late = await session.post("/api/decide", json={"run": "r", "pending": "a", "decision": "approve"})
        assert "not waiting" in await late.text()


async def test_a_port_in_use_is_named(store):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ConfigError, match=r"in use.*--port"):
        async with serving(store, taken.getsockname()[1]):
            pass


async def test_runs_are_searched_filtered_and_paged_and_batches_are_summed(any_store, tmp_path):
    (tmp_path / "in.csv").write_text("city\n" + "".join(f"Åre {n}\n" for n in range(55)), encoding="utf-8")
    model = ScriptedModel(lambda request: "Cold.")
    files = (tmp_path / "in.csv", tmp_path / "out.csv")
    await run_batch(Agent("guide", "Say."), "Visit {city}.", *files, model=model, store=any_store, run_id="trip")
    await shop.run("100% off", model=ScriptedModel(clerk), store=any_store, run_id="parked")

    async with client(any_store) as session:

        async def tasks(**filters):
            return [run["task"] for run in (await get(session, "runs", **filters))["runs"]]

        assert await tasks(q="åRE 54") == ["Visit Åre 54."]
        assert await tasks(q="%") == await tasks(status="waiting") == await tasks(team="shop") == ["100% off"]
        first = await get(session, "runs", batch="trip")
        rest = await tasks(batch="trip", before=str(first["runs"][-1]["created"]))
        assert first["has_more"] and len({*rest, *(run["task"] for run in first["runs"])}) == 55
        assert [(b["id"], b["statuses"]) for b in await get(session, "batches")] == [("trip", {"completed": 55})]
        assert (await get(session, "batch", id="trip"))["calls"] == 55
        rows = (await get(session, "rows", batch="trip", status="completed", after=53))["runs"]
        assert [(row["position"], row["label"]) for row in rows] == [(54, "Åre 53"), (55, "Åre 54")]

        # A batch of an earlier version has runs, but no stored input.
        async with open_store(any_store) as opened:
            await opened.database.write(query("DELETE FROM batch_rows"))
        assert (await get(session, "batch", id="trip"))["statuses"] == {"completed": 55}
        rows = (await get(session, "rows", batch="trip", q="åre 5"))["runs"]
        assert "Visit Åre 54." in {row["label"] for row in rows}


async def test_deleting_a_batchs_runs_removes_its_rows_even_those_that_never_ran(store, tmp_path):
    (tmp_path / "in.csv").write_text("city,days\nOslo,1\nBergen,1,extra\n")
    options = {"model": ScriptedModel(["Cold."]), "tags": {"tenant": "north"}}
    await run_batch(Agent("guide", "Say."), "Visit {city}.", tmp_path / "in.csv", tmp_path / "out.csv", **options)
    async with client(store) as session:
        assert (await get(session, "batches"))[0]["statuses"] == {"completed": 1, "failed": 1}
        await runs.delete(tags={"tenant": "north"})
        assert await get(session, "batches") == []


async def test_following_seq_sends_only_what_changed_and_ends_with_the_whole_tree(any_store, tmp_path):
    options = {"model": ScriptedModel(clerk), "store": any_store}
    await shop.run(str(tmp_path / "ledger"), run_id="r", **options)
    async with client(any_store) as session:
        before = await get(session, "run", run="r")
        assert (await get(session, "run", run="r", after=before["seq"]))["spans"] == []
        await runs.approve("r", **options)
        changes, whole = await get(session, "run", run="r", after=before["seq"]), await get(session, "run", run="r")
    assert len(changes["spans"]) < len(whole["spans"])
    assert list({span["number"]: span for span in before["spans"] + changes["spans"]}.values()) == whole["spans"]


async def test_a_quote_that_occurs_twice_is_marked_at_the_line_that_is_cited(store, tmp_path):
    text = f"Cafe\u0301: not 1{QUOTE[13:]}\nSee: {QUOTE[13:]}\n"
    ask, model = research(tmp_path, text=text, quoted=QUOTE[13:])
    assert (await ask.run("How long?", model=model, run_id="r")).claims[0].citations[0].line == 2
    async with client(store) as session:
        reading = (await get(session, "part", run="r", name="citations/0"))[0]["reading"]
        step = await get(session, "part", run="r", name=f"steps/{reading['step']}")
    assert step["evidence"][reading["position"]]["text"][: reading["offset"]].endswith("\nSee: ")


async def test_a_decision_is_kept_and_the_obstacle_is_named_when_the_model_cannot_be_had(store, tmp_path):
    parked = await shop.run(str(tmp_path / "ledger"), model=ScriptedModel(clerk, name="gone"), run_id="r")
    async with client(store) as session:
        decision = {"run": "r", "pending": parked.pending[0].id, "decision": "reject", "text": "Too old."}
        assert (await session.post("/api/decide", json=decision)).status == 200
        while (overview := await get(session, "run", run="r")).get("is_going_on"):
            await asyncio.sleep(0.02)
    assert "gone" in overview["obstacle"] and overview["command"].startswith("depone resume r")
    assert "Too old." in (await runs.resume("r", model=ScriptedModel(clerk))).output


async def test_a_run_that_was_live_elsewhere_when_approved_and_then_failed_is_not_resumed(store, tmp_path, monkeypatch):
    ledger = tmp_path / "ledger"
    outage = ModelError("rejected", "No.")
    with ScriptedServer(lambda request: outage if ledger.exists() else clerk(request)) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        running = asyncio.create_task(busy_shop.run(str(ledger), model="chat:scripted", run_id="r"))
        async with client(store) as session:
            while not server.requests or not (pending := await runs.pending("r")):
                await asyncio.sleep(0.02)
            decision = {"run": "r", "pending": pending[0].id, "decision": "approve"}
            assert (await session.post("/api/decide", json=decision)).status == 200
            assert (await running).reason == "model_error"
            while (overview := await get(session, "run", run="r")).get("is_going_on"):
                await asyncio.sleep(0.02)
    assert (overview["state"], len(server.requests), ledger.read_text()) == ("failed", 2, "40\n")


async def test_an_approval_warns_that_a_fork_has_already_made_the_call(store, tmp_path):
    await shop.run(str(tmp_path / "ledger"), model=(model := ScriptedModel(clerk)), run_id="r")
    await runs.fork("r", model=model, run_id="copy")
    await runs.approve("copy", model=model)
    async with client(store) as session:
        (pending,) = (await get(session, "run", run="r"))["pending"]
    assert 'already acted once in the related run "copy"' in pending["question"]


async def test_a_run_that_ran_out_names_the_limit_to_raise(store):
    await Agent("a", "Say.").run("Hi.", model=ScriptedModel([]), budget=Budget(calls=0), run_id="r")
    async with client(store) as session:
        assert (await get(session, "run", run="r"))["command"].endswith("--max-calls N")


async def test_a_run_that_needs_deps_keeps_its_question(store, tmp_path):
    model = ScriptedModel(clerk)
    parked = await shop.run(str(tmp_path / "ledger"), model=model, run_id="r", deps=object())
    async with client(store) as session:
        decision = {"run": "r", "pending": parked.pending[0].id, "decision": "approve"}
        refused = await session.post("/api/decide", json=decision)
        assert refused.status >= 400 and "pass deps= again" in await refused.text()
    assert (await runs.approve("r", model=model, deps=object())).status == "completed"


async def test_an_approval_can_carry_a_name_and_valid_changes(store, tmp_path):
    parked = await shop.run(str(tmp_path / "ledger"), model=ScriptedModel(clerk), run_id="r", tags={"tenant": "north"})
    decision = {"run": "r", "pending": parked.pending[0].id, "decision": "approve", "by": "Ana"}
    async with client(store) as session:
        assert [len((await get(session, "runs", tag=f"tenant={name}"))["runs"]) for name in ("north", "x")] == [1, 0]
        assert (await session.post("/api/decide", json={**decision, "arguments": {"amount": "lots"}})).status == 400
        assert (await session.post("/api/decide", json={**decision, "arguments": {"amount": 25}})).status == 200
    await runs.resume("r", model=ScriptedModel(clerk))
    assert (tmp_path / "ledger").read_text() == "25\n"
    assert (await runs.get("r")).decisions[decision["pending"]]["by"] == "Ana"
