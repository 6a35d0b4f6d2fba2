"""The one place that starts, lists, decides, resumes, forks and cancels runs, in this process or on workers.

The command line, the viewer, the servers and `depone.runs` are thin layers over these functions.
"""

from depone.control.asking import ask, last_answer, prepare_ask
from depone.control.communication import board_writes, envelopes
from depone.control.decisions import (
    DECISIONS,
    Decision,
    apply,
    decide,
    open_pending,
    propose,
    unfinished_writes,
    wait_until_recorded,
)
from depone.control.decisions import cancel_any as cancel
from depone.control.decisions import pending_of_any as pending
from depone.control.decisions import resume_any as resume
from depone.control.deletion import delete
from depone.control.edits import with_changes
from depone.control.following import follow
from depone.control.forks import fork
from depone.control.listing import list_runs, mentions, needs_resume, with_state
from depone.control.replays import check_waiting, replay, step_again
from depone.control.run import relaunch, start
from depone.control.summaries import RunSummary, summarise
from depone.control.supervision import supervise
from depone.control.workers import Workers, workers_at

__all__ = [
    "DECISIONS",
    "Decision",
    "RunSummary",
    "Workers",
    "apply",
    "ask",
    "board_writes",
    "cancel",
    "check_waiting",
    "decide",
    "delete",
    "envelopes",
    "follow",
    "fork",
    "last_answer",
    "list_runs",
    "mentions",
    "needs_resume",
    "open_pending",
    "pending",
    "prepare_ask",
    "propose",
    "relaunch",
    "replay",
    "resume",
    "start",
    "step_again",
    "summarise",
    "supervise",
    "unfinished_writes",
    "wait_until_recorded",
    "with_changes",
    "with_state",
    "workers_at",
]
