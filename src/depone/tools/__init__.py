"""The tools that come with Depone. Each is imported on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from depone.documents.readers import Row, UnreadableError, read_rows
    from depone.tools.arithmetic import calculator
    from depone.tools.asking import ask_user
    from depone.tools.fetching import web
    from depone.tools.mcp_client import mcp
    from depone.tools.remote import remote_agent, remote_team
    from depone.tools.sandbox import python
    from depone.tools.sources import Files, files
    from depone.tools.tables import sql

__all__ = [
    "Files",
    "Row",
    "UnreadableError",
    "ask_user",
    "calculator",
    "files",
    "mcp",
    "python",
    "read_rows",
    "remote_agent",
    "remote_team",
    "sql",
    "web",
]

_HOMES = {
    "Files": "tools.sources",
    "Row": "documents.readers",
    "UnreadableError": "documents.readers",
    "ask_user": "tools.asking",
    "calculator": "tools.arithmetic",
    "files": "tools.sources",
    "mcp": "tools.mcp_client",
    "python": "tools.sandbox",
    "read_rows": "documents.readers",
    "remote_agent": "tools.remote",
    "remote_team": "tools.remote",
    "sql": "tools.tables",
    "web": "tools.fetching",
}

if not TYPE_CHECKING:  # so that a type checker still finds a misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"depone.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
