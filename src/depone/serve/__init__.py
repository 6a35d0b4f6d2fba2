"""Depone for other software: a team as an MCP or A2A server, and runs as OpenTelemetry spans."""

from depone.serve.apps import a2a_app, mcp_app
from depone.serve.spans import Spans

__all__ = ["Spans", "a2a_app", "mcp_app"]
