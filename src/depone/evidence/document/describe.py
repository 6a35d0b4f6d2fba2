"""Claims as a model reads them, beside what they cite."""

from collections.abc import Iterable, Iterator

from depone.core.claims import Claim
from depone.evidence.document.sources import Source, shorten


def describe(claims: Iterable[tuple[str, Claim]]) -> str:
    """Return labelled claims for a prompt, each with the sentences or rows that it cites."""
    lines, previous = [], ""
    for label, claim in claims:
        lines.append(f"{label} {claim.text}")
        for source in dict.fromkeys(map(Source.of, claim.citations)):
            if source.context and source.table != previous:
                lines.append(f"   Under: {source.context}")
            lines.append(f"   {source.place}: {source.quoted}")
            previous = source.table
        lines += [f"   {remark}" for remark in remarks(claim)]
    return "\n".join(lines)


def remarks(claim: Claim) -> Iterator[str]:
    yield from (f"Calculated: {shorten(calculation)}" for calculation in claim.calculations)
    yield from (f"Code could not judge: {doubt}" for doubt in claim.unverified)
