"""Findings: checked claims that an agent is given under ids, so that it cites them without typing a quote again."""

import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from depone.core.claims import Claim
from depone.core.document import CitedDocument, Sentence, is_document
from depone.core.encoding import as_text
from depone.core.messages import Message
from depone.evidence.provenance import Provenance

M = TypeVar("M", bound=BaseModel)


def findings_in(messages: Iterable[Message]) -> dict[str, Claim]:
    """Return the findings of a conversation by id, including those that a compaction kept in its view."""
    return {
        name: claim
        for message in messages
        for each in (*(message.view or ()), message)
        for name, claim in each.findings
    }


class Findings:
    """Numbers the claims in what an agent is given, going on from the findings that it already has."""

    def __init__(self, provenance: Provenance, known: Mapping[str, Claim]) -> None:
        self._provenance = provenance
        self._all = dict(known)
        self._ids = {_identity(claim): name for name, claim in known.items()}
        self._known = len(known)
        self._numbers = itertools.count(max((int(name[1:]) for name in known), default=0) + 1)

    @property
    def new(self) -> tuple[tuple[str, Claim], ...]:
        return tuple(self._all.items())[self._known :]

    def show(self, value: Any) -> str:
        """Return a plain value as text, with each checked claim under its id and beside its passages."""
        before = len(self._all)
        shown = self._marked(value)
        added = list(self._all.items())[before:]
        if not added:
            return as_text(shown)
        from depone.evidence.document.describe import describe

        listed = describe((f"[{name}]", claim) for name, claim in added)
        is_only_claims = shown == [f"{claim.text} [{name}]" for name, claim in added]
        return listed if is_only_claims else f"{as_text(shown)}\n\n{listed}"

    def introduce(self, value: Any) -> str:
        """Return the ids and texts of the new findings in a plain value, for an agent that has already seen it."""
        before = len(self._all)
        self._marked(value)
        return "\n".join(f"[{name}] {claim.text}" for name, claim in list(self._all.items())[before:])

    def _marked(self, value: Any) -> Any:
        if is_document(value) and (document := _valid(CitedDocument, value)) is not None:
            return self._document(document)
        if isinstance(value, dict) and (claim := self._checked(value)):
            text, extra = f"{claim.text} [{self._id(claim)}]", value.keys() - Claim.model_fields.keys()
            return {"text": text} | {key: self._marked(value[key]) for key in value if key in extra} if extra else text
        if isinstance(value, dict):
            return {key: self._marked(item) for key, item in value.items()}
        return list(map(self._marked, value)) if isinstance(value, list) else value

    def _document(self, document: CitedDocument) -> str:
        """A draft that comes back to its writer has the marks of the findings that it was written from."""
        from depone.evidence.document.markdown import Writer

        earlier = dict(self._all)

        def mark(sentence: Sentence) -> str:
            if sentence.claim is None or not 0 <= sentence.claim < len(document.claims):
                return ""
            claim = document.claims[sentence.claim]
            names = _covering(claim, earlier)
            if not names and (checked := self._checked(claim.model_dump())):
                names = [self._id(checked)]
            return " " + "".join(f"[{name}]" for name in names) if names else ""

        return Writer(mark).write(document.blocks)

    def _checked(self, value: dict[str, Any]) -> Claim | None:
        """Return the claim if code checked it in this run, or if it holds up against quotes that code checked."""
        if not value.keys() >= {"text", "citations"} or (claim := _valid(Claim, value)) is None:
            return None
        if self._provenance.vouch(claim).checks:
            return claim
        from depone.evidence.check import check_claims

        return next(iter(check_claims(claim, self._provenance.evidence_in(value)).passed), None)

    def _id(self, claim: Claim) -> str:
        if (name := self._ids.get(_identity(claim))) is None:
            name = self._ids[_identity(claim)] = f"F{next(self._numbers)}"
            self._all[name] = claim
        return name


def readable(value: Any) -> Any:
    """Return a plain value without the parts that only code needs: documents' blocks, and quotes' offsets."""
    if isinstance(value, dict):
        hidden = "blocks" if is_document(value) else "offset" if value.keys() >= {"source", "quote"} else None
        return {key: readable(item) for key, item in value.items() if key != hidden}
    return list(map(readable, value)) if isinstance(value, list) else value


def _covering(claim: Claim, findings: dict[str, Claim]) -> list[str]:
    """Return the ids of few findings that together have the claim's citations, or none if there are no such."""
    wanted, words = set(claim.citations), _words(claim)

    def fit(name: str) -> tuple[int, int, int]:
        has = set(findings[name].citations)
        return len(wanted & has), -len(has.difference(claim.citations)), len(words & _words(findings[name]))

    names = []
    while wanted and (name := max(findings, key=fit, default="")) and fit(name)[0]:
        names.append(name)
        wanted.difference_update(findings[name].citations)
    return [] if wanted else names


def _words(claim: Claim) -> set[str]:
    return set(re.findall(r"\w+", claim.text.casefold()))


def _identity(claim: Claim) -> tuple[object, ...]:
    return (claim.text, *claim.citations)


def _valid(model: type[M], value: Any) -> M | None:
    try:
        return model.model_validate(value)
    except ValidationError:
        return None
