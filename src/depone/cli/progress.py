"""Progress on stderr while a run goes on: a live tree at a terminal, and labelled lines anywhere else."""

import contextlib
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator

from depone.cli.labels import call_line, family
from depone.cli.terminal import tell
from depone.core.events import Event
from depone.core.records import Kind
from depone.core.status import Reason

_NAMED_IN_A_FAMILY = 8
_NAMED_IN_ALL = 50
_NAMED_FAILURES = 10
_COUNT_SECONDS = 10.0


def is_live(*, quiet: bool) -> bool:
    """Whether a person is watching, at a terminal that can be drawn on."""
    return not quiet and sys.stderr.isatty() and os.environ.get("TERM", "").lower() not in ("dumb", "unknown")


@contextlib.contextmanager
def progress(*, quiet: bool) -> Iterator[Callable[[Event], None]]:
    """A listener for one session of a run. Notices are shown even when quiet."""
    with contextlib.ExitStack() as stack:
        follow: Callable[[Event], None] | None = None
        if is_live(quiet=quiet):
            from depone.cli.live_tree import LiveTree
            from depone.cli.screen import redrawn

            tree = LiveTree()
            stack.enter_context(redrawn(tree.lines))
            follow = tree.hear
        elif not quiet:
            follow = _Log().hear

        def show(event: Event) -> None:
            if event.kind == "notice":
                tell(event.text)
            elif follow:
                follow(event)

        yield show


class _Log:
    """The first few agents of each family get lines of their own. The rest are counted."""

    def __init__(self) -> None:
        self._families: Counter[str] = Counter()
        self._named: dict[str, str] = {}
        self._counted: dict[str, str] = {}
        self._endings: Counter[str] = Counter()
        self._counted_at = time.monotonic()

    def hear(self, event: Event) -> None:
        path, data = event.path, event.data
        if event.kind == Kind.AGENT:
            self._start(path, data["name"])
        elif event.kind == "tool" and path.rpartition("/")[0] not in self._counted:
            tell(f"{data['agent']}: {call_line(data['tool'], data['arguments'])}")
        elif event.kind == Kind.PENDING:
            tell(f"{data['agent']}: waiting ({data['kind']})")
        elif event.kind == Kind.OUTCOME and path:
            self._end(path, data.get("reason"), data.get("name"))
        if self._counted and (event.kind == "done" or time.monotonic() - self._counted_at >= _COUNT_SECONDS):
            self._counted_at = time.monotonic()
            still = "unfinished" if event.kind == "done" else "running"
            counts = {**self._endings, still: len(self._counted) - self._endings.total()}
            states = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
            tell(f"{len(self._counted):,} more agents: {states}")

    def _start(self, path: str, name: str) -> None:
        self._families[family(name)] += 1
        if self._families[family(name)] <= _NAMED_IN_A_FAMILY and len(self._named) < _NAMED_IN_ALL:
            self._named[path] = name
            tell(f"{name}: started")
        else:
            self._counted[path] = name

    def _end(self, path: str, reason: str | None, name: str | None) -> None:
        """`name` is there if an agent did not complete, even one that was refused its start."""
        status = Reason(reason).status.value if reason else "completed"
        line = f"{status} ({reason})" if reason else status
        if path in self._named:
            tell(f"{self._named[path]}: {line}")
        elif name or path in self._counted:
            self._counted.setdefault(path, name or "")
            self._endings[status] += 1
            if reason and self._endings.total() - self._endings["completed"] <= _NAMED_FAILURES:
                tell(f"{self._counted[path]}: {line}")
