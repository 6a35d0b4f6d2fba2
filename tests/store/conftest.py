import pytest

from depone.store.connect import open_store
from tests.servers import on_servers

POSTGRES, REDIS = (pytest.param(name, marks=on_servers) for name in ("postgres", "redis"))


@pytest.fixture(scope="session")
def shared_postgres_url(postgres_server):
    """One database serves the board and event suites, whose tests each use spaces of their own."""
    return postgres_server.new_database()


@pytest.fixture(params=["sqlite", POSTGRES, REDIS])
def backend_location(request, store, monkeypatch):
    if request.param == "redis":
        monkeypatch.setenv("DEPONE_REDIS_URL", request.getfixturevalue("redis_url"))
    return request.getfixturevalue("shared_postgres_url") if request.param == "postgres" else store


@pytest.fixture
async def backend(backend_location):
    """Anything with `board(space)` and `events(space)`. Every backend must pass the same contract suites."""
    async with open_store(backend_location) as opened:
        yield opened


@pytest.fixture(params=["sqlite", POSTGRES])
def any_store(request, store):
    """The location of an empty store, on each kind of database."""
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else store
