import subprocess
import sys

TEAM = """
import atexit, os, signal
from depone import Agent
from depone.testing import ScriptedModel

atexit.register(os.kill, os.getpid(), signal.SIGTERM)
poet = Agent("poet", "Write.", model=ScriptedModel(["Snow."]))
"""


def test_a_sigterm_after_the_run_has_ended_leaves_its_exit_code(tmp_path, monkeypatch):
    monkeypatch.delenv("DEPONE_MODEL")
    (tmp_path / "team.py").write_text(TEAM)
    command = [sys.executable, "-m", "depone", "run", "team.py:poet", "go", "-q"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "Snow.")
