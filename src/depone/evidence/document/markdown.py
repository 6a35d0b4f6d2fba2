"""Blocks as Markdown."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from depone.core.document import Block, Sentence, Span

_MARKUP = re.compile(r"[\\`*<>|~]|(?<!\w)_|_(?!\w)|&(?=#?\w+;)|\[|^[#=]|^[-+](?=[ -]|$)", re.MULTILINE)
_LIST_NUMBER = re.compile(r"^(\s*\d+)([.)](?: |$))", re.MULTILINE)


def escape(text: str) -> str:
    """Escape text so that it cannot become a link, an image, HTML or structure."""
    return _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", text))


def one_line(text: str) -> str:
    return escape(" ".join(text.split()))


def table(rows: Sequence[Sequence[str]], numeric: Sequence[bool] = ()) -> str:
    """Return a table of cells that are already escaped."""
    rule = ["---:" if is_numeric else "---" for is_numeric in numeric or [False] * len(rows[0])]
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], rule, *rows[1:]])


@dataclass(frozen=True, slots=True)
class Writer:
    """`mark` gives what follows a sentence. Text for a model or a program is not `escaped`, and text for a page is."""

    mark: Callable[[Sentence], str] = lambda sentence: ""
    escaped: bool = False

    def write(self, blocks: Iterable[Block], between: str = "\n\n") -> str:
        return between.join(map(self._block, blocks))

    def _block(self, block: Block) -> str:
        match block.kind:
            case "heading":
                return f"{'#' * min(block.level, 6)} {' '.join(self._text(block).split())}"
            case "code":
                code = "".join(sentence.text for sentence in block.sentences)
                fence = _fence(code, 3)
                return f"{fence}\n{code}\n{fence}\n{''.join(map(self.mark, block.sentences)).strip()}".rstrip()
            case "quote":
                return "> " + self.write(block.children).replace("\n", "\n> ")
            case "list":
                return "\n".join(self._items(block))
            case "table":
                rows = [list(map(self._cell, row.children)) for row in block.children]
                return table(rows, [cell.numeric for cell in block.children[0].children])
        return self._text(block).replace("\n", "  \n") if self.escaped else self._text(block)

    def _items(self, block: Block) -> Iterator[str]:
        for index, item in enumerate(block.children):
            bullet = "- " if block.start is None else f"{block.start + index}. "
            is_tight = all(child.kind == "list" for child in item.children[1:])
            yield bullet + self.write(item.children, "\n" if is_tight else "\n\n").replace(
                "\n", "\n" + " " * len(bullet)
            )

    def _cell(self, cell: Block) -> str:
        return re.sub(r"(?<!\\)\|", r"\\|", " ".join(self._text(cell).split()))

    def _text(self, block: Block) -> str:
        text = ""
        for sentence in block.sentences:
            words = (sentence.separator if text else "") + "".join(map(self._span, sentence.spans))
            # A bracket or colon straight after a mark would turn the mark into a link.
            is_ambiguous = self.escaped and text.endswith("]") and words.startswith(("(", ":"))
            text += "\\" * is_ambiguous + words + self.mark(sentence)
        return text

    def _span(self, span: Span) -> str:
        if span.code:
            fence, padding = _fence(span.text, 1), " " * ("`" in span.text)
            text = f"{fence}{padding}{span.text}{padding}{fence}"
        else:
            text = escape(span.text) if self.escaped else span.text
        stars, words = "*" * (2 * span.bold + span.italic), text.strip()
        return text.replace(words, f"{stars}{words}{stars}", 1) if words else text


def _fence(code: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", code))])
