import os
import textwrap

import pytest

from depone.testing import ScriptedServer, call
from tests.cli.commands import as_json, depone, start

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


def test_a_write_is_approved_killed_and_settled_from_other_processes_and_happens_once(shop, server, tmp_path):
    parked = depone("run", shop, "Refund A1.", "--run-id", "r", server=server)
    assert parked.returncode == 5
    for text in (parked.stderr, depone("runs").stdout, depone("show", "r").stderr):
        assert 'refund {"order": "A1", "amount": 40}' in text

    assert depone("approve", "r", server=server, DIE_IN_TOOL="1").returncode == 9
    assert as_json("runs")[0]["status"] == "interrupted"
    assert as_json("resume", "r", server=server)["reason"] == "unknown_effect"
    assert "done" in depone("answer", "r", "yes", server=server).stderr
    assert as_json("answer", "r", "done", "Ref 77.", server=server)["output"] == "Ref 77."
    assert ((tmp_path / "paid.txt").read_text(), len(server.requests)) == ("A1\n", 2)


def test_a_rejected_run_is_forked_exported_imported_and_deleted(shop, server, tmp_path):
    depone("run", shop, "Refund A1.", "--run-id", "r", server=server)
    assert "Too old." in as_json("reject", "r", "Too old.", server=server)["output"]
    assert as_json("fork", "r", server=server)["usage"]["calls"] == 0
    assert as_json("fork", "r", "--prompt", "clerk=Be kind.", server=server)["usage"]["calls"] == 1
    assert "refund" in depone("replay", "r", "--step", "clerk/1", server=server).stdout

    depone("export", "r", file := tmp_path / "run.json")
    assert as_json("delete", "r") == {"deleted": ["r"]}
    assert depone("show", "r").returncode == 2
    assert depone("import", file).stdout == "r\n"
    assert "--team" in depone("replay", "r").stderr
    assert depone("replay", file, "--team", shop).returncode == 0
    (tmp_path / "shop.py").write_text(textwrap.dedent(TEAM).replace("Refund orders.", "Changed."))
    changed = depone("replay", "r", "--team", shop)
    assert (changed.returncode, "no longer asks for clerk-" in changed.stderr) == (1, True)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_at_a_terminal_the_question_is_asked_at_once(shop, server, tmp_path):
    import pty

    keyboard, terminal = pty.openpty()
    with start("run", shop, "Refund A1.", "--quiet", server=server, stdin=terminal, stderr=terminal) as process:
        screen = b""
        while b"[y]es" not in screen:
            screen += os.read(keyboard, 4096)
        os.write(keyboard, b"y\n")
        assert process.communicate()[0].startswith("refunded")
    os.close(keyboard)
    os.close(terminal)
    assert (process.returncode, b'"amount": 40' in screen) == (0, True)


def test_loading_a_script_never_starts_the_run_at_its_foot(shop, server, tmp_path):
    with (tmp_path / "shop.py").open("a") as file:
        file.write("shop.run_sync('Refund everything.')\n")
    done = depone("run", shop, "Refund A1.", server=server)
    assert (done.returncode, server.requests) == (2, [])
    assert '__name__ == "__main__"' in done.stderr
