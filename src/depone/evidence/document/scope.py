"""Which citation marks cover which sentences.

A mark covers the sentence or cell that it stands in. Writers also put one mark at the end of a paragraph or a table
row, in a column's header, on the line that introduces a list or a table, or on a line of its own below one.
"""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from depone.documents.headers import is_figure, is_scale_note
from depone.evidence.document.marks import Mark
from depone.evidence.document.parse import Node, Written

_COLONS = (":", "：")
_SOURCE_LINE = re.compile(r"(?:\(?\w+(?: \w+)?[:：][\s.)]*)?")
_RANK = re.compile(r"(?i)(?:#|rank(?:ing)?|n[or]\.?|pos(?:ition|\.)?|place|platz|rang)?")
_MAX_LEAD_IN_WORDS = 8


@dataclass(frozen=True, slots=True)
class Scope:
    """What the surroundings of a sentence tell about it."""

    shared: Sequence[Mark] = ()
    """Marks written elsewhere that cover it if it has none."""
    nearby: Sequence[Mark] = ()
    """The other marks of its paragraph or row, which may account for its figures."""
    names: tuple[str, ...] = ()
    """For a cell: the labels of its row and its column."""
    scale: tuple[str, ...] = ()
    """Notes such as "in millions" that stand beside its table or list."""
    counts: tuple[int, ...] = ()
    """How many items or rows the lists and tables beside it have."""
    is_label: bool = False
    """A heading, a header, a row's name or a short lead-in, which needs no citation."""
    is_cell: bool = False


def tidy(nodes: list[Node]) -> list[Node]:
    """Remove lines and columns that only hold marks, and give their marks to what they cite."""
    kept: list[Node] = []
    for node, following in zip(nodes, [*nodes[1:], None], strict=False):
        node.children = _tidy_rows(node.children) if node.kind == "table" else tidy(node.children)
        only_cites = node.kind == "paragraph" and node.all_marks and _SOURCE_LINE.fullmatch(node.text)
        if only_cites and kept and not (node.sentences and _is_listing(following)):
            kept[-1].marks += node.all_marks
        else:
            kept.append(node)
    return kept


def _tidy_rows(rows: list[Node]) -> list[Node]:
    for column in reversed(range(len(rows[0].children))):
        cells = [row.children[column] for row in rows]
        filled = [cell.text for cell in cells[1:] if any(char.isalnum() for char in cell.text)]
        if column and not filled and any(cell.marks for cell in cells):
            for row in rows:
                row.marks += row.children.pop(column).marks
        elif column and sum(map(is_figure, filled)) * 2 > len(filled):
            for cell in cells:
                cell.fields["numeric"] = True
    return rows


def scopes(nodes: Sequence[Node], outer: Scope) -> Iterator[tuple[Written, Scope]]:
    """Yield every sentence in reading order, with its scope."""
    for index, node in enumerate(nodes):
        before, after = nodes[index - 1] if index else None, nodes[index + 1] if index + 1 < len(nodes) else None
        beside = [other for other in (before, after) if other]
        scope = dataclasses.replace(outer, shared=node.marks or _lead_in_marks(before, node) or outer.shared)
        if _is_listing(node):
            notes = (w.sentence.text for other in beside for w in other.sentences if is_scale_note(w.sentence.text))
            scope = dataclasses.replace(scope, scale=(*outer.scale, *notes))
        if node.kind == "table":
            yield from _cells(node, scope)
        elif node.children:
            yield from scopes(node.children, scope)
        else:
            counts = tuple(len(other.children) - (other.kind == "table") for other in beside if _is_listing(other))
            yield from _sentences(node, dataclasses.replace(scope, counts=counts), leads_in=_is_listing(after))


def _is_listing(node: Node | None) -> bool:
    return node is not None and node.kind in ("list", "table")


def _lead_in_marks(before: Node | None, node: Node) -> list[Mark]:
    if before is None or not before.sentences:
        return []
    introduces = before.text.endswith(_COLONS) and node.kind != "heading"
    if introduces or before.kind == "heading" or (node.kind == "table" and not node.all_marks):
        return before.sentences[-1].marks
    return []


def _sentences(node: Node, scope: Scope, *, leads_in: bool) -> Iterator[tuple[Written, Scope]]:
    marked = [written for written in node.sentences if written.marks]
    if marked and marked == node.sentences[-1:]:
        scope = dataclasses.replace(scope, shared=marked[0].marks)
    scope = dataclasses.replace(scope, nearby=node.all_marks)
    for written in node.sentences:
        text, is_last = written.sentence.text, written is node.sentences[-1]
        is_bold = all(span.bold for span in written.sentence.spans)
        is_title = is_bold and not text.endswith((".", "!", "。"))
        is_short = len(text.split()) <= _MAX_LEAD_IN_WORDS
        is_lead_in = is_last and leads_in and text.endswith(_COLONS)
        # Bold words that open a cited paragraph or item are its heading, with a full stop or without.
        is_run_in = is_bold and written is node.sentences[0] and bool(marked)
        stands_alone = is_title and len(node.sentences) == 1
        is_label = node.kind == "heading" or (is_short and (is_lead_in or is_run_in or stands_alone))
        yield written, dataclasses.replace(scope, is_label=is_label)


def _cells(table: Node, scope: Scope) -> Iterator[tuple[Written, Scope]]:
    header, *rows = table.children
    for cell in header.children:
        yield from ((written, Scope(is_label=True, is_cell=True)) for written in cell.sentences)
    corner = tuple(filter(is_scale_note, [header.children[0].text]))
    section = ""
    ranks = tuple(range(1, len(rows) + 1))
    # If the first column only numbers the rows, the second one names them.
    is_ranked = len(header.children) > 2 and _RANK.fullmatch(header.children[0].text) is not None
    naming = int(is_ranked and [row.children[0].text.rstrip(".") for row in rows] == list(map(str, ranks)))
    for row in rows:
        if len(row.children) > 1 and not any(cell.sentences for cell in row.children[1:]):
            section = row.children[0].text
        name = " ".join(dict.fromkeys([section, row.children[naming].text])).strip()
        for column, (cell, title) in enumerate(zip(row.children, header.children, strict=True)):
            names = tuple(filter(None, [name if column > naming else "", title.text]))
            shared = [*row.all_marks, *title.all_marks] or scope.shared
            for written in cell.sentences:
                if column < naming:
                    yield written, Scope(counts=ranks, is_label=True, is_cell=True)
                    continue
                is_blank = not any(char.isalnum() for char in written.sentence.text)
                is_label = is_blank or (column == naming and len(row.children) > 1)
                scale = (*scope.scale, *corner)
                yield written, Scope(shared, shared, names, scale, is_label=is_label, is_cell=True)
