"""The tools that come with Depone. Each is imported on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from depone.tools.arithmetic import calculator
    from depone.tools.asking import ask_user
    from depone.tools.fetching import web
    from depone.tools.mcp_client import mcp
    from depone.tools.readers import Row, UnreadableError, read_rows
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
    "Files": "sources",
    "Row": "readers",
    "UnreadableError": "readers",
    "ask_user": "asking",
    "calculator": "arithmetic",
    "files": "sources",
    "mcp": "mcp_client",
    "python": "sandbox",
    "read_rows": "readers",
    "remote_agent": "remote",
    "remote_team": "remote",
    "sql": "tables",
    "web": "fetching",
}

if not TYPE_CHECKING:  # so that a type checker still finds a misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
