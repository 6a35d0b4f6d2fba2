import os
import subprocess
import sys
import textwrap

import pytest

from depone import Agent
from depone.testing import ScriptedModel, ScriptedServer, call
from tests.cli import commands

TEAM = """
    import os, pathlib
    from depone import Agent, team, tool

    @tool(approval=True)
    def refund(order: str, amount: int) -> str:
        with pathlib.Path(__file__).with_name("paid.txt").open("a") as file:
            file.write(order + "\\n")
        if os.environ.get("DIE_IN_TOOL"):
            os._exit(9)
        return "refunded"

    @team
    async def shop(run, task: str) -> str:
        return (await run.ask(Agent("clerk", "Refund orders.", tools=[refund]), task)).unwrap()
"""


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop.py").write_text(textwrap.dedent(TEAM))
    return f"{tmp_path / 'shop.py'}:shop"


@pytest.fixture
def server():
    refund = call("refund", order="A1", amount=40)
    with ScriptedServer(lambda r: refund if len(r.messages) == 1 else r.messages[-1].content) as server:
        yield server


def test_a_write_is_approved_killed_and_settled_from_other_processes_and_happens_once(depone, shop, server, tmp_path):
    parked = depone("run", shop, "Refund A1.", "--run-id", "r", server=server)
    assert parked.code == 5
    for text in (parked.err, depone("runs").out, depone("show", "r").err):
        assert 'refund {"order": "A1", "amount": 40}' in text

    assert commands.depone("approve", "r", server=server, DIE_IN_TOOL="1").returncode == 9
    assert depone("runs", "--json").json[0]["status"] == "interrupted"
    assert depone("show", "r", "--json").json["status"] == "interrupted"
    assert depone("resume", "r", "--json", server=server).json["reason"] == "unknown_effect"
    assert "done" in depone("answer", "r", "yes", server=server).err
    assert depone("answer", "r", "done", "Ref 77.", "--json", server=server).json["output"] == "Ref 77."
    assert ((tmp_path / "paid.txt").read_text(), len(server.requests)) == ("A1\n", 2)


def test_a_rejected_run_is_forked_exported_imported_and_deleted(depone, shop, server, tmp_path):
    depone("run", shop, "Refund A1.", "--run-id", "r", server=server)
    assert "Too old." in depone("reject", "r", "Too old.", "--json", server=server).json["output"]
    assert depone("fork", "r", "--json", server=server).json["usage"]["calls"] == 0
    assert depone("fork", "r", "--prompt", "clerk=Be kind.", "--json", server=server).json["usage"]["calls"] == 1
    assert "refund" in depone("replay", "r", "--step", "clerk/1", server=server).out

    depone("export", "r", file := tmp_path / "run.json")
    assert depone("delete", "r", "--json").json == {"deleted": ["r"]}
    assert depone("show", "r").code == 2
    assert depone("import", file).out == "r\n"
    assert "--team" in depone("replay", "r").err
    assert depone("replay", file, "--team", shop).code == 0
    (tmp_path / "shop.py").write_text(textwrap.dedent(TEAM).replace('"clerk"', '"cashier"'))
    changed = depone("replay", "r", "--team", shop)
    assert (changed.code, "no longer asks for clerk-" in changed.err) == (1, True)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_at_a_terminal_the_question_is_asked_at_once(shop, server, tmp_path):
    import pty

    keyboard, terminal = pty.openpty()
    with commands.start(
        "run", shop, "Refund A1.", "--quiet", server=server, stdin=terminal, stderr=terminal
    ) as process:
        screen = b""
        while b"[y]es" not in screen:
            screen += os.read(keyboard, 4096)
        os.write(keyboard, b"y\n")
        assert process.communicate()[0].startswith("refunded")
    os.close(keyboard)
    os.close(terminal)
    assert (process.returncode, b'"amount": 40' in screen) == (0, True)


def test_loading_a_script_never_starts_the_run_at_its_foot(depone, shop, server, tmp_path):
    with (tmp_path / "shop.py").open("a") as file:
        file.write("shop.run_sync('Refund everything.')\n")
    done = depone("run", shop, "Refund A1.", server=server)
    assert (done.code, server.requests) == (2, [])
    assert '__name__ == "__main__"' in done.err


def test_a_run_that_a_plain_script_started_is_taken_on_from_another_folder(depone, server, tmp_path):
    (home := tmp_path / "my scripts").mkdir()
    foot = 'if __name__ == "__main__":\n    shop.run_sync("Refund A1.", run_id="r")\n'
    (home / "script.py").write_text(textwrap.dedent(TEAM) + foot)
    subprocess.run([sys.executable, "script.py"], cwd=home, env=commands.environment(server), check=True)
    assert depone("resume", "r", server=server).code == 5
    assert depone("approve", "r", "--json").json["output"] == "refunded"
    assert ((home / "paid.txt").read_text(), len(server.requests)) == ("A1\n", 2)


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_a_decision_goes_on_under_the_budget_that_it_is_given(depone, shop, server, decision):
    depone("run", shop, "Refund A1.", "--run-id", "r", "--max-calls", "1", server=server)
    done = depone(decision, "r", "--max-calls", "2", "--quiet", "--markdown")
    assert (done.code, done.err, done.out.splitlines()[-1]) == (0, "", "Run r: completed")


def test_cancel_export_and_import_answer_in_json(depone, shop, server):
    depone("run", shop, "Refund A1.", "--run-id", "r", server=server)
    assert depone("cancel", "r", "--json").json == {"cancelled": "r"}
    assert depone("export", "r", "r.json", "--json").json == {"run_id": "r", "file": "r.json"}
    assert depone("import", "r.json", "--run-id", "s", "--json").json == {"run_id": "s"}


def test_an_export_replaces_an_earlier_one_but_never_the_store(depone, shop, server, store):
    depone("run", shop, "Refund A1.", "--run-id", "r", server=server)
    assert [depone("export", "r", file).code for file in ("out", "out", store)] == [0, 0, 2]
    assert depone("show", "r").code == 0


def test_a_live_run_does_not_push_an_interrupted_one_past_the_limit(depone, shop, server):
    depone("run", shop, "Refund A1.", "--run-id", "dead", server=server)
    commands.depone("approve", "dead", server=server, DIE_IN_TOOL="1")

    def look() -> str:
        return depone("runs", "--status", "interrupted", "--limit", "1", "--json").json[0]["run_id"]

    model = ScriptedModel([call("look"), lambda request: request.messages[-1].content])
    assert Agent("live", "Look.", tools=[look]).run_sync("Go.", model=model).output == "dead"


def test_a_tagged_run_is_found_and_approved_by_name_with_other_arguments(depone, shop, server, tmp_path):
    depone("run", shop, "Refund A1.", "--run-id", "r", "--tag", "tenant=north", server=server)
    assert depone("runs", "--tag", "tenant=south", "--json").json == []
    assert depone("runs", "--tag", "tenant=north", "--json").json[0]["tags"] == {"tenant": "north"}
    for bad in ("order=B2", "[1]", '{"amount": "lots"}'):
        assert depone("approve", "r", "--arguments", bad).code == 2
    assert depone("approve", "r", "--by", "Ana", "--arguments", '{"order": "B2"}').code == 0
    assert (tmp_path / "paid.txt").read_text() == "B2\n"
    assert "(by Ana)" in depone("show", "r", "--json").out
