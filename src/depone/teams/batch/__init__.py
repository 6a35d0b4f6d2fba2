"""One run of a team for each row of a spreadsheet."""

from depone.teams.batch.batch import run_batch
from depone.teams.batch.schedule import Tally

__all__ = ["Tally", "run_batch"]
