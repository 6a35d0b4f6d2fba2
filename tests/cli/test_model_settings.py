"""A model's output cap, window and reasoning effort, from team files and from flags."""

from pathlib import Path

from depone.testing import ScriptedServer

TEAM = """
agents:
  writer:
    instructions: Write.
    model: {name: "ollama:m", max_tokens: 300, context_window: 5000, reasoning_effort: low}
  editor:
    instructions: Edit.
steps:
  draft: {ask: writer}
  final: {ask: editor, given: [draft]}
"""


def sent(server):
    return [(body["options"]["num_predict"], body["options"]["num_ctx"], body.get("think")) for body in server.bodies]


def test_a_team_file_sets_the_cap_the_window_and_the_effort_of_one_role(depone):
    Path("team.yaml").write_text(TEAM)
    with ScriptedServer(["Draft.", "Final."]) as server:
        assert depone("run", "team.yaml", "Go.", "--model", "ollama:m", server=server).code == 0
    assert sent(server) == [(300, 5000, "low"), (4096, 8192, None)]


def test_flags_set_them_for_every_model_and_last_through_a_resume(depone):
    Path("team.yaml").write_text(TEAM)
    flags = ["--max-output-tokens", 700, "--context-window", 6000, "--reasoning-effort", "high"]
    with ScriptedServer(["Draft.", "Final."]) as server:
        depone("run", "team.yaml", "Go.", "-m", "ollama:m", "--run-id", "r", "--max-calls", 1, *flags, server=server)
        assert depone("resume", "r", "--max-calls", 2, "--reasoning-effort", "none").code == 0
    assert sent(server) == [(700, 6000, "high"), (700, 6000, False)]


def test_an_unknown_effort_is_refused_before_the_run_starts(depone):
    Path("team.yaml").write_text(TEAM)
    with ScriptedServer([]) as server:
        result = depone("run", "team.yaml", "Go.", "--reasoning-effort", "lots", server=server)
    assert result.code == 2 and "minimal" in result.err


def test_compare_passes_them_on_and_does_not_reuse_runs_made_under_others(depone):
    Path("team.yaml").write_text(TEAM)
    Path("cases.jsonl").write_text('{"task": "Go.", "expected": "Yes."}')
    for effort in ("low", "high"):
        with ScriptedServer(lambda request: "Yes.") as server:
            arguments = ["--cases", "cases.jsonl", "--repeats", 1, "-m", "ollama:m", "--reasoning-effort", effort]
            assert depone("compare", "team.yaml", *arguments, server=server).code == 0
        assert {think for _, _, think in sent(server)} == {effort}
