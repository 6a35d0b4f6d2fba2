"""Find the roles in a team, and stub one out for an ablation."""

from collections.abc import Sequence
from typing import Any

from depone import Agent, ConfigError, Message, Runnable, Usage
from depone.core.encoding import dumps
from depone.models.base import Model, Reply, Request
from depone.patterns.critique import Verdict
from depone.teams.members import agents_of


def members(team: Runnable[Any]) -> tuple[Agent[Any], ...]:
    """Return the team's agents, or raise ConfigError if they cannot be found."""
    if agents := agents_of(team):
        return agents
    raise ConfigError(
        f'The agents of "{team.name}" cannot be found. Define them outside the team function, '
        "or declare them: @team(agents=[...])."
    )


def critics(agents: Sequence[Agent[Any]]) -> list[Agent[Any]]:
    """Return the agents whose output is a Verdict or, if there are none, those named like a critic."""
    return [agent for agent in agents if agent.output is Verdict] or [
        agent for agent in agents if any(word in agent.name.lower() for word in ("critic", "reviewer"))
    ]


class StubModel(Model):
    """The model of a role that is left out. As a critic it approves, and otherwise it reports nothing."""

    name = "absent"

    async def complete(self, request: Request) -> Reply:
        fields = (request.schema or {}).get("properties", {})
        lists = {name: [] for name, field in fields.items() if field.get("type") == "array"}  # type: ignore[var-annotated]
        if request.schema is None:
            text = "Nothing."
        elif "approved" in fields:
            text = dumps({**lists, "approved": True})
        elif set(request.schema.get("required", ())) <= lists.keys():
            text = dumps(lists)
        else:
            return Reply(Message("assistant", "This role is left out."), Usage(), "refusal")
        return Reply(Message("assistant", text), Usage())

    def price(self, usage: Usage) -> float:
        return 0.0
