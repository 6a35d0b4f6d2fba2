"""Running on several machines: teams on Temporal workers, and runs that events start."""

from depone.distributed.fleet import Fleet
from depone.distributed.subscription import dead_letters, publish, subscribe

__all__ = ["Fleet", "dead_letters", "publish", "subscribe"]
