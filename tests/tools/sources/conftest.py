import contextlib
from types import SimpleNamespace

import pytest

from depone.tools import Files, files


@pytest.fixture
def write(tmp_path):
    """Writes files, given as name and content, into one folder, and returns the folder."""

    def write(contents):
        for name, content in contents.items():
            path = tmp_path / "docs" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "docs"

    return write


@pytest.fixture
async def opened():
    """Opens a toolset as a run does. Its tools are attributes of the result, and so are its `notices`."""
    async with contextlib.AsyncExitStack() as stack:

        async def opened(source, *roots, **options):
            notices = []
            toolset = source if isinstance(source, Files) else files(source, *roots, **options)
            tools = await stack.enter_async_context(toolset.open(notices.append))
            return SimpleNamespace(notices=notices, **{tool.name: tool for tool in tools})

        yield opened
