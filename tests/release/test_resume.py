"""Runs that release 0.1.0 left unfinished resume under today's code. The files in fixtures/ are never made again."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from depone import Budget, runs
from depone.testing import ScriptedModel, ScriptedServer, prompt_text
from tests.cli.in_process import depone  # noqa: F401
from tests.release.cases import CASES, ROOT, guided, logged, shop

FIXTURES = Path(__file__).with_name("fixtures")
RECORDED = json.loads((FIXTURES / "replies.json").read_text(encoding="utf-8"))


@pytest.fixture(autouse=True)
def project(tmp_path, store):
    """The user's project, with the store as the release left it."""
    folder = shutil.copytree(FIXTURES / "project", tmp_path, dirs_exist_ok=True)
    dump = (FIXTURES / "store.sql").read_text(encoding="utf-8")
    with contextlib.closing(sqlite3.connect(store)) as database:
        database.executescript(dump.replace(ROOT, folder.as_posix()))
    return folder


def effects(project):
    """The lines that the shop's tools logged, and the orders that a built-in team refunded."""
    lines = [line for log in project.glob("effects.log") for line in log.read_text().splitlines()]
    rows = [row for ledger in project.glob("*/refunds.csv") for row in ledger.read_text("utf-8-sig").splitlines()[1:]]
    return (*lines, *(cell for row in rows for cell in row.split(",") if cell.startswith("A-")))


async def finish(run_id, model, answers=()):
    options, answers = {"model": model, "budget": Budget(calls=40)}, list(answers)
    outcome = await runs.resume(run_id, **options)
    while outcome.status == "waiting":
        if outcome.pending[0].kind == "approval":
            outcome = await runs.approve(run_id, **options)
        else:
            outcome = await runs.answer(run_id, answers.pop(0), **options)
    assert (outcome.status, answers) == ("completed", []), outcome.detail
    return outcome


@pytest.mark.parametrize("run_id", CASES)
async def test_a_run_finishes_without_paying_or_acting_twice(run_id, project):
    case, replies = CASES[run_id], []
    model = ScriptedModel(logged(case.script, replies))
    model.guided = case.script is guided

    outcome = await finish(run_id, model, case.answers)

    assert case.shows in json.dumps([outcome.to_json()[part] for part in ("output", "claims")], ensure_ascii=False)
    assert replies or model.guided
    assert not set(replies) & set(RECORDED[run_id])
    assert effects(project) == case.effects
    assert (await runs.replay(run_id)).to_json()["output"] == outcome.to_json()["output"]


async def test_a_finished_run_replays_and_can_be_forked(project):
    assert (await runs.replay("parent")).output == "Closed."
    # Where Depone's own prompts have changed, the fork asks the model again. It must not repeat a side effect unasked.
    model = ScriptedModel(logged(shop, []))
    outcome = await runs.fork("parent", model=model)
    while outcome.pending:
        outcome = await runs.reject(outcome.run_id, "That was done already.", model=model)
    assert (outcome.output, effects(project)) == ("Closed.", ())


async def test_a_fork_still_asks_before_it_repeats_what_its_parent_did(project):
    replies = []
    model = ScriptedModel(logged(shop, replies))
    outcome = await runs.resume("fork", model=model)
    while outcome.pending:
        outcome = await runs.reject("fork", "That was done already.", model=model)
    assert (outcome.output, effects(project)) == ("Closed.", ())
    assert not set(replies) & set(RECORDED["fork"])


def test_a_chat_with_an_agent_keeps_its_whole_history(depone, project):  # noqa: F811
    with ScriptedServer(logged(shop, replies := [])) as server:
        result = depone("chat", "--run-id", "chat", server=server, typed="four\n")
    assert (result.code, result.out.strip()) == (0, "Heard one, two, three, four")
    assert "Heard one, two, three" in result.err
    assert (len(replies), effects(project)) == (1, ())


def test_a_chat_with_a_team_runs_only_the_new_turn(depone):  # noqa: F811
    with ScriptedServer(logged(shop, replies := [])) as server:
        result = depone("chat", "--run-id", "chat-turns", server=server, typed="three\n/end\n")
    assert (result.code, len(replies)) == (0, len(RECORDED["chat-turns"]) // 2)
    assert "The kyiv depot is open." in result.out
    assert all(word in prompt_text(server.requests[-1]) for word in ("one", "two", "three"))


@pytest.mark.parametrize("name", [(), ("--run-id", "named-batch")])
def test_a_batch_that_was_killed_runs_only_its_remaining_rows(depone, project, name):  # noqa: F811
    command = ("run", "shop.py:mailer", "--input", "rows.csv", "--json", *name)
    with ScriptedServer(logged(shop, replies := [])) as server:
        first = depone(*command, server=server).json
        assert (first["recalled"], first["statuses"]) == (2, {"completed": 3, "waiting": 1})
        (waiting,) = depone("runs", "--status", "waiting", "--batch", first["batch"], "--json").json
        depone("answer", waiting["run_id"], "done")
        assert depone(*command).code == 0
    assert not set(replies) & set(RECORDED["batch"])
    assert effects(project) == ("notify Di",)
    assert (project / "rows.results.csv").read_text("utf-8-sig").count("Told") == 4
