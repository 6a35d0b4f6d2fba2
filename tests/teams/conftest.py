import io
import sys
import textwrap
from dataclasses import dataclass

import pytest

from depone import teams
from depone.cli import main


@dataclass
class Result:
    code: int
    out: str
    err: str


@pytest.fixture
def depone(monkeypatch, capsys, tmp_path):
    """The command line, in this process and in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, server=None, typed=""):
        for name, value in ({**server.env, "DEPONE_MODEL": "chat:scripted"} if server else {}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(sys, "argv", ["depone", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
        with pytest.raises(SystemExit) as ended:
            main()
        return Result(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    def write(text, name="team.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.fixture
def load(write):
    return lambda text, **options: teams.load(write(text), **options)
