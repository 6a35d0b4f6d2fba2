"""The Context: what a tool or a hook knows about the run that calls it."""

from collections.abc import Callable
from typing import Any, Generic

from typing_extensions import TypeVar

from depone.runtime.comms.hub import Hub
from depone.runtime.comms.memory import ContextMemory, Memory
from depone.runtime.definitions.signatures import BaseContext
from depone.runtime.run.run import Run

Deps_co = TypeVar("Deps_co", covariant=True, default=Any)


class Context(BaseContext, Generic[Deps_co]):
    """Given to a tool that has a parameter of this type. The model never sees that parameter.

    `Context[Deps]` tells type checkers the type of `deps`.
    """

    def __init__(
        self,
        key: str,
        deps: Deps_co,
        open_run: Callable[[], Run],
        run_id: str = "",
        agent: str = "",
        hub: Hub | None = None,
    ) -> None:
        self.key = key
        """An idempotency key: the same whenever this call is made again."""
        self.deps = deps
        """Whatever the caller passed as `deps=`, such as a database pool. It is never recorded."""
        self.run_id = run_id
        self.agent = agent
        """The name of the agent, or of the team for a call from team code."""
        self.tags = dict(hub.tags if hub else {})
        """The run's tags."""
        self._open_run = open_run
        self._hub = hub

    def memory(self, namespace: str) -> Memory:
        """Return the memory under this namespace. What is written through it gets the run's tags."""
        return ContextMemory(namespace, self._hub) if self._hub else Memory(namespace)

    @property
    def run(self) -> Run:
        """A child run, for an async tool that asks agents or uses the blackboard.

        Declare such a tool `read` if it changes nothing itself, and otherwise `idempotent`. After a crash it is
        entered again, and what it asked for replays.
        """
        return self._open_run()
