"""Recognizing the effects of runs that were recorded under rule 1.

That rule hashed an agent's instructions, its output schema and the whole text of its task into its path. The hash
cannot be made again once any of those is reworded, so these functions compare a request with what was recorded.
"""

import json
from collections.abc import Sequence
from typing import Any

from depone.core.encoding import Json, digest, plain
from depone.core.messages import Message
from depone.core.records import Kind
from depone.runtime.replay.identity import OldRule, extends
from depone.store.journal import Index


def for_ask(
    journal: Index, wording: Sequence[Any], task: Any, rest: Sequence[Any], opening: Message, *, has_key: bool
) -> OldRule:
    """`wording` is the agent's instructions and output schema, and `rest` is what it was given and its history."""

    def likeness(path: str) -> int:
        start = journal.get(path, Kind.AGENT)
        if start is None:  # it was refused its start, or cancelled before it
            return int(_op(journal, path) == "ask")
        recorded = start.get("opening", {}).get("content", "")
        if recorded == opening.content:
            return 3
        then, now = recorded.split("\n"), opening.content.split("\n")
        if len(then) == len(now) and all(map(_is_same_line, now, then)):
            return 2
        # Depone's own wording of passages and claims may have changed, so beside those only the task is compared.
        has_same_task = (
            recorded.endswith(task.strip("\n")) if isinstance(task, str) else _is_same_line(now[-1], then[-1])
        )
        fits = has_key or (bool(opening.evidence) and (has_same_task or task is None))
        return int(fits and not journal.may_be_outdated(path))

    return OldRule([digest(wording), task, *rest], likeness)


def for_team(journal: Index, task: Any, *, has_key: bool) -> OldRule:
    def likeness(path: str) -> int:
        start = journal.get(path, Kind.TEAM) or {}
        return 0 if "task" not in start else 2 if extends(plain(task), start["task"]) else int(has_key)

    return OldRule(task, likeness)


def for_call(journal: Index, arguments: Json) -> OldRule:
    def likeness(path: str) -> int:
        call = journal.get(path, Kind.CALL)
        return int(call is not None and extends(arguments, call.get("arguments", {})))

    return OldRule(arguments, likeness)


def in_order(inputs: Any) -> OldRule:
    """For an effect whose inputs were not recorded, and which is recorded as soon as it is asked for."""
    return OldRule(inputs, lambda path: 1)


def _is_same_line(line: str, recorded: str) -> bool:
    """A typed value is written as one line of JSON, and its type may have gained fields."""
    try:
        return line == recorded or extends(json.loads(line), json.loads(recorded))
    except ValueError:
        return False


def _op(journal: Index, path: str) -> str | None:
    return (journal.get(path, Kind.RELEASE) or {}).get("op")
