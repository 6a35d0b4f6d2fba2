import textwrap

import pytest

from depone import teams
from tests.cli.in_process import depone  # noqa: F401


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
