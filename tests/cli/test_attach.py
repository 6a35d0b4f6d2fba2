from depone.testing import ScriptedServer
from tests.cli.commands import depone
from tests.pictures import picture

TEAM = """
agents:
  looker: {instructions: Look.}
steps:
  reply:
    ask: looker
    task: "Answer briefly: {task}"
"""


def test_a_file_is_attached_to_a_team_files_task(tmp_path):
    (tmp_path / "team.yaml").write_text(TEAM)
    (tmp_path / "screen.png").write_bytes(picture())

    def answer(request):
        (message,) = request.messages
        return f"{message.content.startswith('Answer briefly: Why?')} {message.attachments[0].data == picture()}"

    with ScriptedServer([answer]) as server:
        done = depone("run", "team.yaml", "Why?", "--attach", "screen.png", server=server, cwd=tmp_path)
        assert "True True" in done.stdout, done.stderr
        refused = depone("run", "team.yaml", "Why?", "--attach", "team.yaml", server=server, cwd=tmp_path)
    assert (refused.returncode, "not a PNG" in refused.stderr) == (2, True)
