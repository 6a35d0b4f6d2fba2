"""Splitting a draft into the sentences and cells that each get a verdict."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from depone.core.document import Block
from depone.core.errors import ConfigError
from depone.documents.headers import is_figure
from depone.evidence.document.marks import PLACEHOLDER, Marks
from depone.evidence.document.parse import Node, Written, parse
from depone.evidence.document.scope import Scope, scopes
from depone.teams.verify.draft import Draft

MAX_CLAIMS = 2_000
_FULL_LINE = 50
_MAX_LABEL_WORDS = 8
_STRUCTURE = re.compile(r"\s*(?:[-*+]\s|\d{1,3}[.)]\s|[#>|]|```|~~~|[-=]{3}|\**[\w ]{1,20}:\**\s|$)")
_FOOTNOTE_MARK = re.compile(r"\s*\[\^?\d{1,3}(?:[,–-] ?\d{1,3})*\]")
_MARK_AFTER_STOP = re.compile(rf"(?<=[^\s.!?])([.!?])((?:{_FOOTNOTE_MARK.pattern}){{1,9}})(?=[ \t]+\S)")


@dataclass(frozen=True, slots=True)
class DraftClaim:
    """A sentence, heading or cell. Whether it really claims anything is for the checker to say."""

    id: int
    text: str
    headings: tuple[str, ...] = ()
    scale: tuple[str, ...] = ()
    """Notes such as "in millions" that stand beside its table or list."""
    is_label: bool = False
    """It names a table's row or column, and is checked as part of the cells that it names."""


class _NoMarks(Marks):
    """A draft's own citations are only text, which stays in the marked-up copy."""

    def extract(self, text: str) -> str:
        return _MARK_AFTER_STOP.sub(r"\2\1", _unwrapped(re.sub(PLACEHOLDER, "", text)))


def split(draft: Draft) -> tuple[list[DraftClaim], list[Block]]:
    """Return every sentence and cell, and the draft as blocks whose sentences point at them. Raises ConfigError."""
    try:
        nodes = parse(draft.text, _NoMarks(()))
    except ValueError as error:
        raise ConfigError(f"The draft ({draft.name}) is too long. {error} Check it in parts.") from None
    headings = dict(_headings(nodes))
    bare_rows = {written for node in _walk(nodes) if _is_bare_row(node) for written in node.children[0].sentences}
    claims: dict[Written, DraftClaim] = {}
    for number, (written, scope) in enumerate(scopes(nodes, Scope()), 1):
        text = _FOOTNOTE_MARK.sub("", written.sentence.text).strip()
        # What stands in the place of a label may be data, as in a table that has no header.
        is_data = written in bare_rows or len(text.split()) > _MAX_LABEL_WORDS or (is_figure(text) and not scope.names)
        is_label = (scope.is_cell and scope.is_label and not is_data) or not re.search(r"\w", text)
        if scope.names and not is_label:
            text = f"{', '.join(scope.names)}: {text}"
        claims[written] = DraftClaim(number, text, headings.get(written, ()), scope.scale, is_label)
    if not claims:
        raise ConfigError(f"The draft ({draft.name}) is empty.")
    if len(claims) > MAX_CLAIMS:
        raise ConfigError(
            f"The draft ({draft.name}) has {len(claims):,} sentences and cells, and the limit is {MAX_CLAIMS:,}. "
            "Check it in parts."
        )
    return list(claims.values()), [_block(node, claims) for node in nodes]


def _unwrapped(text: str) -> str:
    """Join lines that an editor wrapped, since the parser ends a sentence at a line break before a capital."""
    parts, is_code, last = list[str](), False, ""
    for line in text.split("\n"):
        is_code ^= last.lstrip().startswith(("```", "~~~"))
        is_open = len(last) >= _FULL_LINE and "|" not in last and not last.startswith("#") and not last.endswith("  ")
        wraps = is_open and not is_code and not _STRUCTURE.match(line)
        parts.append(f" {line.lstrip()}" if wraps else f"\n{line}")
        last = line
    return "".join(parts)[1:]


def _walk(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from _walk(node.children)


def _is_bare_row(node: Node) -> bool:
    """Whether only a row's first cell has words, so that no other cell's claim would include them."""
    return node.kind == "row" and not any(re.search(r"\w", cell.text) for cell in node.children[1:])


def _headings(nodes: Sequence[Node]) -> Iterator[tuple[Written, tuple[str, ...]]]:
    above: dict[int, str] = {}
    for node in _walk(nodes):
        if level := node.fields.get("level"):
            above = {own: text for own, text in above.items() if own < level}
        yield from ((written, tuple(above.values())) for written in node.sentences)
        if level:
            above[level] = node.text[:200]


def _block(node: Node, claims: Mapping[Written, DraftClaim]) -> Block:
    sentences = [written.sentence.model_copy(update={"claim": claims[written].id - 1}) for written in node.sentences]
    children = [_block(child, claims) for child in node.children]
    return Block.model_validate({"kind": node.kind, "sentences": sentences, "children": children, **node.fields})
