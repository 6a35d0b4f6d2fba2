"""Progress on stderr: at a terminal a live tree for one run or a bar for many, and plain lines anywhere else."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from depone.cli.terminal import call_line, console, family, tell
from depone.core.events import Event
from depone.core.status import Reason

if TYPE_CHECKING:
    from depone.teams.batch.schedule import Tally

_NAMED_IN_A_FAMILY = 8
_NAMED_IN_ALL = 50
_NAMED_FAILURES = 10
_COUNT_SECONDS = 10.0


def is_live(*, quiet: bool) -> bool:
    """Return whether a person is watching, at a terminal that can be drawn on."""
    return not quiet and sys.stderr.isatty() and os.environ.get("TERM", "").lower() not in ("dumb", "unknown")


@contextlib.contextmanager
def progress(*, quiet: bool) -> Iterator[Callable[[Event], None]]:
    """Yield a listener for one session of a run. Notices are shown even when quiet."""
    with contextlib.ExitStack() as stack:
        follow: Callable[[Event], None] | None = None
        if is_live(quiet=quiet):
            from depone.cli.live_tree import LiveTree, redrawn

            tree = LiveTree()
            stack.enter_context(redrawn(tree))
            follow = tree.on_event
        elif not quiet:
            follow = _Log().on_event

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

    def on_event(self, event: Event) -> None:
        path, data = event.path, event.data
        if event.kind == "agent":
            self._start(path, data["name"])
        elif event.kind == "tool" and path.rpartition("/")[0] not in self._counted:
            tell(f"{data['agent']}: {call_line(data['tool'], data['arguments'])}")
        elif event.kind == "pending":
            tell(f"{data['agent']}: waiting ({data['kind']})")
        elif event.kind == "outcome" and path:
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


def spend(tally: Tally) -> str:
    return f"{tally.tokens:,} tokens" + (f", ${tally.cost:,.{2 if tally.cost >= 1 else 4}f}" if tally.cost else "")


def notices(then: Callable[[Event], None] | None = None) -> Callable[[Event], None]:
    """Return a listener that prints each notice once, however many runs give it."""
    told: set[str] = set()

    def listen(event: Event) -> None:
        if event.kind == "notice" and event.text not in told:
            told.add(event.text)
            tell(event.text)
        if then:
            then(event)

    return listen


@contextlib.contextmanager
def tally_bar(unit: str, *, quiet: bool) -> Iterator[Callable[[Tally], None]]:
    from rich.progress import BarColumn, Progress, TextColumn

    screen, pace = console(stderr=True), _Pace(unit)
    if quiet or not screen.is_terminal:
        yield (lambda tally: None) if quiet else pace.log
        return
    with Progress(BarColumn(24), TextColumn("{task.description}", markup=False), console=screen, transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda tally: bar.update(task, total=tally.total, completed=tally.done, description=pace.line(tally))


class _Pace:
    """Runs that were finished earlier take no time, so they are left out of the estimate."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._tally: Tally | None = None
        self._began = self._logged = time.monotonic()
        self._at_start = 0

    def line(self, tally: Tally) -> str:
        if tally is not self._tally:
            self._tally, self._began, self._at_start = tally, time.monotonic(), tally.done
        parts = [f"{tally.done:,} of {tally.total:,} {self._unit}"]
        parts += [f"{count:,} {status}" for status, count in tally.statuses.items() if status != "completed"]
        parts.append(spend(tally))
        if (ran := tally.done - tally.recalled - self._at_start) > 0:
            minutes, seconds = divmod(round((time.monotonic() - self._began) / ran * (tally.total - tally.done)), 60)
            parts.append(f"{minutes // 60}:{minutes % 60:02}:{seconds:02} left")
        return " · ".join(parts)

    def log(self, tally: Tally) -> None:
        line = self.line(tally)
        if time.monotonic() - self._logged >= _COUNT_SECONDS:
            self._logged = time.monotonic()
            tell(line)
