"""Any output as a document: headings, paragraphs, lists and tables, with numbered citations."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from depone.core.claims import Citation, Claim
from depone.core.encoding import as_text, plain
from depone.core.outcome import Outcome

_MAX_HEADING_DEPTH = 3


@dataclass(frozen=True, slots=True)
class Heading:
    level: int
    text: str


@dataclass(frozen=True, slots=True)
class Paragraph:
    text: str


@dataclass(frozen=True, slots=True)
class Bullets:
    items: list[str]


@dataclass(frozen=True, slots=True)
class Grid:
    columns: list[str]
    rows: list[list[str]]


Block: TypeAlias = Heading | Paragraph | Bullets | Grid


class Document:
    """Only the outcome's own claims get citations, so text that merely looks like a claim is shown as data.

    `mark` is how a citation's number is written into the text.
    """

    def __init__(self, outcome: Outcome[Any], mark: str = "[{}]") -> None:
        self.citations: dict[Citation, int] = {}
        self._number = mark.format
        self._claims = {as_text(plain(claim)): claim for claim in outcome.claims if claim.checks}
        output = plain(outcome.output)
        self.blocks: list[Block] = []
        if isinstance(output, str):
            self.blocks = [Paragraph(self._mark(output))]
        elif output is not None:
            self.blocks = list(self._blocks(output, 1))
        uncited = [claim for claim in self._claims.values() if claim.citations[0] not in self.citations]
        if uncited:
            title = "Claims" if outcome.output is not None else "Found so far"
            self.blocks += [Heading(1, title), Bullets([self._cite(claim) for claim in uncited])]

    def _mark(self, text: str) -> str:
        """A text that was made by joining claims, with each claim's numbers after it."""
        marked, position = "", 0
        for claim in self._claims.values():
            if (found := text.find(claim.text, position)) >= 0:
                marked += text[position:found] + self._cite(claim)
                position = found + len(claim.text)
        return marked + text[position:]

    def _cite(self, claim: Claim) -> str:
        numbers = {self.citations.setdefault(citation, len(self.citations) + 1) for citation in claim.citations}
        return claim.text + " " + "".join(map(self._number, sorted(numbers)))

    def _claim(self, value: Any) -> Claim | None:
        return self._claims.get(as_text(value)) if isinstance(value, dict) and "citations" in value else None

    def _blocks(self, value: Any, level: int) -> Iterator[Block]:
        if claim := self._claim(value):
            yield Paragraph(self._cite(claim))
            yield from self._blocks({k: v for k, v in value.items() if k not in Claim.model_fields}, level)
        elif isinstance(value, dict) and level <= _MAX_HEADING_DEPTH:
            for name, item in value.items():
                if item not in (None, "", [], {}):
                    yield Heading(level, _title(name))
                    yield from self._blocks(item, level + 1)
        elif isinstance(value, list) and self._is_table(value):
            columns = list(dict.fromkeys(name for row in value for name in row))
            yield Grid(list(map(_title, columns)), [[self._inline(row.get(name)) for name in columns] for row in value])
        elif isinstance(value, list):
            yield Bullets([self._inline(item) for item in value])
        else:
            yield Paragraph(self._inline(value))

    def _is_table(self, rows: list[Any]) -> bool:
        return bool(rows) and all(isinstance(row, dict) and row and not self._claim(row) for row in rows)

    def _inline(self, value: Any) -> str:
        if claim := self._claim(value):
            extras = self._inline({name: item for name, item in value.items() if name not in Claim.model_fields})
            return self._cite(claim) + (f" ({extras})" if extras else "")
        if isinstance(value, dict):
            return "; ".join(f"{name}: {self._inline(item)}" for name, item in value.items())
        if isinstance(value, list):
            return (" " if all(map(self._claim, value)) else ", ").join(map(self._inline, value))
        if isinstance(value, bool):
            return "yes" if value else "no"
        return "" if value is None else str(value)


def _title(name: str) -> str:
    return name.replace("_", " ").capitalize() if name.isidentifier() and name.islower() else name
