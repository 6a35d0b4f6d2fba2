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
