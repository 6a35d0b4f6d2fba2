"""The visible text of an HTML page, with the line of the markup where each part of it stands."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path

from depone.documents.blocks import Block, Kind, Warn, one_line
from depone.documents.limits import UnreadableError, read_bytes
from depone.documents.readers.css import Stylesheet, Tag
from depone.documents.readers.flow import (
    BULLET,
    PICTURES_ONLY,
    Node,
    Paragraph,
    Run,
    Shift,
    Table,
    TableCell,
    flow_blocks,
    join_runs,
    numeral,
    text_of,
)
from depone.documents.readers.text import decode


def _tags(names: str) -> frozenset[str]:
    return frozenset(names.split())


_UNSEEN = _tags("script style template annotation annotation-xml rp rt datalist ix:header")
_VOID = _tags("area base br col embed hr img input link meta param source track wbr")
_INLINE = _tags(
    "a abbr acronym b bdi bdo big cite code data del dfn em font i ins kbd mark nobr q rb ruby s samp small span strike"
    " strong sub sup time tt u var wbr"
)
_HEADINGS = {"title": 0, "h1": 1, "h2": 2, "h3": 3, "h4": 4, "h5": 5, "h6": 6}
_BLOCKS = _HEADINGS.keys() | _tags(
    "address article aside blockquote body caption center dd details div dl dt fieldset figcaption figure footer form"
    " header hr legend li main nav ol p pre section summary table tbody td tfoot th thead tr ul"
)
_ROW_PARTS = _tags("td th tr thead tbody tfoot caption")
# An end tag may be left out. Each of these start tags ends the open elements named, looking no further up than a table.
_ENDS = {
    **dict.fromkeys(("td", "th"), _tags("td th caption")),
    "tr": _tags("td th tr caption"),
    **dict.fromkeys(("thead", "tbody", "tfoot"), _ROW_PARTS),
    **dict.fromkeys(("dd", "dt"), _tags("dd dt p")),
    **dict.fromkeys(_HEADINGS, _tags("p").union(_HEADINGS)),
    "li": _tags("li p"),
    "option": _tags("option"),
}
_ESCAPED_NEWLINE = re.compile(r"&#(?:0*10(?!\d)|[xX]0*[aA](?![0-9a-fA-F]));?|&NewLine;")
# Markup in which this can be read is not UTF-16, whatever it says.
_CHARSET = re.compile(rb"""<(?:meta[^<>]*charset|\?xml[^<>]*encoding)\s*=\s*["']?(?!utf-16|unicode)([\w-]+)""", re.I)
_MAX_ELEMENTS_IN_LINE = 1_000
_MAX_DEPTH = 200


def html_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    markup = decode_html(read_bytes(path))
    # In minified markup a line is no help in finding anything, so headings and paragraphs give the place.
    has_lines = all(line.count("</") < _MAX_ELEMENTS_IN_LINE for line in markup.split("\n"))
    blocks = list(flow_blocks(html_nodes(markup, 1 if has_lines else None)))
    if not blocks and re.search(r"<img\b", markup, re.IGNORECASE):
        raise UnreadableError(PICTURES_ONLY)
    return iter(blocks)


def decode_html(data: bytes) -> str:
    declared = _CHARSET.search(data[:4_096])
    return decode(data, declared[1].decode() if declared else None)


def html_nodes(markup: str, first_line: int | None = None, css: str = "", *, with_title: bool = True) -> list[Node]:
    """Parse markup that starts at `first_line` of its file, or whose lines are not to be cited."""
    parser = _Parser(first_line, css)
    parser.feed(_ESCAPED_NEWLINE.sub(" ", markup))
    nodes = parser.finish()
    return [node for node in nodes if with_title or isinstance(node, Table) or node.kind != "heading" or node.level]


@dataclass(slots=True)
class _Element:
    """An open element, with all that it inherits."""

    tag: str
    content: list[Node]
    hidden: bool = False
    struck: bool = False
    shift: Shift = ""
    bold: bool = False
    preformatted: bool = False
    kind: Kind = "paragraph"
    level: int = 0
    table: Table | None = None
    on_end: Callable[[], object] | None = None
    numbering: str = ""
    count: int = 0
    """For a list, the number of its last item. For other elements, how many children they have had."""

    def child(self, tag: str) -> "_Element":
        looks = self.hidden, self.struck, self.shift, self.bold, self.preformatted
        return _Element(tag, self.content, *looks, self.kind, self.level, self.table)


class _Parser(HTMLParser):
    """Built on the standard library's parser, because it alone tells the line of every piece of text."""

    def __init__(self, first_line: int | None, css: str) -> None:
        super().__init__()
        self._first_line = first_line
        self._styles = Stylesheet()
        self._styles.add(css)
        self._open = [_Element("", [])]
        self._open_tags: list[Tag] = []
        self._runs: list[Run] = []
        self._first = self._last = 0
        self._is_bold = True
        self._marker = ""
        self._footers: dict[int, list[list[TableCell]]] = {}

    def finish(self) -> list[Node]:
        self.close()
        self._close_from(1)
        self._end_paragraph()
        return self._open[0].content

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        if tag in _BLOCKS or tag in _ENDS:
            self._close_implied(tag)
        parent = self._open[-1]
        look = self._styles.look(start := Tag.of(tag, attributes), self._open_tags)
        is_unselected = tag == "option" and "selected" not in attributes
        is_tooltip = tag == "title" and parent.tag not in ("", "html", "head")
        # A page that hides its whole body shows it again once its scripts have run.
        is_hidden = (look.hidden or "hidden" in attributes) and tag not in ("html", "body")
        element = parent.child(tag)
        element.numbering = look.numbering
        element.hidden |= is_hidden or tag in _UNSEEN or is_unselected or is_tooltip
        element.struck |= look.struck or tag in ("s", "strike", "del")
        element.bold = (parent.bold or tag in ("b", "strong")) if look.bold is None else look.bold
        if tag in _INLINE:
            element.shift = "raised" if tag == "sup" else "lowered" if tag == "sub" else look.shift or parent.shift
        if not element.hidden:
            self._separate("br" if look.block and tag in _INLINE else tag)
            self._begin(element, parent, attributes)
        if tag not in _VOID and (len(self._open) < _MAX_DEPTH or tag in _UNSEEN):
            self._open.append(element)
            self._open_tags.append(start)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)
        if tag not in _VOID:
            self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        for depth in range(len(self._open) - 1, 0, -1):
            found = self._open[depth].tag
            if found == tag or (found in _HEADINGS and tag in _HEADINGS):
                self._close_from(depth)
                return
            if found == "table" or (found in ("td", "th") and tag != "table" and tag not in _ROW_PARTS):
                break
        self._separate(tag)

    def handle_data(self, data: str) -> None:
        element = self._open[-1]
        if element.tag == "style":
            self._styles.add(data)
        elif not (element.hidden or element.struck):
            self._write(data, element)

    def _begin(self, element: _Element, parent: _Element, attributes: dict[str, str]) -> None:
        tag = element.tag
        if tag in _HEADINGS:
            element.kind, element.level = "heading", _HEADINGS[tag]
        elif tag == "table":
            element.table = table = Table([])
            element.on_end = lambda: self._end_table(table, parent)
        elif tag in _ROW_PARTS and element.table:
            self._begin_row_part(element, element.table, attributes)
        elif tag == "ol":
            element.numbering = element.numbering or attributes.get("type") or "1"
            element.count = _number(attributes, "start", 1) - 1
        elif tag == "li":
            element.kind, parent.count = "item", _number(attributes, "value", parent.count + 1)
            self._marker = f"{numeral(parent.count, parent.numbering)}." if parent.numbering else BULLET
        elif tag == "pre":
            element.preformatted = True
        elif tag == "input":
            self._write(_field(attributes), element)
        elif tag == "math" and attributes.get("alttext"):
            self._write(one_line(attributes["alttext"]), element)
            element.hidden = True
        elif parent.tag in ("mfrac", "msup", "msub", "msubsup", "msqrt"):
            parent.count += 1
            if parent.tag == "mfrac" or (parent.tag == "msqrt" and parent.count == 1):
                self._write("√(" if parent.tag == "msqrt" else "/(" if parent.count > 1 else "(", parent)
                (parent if parent.tag == "msqrt" else element).on_end = lambda: self._write(")", parent)
            elif parent.count == {"msup": 2, "msubsup": 3}.get(parent.tag):
                element.shift = "raised"

    def _begin_row_part(self, element: _Element, table: Table, attributes: dict[str, str]) -> None:
        is_cell = element.tag in ("td", "th")
        if element.tag == "tr" or (is_cell and not table.rows):
            table.rows.append([])
        if is_cell:
            cell = TableCell([], _number(attributes, "colspan", 1), _number(attributes, "rowspan", 1))
            table.rows[-1].append(cell)
            element.content, element.kind = cell.content, "paragraph"
        elif element.tag == "thead":
            element.on_end = lambda: setattr(table, "header_rows", len(table.rows))
        elif element.tag == "tfoot":  # It is shown last, though older pages put it before the body.
            element.table = footer = Table([])
            element.on_end = lambda: self._footers.setdefault(id(table), []).extend(footer.rows)
        elif element.tag == "caption":
            start = len(element.content)
            element.on_end = lambda: setattr(table, "caption", text_of(element.content[start:]))

    def _end_table(self, table: Table, parent: _Element) -> None:
        table.rows += self._footers.pop(id(table), [])
        parent.content.append(table)

    def _close_implied(self, tag: str) -> None:
        ended = _ENDS.get(tag, ("p",))
        outermost = None
        for depth in range(len(self._open) - 1, 0, -1):
            found = self._open[depth].tag
            if found in ended:
                outermost = depth
            elif found == "table" or (found in _BLOCKS and tag not in _ROW_PARTS):
                break
        if outermost:
            self._close_from(outermost)

    def _close_from(self, depth: int) -> None:
        while len(self._open) > depth:
            if not (element := self._open[-1]).hidden:
                self._separate(element.tag)
            if element.on_end:
                element.on_end()
            self._open.pop()
            self._open_tags.pop()

    def _line(self) -> int:
        return self.getpos()[0] + (self._first_line or 1) - 1

    def _write(self, data: str, element: _Element) -> None:
        if not (visible := data.lstrip()):
            self._separate("br")
            return
        if not self._runs:
            self._first = self._last = self._line() + data.count("\n", 0, len(data) - len(visible))
            self._runs.append((f"{self._marker} " if self._marker else "", ""))
            self._is_bold, self._marker, data = True, "", visible
        else:
            self._runs.append(("\n" * (self._line() - self._last), ""))
            self._last = max(self._line(), self._last)
        self._runs.append((data, element.shift))
        self._last += data.count("\n")
        self._is_bold &= element.bold

    def _separate(self, tag: str) -> None:
        if tag in _BLOCKS:
            self._end_paragraph()
        # A namespaced tag, such as a filing's <ix:nonFraction>, marks up words within a sentence.
        elif self._runs and tag not in _INLINE and ":" not in tag:
            self._runs.append((" ", self._open[-1].shift))

    def _end_paragraph(self) -> None:
        if not self._runs:
            return
        element, text = self._open[-1], join_runs(self._runs)
        lines = [line.rstrip() if element.preformatted else one_line(line) for line in text.split("\n")]
        if self._first_line or not element.preformatted:
            lines = ["\n".join(lines).rstrip() if self._first_line else one_line(text)]
        line = self._first if self._first_line else None
        element.content += [Paragraph(text, element.kind, element.level, line, self._is_bold) for text in lines]
        self._runs = []


def _number(attributes: dict[str, str], name: str, default: int) -> int:
    digits = re.match(r"\s*(\d{1,9})", attributes.get(name, ""))
    return int(digits[1]) if digits else default


def _field(attributes: dict[str, str]) -> str:
    """Return what a form's input shows."""
    kind = attributes.get("type", "text").lower()
    if kind in ("checkbox", "radio"):
        return "☒ " if "checked" in attributes else "☐ "
    is_shown = kind not in ("hidden", "password", "submit", "reset", "button", "image", "file")
    return one_line(attributes.get("value", "")) + " " if is_shown else ""
