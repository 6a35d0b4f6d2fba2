"""What the blackboards, mailboxes, topics and memories of one run share."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from depone.runtime.replay.fork import Fork
from depone.store.schema import run_space, shared_space
from depone.store.store import Store

SHARED_POLL_SECONDS = 0.2
"""How often to look at a board or a log that other processes may write to."""


@dataclass(frozen=True, slots=True)
class Hub:
    store: Store
    run_id: str
    origin: str
    """The run that this one descends from. In shared data, a fork's unchanged write counts as the same write."""
    fork: Fork
    tags: Mapping[str, str]
    is_trial: bool
    """This is a replay, a rehearsal or a dry run, which must not change any memory."""
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    locks: defaultdict[tuple[str, str], asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))

    def space(self, shared: str | None) -> str:
        return shared_space(shared) if shared else run_space(self.run_id)
