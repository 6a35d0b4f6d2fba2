"""Finding the place in an agent's evidence that a quote was taken from."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from depone.core.claims import Citation, Claim, Evidence
from depone.evidence import quotes
from depone.evidence.context import cite

MAX_OCCURRENCES = 6
_ANY_SCALE = re.compile(r"thousand|milli|billi|(?<![\d,.])000|[$£€] ?[mbk]\b|bn\b|(?:usd|eur)m|mio|mrd|tsd|teur|[万亿]")
_SMALL_WORDS = {"a", "an", "and", "as", "at", "by", "for", "from", "in", "is", "of", "on", "per", "the", "to", "with"}
_SCANNED_CHARS = 100_000


class Library:
    """The evidence that an agent had, by source. `cited` are all the citations in its output."""

    def __init__(self, evidence: Iterable[Evidence], cited: Sequence[Citation] = ()) -> None:
        self._cited = cited
        self._found: dict[Citation, list[Citation]] = {}
        self.sources: dict[str, list[Evidence]] = {}
        self.calculations: list[str] = []
        self.images: list[Evidence] = []
        for passage in dict.fromkeys(evidence):
            if passage.kind == "calculation":
                self.calculations.append(passage.text)
            elif passage.kind == "image":
                self.images.append(passage)
            else:
                self.sources.setdefault(passage.source, []).append(passage)

    @functools.cached_property
    def names_a_scale(self) -> bool:
        passages = itertools.chain.from_iterable(self.sources.values())
        texts = (f"{passage.heading} {passage.header} {passage.text[:_SCANNED_CHARS]}".lower() for passage in passages)
        return any(map(_ANY_SCALE.search, texts))

    def years_read(self, claim: Claim) -> set[int]:
        passages = [passage for citation in claim.citations for passage in self.sources.get(citation.source, ())]
        years = {
            *re.findall(r"(?<!\d)\d{4}(?!\d)", claim.text),
            *(f"20{end}" for end in re.findall(r"FY ?(\d\d)", claim.text)),
        }
        return {int(year) for year in years if any(year in passage.text for passage in passages)}

    def places(self, citation: Citation, claim: str = "") -> list[Citation]:
        """Return the places where a source has a quote, the likeliest to be meant first."""
        if len(found := self._occurrences(citation)) < 2:
            return found
        return sorted(found, key=lambda place: (*_rank(place, citation, claim), *self._remoteness(place)))

    def _occurrences(self, citation: Citation) -> list[Citation]:
        if citation not in self._found:
            # The result of a query is named "file (query)", and the file's name is enough to cite it by.
            results = (name for name in self.sources if name.startswith(f"{citation.source} ("))
            found = (self._search(source, citation) for source in (citation.source, *results))
            self._found[citation] = next(filter(None, found), [])
        return self._found[citation]

    def _search(self, source: str, citation: Citation) -> list[Citation]:
        passages = self.sources.get(source, [])
        for quote, ignore_case, searched in _attempts(citation.quote, passages):
            spans = (
                (passage, span)
                for passage in sorted(searched, key=lambda passage: not _holds(passage, citation))
                for span in quotes.find(quote, passage.text, ignore_case=ignore_case)
            )
            if found := [cite(passage, *span, passages) for passage, span in itertools.islice(spans, MAX_OCCURRENCES)]:
                return found
        return []

    @functools.cached_property
    def _certain(self) -> dict[tuple[str, int | None, str | None], list[int]]:
        """For each page or sheet, the rows or lines of the output's quotes that stand nowhere else."""
        certain: dict[tuple[str, int | None, str | None], list[int]] = {}
        for citation in self._cited:
            found = self._occurrences(citation) if len(citation.quote) <= quotes.MAX_QUOTE_CHARS else []
            if len({place.place for place in found}) == 1:
                first = found[0]
                certain.setdefault((first.source, first.page, first.sheet), []).append(first.row or first.line or 0)
        return certain

    def _remoteness(self, place: Citation) -> tuple[int, int]:
        """A repeated quote was most likely taken from where its author's other quotes were."""
        others = self._certain.get((place.source, place.page, place.sheet), [])
        return -len(others), min((abs(other - (place.row or place.line or 0)) for other in others), default=0)

    def in_images(self, citation: Citation) -> list[Citation]:
        """Return a quote as the model's own reading, if it saw an image of that source or was given that reading."""
        pages = {
            image.page
            for image in self.images
            if image.source == citation.source and (not image.text or any(quotes.find(citation.quote, image.text)))
        }
        page = next(iter(pages)) if len(pages) == 1 else citation.page if citation.page in pages else None
        is_seen = pages and citation.quote.strip() and len(citation.quote) <= quotes.MAX_QUOTE_CHARS
        return [Citation(source=citation.source, quote=citation.quote, page=page, from_image=True)] if is_seen else []


def _rank(place: Citation, given: Citation, claim: str) -> tuple[bool, bool, int]:
    """Prefer the position that a citation came with, and then the sheet, heading or header that the claim names."""
    named = set(re.findall(r"\w+", f"{place.sheet or ''} {place.heading} {place.header}".lower()))
    named &= set(re.findall(r"\w+", claim.lower())) - _SMALL_WORDS
    is_elsewhere = place.place != given.place
    return (
        is_elsewhere,
        is_elsewhere or place.offset != given.offset,
        -len(named),
    )


def _holds(passage: Evidence, citation: Citation) -> bool:
    first, cited = passage.row or passage.line or 0, citation.row or citation.line or 0
    return passage.page == citation.page and first <= cited <= first + passage.text.count("\n")


def _attempts(quote: str, passages: list[Evidence]) -> Iterator[tuple[str, bool, list[Evidence]]]:
    """Yield ever more forgiving searches. The citation gets the source's own words whichever one finds it."""
    yield quote, False, passages
    trimmed = re.sub(r"(?m)^\s*\d+\| ", "", quote).strip(" \n.,;:…\"'“”")
    joined = _joined(passages)
    yield trimmed if quotes.is_substantial(trimmed) else quote, True, passages + joined
    if (unmarked := re.sub(r"(?<=[^\W\d]) ?(?:\(\w\))+", "", quote)) != quote:  # a raised footnote mark, typed flat
        yield unmarked, True, passages


def _joined(passages: list[Evidence]) -> list[Evidence]:
    """Join passages that follow each other in their source, so that a quote may run from one into the next."""
    runs: list[list[Evidence]] = []
    for passage in passages:
        last = runs[-1][-1] if runs else None
        if last and (last.page, last.sheet) == (passage.page, passage.sheet) and _gap(last, passage) in (1, 2):
            runs[-1].append(passage)
        else:
            runs.append([passage])
    return [
        dataclasses.replace(
            run[0],
            text=run[0].text + "".join("\n" * _gap(one, other) + other.text for one, other in itertools.pairwise(run)),
            header=run[0].header if len({passage.header for passage in run}) == 1 else "",
        )
        for run in runs
        if len(run) > 1
    ]


def _gap(one: Evidence, other: Evidence) -> int:
    """Return how many lines after the end of one passage another begins."""
    first, second = (passage.row or passage.line or passage.paragraph for passage in (one, other))
    if first is None or second is None:
        return int(bool(one.page) and first is second)
    return second - first - one.text.count("\n")
