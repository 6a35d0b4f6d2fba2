"""A model's Markdown as blocks of sentences, each with the citation marks that were written in it."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from depone.core.document import Sentence, Span
from depone.evidence.document.marks import PLACEHOLDER, Mark, Marks
from depone.evidence.sentences import sentence_ends

MAX_CHARS = 1_000_000

# Raw HTML stays text. Link definitions are off, since they would make a line of the answer vanish.
_MARKDOWN = MarkdownIt("js-default").disable(["reference", "strikethrough", "lheading"])
_CONTAINERS = {"blockquote": "quote", "bullet_list": "list", "ordered_list": "list", "list_item": "item"}
_FENCED_WHOLE = re.compile(r"\s*(`{3,})(?:markdown|md)\n(.*)\n\1\s*", re.DOTALL)
_MARKS = re.compile(rf"(?<!\s)\s*{PLACEHOLDER}(?:[\s,;]*{PLACEHOLDER})*")
_BRACKETED_MARKS = re.compile(rf"[(\[]\s*(?:\w+:)?({_MARKS.pattern})\s*[)\]]")
_BREAK = re.compile(r"<br\s*/?>", re.IGNORECASE)


@dataclass(eq=False, slots=True)
class Written:
    """A sentence as the model wrote it."""

    sentence: Sentence
    marks: list[Mark] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Node:
    """A block that has not been checked yet. `fields` are those of the Block that it will become."""

    kind: str
    sentences: list[Written] = field(default_factory=list)
    children: list["Node"] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    """Marks that stand in the block but in none of its sentences."""
    fields: dict[str, Any] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return " ".join(written.sentence.text for written in self.sentences)

    @property
    def all_marks(self) -> list[Mark]:
        own = [mark for written in self.sentences for mark in written.marks]
        return list(dict.fromkeys([*own, *self.marks, *(mark for child in self.children for mark in child.all_marks)]))


def parse(reply: str, marks: Marks) -> list[Node]:
    """Parse a whole document. Raises ValueError if it is too large."""
    if len(reply) > MAX_CHARS:
        raise ValueError(f"It is longer than {MAX_CHARS:,} characters.")
    if fenced := _FENCED_WHOLE.fullmatch(reply):
        reply = fenced[2]
    text = marks.extract(re.sub(r"\r\n?", "\n", reply))
    nodes = list(_Reader(text, marks).blocks(SyntaxTreeNode(_MARKDOWN.parse(text))))
    if marks.has_footnotes and nodes and nodes[-1].sentences and not nodes[-1].all_marks:
        is_title = nodes[-1].kind == "heading" or len(nodes[-1].text.split()) == 1
        return nodes[:-1] if is_title else nodes  # "Sources", with nothing left under it
    return nodes


def parse_sentences(reply: str, marks: Marks) -> list[Written]:
    """Parse text that takes the place of one sentence or cell."""
    text = marks.extract(reply)
    return _Reader(text, marks).leaf("paragraph", SyntaxTreeNode(_MARKDOWN.parseInline(text))).sentences


class _Reader:
    def __init__(self, text: str, marks: Marks) -> None:
        self._lines = text.split("\n")
        self._marks = marks

    def blocks(self, parent: SyntaxTreeNode) -> Iterator[Node]:
        for node in parent.children:
            if node.type == "paragraph":
                yield self.leaf("paragraph", node)
            elif node.type == "heading":
                yield self.leaf("heading", node, level=int(node.tag[1]))
            elif node.type in ("fence", "code_block"):
                code = Span(text=_MARKS.sub("", node.content).rstrip("\n"), code=True)
                yield Node("code", [Written(Sentence(spans=[code]), self._marks.within(node.content))])
            elif node.type == "table":
                yield Node("table", children=[self._row(row) for part in node.children for row in part.children])
            elif node.type in _CONTAINERS:
                fields = {"start": int(node.attrs.get("start", 1))} if node.type == "ordered_list" else {}
                yield Node(_CONTAINERS[node.type], children=list(self.blocks(node)), fields=fields)

    def _row(self, row: SyntaxTreeNode) -> Node:
        cells = [self.leaf("cell", cell, numeric="right" in str(cell.attrs.get("style"))) for cell in row.children]
        for cell in cells[1:] if row.children[0].type == "td" else ():
            if ids := self._marks.bare_ids(cell.text):
                cell.sentences, cell.marks = [], ids
        # Markdown drops whatever follows a row's last cell, and models put marks there.
        return Node("row", children=cells, marks=self._marks.within(self._lines[row.map[0]]) if row.map else [])

    def leaf(self, kind: str, node: SyntaxTreeNode, **fields: Any) -> Node:
        spans = list(_spans(node, Span(text="")))
        styles = [span for span in spans for _ in span.text]
        text, styles, placed = _without_marks("".join(span.text for span in spans), styles)
        marked = {offset for offset, _ in placed}
        ends = [len(text)] if kind == "heading" else _boundaries(text, marked, lines_only=kind == "cell")
        leaf, start, waiting = Node(kind, fields=fields), 0, placed[::-1]
        for end in ends:
            piece, found = text[start:end], ""
            while waiting and waiting[-1][0] <= end:
                found += waiting.pop()[1]
            first, last = end - len(piece.lstrip()), start + len(piece.rstrip())
            if any(char.isalnum() for char in piece) or (piece.strip() and not found):
                sentence = Sentence(spans=_joined(text, styles, first, last), separator=_separator(text[start:first]))
                leaf.sentences.append(Written(sentence, self._marks.within(found)))
            else:
                (leaf.sentences[-1] if leaf.sentences else leaf).marks += self._marks.within(found)
            start = end
        return leaf


def _spans(parent: SyntaxTreeNode, style: Span) -> Iterator[Span]:
    """Flatten inline Markdown. A link becomes its text and its address, and an image its description."""
    for node in parent.children:
        if node.type in ("softbreak", "hardbreak"):
            yield style.model_copy(update={"text": "\n"})
        elif node.type == "code_inline":
            yield style.model_copy(update={"text": node.content, "code": True})
        elif node.type in ("text", "text_special"):
            yield style.model_copy(update={"text": _BREAK.sub("\n", node.content)})
        else:
            change = {"strong": {"bold": True}, "em": {"italic": True}}.get(node.type, {})
            yield from _spans(node, style.model_copy(update=change))
            if node.type == "link" and node.markup != "autolink":
                yield style.model_copy(update={"text": f" ({node.attrs['href']})"})


def _without_marks(text: str, styles: list[Span]) -> tuple[str, list[Span], list[tuple[int, str]]]:
    """Return the text and each character's style without the placeholders, and the offset at which each stood."""
    kept, kept_styles, placed, start = list[str](), list[Span](), list[tuple[int, str]](), 0
    for match in re.finditer(rf"(?<!\s)\s*{_BRACKETED_MARKS.pattern}|{_MARKS.pattern}", text):
        kept.append(text[start : match.start()])
        kept_styles += styles[start : match.start()]
        placed.append((len(kept_styles), match[0]))
        start = match.end()
    return "".join([*kept, text[start:]]), kept_styles + styles[start:], placed


def _boundaries(text: str, marked: set[int], *, lines_only: bool) -> list[int]:
    """Return where sentences end. A mark or a line break settles a full stop that could be an abbreviation's."""
    ends = set() if lines_only else set(sentence_ends(text))
    for match in re.finditer(r"(?<=\S)\s+(?=(\S\S?))", text):
        at, has_stop = match.start(), text[match.start() - 1] in ".!?"
        if "\n" in match[0]:
            if lines_only or has_stop or at in marked or not match[1].islower():
                ends.add(at)
        elif has_stop and (at - 1 in marked or (at in marked and not match[1].islower())):
            ends.add(at)
    return sorted({*ends, len(text)})


def _separator(space: str) -> Literal[" ", "", "\n"]:
    return "\n" if "\n" in space else " " if space else ""


def _joined(text: str, styles: Sequence[Span], start: int, end: int) -> list[Span]:
    spans = []
    for _, run in itertools.groupby(
        range(start, end), lambda at: (styles[at].bold, styles[at].italic, styles[at].code)
    ):
        offsets = list(run)
        words = text[offsets[0] : offsets[-1] + 1].replace("\n", " ")
        spans.append(styles[offsets[0]].model_copy(update={"text": words}))
    return spans
