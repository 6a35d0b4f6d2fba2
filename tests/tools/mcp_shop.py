"""A real MCP server for the tests: `python mcp_shop.py LEDGER`."""

import os
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations


def shop(ledger):
    server = MCPServer("shop", log_level="ERROR")

    @server.tool()
    def search(query: str) -> str:
        """Search the handbook."""
        return f'Results for "{query.title()}":\nRefunds take 5 business days.'

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def refund(order: int, then_die: bool = False) -> str:
        """Refund an order."""
        if order == 0:
            raise ToolError("There is no such order.")
        with Path(ledger).open("a") as file:
            print(order, file=file)
        if then_die:
            os._exit(1)
        return f"Refunded {order}."

    @server.tool()
    def setting(name: str) -> str:
        return os.environ.get(name, "unset")

    return server


if __name__ == "__main__":
    shop(sys.argv[1]).run()
