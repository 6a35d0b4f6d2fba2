import pytest

from depone.store.connect import open_store


@pytest.fixture(params=["sqlite"])
async def backend(store):
    """Anything with `board(space)` and `events(space)`. Every backend must pass the same contract suites."""
    async with open_store(store) as opened:
        yield opened
