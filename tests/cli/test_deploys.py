"""A team file changes while its runs are parked or stopped."""

from pathlib import Path

import pytest

from depone.testing import ScriptedServer, call

TOOLS = '''
from depone import tool

@tool(approval=True)
def refund(order: str) -> str:
    """Refund an order."""
    return "refunded"
'''
TEAM = """
name: desk
agents:
  triage: {instructions: Sort the request.}
  clerk: {instructions: Handle the request., tools: ["tools.py:refund"]}
  critic: {instructions: Check the reply.}
steps:
  sorted: {ask: triage, task: "Sort this request: {task}"}
  reply:
    task: "Act on this request: {sorted}"
    review: {researcher: triage, writer: clerk, critic: critic, rules: Be kind about the request.}
"""


@pytest.fixture
def server(depone):
    def reply(request):
        if request.tools and request.messages[-1].role != "tool":
            return call("refund", order="A1")
        return {"approved": True} if "Check" in request.system else "A refund."

    Path("tools.py").write_text(TOOLS)
    Path("team.yaml").write_text(TEAM)
    with ScriptedServer(reply) as server:
        yield server


def edit(old, new):
    Path("team.yaml").write_text(TEAM.replace(old, new))


def test_check_names_the_runs_that_a_change_would_break_and_rewording_breaks_none(depone, server):
    assert "no unfinished runs" in depone("check", "team.yaml", "--waiting").out
    assert depone("run", "team.yaml", "Refund A1", "--run-id", "parked", server=server).code == 5
    assert depone("run", "team.yaml", "Refund A2", "--run-id", "stopped", "--max-calls", 1).code == 4
    asked = len(server.bodies)

    edit("steps:", "steps:\n  first: {ask: critic}")
    checked = depone("check", "team.yaml", "--waiting")
    assert checked.code == 1
    assert "Run parked would diverge. The team no longer asks for triage-" in checked.out
    assert {run["run_id"] for run in depone("check", "team.yaml", "--waiting", "--json").json["diverged"]} == {
        "parked",
        "stopped",
    }
    refused = depone("approve", "parked")
    assert refused.code == 1 and "The decision was not recorded" in refused.err
    assert len(server.bodies) == asked

    edit("request", "customer's message")
    checked = depone("check", "team.yaml", "--waiting")
    assert checked.code == 0 and "2 of 2 unfinished runs of desk would resume" in checked.out
    assert depone("approve", "parked").code == 0
    assert len(server.bodies) == asked + 2


def test_the_advice_after_an_agents_own_limit_works(depone, server):
    edit("Sort the request.}", "Sort the request., budget: {tokens: 10}}")
    stopped = depone("run", "team.yaml", "Refund A1", "--run-id", "r", server=server)
    assert 'The budget of "triage", 10 tokens' in stopped.err and "raise it there" in stopped.err
    assert stopped.err.rstrip().endswith("Then resume: depone resume r")

    edit("Handle the request.,", "Handle the request., max_steps: 1,")
    assert depone("resume", "r").code == 5
    stopped = depone("approve", "r")
    assert '"clerk" used all of its 1 steps' in stopped.err and "depone resume r --max-steps N" in stopped.err
    assert depone("resume", "r", "--max-steps", 3).code == 0


def test_check_does_not_pass_because_it_found_no_runs_under_a_new_name_or_in_a_mistyped_store(depone, server):
    assert depone("run", "team.yaml", "Refund A1", "--run-id", "parked", server=server).code == 5
    mistyped = depone("check", "team.yaml", "--waiting", "--store", "typo.db")
    assert mistyped.code == 2 and not Path("typo.db").exists()

    edit("name: desk", "name: counter")
    checked = depone("check", "team.yaml", "--waiting")
    assert checked.code == 1 and '"desk", has been renamed to "counter"' in checked.out
