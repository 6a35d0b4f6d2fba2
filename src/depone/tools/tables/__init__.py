"""Read-only SQL over a user's tables, with rows that can be cited."""

from depone.tools.tables.toolset import sql

__all__ = ["sql"]
