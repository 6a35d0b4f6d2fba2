import os

import pytest

pytest_plugins = ["tests.servers"]

PROVIDER_PREFIXES = (
    "OPENAI_",
    "ANTHROPIC_",
    "GEMINI_",
    "GOOGLE_",
    "OPENROUTER_",
    "OLLAMA_",
    "GROQ_",
    "DEEPSEEK_",
    "MISTRAL_",
    "LMSTUDIO_",
    "AZURE_",
    "AWS_",
    "VERTEX_",
    "CLOUD_ML_",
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
    monkeypatch.setenv("DEPONE_CONFIG", str(home / "config.toml"))
    monkeypatch.setenv("DEPONE_EMBEDDINGS", "0")
    # The cloud sign-in libraries read none of the user's files, and ask no metadata server.
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.setenv(name, str(home / "missing"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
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
