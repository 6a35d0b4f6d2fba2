"""The tools as a model sees them. Their docstrings are its instructions."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from depone.core.claims import Evidence
from depone.core.errors import ToolError
from depone.evidence.render import render
from depone.runtime.definitions.tool import Tool, ToolResult, tool
from depone.tools.readers.formats import read_blocks
from depone.tools.readers.limits import UnreadableError
from depone.tools.readers.text import BINARY
from depone.tools.sources.corpus import EMPTY, TOO_LONG, Corpus
from depone.tools.sources.globs import filters
from depone.tools.sources.grep import Pattern, grep
from depone.tools.sources.log_lines import Level, Window
from depone.tools.sources.logs import is_log, summarize
from depone.tools.sources.passages import with_headers
from depone.tools.sources.ranges import Range, read_range
from depone.tools.sources.tree import File

_LISTED = 200
_Count = Annotated[int, Field(ge=1)]


class Calls:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus

    def tools(self) -> list[Tool]:
        calls: list[Callable[..., ToolResult]] = [self.search, self.grep, self.read_file]
        if any(is_log(file.source) for file in self._corpus.readable()):
            calls.append(self.read_log)
        sources = [tool(call, effect="read", source=True) for call in calls]
        return [*sources, tool(self.list_files, effect="read")]

    def search(self, query: str, limit: _Count = 6) -> ToolResult:
        """Find the passages of the files that best match a question or some keywords, best first. Start here.

        Ask about one thing at a time. `limit` is at most 50.
        """
        found = self._corpus.search(query, min(limit, 50))
        notes = [] if found else ["Nothing matches. Try other words, or list_files to see what there is."]
        return _result(found, [*notes, *unread(self._corpus.problems(), 3)])

    def grep(
        self,
        pattern: str,
        path: str = "",
        context: Annotated[int, Field(ge=0)] = 0,
        match_case: bool = False,
        limit: _Count = 40,
    ) -> ToolResult:
        """Find the lines that match a regular expression, in file order. Use it for exact names, ids and codes.

        `path` narrows it to a source, a folder or a glob such as *.csv. `context` adds lines around each match.
        The syntax is RE2's: no look-around and no back-references.
        """
        compiled = Pattern(pattern, match_case=match_case)
        found, notes = grep(self._select(path), compiled, min(context, 10), min(limit, 200))
        if not found:
            notes = ["No line matches.", *notes, *unread(self._corpus.problems(), 3)]
        return _result(with_headers(found), notes)

    def read_file(
        self,
        source: str,
        start: _Count = 1,
        lines: _Count = 200,
        page: _Count | None = None,
        sheet: str | None = None,
        column: _Count = 1,
    ) -> ToolResult:
        """Read a source from line or row `start`. The result says how to read on.

        Give `page` for a PDF or slides, and `sheet` for a workbook. `column` starts within a very long line.
        """
        file = self._corpus.find(source)
        try:
            blocks, note = read_range(read_blocks(Path(file.path)), Range(start, lines, page, sheet, column))
        except UnreadableError as error:
            raise ToolError(f'"{file.source}" cannot be read: {error.cause}.') from error
        return _result(with_headers((file.source, block) for block in blocks), [note])

    def read_log(
        self,
        path: str = "",
        since: str | None = None,
        until: str | None = None,
        level: Level | None = None,
        pattern: str | None = None,
        limit: _Count = 30,
    ) -> ToolResult:
        """Summarize logs: similar lines are grouped, each group with its count and its first and last line.

        `path` is a source, a folder or a glob; the default is every log. `since` and `until` are times such as 14:05
        or 2025-03-01 14:05:30, by the log's own clock unless you add a zone. `level` is the lowest to keep, and
        `pattern` a regular expression that a line must match. Use read_file for the lines around one.
        """
        files = [file for file in self._select(path) if path.strip("./ ") or is_log(file.source)]
        return summarize(files, Window.parse(since, until), level, Pattern(pattern) if pattern else None, limit)

    def list_files(self, path: str = "") -> ToolResult:
        """List the sources with their sizes, and those that cannot be read. `path` narrows it to a folder or a glob."""
        files = self._select(path)
        lines = [f"{file.source} ({file.size:,} bytes)" for file in files[:_LISTED]]
        notes = [] if files else ["There are no files."]
        if len(files) > _LISTED:
            folders = Counter(file.source.rpartition("/")[0] or "." for file in files[_LISTED:]).most_common(30)
            rest = ", ".join(f"{folder}/ ({count:,})" for folder, count in folders)
            notes.append(f"{len(files) - _LISTED:,} more are in {rest}. Give a path to list them.")
        return ToolResult("\n".join([*lines, *(f"[{note}]" for note in notes + unread(self._corpus.problems(), 30))]))

    def _select(self, path: str) -> list[File]:
        files = self._corpus.readable()
        if exact := [file for file in files if file.source == path]:  # a name may start or end with a space
            return exact
        path = path.strip().removeprefix("./").strip("/")
        if path in ("", "."):
            return files
        globs = filters([path[:200]])
        named = [file for file in files if f"{file.source}/".startswith(f"{path}/")]
        return named or [file for file in files if globs.cover(file.source.lower())] or [self._corpus.find(path)]


def unread(problems: Mapping[str, str], most: int) -> list[str]:
    """Sentences on what could not be read, naming at most `most` files with a cause each."""
    binary = [source for source, problem in problems.items() if problem == BINARY]
    named = [(source, problem) for source, problem in problems.items() if problem not in (BINARY, EMPTY)]
    notes = [f'Not {"searched" if why == TOO_LONG else "read"}: "{source}": {why}.' for source, why in named[:most]]
    if len(named) > most:
        notes.append(f"Not read, in whole or in part: {len(named) - most:,} more files.")
    if binary:
        rest = f" and {len(binary) - 3:,} more" if len(binary) > 3 else ""
        notes.append(f"Skipped as not text: {', '.join(binary[:3])}{rest}.")
    return notes


def _result(evidence: Sequence[Evidence], notes: Sequence[str]) -> ToolResult:
    return ToolResult("\n\n".join(filter(None, [render(evidence), *(f"[{note}]" for note in notes)])), evidence)
