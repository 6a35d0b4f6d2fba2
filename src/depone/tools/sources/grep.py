"""Finding a pattern in files of any size."""

import re
import time
from collections.abc import Iterator, Sequence

from depone.core.errors import ToolError
from depone.documents.blocks import Block
from depone.documents.index.corpus import Corpus
from depone.documents.index.passages import cut
from depone.documents.index.tree import File
from depone.documents.limits import UnreadableError

SCAN_SECONDS = 100
_MAX_PATTERN_CHARS = 1_000
_CLASSES = {r"\w": r"\pL\pM\pN_", r"\d": r"\p{Nd}", r"\s": r"\pZ\s"}
_ESCAPE_OR_SET = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*+\]")
_LINE_CHARS = 600
_RESULT_CHARS = 16_000
_BOUNDARY = re.compile(r"[\s;]|,(?!\d{3}\b)")


class Pattern:
    """A model's regular expression. RE2 runs it in time linear in the text, so no pattern can hang a run."""

    def __init__(self, pattern: str, *, match_case: bool = False) -> None:
        import re2

        if len(pattern) > _MAX_PATTERN_CHARS:
            raise ToolError("The pattern is too long. Use a simpler one.")
        self._has_layout_marks = bool(re.search(r"\\[|^]|\[\|\]", pattern))
        options = re2.Options()
        options.case_sensitive, options.log_errors, options.never_capture = match_case, False, True
        try:
            self._compiled = re2.compile(f"(?m){_for_any_script(pattern)}".encode(errors="replace"), options)
        except re2.error as error:
            cause = error.args[0].decode(errors="replace").partition(":")[0]
            raise ToolError(
                f"The pattern is not valid: {cause}. To match ( [ {{ * + ? put \\ before it. "
                "There is no look-around or back-reference, and more than 1,000 counted repeats are too large."
            ) from None

    def is_in(self, text: str) -> bool:
        return self._compiled.search(text.encode(errors="replace")) is not None

    def may_be_on(self, words: str) -> bool:
        """Return whether a page with these words may match once it is laid out, which joins lines and adds marks."""
        return self._has_layout_marks or self.is_in(words) or self.is_in(" ".join(words.split()))

    def lines(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each line that matches."""
        if self.is_in(text):
            start = 0
            for line in text.split("\n"):
                if self.is_in(line):
                    yield start, start + len(line)
                start += len(line) + 1

    def start_in(self, line: str) -> int:
        """Return where the first match starts in a line that has one."""
        data = line.encode(errors="replace")
        return len(data[: self._compiled.search(data).start()].decode(errors="ignore"))


def _for_any_script(pattern: str) -> str:
    """Widen the classes that RE2 limits to ASCII, so that a word may be Russian and a space may be non-breaking."""

    def widen(token: re.Match[str]) -> str:
        text = token[0]
        if text.startswith("["):
            return re.sub(r"\\.", lambda escape: _CLASSES.get(escape[0], escape[0]), text)
        if members := _CLASSES.get(text.lower()):
            return f"[{'^' * text.isupper()}{members}]"
        return r"(?:\b|^|$|[^\pL\pM\pN_])" if text == r"\b" and not pattern.isascii() else text

    return _ESCAPE_OR_SET.sub(widen, pattern)


def _line_around(text: str, position: int) -> tuple[int, int]:
    end = text.find("\n", position)
    return text.rfind("\n", 0, position) + 1, len(text) if end < 0 else end


def scan(
    corpus: Corpus, files: Sequence[File], notes: list[str], pattern: Pattern | None = None
) -> Iterator[tuple[str, Block]]:
    """Yield the blocks of these files, within the time limit. Whatever was not reached is added to `notes`.

    Given a pattern, it passes over those pages of a PDF that cannot match, rather than lay them out.
    """
    deadline = time.monotonic() + SCAN_SECONDS
    for file in filter(None, map(corpus.current, files)):
        try:
            if pattern and corpus.entry(file).storage == "pages":
                blocks = corpus.page_blocks(file, corpus.pages_matching(file, pattern.may_be_on))
            else:
                blocks = corpus.blocks(file)
            for block in blocks:
                if time.monotonic() > deadline:
                    notes.append(f'Stopped after {SCAN_SECONDS} s, in "{file.source}". The rest was not looked at.')
                    return
                yield file.source, block
        except UnreadableError as error:
            notes.append(f'"{file.source}" could not be read to its end: {error.cause}.')


def grep(
    corpus: Corpus, files: Sequence[File], pattern: Pattern, context: int, limit: int
) -> tuple[list[tuple[str, Block]], list[str]]:
    """Return the matching lines, and notes on what was left out."""
    found: list[tuple[str, Block]] = []
    notes: list[str] = []
    size = 0
    for source, block in scan(corpus, files, notes, pattern):
        text, shown = block.text, -1
        for start, end in pattern.lines(text):
            if len(found) == limit or size > _RESULT_CHARS:
                return found, [*notes, f"These are the first {len(found)} matches. Narrow the pattern or the path."]
            if end - start > _LINE_CHARS:
                start, end = _excerpt(text, start, end, start + pattern.start_in(text[start:end]))
                note = "Long lines are shown only around the match."
                notes += [note] * (note not in notes)
            else:
                start, end = _widen(text, start, end, context)
            if end > shown:  # the context of two matches may overlap
                found.append((source, block.part(max(start, shown + 1), end)))
                size, shown = size + end - start, end
    return found, notes


def _excerpt(text: str, start: int, end: int, at: int) -> tuple[int, int]:
    """Return the part of a long line that is around `at`, in whole words."""
    if (early := at - _LINE_CHARS // 2) > start:
        boundary = _BOUNDARY.search(text, early, at)
        start = boundary.end() if boundary else early
    return start, at + cut(text[at : min(end, at + _LINE_CHARS)], 0, _LINE_CHARS // 2)


def _widen(text: str, start: int, end: int, lines: int) -> tuple[int, int]:
    for _ in range(lines):
        if start and start - (above := _line_around(text, start - 1)[0]) <= _LINE_CHARS:
            start = above
        if end < len(text) and (below := _line_around(text, end + 1)[1]) - end <= _LINE_CHARS:
            end = below
    return start, end
