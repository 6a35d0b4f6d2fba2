"""The checks that every claim passes before an agent's output is accepted.

They prove that each quote is real and that each figure follows from what is cited. They refuse only what they can show
to be wrong or unfounded. Whether the citations support the claim's words is for a critic to judge.
"""

import asyncio
import dataclasses
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from depone.core.claims import Citation, Claim, Evidence
from depone.core.encoding import shorten
from depone.core.errors import suggest
from depone.evidence import quotes
from depone.evidence.context import whole_span
from depone.evidence.faults import Fault
from depone.evidence.figures.support import Grounds, claimed_figures, judge_figures
from depone.evidence.figures.wording import NEGATION
from depone.evidence.library import MAX_OCCURRENCES, Library
from depone.evidence.walk import map_claims

__all__ = ["Checked", "Fault", "Verdict", "check_claims", "check_claims_async", "check_statement", "figures_in"]

MAX_CLAIM_CHARS = 10_000
_INLINE_CHARS = 100_000
"""Evidence up to this size is checked in less time than a thread takes to be worth starting."""
_CONDITION = re.compile(r"(?i)\b(?:if|unless|except|only|false\w*|untrue|den(?:y|ie[sd])|alleg\w+|fail\w* to)\b")


@dataclass(frozen=True, slots=True)
class Verdict:
    claim: Claim
    """If it passed, with its citations' positions and context, and its checks. Otherwise as it was given."""
    faults: tuple[Fault, ...] = ()
    supporting: tuple[Citation, ...] = ()
    """The citations that its quantities come from."""

    @property
    def problem(self) -> str:
        """All of its faults, written for the model that must fix them."""
        return f'Claim "{shorten(self.claim.text)}": ' + " ".join(fault.message for fault in self.faults)


@dataclass(frozen=True, slots=True)
class Checked:
    output: Any
    """The output, with positions, context and checks filled in on the claims that passed."""
    verdicts: list[Verdict]
    """One for each claim, in the order in which `map_claims` reaches them."""

    @property
    def passed(self) -> list[Claim]:
        return [verdict.claim for verdict in self.verdicts if not verdict.faults]

    @property
    def problems(self) -> list[str]:
        return [verdict.problem for verdict in self.verdicts if verdict.faults]


def check_claims(output: Any, evidence: Iterable[Evidence], *, question: str = "") -> Checked:
    """Check every claim in an output against the evidence that its author had."""
    given: list[Claim] = []

    def collect(claim: Claim) -> Claim:
        given.append(claim)
        return claim

    output = map_claims(output, collect)  # An iterator in it can be read only once, and becomes a list.
    library = Library(evidence, [citation for claim in given for citation in claim.citations])
    verdicts: list[Verdict] = []

    def check(claim: Claim) -> Claim:
        verdicts.append(_check_claim(claim, library, question))
        return verdicts[-1].claim

    return Checked(map_claims(output, check), verdicts)


async def check_claims_async(output: Any, evidence: Sequence[Evidence], *, question: str = "") -> Checked:
    """Do as `check_claims` does, in a thread if there is so much evidence that it would hold up the event loop."""
    if sum(len(passage.text) for passage in evidence) <= _INLINE_CHARS:
        return check_claims(output, evidence, question=question)
    return await asyncio.to_thread(check_claims, output, evidence, question=question)


def check_statement(
    text: str,
    citations: Sequence[Citation],
    *,
    question: str = "",
    labels: Sequence[str] = (),
    calculations: Sequence[str] = (),
    counts: Collection[int] = (),
) -> Verdict:
    """Check a sentence or a table's cell against citations that have already been located.

    `labels` are those of a cell's row and column, and may give its year, scale and unit. `counts` are numbers that
    code vouches for, such as the length of a list.
    """
    grounds = Grounds(list(citations), question, list(labels), list(calculations), counts)
    return _judge(Claim(text=text, citations=list(citations)), grounds)


def figures_in(text: str) -> list[str]:
    """Return the quantities, dates and years in a text, as written. The digits in names are left out."""
    figures = claimed_figures(text)
    return [figure.text for figure in figures if figure.kind != "name" and not figure.optional and not figure.name]


def _check_claim(claim: Claim, library: Library, question: str) -> Verdict:
    if not claim.text.strip():
        return Verdict(claim, (Fault("text", "", "It has no text."),))
    if not claim.citations:
        return Verdict(claim, (Fault("citation", "", "It has no citation. Quote a source, or leave the claim out."),))
    faults: list[Fault] = []
    choices: list[list[Citation]] = []
    # A claim repeats the words of its quotes wherever they stand, so only its other words can name a place.
    quoted = {word for citation in claim.citations for word in re.findall(r"[^\W\d]+", citation.quote.lower())}
    naming = " ".join(word for word in re.findall(r"\w+", claim.text.lower()) if word not in quoted)
    for citation in claim.citations:
        places = library.places(citation, naming) if len(citation.quote) <= quotes.MAX_QUOTE_CHARS else []
        if places and (quotes.is_substantial(citation.quote) or _is_whole(places[0])):
            choices.append(places)
            continue
        if seen := library.in_images(citation):
            choices.append(seen)
            continue
        fault, meant = _quote_fault(citation, places, library)
        faults.append(fault)
        choices += [[meant]] if meant else []
    if len(choices) < len(claim.citations):
        return Verdict(claim, tuple(faults))  # Its figures may well stand in the passage that could not be found.
    grounds = Grounds(
        [places[0] for places in choices],
        question,
        calculations=library.calculations,
        years_read=library.years_read(claim),
        may_assume_scale=library.names_a_scale,
    )
    verdict = _judge(claim, grounds)
    # A quote may stand in several places, such as the same row in two tables, and the claim may rest on any of them.
    others = ((index, place) for index, places in enumerate(choices) for place in places[1:])
    for index, place in itertools.islice(others, MAX_OCCURRENCES if verdict.faults else 0):
        citations = [*grounds.citations[:index], place, *grounds.citations[index + 1 :]]
        if not (other := _judge(claim, dataclasses.replace(grounds, citations=citations))).faults:
            verdict = other
            break
    return Verdict(claim, (*faults, *verdict.faults)) if faults else verdict


def _is_whole(citation: Citation) -> bool:
    """A short quote is enough if it is the whole of a table's row, or of a line with a position."""
    has_position = citation.line or citation.row or citation.page or citation.paragraph is not None
    return bool(has_position) and citation.passage.strip("|#*-. ") == citation.quote.strip("|#*-. ")


def _quote_fault(citation: Citation, places: list[Citation], library: Library) -> tuple[Fault, Citation | None]:
    """Say why a quote is refused, and return the citation that was probably meant."""
    quote, source = shorten(citation.quote), citation.source
    if len(citation.quote) > quotes.MAX_QUOTE_CHARS:
        message = f"A quote is longer than {quotes.MAX_QUOTE_CHARS:,} characters. Quote the part that matters."
        return Fault("quote", quote, message), None
    if not quotes.is_substantial(citation.quote):
        whole = shorten(places[0].passage, 300) if places else ""
        advice = f', such as "{whole}"' if whole else ""
        message = f'The quote "{quote}" is too short. Quote at least {quotes.MIN_WORDS} words{advice}.'
        return Fault("quote", quote, message, whole), places[0] if places else None
    for other in library.sources:
        if other != source and (found := library.places(Citation(source=other, quote=citation.quote))):
            return Fault(
                "source", source, f'The quote "{quote}" is not in "{source}". It is in "{other}".', other
            ), found[0]
    if source not in library.sources:
        message = f'"{source}" is not a source that you have read or been given.{suggest(source, library.sources)}'
        return Fault("source", source, message), None
    message = f'The quote "{quote}" is not in what you read of "{source}".'
    if re.search(r"\w\s*(?:\.\.\.|…)\]?\s*\w", citation.quote):
        message += " Do not skip words: give each part as a citation of its own."
    if not (nearest := quotes.nearest_text(citation.quote, library.sources[source])):
        return Fault("quote", quote, f"{message} Copy it exactly, in one piece, or leave the claim out."), None
    meant = library.places(Citation(source=source, quote=nearest[: quotes.MAX_QUOTE_CHARS]))
    nearest = " ".join(nearest.split())
    return Fault("quote", quote, f'{message} The nearest text is: "{nearest}"', nearest), next(iter(meant), None)


def _judge(claim: Claim, grounds: Grounds) -> Verdict:
    if len(claim.text) > MAX_CLAIM_CHARS:
        message = f"It is longer than {MAX_CLAIM_CHARS:,} characters. Make several claims of it."
        return Verdict(claim, (Fault("text", shorten(claim.text), message),))
    judgement = judge_figures(claim.text, grounds)
    if judgement.faults:
        return Verdict(claim, tuple(dict.fromkeys(judgement.faults)))
    passed = {
        "quotes": grounds.citations,
        "numbers": judgement.has_figures,
        "calculation": judgement.calculations,
        "verbatim": any(_is_verbatim(claim.text, citation) for citation in grounds.citations),
    }
    if any(citation.from_image for citation in grounds.citations):
        passed = {"image": True, "calculation": judgement.calculations}
    filled = {
        "citations": list(grounds.citations),
        "checks": [name for name, applies in passed.items() if applies],
        "calculations": list(dict.fromkeys(judgement.calculations)),
        "unverified": list(dict.fromkeys(judgement.unverified)),
    }
    supporting = tuple(grounds.citations[at] for at in sorted(judgement.supporting))
    return Verdict(claim.model_copy(update=filled), supporting=supporting)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text)))


def _is_verbatim(text: str, citation: Citation) -> bool:
    """Whether a claim is the source's own words, and leaves out nothing in their sentence that could reverse them."""
    text, whole = text.strip().rstrip(".。"), Evidence(citation.source, citation.passage)
    if _letters(text) not in _letters(citation.quote):
        return False
    for start, end in quotes.find(text, whole.text):
        first, last = whole_span(whole, start, end)
        lead_in = citation.heading.rpartition(" > ")[2] if citation.heading.endswith(":") else ""
        rest = f"{lead_in} {whole.text[first:start]} {whole.text[end:last]}"
        if not NEGATION.search(rest) and not _CONDITION.search(rest):
            return True
    return False
