"""A team's code as one process has it: the agents that can be found by name, and a fingerprint to compare."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from depone.core.encoding import Json
from depone.runtime.definitions.agent import Agent
from depone.runtime.definitions.runnable import Runnable
from depone.teams.members import agents_of
from depone.teams.versions import agent_hash, code_hashes


class Code:
    def __init__(self, team: Runnable[Any], launch: Json | None = None) -> None:
        """Create this as soon as the team is loaded, before its files can change."""
        self.team = team
        self.agents: dict[str, Agent[Any]] = {}
        """The agents, by a key that is the same in every process that has this code."""
        alike: Counter[str] = Counter()
        for agent in agents_of(team, whole_module=True):
            alike[description := agent_hash(agent)] += 1
            self.agents[f"{description}.{alike[description]}"] = agent
        self.keys = {agent: key for key, agent in self.agents.items()}
        self.fingerprint = code_hashes(team, launch)
        """A hash for each part, by a name that a message can use."""

    def differences(self, other: Mapping[str, str]) -> list[str]:
        """Return the parts that differ. One that only one side has, such as the team file, is not compared."""
        return [part for part, hash in self.fingerprint.items() if other.get(part, hash) != hash]
