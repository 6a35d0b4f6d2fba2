"""A passage's lines, each with its place and the part that it plays."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from depone.core.claims import Evidence

BULLET = re.compile(r"\s*(?:>\s*)*(?:(?:[-*+•–]|\d{1,2}[.)])\s+(?:\[[ xX]\]\s+)?)?")
_HEADING = re.compile(r"(#{1,6})\s(.*)")
_RULE = re.compile(r"[\s|:=~*_+-]*|\s*(?:```|~~~).*")
_RECORD = re.compile(r"\s*(?:\{|\[\d|\d{4}[-/]\d\d[-/]\d\d|\d\d?:\d\d|[A-Z][a-z]{2} +\d\d? \d\d:|\d+(?:\.\d+){3} )")
_FIELD = re.compile(r"\s*[*\"]*(?:[A-Z][\w /#-]{0,30}|[\w.-]+)[*\"]*(?::\**\s| ?= ?)\s*\S")
_NOT_PROSE = re.compile(r"\.(?:log(?:\.\d+)?|jsonl?|ndjson|ya?ml|toml|ini|cfg|conf|py|js|ts|go|rs|sh|sql)(?:\.gz)?$")
_WRAPPED_CHARS = 55
_TITLE_CHARS = 80
_PASSAGE_CHARS = 3_000


@dataclass(frozen=True, slots=True)
class Line:
    """One line, or several that are one paragraph wrapped by hand."""

    passage: Evidence
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.passage.text[self.start : self.end]

    @property
    def indent(self) -> int:
        return len(self.text) - len(self.text.lstrip())

    @property
    def body(self) -> int:
        """Where its words start, after any bullet."""
        return self.start + BULLET.match(self.text).end()  # type: ignore[union-attr]

    @property
    def is_item(self) -> bool:
        return bool(self.passage.text[self.start : self.body].strip("> \t"))

    @property
    def is_blank(self) -> bool:
        return _RULE.fullmatch(self.text) is not None

    @property
    def is_record(self) -> bool:
        """A line of a log or of code, which is never cut into sentences."""
        return bool(_RECORD.match(self.text) or _NOT_PROSE.search(self.passage.source))

    @property
    def heading(self) -> tuple[int, str] | None:
        """Its level and words, if it is marked as a heading."""
        found = None if _NOT_PROSE.search(self.passage.source) else _HEADING.fullmatch(self.text)
        return (len(found[1]), found[2].strip("# \t")) if found else None

    @property
    def is_title(self) -> bool:
        """Whether it looks like a heading, in a file that has no way to mark one."""
        text = self.text.strip()
        if not 0 < len(text) <= _TITLE_CHARS or self.is_item or self.is_record or _FIELD.match(text):
            return False
        is_short = (
            len(text.split()) <= 4 or text.istitle() or text.isupper() or (self.start, self.passage.line) == (0, 1)
        )
        return is_short and text[0].isalnum() and not text[0].islower() and text[-1] not in ".!:;,"


def shortened(passage: Evidence) -> Iterator[Evidence]:
    """A long passage as several, each at its own position. Work on one may then grow faster than its length."""
    text, start, down = passage.text, 0, 0
    while start < len(text):
        end = start + _PASSAGE_CHARS
        if end < len(text):
            breaks = (text.rfind(mark, start + _PASSAGE_CHARS // 2, end) + 1 for mark in ("\n", ". ", " "))
            end = next(filter(None, breaks), end)
        line, row = passage.line and passage.line + down, passage.row and passage.row + down
        yield replace(passage, text=text[start:end], line=line, row=row)
        start, down = end, down + text.count("\n", start, end)


def lines_of(passage: Evidence) -> list[Line]:
    return [Line(passage, *found.span()) for found in re.finditer(r"^.*$", passage.text, re.MULTILINE)]


def unwrapped(lines: list[Line]) -> Iterator[Line]:
    """Each paragraph as one line. Items, fields and records keep their own."""
    start = lines[0].start if lines else 0
    for line, following in itertools.zip_longest(lines, lines[1:]):
        if following is None or not _runs_on(line, following):
            yield Line(line.passage, start, line.end)
            start = line.end + 1


def _runs_on(line: Line, following: Line) -> bool:
    if any(part.is_blank or part.heading or part.is_record for part in (line, following)):
        return False
    if following.is_item or _FIELD.match(following.text) or line.text.rstrip().endswith(("?", ":")):
        return False
    is_lower = following.text.lstrip("> \t")[:1].islower()
    return len(line.text) >= _WRAPPED_CHARS or (is_lower and not line.text.lstrip()[:1].islower() and not line.is_title)
