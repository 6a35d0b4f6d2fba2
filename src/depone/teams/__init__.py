"""Team files, and the built-in teams."""

from depone.teams.loading import from_launch, launch, load

__all__ = ["from_launch", "launch", "load"]
