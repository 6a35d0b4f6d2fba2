import sys

from depone import Agent
from depone.testing import ScriptedModel, ScriptedServer
from tests.teams import scripts


def test_looking_at_a_mistyped_store_says_so_and_makes_none(depone, tmp_path):
    listed, shown = depone("runs", "--json", "--store", "no/runs.db"), depone("show", "r", "--store", "no/runs.db")
    assert (listed.code, listed.json, shown.code) == (0, [], 2)
    assert "no store at no/runs.db" in listed.err and "no store at no/runs.db" in shown.err
    assert list(tmp_path.iterdir()) == []


def test_a_narrow_terminal_gets_fewer_columns_and_one_line_for_each_run(depone, monkeypatch):
    Agent("greeter", "Greet.").run_sync("Say hello. " * 9, model=ScriptedModel(["Hello."]), run_id="d2025f071f2b")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setenv("TERM", "xterm")
    _, row = depone("runs").out.splitlines()
    assert "d2025f071f2b" in row and "completed" in row and "Say hello." in row


def test_a_parked_runs_tree_says_what_waits_and_has_each_call_once(depone):
    depone("init", "inbox")
    with ScriptedServer(scripts.inbox()) as server:
        depone("run", "inbox/team.yaml", "--run-id", "r", server=server)
    tree = depone("show", "r").out
    assert (tree.count("find_order"), tree.count("refund {"), tree.count("clerk  waiting")) == (1, 1, 1)
    assert not any(word in tree for word in ("guided", "unfinished", "Task:"))
    assert depone("show", "r", "--json").json["pending"][0]["tool"] == "refund"
    assert depone("show", "r", "3", "--board").code == 2
