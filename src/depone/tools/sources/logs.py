"""Summarizing logs: similar lines form a group, which is shown with its count and its first and last line."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from depone.core.claims import Evidence
from depone.documents.blocks import Block
from depone.documents.index.corpus import Corpus
from depone.documents.index.passages import cut
from depone.documents.index.tree import File
from depone.documents.index.words import COLOUR
from depone.evidence.render import render
from depone.runtime.definitions.tool import ToolResult
from depone.tools.sources.grep import Pattern, scan
from depone.tools.sources.log_lines import LEVELS, Level, Moment, Window, level_of, moment_of, shape_of

_LOG_NAME = re.compile(r"(?:^|/)logs?/|[._/-]log(?:[.-]\d[\d-]*|\.txt)?(?:\.gz)?$|\.(?:jsonl|ndjson|out|err)(?:\.gz)?$")
_MAX_GROUPS = 20_000
_MANY_VALUES = 5
_LINE_CHARS = 500
_RESULT_CHARS = 16_000


def is_log(source: str) -> bool:
    return bool(_LOG_NAME.search(source.lower()) or re.search(r"(?:^|/)(?:syslog|messages|logs?\.txt)\b", source))


@dataclass(frozen=True, slots=True, order=True)
class _Line:
    order: int
    source: str
    number: int
    text: str

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.source, self.text[: cut(self.text, 0, _LINE_CHARS)], self.number)


@dataclass(slots=True)
class _Group:
    count: int
    first: _Line
    last: _Line


_Groups = dict[tuple[str, int | None, str], _Group]
"""By source, level and shape."""


def summarize(
    corpus: Corpus, files: Sequence[File], window: Window, level: Level | None, pattern: Pattern | None, limit: int
) -> ToolResult:
    groups: _Groups = {}
    notes: list[str] = []
    total = undated = unlevelled = 0
    least = LEVELS.index(level) if level else None
    timed = bool(window.since or window.until)
    for source, number, text, moment, rank in _lines(scan(corpus, files, notes)):
        total += 1
        undated += timed and moment is None
        unlevelled += least is not None and rank is None
        if (timed and not (moment and window.holds(moment))) or (least is not None and (rank is None or rank < least)):
            continue
        if pattern and not pattern.is_in(text):
            continue
        line, key = _Line(total, source, number, text[: 2 * _LINE_CHARS]), (source, rank, shape_of(text[:_LINE_CHARS]))
        if key not in groups and len(groups) >= _MAX_GROUPS:
            key = source, rank, ""
        if group := groups.get(key):
            group.count, group.last = group.count + 1, line
        else:
            groups[key] = _Group(1, line, line)
    notes += [f"{undated:,} lines with no time that could be read were left out."] * bool(undated)
    notes += [f"{unlevelled:,} lines with no level were left out."] * bool(unlevelled)
    return _report(_merge(groups), total, limit, notes)


def _lines(blocks: Iterable[tuple[str, Block]]) -> Iterator[tuple[str, int, str, Moment | None, int | None]]:
    """A line with no time of its own, as in a stack trace, has the time and level of the entry that it continues."""
    current, moment, rank = "", None, None
    for source, block in blocks:
        if source != current:
            current, moment, rank = source, None, None
        for number, text in enumerate(block.text.split("\n") if block.line else (), block.line or 1):
            if text.strip():
                head = COLOUR.sub("", text[: 4 * _LINE_CHARS])
                if own := moment_of(head):
                    moment, rank = own, level_of(head)
                elif not text[0].isspace() and ((stated := level_of(head)) is not None or moment is None):
                    rank = stated
                yield source, number, text, moment, rank


def _merge(groups: _Groups) -> _Groups:
    """Join shapes that differ in one word which takes many values, as a user's name does.

    Drain joins any two that are mostly alike, and so hides "payment failed" among "payment accepted".
    """
    for position in range(max((key[2].count(" ") + 1 for key in groups), default=0)):
        alike: dict[tuple[str, int | None, str], list[tuple[str, int | None, str]]] = {}
        for key in groups:
            words = key[2].split(" ")
            if len(words) > max(position, 3) and not words[position].strip('",').isdigit():
                words[position] = "*"
                alike.setdefault((*key[:2], " ".join(words)), []).append(key)
        for general, keys in alike.items():
            if len(keys) >= _MANY_VALUES:
                groups[general] = _joined([groups.pop(key) for key in keys])
    return groups


def _joined(groups: Sequence[_Group]) -> _Group:
    return _Group(sum(g.count for g in groups), min(g.first for g in groups), max(g.last for g in groups))


def _report(groups: _Groups, total: int, limit: int, notes: Iterable[str]) -> ToolResult:
    kept = sum(group.count for group in groups.values())
    parts = [f"{kept:,} of {total:,} lines, in {len(groups):,} groups of similar lines."]
    evidence: list[Evidence] = []
    for (_, rank, shape), group in _by_interest(groups)[:limit]:
        if sum(map(len, parts)) > _RESULT_CHARS:
            break
        lines = [line.evidence for line in dict.fromkeys([group.first, group.last])]
        what = " ".join(filter(None, ["" if shape else "assorted", "" if rank is None else LEVELS[rank], "line"]))
        title = f"{group.count} {what}s, first and last:" if group.count > 1 else f"1 {what}:"
        parts.append(f"{title}\n{render(lines)}")
        # Code did the counting, so a claim may state the count although no line does.
        count = f'count of lines like "{group.first.source}" line {group.first.number} = {group.count}'
        evidence += [*lines, Evidence("calculation", count, kind="calculation")]
    if (hidden := len(groups) - len(parts) + 1) > 0:
        notes = [*notes, f"{hidden:,} more groups are not shown. Narrow the time, the level or the pattern."]
    return ToolResult("\n\n".join([*parts, *(f"[{note}]" for note in notes)]), evidence)


def _by_interest(groups: _Groups) -> list[tuple[tuple[str, int | None, str], _Group]]:
    """Sort by severity. Within a level the commonest and rarest groups alternate, as a cause is often logged once."""
    ordered: _Groups = {}
    for rank in sorted({key[1] or 0 for key in groups}, reverse=True):
        level = [item for item in groups.items() if (item[0][1] or 0) == rank]
        common = sorted(level, key=lambda item: (-item[1].count, item[1].first))
        rare = sorted(level, key=lambda item: (item[1].count, item[1].first))
        ordered.update(item for pair in zip(common, rare, strict=True) for item in pair)
    return list(ordered.items())
