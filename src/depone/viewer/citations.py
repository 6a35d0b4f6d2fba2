"""From a citation back to the passage that the journal holds, and to the step that read it."""

import unicodedata
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any

from depone.control.pages import CitedPages, NoPictureError, has_page
from depone.core.claims import Citation, Claim, Evidence
from depone.core.encoding import Json
from depone.core.outcome import Outcome
from depone.core.records import Kind, Record, lineage
from depone.evidence.document.layout import Page
from depone.evidence.document.tables import table_around
from depone.evidence.quotes import find
from depone.store.trace import Span, Trace
from depone.viewer.steps import outcome_at

_MAX_NAMED = 8


@dataclass(frozen=True, slots=True)
class _Reading:
    step: Span
    reader: Span
    """The agent that took the step, or the team whose own code did."""
    position: int
    """The passage's index among those of the step."""
    is_first_hand: bool
    """A source returned it. Otherwise it was handed over, as a quote in a report usually is."""


class Readings:
    """An index of who read each passage and who cited it. Add each record to the trace first, and then here."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._unindexed: deque[Record] = deque()
        self._by_source: defaultdict[str, dict[Evidence, list[_Reading]]] = defaultdict(dict)
        self._cited_by: defaultdict[Citation, dict[Span, None]] = defaultdict(dict)

    def add(self, record: Record) -> None:
        """It is indexed only once a citation is opened, so that a large run opens sooner."""
        if record.path in self._trace.spans:  # The answer to `run.patched` is recorded, but is not a step.
            self._unindexed.append(record)

    def _index(self, record: Record) -> None:
        span, body = self._trace.spans[record.path], record.body
        if record.kind == Kind.OUTCOME and span.kind == "agent" and (outcome := outcome_at(span)):
            for citation in (citation for claim in outcome.claims for citation in claim.citations):
                self._cited_by[citation][span] = None
        holder = body if record.kind == Kind.RESULT else body.get("opening", {}) if record.kind == Kind.AGENT else {}
        if passages := holder.get("evidence"):
            above = (self._trace.spans[path] for path in lineage(record.path))
            reader = next(span for span in above if span.kind in ("agent", "team", "run"))
            is_first_hand = record.kind == Kind.RESULT and not body.get("nested")
            for position, fields in enumerate(passages):
                readings = self._by_source[fields["source"]].setdefault(Evidence(**fields), [])
                readings.append(_Reading(span, reader, position, is_first_hand))

    def trace_back(self, outcome: Outcome[Any] | None) -> list[Json]:
        """Return where each of the outcome's citations was read, in the order of their numbers."""
        while self._unindexed:
            self._index(self._unindexed.popleft())
        return [self._about(citation, claims) for citation, claims in numbered(outcome)]

    def _about(self, citation: Citation, claims: list[Claim]) -> Json:
        citers = self._cited_by.get(citation, {})
        about: Json = {
            "place": citation.place,
            "quote": unicodedata.normalize("NFC", citation.quote),
            "claims": [{"text": c.text, "checks": c.checks, "calculations": c.calculations} for c in claims],
            "has_page": has_page(citation),
            "cited_by": [span.number for span in citers][:_MAX_NAMED],
        }
        found = [
            (reading, passage, offset)
            for passage, readings in self._by_source.get(citation.source, {}).items()
            if (offset := _offset(citation, passage)) is not None
            for reading in readings
        ]
        if found:
            # Many agents may have read it. The one that matters went on to cite it.
            reading, passage, offset = max(
                found, key=lambda each: (each[0].is_first_hand, each[0].reader in citers, len(each[1].text))
            )
            about["reading"] = {
                "step": reading.step.number,
                "reader": reading.reader.number,
                "position": reading.position,
                "offset": _javascript_length(passage.text[:offset]),
                "hash": passage.hash,
            }
            about["table"] = table_around(citation, claims, passage, passage.text.count("\n", 0, offset))
        return about


def numbered(outcome: Outcome[Any] | None) -> list[tuple[Citation, list[Claim]]]:
    """Return the citation that each number stands for, with the claims that it backs."""
    return [] if outcome is None else list(Page(outcome).cited.values())


def page_part(pages: CitedPages, citation: Citation, claims: list[Claim]) -> Json:
    """Return the picture of a citation's page, or why there is none."""
    try:
        page = pages.picture(citation, claims)
    except NoPictureError as error:
        return {"problem": str(error)}
    return {"image": page.url, "passage": list(map(list, page.passage)), "marks": list(map(list, page.marks))}


def _offset(citation: Citation, passage: Evidence) -> int | None:
    """Return where the quote starts in the passage."""
    first, cited = passage.row or passage.line, citation.row or citation.line
    if not first and passage.heading and passage.heading not in citation.heading:
        return None
    if passage.kind != "passage" or (passage.page, passage.sheet) != (citation.page, citation.sheet):
        return None
    first, cited = (first, cited) if first else (passage.paragraph, citation.paragraph)
    text, down = passage.text, cited - first if first is not None and cited is not None else None
    if down is not None and not 0 <= down <= text.count("\n"):
        return None
    start = sum(len(line) + 1 for line in text.split("\n", down)[:down]) if down else 0
    at = start + citation.offset - (0 if down else passage.offset)
    # A run of an earlier version has no offsets, and another passage of the same page counts from another start.
    if at < 0 or not text.startswith(citation.quote, at):
        at = next((start + found for found, _ in find(citation.quote, text[start:])), -1)
    if at < 0 or (down is not None and "\n" in text[start:at]):
        return None
    return at


def _javascript_length(text: str) -> int:
    return len(unicodedata.normalize("NFC", text).encode("utf-16-le", "surrogatepass")) // 2
