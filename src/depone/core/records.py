"""The journal's rows. docs/journal.md gives each kind's body.

A path names one effect's place in the run's tree, such as `review-1f0c2a9b/researcher-77d01c3e/2.0`:
the first tool call of the researcher's second step. The run itself has the empty path.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from depone.core.encoding import Json

SEGMENT = re.compile(r"(?P<name>[^/]*)-(?P<hashes>[0-9a-f]{8}(?:_[0-9a-f]{8}){0,2})(?P<count>\.\d+)?(?=/|$)")
"""The part of a path that names something that team code asked for."""

FATAL = "fatal"
"""The class of error in a tool's result that ends the whole run."""


class Kind(StrEnum):
    SESSION = "session"
    TEAM = "team"
    AGENT = "agent"
    OUTCOME = "outcome"
    RESERVE = "reserve"
    REPLY = "reply"
    ERROR = "error"
    CALL = "call"
    INTENT = "intent"
    ATTEMPT = "attempt"
    RESULT = "result"
    NOTE = "note"
    COMPACTION = "compaction"
    APPROVAL_CHECK = "approval_check"
    PENDING = "pending"
    ANSWER = "answer"
    TIMER = "timer"
    PATCH = "patch"
    RELEASE = "release"
    RETRY = "retry"
    INHERITED = "inherited"


@dataclass(frozen=True, slots=True)
class Record:
    path: str
    kind: str
    body: Json
    at: float
    seq: int = 0
    """Its position in the run, from 1. Set when it is read back from a store."""


def join(path: str, segment: str) -> str:
    return f"{path}/{segment}" if path else segment


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def lineage(path: str) -> Iterator[str]:
    """Yield the path, then each of its ancestors up to the run."""
    while path:
        yield path
        path = parent_of(path)
    yield ""


def is_within(path: str, ancestor: str) -> bool:
    return not ancestor or path == ancestor or path.startswith(ancestor + "/")
