"""What `control` needs from a fleet. `depone.distributed.client` implements it, and is loaded only when needed."""

from typing import Any, Protocol

from depone.core.errors import require
from depone.core.outcome import Outcome
from depone.runtime.definitions.options import Options
from depone.runtime.definitions.runnable import Runnable
from depone.store.store import TEMPORAL, RunInfo, Store


class Workers(Protocol):
    async def connect(self) -> object:
        """Raise ConfigError if the workers' scheduler cannot be reached."""

    async def submit(self, team: Runnable[Any], task: Any, options: Options) -> str:
        """Start or resume a run, and return its id without waiting."""

    async def run(self, team: Runnable[Any], task: Any, options: Options) -> Outcome[Any]:
        """Start or resume a run, and wait for its outcome."""

    async def resume(self, store: Store, info: RunInfo, team: Runnable[Any] | None, options: Options) -> Outcome[Any]:
        """Resume a stored run and wait for its outcome. Given a team, workers must have that code from now on."""

    async def cancel(self, store: Store, info: RunInfo) -> None:
        """Return once the run is no longer running on workers."""


def workers_at(address: str, namespace: str | None = None) -> Workers:
    workers: Workers = require("depone.distributed.client", "temporal").TemporalWorkers(address, namespace)
    return workers


def workers_of(info: RunInfo) -> Workers | None:
    """Return the workers that a run was last given to, or None for a run that lives in one process."""
    where = info.setup.get(TEMPORAL)
    return workers_at(where["address"], where["namespace"]) if where else None
