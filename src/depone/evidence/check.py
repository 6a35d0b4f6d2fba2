"""The check that every claim passes before an agent's output is accepted.

It proves that a quote is real. It does not prove that the quote supports the claim: that is a critic's job.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from depone.core.claims import Citation, Claim, Evidence
from depone.evidence import numbers, quotes
from depone.evidence.walk import map_claims


@dataclass(frozen=True, slots=True)
class Checked:
    output: Any
    """The output, with positions filled in on the claims that passed."""
    passed: list[Claim]
    problems: list[str]
    """One sentence for each claim that failed, written for the model that must mend it."""


class _RefusedError(Exception):
    pass


def check_claims(output: Any, evidence: Iterable[Evidence]) -> Checked:
    sources: dict[str, list[Evidence]] = {}
    calculations: list[str] = []
    for passage in dict.fromkeys(evidence):
        if passage.kind == "calculation":
            calculations.append(passage.text)
        else:
            sources.setdefault(passage.source, []).append(passage)
    passed: list[Claim] = []
    problems: list[str] = []

    def check(claim: Claim) -> Claim:
        try:
            passed.append(_check_claim(claim, sources, calculations))
        except _RefusedError as refusal:
            problems.append(f'Claim "{_short(claim.text)}": {refusal}')
            return claim
        return passed[-1]

    return Checked(map_claims(output, check), passed, problems)


def _check_claim(claim: Claim, sources: dict[str, list[Evidence]], calculations: list[str]) -> Claim:
    if not claim.text.strip():
        raise _RefusedError("it has no text.")
    if not claim.citations:
        raise _RefusedError("it has no citation. Quote a source, or leave the claim out.")
    citations = [_check_citation(citation, sources) for citation in claim.citations]
    stated = set().union(*(numbers.stated_in(citation.quote) for citation in citations))
    claimed = numbers.claimed_in(_without_source_names(claim))
    used: list[str] = []
    for number in sorted(claimed - stated):
        steps = numbers.derive(number, stated, calculations)
        if steps is None:
            raise _RefusedError(
                f"the number {number} is not in its quotes, nor calculated from them. "
                "Quote the passage that states it, or leave it out."
            )
        used += steps
    verbatim = any(quotes.fold(claim.text).rstrip(".") in quotes.fold(citation.quote) for citation in citations)
    results = {"quotes": True, "numbers": claimed, "calculation": used, "verbatim": verbatim}
    checks = [name for name, applies in results.items() if applies]
    return claim.model_copy(
        update={"citations": citations, "checks": checks, "calculations": list(dict.fromkeys(used))}
    )


def _check_citation(citation: Citation, sources: dict[str, list[Evidence]]) -> Citation:
    quote = citation.quote
    if len(quote) > quotes.MAX_QUOTE_CHARS:
        raise _RefusedError(f"a quote is longer than {quotes.MAX_QUOTE_CHARS} characters. Quote the part that matters.")
    if not quotes.is_substantial(quote):
        raise _RefusedError(f'the quote "{quote}" is too short. Quote at least {quotes.MIN_WORDS} words.')
    found = [place for passage in sources.get(citation.source, ()) if (place := quotes.locate(quote, passage))]
    if found:
        # A quote that occurs twice keeps the position it came with, if that is one of them.
        return next((place for place in found if place.place == citation.place), found[0])
    for source, passages in sources.items():
        if any(quotes.locate(quote, passage) for passage in passages):
            raise _RefusedError(f'the quote "{_short(quote)}" is not in "{citation.source}". It is in "{source}".')
    if citation.source not in sources:
        raise _RefusedError(f'"{citation.source}" is not a source that you have read or been given.')
    raise _RefusedError(
        f'the quote "{_short(quote)}" is not in what you read of "{citation.source}". Copy it exactly, in one piece.'
    )


def _without_source_names(claim: Claim) -> str:
    """The digits in a name such as `2024-report.md` are not numbers that the claim asserts."""
    text = claim.text
    for citation in claim.citations:
        if not citation.source.isdigit():
            text = text.replace(citation.source, " ")
    return text


def _short(text: str) -> str:
    return text if len(text) <= 120 else text[:117] + "..."
