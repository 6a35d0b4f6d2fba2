"""The support desk's tools. They read and write files in the team's folder, and touch nothing else.

A parameter named `sources` is given the team's sources. The model never sees it.
"""

from pathlib import Path

from depone import ToolError, tool
from depone.teams.shop import Shop


@tool(effect="read")
def policies(sources: list[Path]) -> str:
    """The shop's policies on refunds, delivery and accounts."""
    return Shop(sources).policies()


@tool(effect="read")
def find_order(order_id: str, email: str, sources: list[Path]) -> dict[str, str]:
    """An order's record. `email` is the address that the customer gave, which must be the order's own."""
    if order := Shop(sources).order(order_id, email):
        return order
    raise ToolError("No order has that number and that email address. Ask the customer to check both.")


@tool(effect="write", approval=True)
def refund(order_id: str, email: str, amount: str, reason: str, sources: list[Path]) -> str:
    """Record a full refund, for staff to pay. `amount` is the order's amount, exactly as its record gives it."""
    return Shop(sources).refund(find_order(order_id, email, sources)["order_id"], amount, reason)


@tool(effect="write")
def open_ticket(email: str, request: str, sources: list[Path]) -> str:
    """Record a request for staff to act on. Put all that they need in it, since they do not see the conversation."""
    number = Shop(sources).append("tickets.csv", {"email": email, "request": request})
    return f"Recorded as ticket {number}."
