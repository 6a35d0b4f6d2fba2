"""Which parts of a message between agents count as evidence for the agent that receives it."""

from collections.abc import Iterable, Iterator
from typing import Any

from depone.core.claims import Citation, Claim, Evidence
from depone.core.encoding import Json, digest, plain

_POSITION = ("line", "page", "sheet", "row")


class Provenance:
    """The quotes and calculations that have passed a check in this run.

    Only these travel on as evidence. Text that merely looks like a citation, in a report or a
    blackboard note, is prose: otherwise agents could cite their own inventions.
    """

    def __init__(self) -> None:
        self._quotes: dict[tuple[str, str], dict[Evidence, list[Any]]] = {}
        self._claims: set[str] = set()
        self._calculations: set[str] = set()

    def admit(self, claims: Iterable[Json]) -> None:
        """Take in claims that code has checked. A claim's own `checks` field proves nothing: a model can write it."""
        for claim in claims:
            self._claims.add(_identity(claim))
            self._calculations.update(claim.get("calculations", ()))
            for citation in claim["citations"]:
                known = self._quotes.setdefault((citation["source"], citation["quote"]), {})
                known[_as_evidence(Citation.model_validate(citation))] = [citation.get(name) for name in _POSITION]

    def vouch(self, claim: Claim) -> Claim:
        """The claim, without any checks that it did not earn here."""
        is_true = not claim.checks or _identity(plain(claim)) in self._claims
        return claim if is_true else claim.model_copy(update={"checks": [], "calculations": [], "unverified": []})

    def evidence_in(self, value: Any) -> Iterator[Evidence]:
        """The checked quotes and calculations inside a plain value."""
        if isinstance(value, dict):
            source, quote = value.get("source"), value.get("quote")
            if isinstance(source, str) and isinstance(quote, str):
                known = self._quotes.get((source, quote), {})
                place = [value.get(name) for name in _POSITION]
                yield from [passage for passage, position in known.items() if position == place] or known
            value = list(value.values())
        if isinstance(value, list):
            for item in value:
                yield from self.evidence_in(item)
        elif isinstance(value, str) and value in self._calculations:
            yield Evidence("calculation", value, kind="calculation")


def _as_evidence(citation: Citation) -> Evidence:
    """Return a citation's whole sentence or row, so that quoting it again gives the same context and position."""
    from depone.evidence.quotes import find

    start, _ = next(find(citation.quote, citation.context), (0, 0))
    up = citation.context.count("\n", 0, start)
    return Evidence(
        citation.source,
        citation.passage,
        citation.line and citation.line - up,
        citation.page,
        citation.sheet,
        citation.row and citation.row - up,
        kind="image" if citation.from_image else "passage",
        heading=citation.heading,
        paragraph=citation.paragraph and citation.paragraph - up,
        header=citation.header,
        ocr=citation.ocr,
        offset=max(citation.offset - start, 0),
    )


def _identity(claim: Json) -> str:
    return digest([claim["text"], claim["citations"]])
