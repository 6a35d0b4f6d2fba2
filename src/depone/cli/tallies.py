"""Progress through many runs: a bar at a terminal, and a line now and then in a log."""

import contextlib
import time
from collections.abc import Callable, Iterator

from depone.cli.terminal import console, tell
from depone.core.events import Event
from depone.teams.batch.schedule import Tally

_LOG_SECONDS = 10.0


def spend(tally: Tally) -> str:
    return f"{tally.tokens:,} tokens" + (f", ${tally.cost:,.{2 if tally.cost >= 1 else 4}f}" if tally.cost else "")


def notices(then: Callable[[Event], None] | None = None) -> Callable[[Event], None]:
    """A listener that passes on each notice once, however many runs give it."""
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
        if time.monotonic() - self._logged >= _LOG_SECONDS:
            self._logged = time.monotonic()
            tell(line)
