"""Workers' reports, measured, cut and merged until one agent can read them."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, Field

from depone import Agent, Claim, Run
from depone.helpers import as_text, estimate_tokens, plain

MERGE = """\
You merge other agents' reports into one shorter report, for a lead who will not see the originals. Keep every fact \
that bears on the task, with its citations copied exactly. Fold duplicates together and drop what is beside the \
point. Where reports disagree, keep both sides. Draw no conclusion, and add nothing."""

_MERGE_SHARE = 0.6
_TOKENS_A_TAG = 10


class Findings(BaseModel):
    """What the sources state that bears on the task. Report facts, and leave conclusions to the lead."""

    facts: list[Claim]
    gaps: list[str] = Field(default=[], description="What you looked for and did not find, or could not read.")


class Merged(Findings):
    """The reports as one."""

    notes: list[str] = Field(default=[], description="What matters but came without a citation, and whose it is.")


@dataclass(frozen=True, slots=True)
class Report:
    label: str
    value: Any
    tokens: int
    part: int = 0

    @classmethod
    def of(cls, label: str, value: Any, part: int = 0) -> Self:
        return cls(label, value, _tokens(value) + estimate_tokens(label) + _TOKENS_A_TAG, part)


def size(reports: Iterable[Report]) -> int:
    return sum(report.tokens for report in reports)


async def merge(run: Run, task: Any, reports: list[Report], lead: Agent[Any], room: int) -> list[Report]:
    """Merge in rounds on the lead's model, until the reports fit in `room` tokens or stop shrinking."""
    merger = lead.replace(instructions=MERGE, output=Merged, tools=(), checks=(), budget=None)
    scope = run.scope("merge", share=_MERGE_SHARE)

    async def as_one(batch: list[Report]) -> list[Report]:
        merged = await scope.ask(merger, task, given=labelled(batch), key="merge")
        report = Report.of("merged reports", merged.output)
        return batch if merged.reason or report.tokens >= size(batch) else [report]

    while (before := size(reports)) > room:
        batches = await asyncio.gather(*map(as_one, _batches(_in_parts(reports, room), room)))
        reports = [report for batch in batches for report in batch]
        if size(reports) > 0.9 * before:
            break
    return reports


def trimmed(reports: list[Report], room: int) -> dict[str, Any]:
    """As much as fits, by label, and word of what did not. Each report's first part comes before any second."""
    if size(reports) <= room:
        return labelled(reports)
    parts = sorted(_in_parts(reports, room), key=lambda report: report.part)
    kept = []
    for report in parts:
        if report.tokens <= room:
            kept.append(report)
            room -= report.tokens
    left_out = f"{len(parts) - len(kept)} of {len(parts)} reports did not fit. Say that your answer is incomplete."
    return labelled(kept) | ({"left out": left_out} if len(kept) < len(parts) else {})


def labelled(reports: Sequence[Report]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for number, report in enumerate(reports, 1):
        given[f"{report.label} ({number})" if report.label in given else report.label] = report.value
    return given


def _in_parts(reports: Iterable[Report], room: int) -> Iterator[Report]:
    """Long reports in parts, small enough that several fit in the room."""
    longest = max(room // 4, 100)
    for report in reports:
        if report.tokens <= longest:
            yield report
            continue
        pieces = (Report("", piece, _tokens(piece)) for piece in _pieces(plain(report.value), longest))
        for part, batch in enumerate(_batches(pieces, longest)):
            yield Report.of(f"{report.label}, part {part + 1}", [piece.value for piece in batch], part)


def _pieces(value: Any, longest: int) -> Iterator[Any]:
    """A plain value, cut along its structure. A claim is never parted from its citations."""
    if _tokens(value) <= longest or (isinstance(value, dict) and "citations" in value):
        yield value
    elif isinstance(value, dict):
        yield from ({key: piece} for key, item in value.items() for piece in _pieces(item, longest))
    elif isinstance(value, list):
        yield from (piece for item in value for piece in _pieces(item, longest))
    else:
        text = as_text(value)
        step = len(text) * longest // _tokens(text)
        yield from (text[start : start + step] for start in range(0, len(text), step))


def _batches(reports: Iterable[Report], room: int) -> list[list[Report]]:
    batches: list[list[Report]] = []
    used = 0
    for report in reports:
        if not batches or used + report.tokens > room:
            batches.append([])
            used = 0
        batches[-1].append(report)
        used += report.tokens
    return batches


def _tokens(value: Any) -> int:
    return estimate_tokens(as_text(plain(value)))
