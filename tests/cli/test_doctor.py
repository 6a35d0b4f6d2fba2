import os
from pathlib import Path

import pytest

from depone import Message, Usage
from depone.models import Reply
from depone.testing import Raw, ScriptedServer, call
from tests.servers import free_port

WORKING = ["OK", call("door_code", door="back"), "It is 7351.", {"total": 5}, "marigold"]


def statuses(result):
    return {finding["check"]: finding["status"] for finding in result.json["checks"]}


@pytest.mark.parametrize("model", ["openai:gpt-5", "anthropic:claude-haiku-4-5", "groq:openai/gpt-oss-120b"])
def test_a_working_model_passes_every_check_in_five_calls(depone, model):
    with ScriptedServer(WORKING) as server:
        result = depone("doctor", "--model", model, "--json", server=server)
    assert result.code == 0
    assert statuses(result) == dict.fromkeys(["address", "key", "tool calls", "typed output", "window", "price"], "ok")
    assert result.json["extras"]["local"] is True and not Path(os.environ["DEPONE_STORE"]).exists()


def test_each_thing_that_does_not_work_gets_advice(depone):
    cut_short = Reply(Message("assistant", "word"), Usage(input_tokens=2048, output_tokens=1))
    with ScriptedServer(["OK", "I have no tools.", "Five.", "Five!", cut_short]) as server:
        result = depone("doctor", server=server)
    assert result.code == 1
    for advice in ("--enable-auto-tool-choice", "fitted the schema", "read only 2,048", "DEPONE_PRICES", "extras"):
        assert advice in " ".join(result.out.split())


@pytest.mark.parametrize(
    ("step", "failed", "words"),
    [
        (Raw({"error": {"message": "Bad key scripted-key\x1b[2J"}}, 401), "key", "check GROQ_API_KEY"),
        (Raw({"error": {"message": "No such model"}}, 404), "address", "check the model's name"),
        (Raw("<html>Sign in</html>"), "address", "not of this API"),
    ],
)
def test_a_refused_first_call_is_blamed_on_the_key_or_the_address(depone, step, failed, words):
    with ScriptedServer([step]) as server:
        result = depone("doctor", "--model", "groq:m", "--json", server=server)
    assert result.code == 1 and words in result.out and "scripted-key" not in result.out
    assert [check for check, status in statuses(result).items() if status == "failed"] == [failed]


def test_a_missing_key_and_a_stopped_server_are_findings_rather_than_errors(depone, monkeypatch):
    address = f"http://127.0.0.1:{free_port()}"
    monkeypatch.setenv("OPENAI_BASE_URL", address)
    monkeypatch.setenv("OLLAMA_HOST", address)
    assert statuses(depone("doctor", "--model", "openai:gpt-5", "--json"))["key"] == "failed"
    stopped = depone("doctor", "--model", "ollama:m")
    assert stopped.code == 1 and "ollama serve" in stopped.out
