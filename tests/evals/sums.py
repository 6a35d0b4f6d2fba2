"""An agent whose claim rests on a calculation, and its script."""

from depone import Agent, Claim, Evidence, tool
from depone.testing import call, claim

PRICES = "The tent costs 30 and the stove costs 12."


@tool(effect="read", source=True)
def look_up() -> list[Evidence]:
    """Read the prices, and add them."""
    return [Evidence("prices.md", PRICES, line=1), Evidence("calculator", "30 + 12 = 42", kind="calculation")]


adder = Agent("adder", "Add the prices.", tools=[look_up], output=list[Claim])


def adding(request):
    if not request.tools:
        return []
    return [claim("Both cost 42.", "prices.md", PRICES)] if request.messages[-1].role == "tool" else call("look_up")
