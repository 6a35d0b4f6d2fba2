import json

from depone.testing import ScriptedServer, call, claim, prompt_text
from tests.cli.commands import as_json, depone

FACT = "Refunds take 30 days"


def researcher(wrong):
    """Gives the fact, unless its instructions hold the words in `wrong`."""

    def answer(request):
        if request.system.startswith("You are the critic"):
            return {"approved": True}
        if FACT not in prompt_text(request):
            return call("search", query="refunds")
        return [claim("Soon." if request.system.startswith(wrong) else FACT, "refunds.md", FACT)]

    return answer


def test_compare_gives_a_table_json_a_page_and_an_exit_code_for_a_regression(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "refunds.md").write_text(f"{FACT}.\n")
    rows = "".join(f"How long? ({n});30 days;docs\n" for n in range(7))
    (tmp_path / "cases.csv").write_text(f"\ufeffMy cases\nTask;Expected;Sources\n{rows}")
    command = ["compare", "research", "--cases", "cases.csv", "--repeats", 1, "--fail-on-regression"]

    with ScriptedServer(researcher("You do the whole task")) as server:
        done = depone(*command, "--variant", "effort=low", "--json", server=server, cwd=tmp_path)
    report = json.loads(done.stdout)
    assert (done.returncode, report["verdict"]) == (0, "wins") and "Worst case: 56,000,000 tokens" in done.stderr
    calls = {each["name"]: each["marks"]["calls"] for each in report["variants"]}
    assert calls == {"research": 4, "one_call": 1, "one_agent": 2, "effort=low": 2}
    assert "research beats its best baseline" in (tmp_path / "cases.compare.html").read_text(encoding="utf-8")

    (tmp_path / "before.json").write_text(done.stdout)
    with ScriptedServer(researcher("You")) as server:
        done = depone(*command, "--previous", "before.json", "--run-id", "next", server=server, cwd=tmp_path)
    assert done.returncode == 1
    assert all(words in done.stdout for words in ("groundedness", "It is unclear whether", "Worse than before"))


def test_an_estimate_needs_no_key_and_writes_nothing(tmp_path):
    (tmp_path / "cases.jsonl").write_text('{"task": "How long?"}\n')
    limits = ["--max-tokens", 1_000, "--model", "anthropic:any"]
    plan = as_json("compare", "research", "--cases", "cases.jsonl", "--estimate", *limits, cwd=tmp_path)
    assert (plan["runs"], plan["tokens"]) == (9, 9_000)
    assert [path.name for path in tmp_path.iterdir()] == ["cases.jsonl"]


def test_calibrate_says_plainly_when_a_critic_approves_everything():
    with ScriptedServer({"You are the critic": lambda request: {"approved": True}}) as server:
        done = depone("calibrate", "research", server=server)
    assert done.returncode == 0 and "approves everything" in done.stdout and "altered number" in done.stdout
