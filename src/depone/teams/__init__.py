"""Team files, and the built-in teams."""

from depone.teams.loading import from_launch, launch, load
from depone.teams.references import Failure

__all__ = ["Failure", "from_launch", "launch", "load"]
