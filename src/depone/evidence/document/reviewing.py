"""A draft as its reviewer needs it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from depone.core.claims import Claim
from depone.core.document import Block, CitedDocument, Sentence, is_document
from depone.core.encoding import plain
from depone.core.outcome import Outcome
from depone.evidence.document.describe import describe, remarks
from depone.evidence.document.layout import SIGNS, Page
from depone.evidence.document.markdown import Writer
from depone.evidence.sentences import sentence_ends
from depone.evidence.walk import claims_in


def for_review(draft: Any, notes: Any = None) -> dict[str, Any]:
    """Return a draft as `given` for a critic, beside the passages that it cites or, if it cites none, the notes.

    A document is shown as its reader will see it, with what code could not judge.
    """
    if isinstance(draft, CitedDocument):
        return _as_the_reader_sees(draft, claims_in(notes))
    given = {"draft": without_citations(plain(draft))}
    if claims := claims_in(draft):
        return given | {"claims and their quotes": describe((f"{n}.", claim) for n, claim in enumerate(claims, 1))}
    return given if notes is None else given | {"notes": notes}


def statements_in(output: Any) -> list[str]:
    """Return the sentences and table rows of any output, as its reader sees them."""
    return list(_statements(_page(output).blocks))


def _statements(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        if block.kind == "row":
            yield " | ".join(" ".join(_statements([cell])) for cell in block.children)
            continue
        for sentence in block.sentences:
            ends = [*sentence_ends(sentence.text), len(sentence.text)]
            pieces = (sentence.text[start:end].strip() for start, end in zip([0, *ends], ends, strict=False))
            yield from filter(None, pieces)
        yield from _statements(block.children)


def _page(output: Any) -> Page:
    return Page(Outcome(output=output, claims=claims_in(output)))


def _as_the_reader_sees(draft: CitedDocument, findings: Sequence[Claim]) -> dict[str, str]:
    page = _page(draft)

    def mark(sentence: Sentence) -> str:
        numbers = "".join(f"[{number}]" for number in page.numbers(sentence))
        return f" {numbers}" if numbers else SIGNS[sentence.flag]

    cited = {citation for claim in draft.claims for citation in claim.citations}
    parts = {
        "draft": [Writer(mark).write(page.blocks)],
        "sources": list(_sources(page)),
        "notes from code": [*page.legend, *_remarks(draft.claims)],
        "findings that the draft does not use": [f"- {c.text}" for c in findings if cited.isdisjoint(c.citations)],
    }
    return {name: "\n".join(lines) for name, lines in parts.items() if lines}


def _sources(page: Page) -> Iterator[str]:
    for group in page.groups:
        yield f"In {group[0][1].where}:"
        yield from (f"  [{number}] {source.quoted}" for number, source in group)


def _remarks(claims: Sequence[Claim]) -> Iterator[str]:
    for claim in claims:
        if said := list(remarks(claim)):
            yield "\n  ".join([f'For "{claim.text}":', *said])


def without_citations(value: Any) -> Any:
    """Return a plain value with each claim as its text, beside any fields that a subclass of Claim adds."""
    if is_document(value):
        return value["text"]
    if isinstance(value, dict):
        value = {key: without_citations(item) for key, item in value.items()}
        if isinstance(value.get("text"), str) and isinstance(value.get("citations"), list):
            value = {key: item for key, item in value.items() if key not in Claim.model_fields or key == "text"}
            return value["text"] if len(value) == 1 else value
    return [without_citations(item) for item in value] if isinstance(value, list) else value
