"""A user's files as sources of evidence."""

from depone.tools.sources.toolset import Files, files, redirected

__all__ = ["Files", "files", "redirected"]
