"""The inbox's tools and its check. They read and write files in the team's folder, and touch nothing else.

A parameter named `sources` is given the team's sources. The model never sees it.
"""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from depone import ToolError, tool
from depone.teams import Failure
from depone.teams.shop import Email, Shop


class Decision(BaseModel):
    action: str
    note: str


@tool(effect="read")
def read_emails(pattern: str, sources: list[Path]) -> list[Email]:
    """The emails to handle. It also reads the orders, so that a faulty file is found before a model is paid."""
    shop = Shop(sources)
    shop.orders()
    return shop.emails(pattern)


def is_senders_order(fields: Any, sender: str, sources: list[Path]) -> str | None:
    """A check returns its objection, or None. A From header can be forged, so a person still approves each refund."""
    if not sender:
        return "The file is not an email with a sender."
    if not fields.order_id:
        return "The email names no order."
    return None if Shop(sources).order(fields.order_id, sender) else "The sender has no order with that number."


@tool(effect="read")
def find_order(order_id: str, sources: list[Path]) -> dict[str, str]:
    """An order's record."""
    if order := Shop(sources).order(order_id):
        return order
    raise ToolError("There is no such order.")


@tool(effect="write", approval=True)
def refund(order_id: str, amount: str, reason: str, sources: list[Path]) -> str:
    """Record a full refund, for staff to pay. `amount` is the order's amount, exactly as its record gives it."""
    return Shop(sources).refund(order_id, amount, reason)


@tool(effect="read")
def summary(mail: list[Email], decisions: list[Decision | Failure]) -> list[dict[str, str]]:
    """A row for each email."""
    rows = []
    for email, decision in zip(mail, decisions, strict=True):
        if isinstance(decision, Failure):
            decision = Decision(action="left_to_staff", note=decision.detail)
        rows.append({"email": email.file, "from": email.sender, **decision.model_dump()})
    return rows
