"""The `depone` command."""

from depone.cli.app import main

__all__ = ["main"]
