"""Which parts of a message between agents count as evidence for the agent that receives it."""

from collections.abc import Iterable, Iterator
from typing import Any

from depone.core.claims import Claim, Evidence


class Provenance:
    """The quotes and calculations that have passed a check in this run.

    Only these travel on as evidence. Text that merely looks like a citation, in a report or a
    blackboard note, is prose: otherwise agents could cite their own inventions.
    """

    def __init__(self) -> None:
        self._quotes: dict[tuple[str, str], dict[Evidence, None]] = {}
        self._calculations: set[str] = set()

    def admit(self, claims: Iterable[Claim]) -> None:
        for claim in claims:
            if claim.checks:
                self._calculations.update(claim.calculations)
                for c in claim.citations:
                    passage = Evidence(c.source, c.quote, c.line, c.page, c.sheet, c.row)
                    self._quotes.setdefault((c.source, c.quote), {})[passage] = None

    def evidence_in(self, value: Any) -> Iterator[Evidence]:
        """The checked quotes and calculations inside a plain value."""
        if isinstance(value, dict):
            source, quote = value.get("source"), value.get("quote")
            if isinstance(source, str) and isinstance(quote, str):
                known = self._quotes.get((source, quote), {})
                place = [value.get(name) for name in ("line", "page", "sheet", "row")]
                yield from [p for p in known if [p.line, p.page, p.sheet, p.row] == place] or known
            value = list(value.values())
        if isinstance(value, list):
            for item in value:
                yield from self.evidence_in(item)
        elif isinstance(value, str) and value in self._calculations:
            yield Evidence("calculation", value, kind="calculation")
