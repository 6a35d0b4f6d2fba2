"""Progress on stderr while a run goes on."""

import contextlib
from collections.abc import Callable, Iterator

from depone.cli.terminal import one_line, tell
from depone.core.encoding import as_text
from depone.core.events import Event
from depone.core.records import Kind


@contextlib.contextmanager
def progress(*, quiet: bool) -> Iterator[Callable[[Event], None]]:
    """A listener for one session of a run. Notices are shown even when quiet."""

    def show(event: Event) -> None:
        if event.kind == "notice":
            tell(event.text)
        elif quiet:
            return
        elif event.kind == Kind.AGENT:
            tell(f"{event.data['name']}: started")
        elif event.kind == "tool":
            tell(f"{event.data['agent']}: {event.data['tool']} {one_line(as_text(event.data['arguments']))}")

    yield show
