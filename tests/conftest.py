import os

import pytest

pytest_plugins = ["tests.servers"]

PROVIDER_PREFIXES = (
    "OPENAI_",
    "ANTHROPIC_",
    "GEMINI_",
    "GOOGLE_API",
    "OPENROUTER_",
    "OLLAMA_",
    "DEPONE_",
    "OTEL_",
    "TEMPORAL_",
)


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch):
    """No test sees the user's keys, models, store or search index."""
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(PROVIDER_PREFIXES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("DEPONE_STORE", str(home / "depone.db"))
    monkeypatch.setenv("DEPONE_INDEX_DIR", str(home / "index"))
    monkeypatch.setenv("DEPONE_EMBEDDINGS", "0")
    # A test that forgets to name its model fails at once, rather than loading a real one.
    monkeypatch.setenv("DEPONE_MODEL", "unset-in-tests")


@pytest.fixture
def store():
    return os.environ["DEPONE_STORE"]


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=4, help="how many seeds the crash and team-file fuzz tests try")


def pytest_generate_tests(metafunc):
    if "team_seed" in metafunc.fixturenames:
        metafunc.parametrize("team_seed", range(metafunc.config.getoption("seeds")))
