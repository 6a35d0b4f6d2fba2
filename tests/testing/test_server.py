import pytest

from depone import Agent, Budget
from depone.models import ModelError
from depone.testing import ScriptedServer, Stall, prompt_text
from tests.models.wires import ADDER, every_wire, model_at, run


def test_steps_left_over_fail_the_test():
    with pytest.raises(AssertionError, match="never asked for"), ScriptedServer(["One.", "Two."]) as server:
        ADDER.run_sync("Go.", model=model_at(server))


def test_a_script_that_runs_out_fails_the_test():
    with pytest.raises(AssertionError, match="no step left"), ScriptedServer([]) as server:
        ADDER.run_sync("Go.", model=model_at(server))


def test_what_a_script_raises_reaches_the_test():
    with pytest.raises(ZeroDivisionError), ScriptedServer(lambda request: 1 / 0) as server:
        ADDER.run_sync("Go.", model=model_at(server))


@every_wire
async def test_scripts_are_routed_by_instructions_and_see_the_request(name):
    script = {"Add.": ["Added."], "Echo.": lambda request: prompt_text(request)}
    with ScriptedServer(script) as server:
        assert (await run(Agent("echo", "Echo."), model_at(server, name))).output == "Echo.\nGo."
        assert (await run(ADDER, model_at(server, name))).output == "Added."
    assert [tool.name for tool in server.requests[1].tools[:2]] == ["add", "now"]


async def test_a_model_error_as_a_step_causes_that_error():
    kinds, events = ["rate_limit", "server", "interrupted", "empty", "context"], []
    with ScriptedServer([ModelError(kind, "Scripted.") for kind in kinds]) as server:
        await run(ADDER, model_at(server), on_event=events.append)
    assert [event.data["error"] for event in events if event.kind == "error"] == kinds


async def test_a_stalled_request_does_not_hold_up_the_end():
    with ScriptedServer(lambda request: Stall()) as server:
        assert (await run(ADDER, model_at(server), budget=Budget(seconds=0.2))).reason == "deadline"
