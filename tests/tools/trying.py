"""Trying a tool as an agent uses it."""

from depone import Agent, Claim
from depone.testing import ScriptedModel, claim


async def results_of(tools, *calls):
    """The tool message that answers each call, when a scripted model makes them all in one step."""
    model = ScriptedModel([list(calls), "done"])
    outcome = await Agent("user", "Use the tools.", tools=tools).run("go", model=model)
    assert outcome.status == "completed", outcome.detail
    return [message for message in outcome.messages if message.role == "tool"]


async def claiming(tools, calls, text, quote, source=None):
    """The outcome of an agent that makes the calls and then insists on one claim, by default from the last source."""

    def script(request):
        if len(request.messages) == 1:
            return list(calls)
        read = [passage.source for message in request.messages for passage in message.evidence]
        return claim(text, source or read[-1], quote)

    return await Agent("user", "Cite.", tools=tools, output=Claim).run("go", model=ScriptedModel(script))


def refusal(outcome):
    """Why the controller did not accept the claim. Empty if it did."""
    return "" if outcome.status == "completed" else [m.content for m in outcome.messages if m.role == "user"][-1]
