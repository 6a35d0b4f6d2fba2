"""A few lines that are redrawn at the foot of a terminal, and make way for whatever else is written.

Rich's Live cannot do that for a download's progress bar, which rewrites one unfinished line.
"""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TextIO, TypeAlias, cast

from rich.console import Console
from rich.text import Text

Draw: TypeAlias = Callable[[int, int], list[Text]]
"""From the width and the height that are free, to the lines."""

_FRAME_SECONDS = 0.125
_CPU_SHARE = 0.03
_ERASE_BELOW = "\x1b[J"
_ERASE_LINE = "\x1b[2K"


@contextlib.contextmanager
def redrawn(draw: Draw) -> Iterator[None]:
    """`draw` is called on a thread of its own, so the lines stay live while a tool blocks the event loop."""
    screen, stopping = _Screen(sys.stderr), threading.Event()

    def keep_drawing() -> None:
        pause = _FRAME_SECONDS
        while not stopping.wait(pause):
            began = time.thread_time()
            screen.show(draw)
            pause = min(1.0, max(_FRAME_SECONDS, (time.thread_time() - began) / _CPU_SHARE))

    thread = threading.Thread(target=keep_drawing, name="depone-progress", daemon=True)
    out = cast("TextIO", _Shared(sys.stdout, screen)) if sys.stdout.isatty() else sys.stdout
    with contextlib.redirect_stderr(cast("TextIO", _Shared(sys.stderr, screen))), contextlib.redirect_stdout(out):
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()
            screen.erase()


class _Screen:
    """The cursor rests on a blank line above the frame, so output from other processes is never erased."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._console = Console(file=stream, markup=False, emoji=False, highlight=False)
        self._lock = threading.RLock()
        self._frame = ""
        self._is_line_taken = False

    def show(self, draw: Draw) -> None:
        width, height = self._console.size
        lines = draw(width - 1, height - 2)[: max(0, height - 2)]
        with self._console.capture() as captured:
            for line in lines:
                line.truncate(width - 1, overflow="ellipsis")
                self._console.print(line, soft_wrap=True)
        frame = "".join(f"\n{_ERASE_LINE}{line}" for line in captured.get().split("\n")[:-1])
        with self._lock:
            if frame and frame != self._frame and not self._is_line_taken:
                self._send(f"{frame}{_ERASE_BELOW}\x1b[{len(lines)}A\r")
                self._frame = frame

    def erase(self) -> None:
        with self._lock:
            if self._frame:
                self._send(f"\r{_ERASE_BELOW}")
                self._frame = ""

    def write(self, stream: TextIO, text: str) -> int:
        with self._lock:
            if text:
                self.erase()
                self._is_line_taken = not text.endswith(("\n", "\r"))
            return stream.write(text)

    def _send(self, text: str) -> None:
        with contextlib.suppress(OSError):  # a terminal that has gone away must not end the run
            self._stream.write(text)
            self._stream.flush()


class _Shared:
    """Stands in for stdout or stderr."""

    def __init__(self, stream: TextIO, screen: _Screen) -> None:
        self._stream = stream
        self._screen = screen

    def write(self, text: str) -> int:
        return self._screen.write(self._stream, text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
