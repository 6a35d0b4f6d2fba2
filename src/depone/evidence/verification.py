"""The result of checking a draft against sources: a verdict for each of its sentences and cells."""

import contextlib
from typing import Any, Literal, Self, TypeAlias, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from depone.core.claims import Citation
from depone.core.document import Block
from depone.core.encoding import counted

Verdict: TypeAlias = Literal["supported", "contradicted", "not_found", "not_checked", "unfinished"]
"""`not_checked` text claims nothing. `unfinished` text may claim something, but the run did not get to judge it."""

SIGNATURE = "Depone checked this draft against"
"""Stands in every marked-up copy, so that one that is saved among the sources is never taken for a source."""
SYMBOLS = {"supported": "✓", "contradicted": "✗", "not_found": "?", "not_checked": "○", "unfinished": "…"}


class Statement(BaseModel):
    """A sentence, heading or table cell of a draft, and what became of it."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    id: int
    """Counted from 1, in reading order."""
    text: str
    """A cell's text comes after the names of its row and its column."""
    verdict: Verdict
    reason: str = ""
    citations: list[Citation] = []
    """The source's own words, which code has located."""
    calculations: list[str] = []
    unverified: list[str] = []
    """What code could neither confirm nor refute about its figures."""
    decided_by: Literal["model", "code"] = "code"

    @property
    def label(self) -> str:
        return self.verdict.replace("_", " ").capitalize()

    @property
    def needs_attention(self) -> bool:
        return self.verdict not in ("supported", "not_checked")


class Verification(BaseModel):
    """The output of the verify team."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    draft: str
    """The draft's name."""
    counts: dict[Verdict, int]
    statements: list[Statement]
    blocks: list[Block]
    """The draft itself. Each sentence's `claim` is an index into `statements`."""
    files_searched: int
    notes: list[str]
    """What could not be read of the draft or the sources, and which files were left out as copies of the draft."""

    @classmethod
    def of(cls, output: Any) -> Self | None:
        """Return an outcome's output as a Verification if it is one, also where it was read back as JSON."""
        if isinstance(output, dict) and output.keys() == cls.model_fields.keys():
            with contextlib.suppress(ValidationError):
                return cls.model_validate(output)
        return output if isinstance(output, cls) else None

    @property
    def summary(self) -> str:
        shown = {verdict: count for verdict, count in self.counts.items() if count or verdict != "unfinished"}
        return ", ".join(f"{count:,} {verdict.replace('_', ' ')}" for verdict, count in shown.items()) + "."

    @property
    def method(self) -> str:
        return (
            f"{SIGNATURE} {counted(self.files_searched, 'file')}. Code found every quote in "
            "its source, and compared the figures of supported claims with their passages. "
            '"Not found" means that searching did not find it, and the files may still say it.'
        )


def count_verdicts(statements: list[Statement]) -> dict[Verdict, int]:
    return {verdict: sum(each.verdict == verdict for each in statements) for verdict in get_args(Verdict)}
