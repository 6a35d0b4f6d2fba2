"""RTF and OpenDocument files, parsed by anydoc.

anydoc gets their lists, tables and encodings right, but joins a superscript to the number before it, and shows deleted
and hidden text. So each file is first edited, in memory, to say those things in a way that anydoc keeps.
"""

import io
import itertools
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from depone.core.errors import require
from depone.documents.blocks import Block, Kind, Warn, one_line, superscript
from depone.documents.limits import ENCRYPTED, UnreadableError, read_archive, read_bytes
from depone.documents.readers.flow import (
    BULLET,
    PICTURES_ONLY,
    Node,
    Paragraph,
    Run,
    Table,
    TableCell,
    appendix,
    comment,
    flow_blocks,
    join_runs,
    numeral,
    text_of,
)
from depone.documents.readers.office.drawings import EMBEDDED

_NUMERALS = {"lower_alpha": "a", "upper_alpha": "A", "lower_roman": "i", "upper_roman": "I"}
_RTF_CONTROL = re.compile(rb"\\[^a-z]|\\(i|super|sub|nosupersub|up|dn|deleted|v|striked)(-?\d+)?(?![a-zA-Z\d])")
_RTF_LEFT_OUT = {
    rb"\\annotation\b": "its comments; save it as .docx",
    rb"\\objemb\b": EMBEDDED,
}
_LOWERED = "\u2062"
"""An invisible character, put before lowered text."""
_STYLE_NAME = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}style-name"


def rtf_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    data = read_bytes(path)
    for pattern, problem in _RTF_LEFT_OUT.items():
        if re.search(pattern, data):
            warn(problem)
    return flow_blocks(rtf_nodes(data))


def rtf_nodes(data: bytes) -> list[Node]:
    return converted_nodes(_RTF_CONTROL.sub(_rtf_control, data), "rtf", italic_is_raised=True)


def _rtf_control(control: re.Match[bytes]) -> bytes:
    """Mark raised text as italic, and nothing else so. Mark deleted and hidden text as struck."""
    name, number = control.groups()
    if name is None:
        return control[0]
    if name in (b"deleted", b"v", b"striked"):
        return rb"\strike0" if number == b"0" else rb"\strike1"
    if name == b"i":
        return rb"\shad0"  # Any control word without effect will do. Removing it would let its delimiter show.
    if name == b"sub":
        return rb"{\uc0\u%d}\i0" % ord(_LOWERED)
    return rb"\i1" if name == b"super" or (name == b"up" and int(number or 6) >= 5) else rb"\i0"


def opendocument_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    edited = io.BytesIO()
    comments: list[str] = []
    with zipfile.ZipFile(read_archive(path)) as archive, zipfile.ZipFile(edited, "w") as copy:
        names = archive.namelist()
        if "encrypted-package" in names or b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise UnreadableError(ENCRYPTED)
        content = ElementTree.fromstring(archive.read("content.xml"))
        common = ElementTree.fromstring(archive.read("styles.xml")) if "styles.xml" in names else Element("none")
        _edit(content, _looks([*common.iterfind("{*}styles/{*}style"), *content.iterfind("*/{*}style")]), comments)
        for name in dict.fromkeys(names):
            copy.writestr(name, ElementTree.tostring(content) if name == "content.xml" else archive.read(name))
        if any(b"opendocument.chart" in archive.read(name) for name in names if name.endswith("manifest.xml")):
            warn("the data of a chart; save the file as .docx or .pptx")
    margins = (each for page in common.iterfind(".//{*}master-page") for each in page)
    texts = (_plain(each) for each in margins if re.search(r"}(header|footer)", each.tag))
    nodes = converted_nodes(edited.getvalue(), None)
    extras = appendix("Headers and footers", (text for text in dict.fromkeys(texts) if not text.isdigit()))
    return flow_blocks([*nodes, *appendix("Comments", comments), *extras])


def _looks(styles: Iterable[Element]) -> dict[str, str]:
    """Return which styles hide, raise or lower their text."""
    looks: dict[str, str] = {}
    for style in styles:
        settings = itertools.chain(style.items(), *(each.items() for each in style.iterfind("{*}text-properties")))
        own = {name.rpartition("}")[2]: value for name, value in settings}
        look = looks.get(own.get("parent-style-name", ""), "")
        if height := own.get("text-position"):
            is_level = re.match(r"0*\.?0*%", height)
            look = "" if is_level else "lowered" if height.startswith(("sub", "-")) else "raised"
        looks[own.get("name", "")] = "hidden" if own.get("display") == "none" else look
    return looks


def _edit(element: Element, looks: dict[str, str], comments: list[str]) -> None:
    look, tag = looks.get(element.get(_STYLE_NAME, "")), element.tag.rpartition("}")[2]
    text = None
    if tag == "annotation":
        body = " ".join(map(_plain, element.iterfind(".//{*}p")))
        comments.append(comment(element.findtext("{*}creator", ""), body))
        text = ""
    elif look == "hidden" or tag == "page-number":
        text = ""
    elif tag == "span" and look in ("raised", "lowered") and element.find(".//{*}note") is None:
        words = "".join(element.itertext())
        text = join_runs([(words, "raised")]) if look == "raised" else _LOWERED + words
    if text is not None:
        element.text, element[:] = text, []
    for child in element:
        _edit(child, looks, comments)


def _plain(element: Element) -> str:
    paragraphs = element.findall(".//{*}p") or [element]
    for gap in (each for tag in ("s", "tab", "line-break") for each in element.iterfind(f".//{{*}}{tag}")):
        gap.text = " "
    return one_line(" ".join("".join(paragraph.itertext()) for paragraph in paragraphs))


def converted_nodes(data: bytes, format: str | None, *, italic_is_raised: bool = False) -> list[Node]:
    anydoc = require("anydoc", "docs")
    try:
        document = anydoc.to_document(data, format)
    except anydoc.EncryptedError:
        raise UnreadableError(ENCRYPTED) from None
    except anydoc.ResourceLimitError as error:
        raise UnreadableError(f"it is past a limit on size or nesting ({error.limit})") from None
    reader = _Reader({note.id: str(number) for number, note in enumerate(document.notes, 1)}, italic_is_raised)
    nodes = list(reader.nodes(document.blocks))
    if document.assets and not text_of(nodes):
        raise UnreadableError(PICTURES_ONLY)
    notes = (f"{superscript(str(n))} {text_of(reader.nodes(note.blocks))}" for n, note in enumerate(document.notes, 1))
    return [*nodes, *appendix("Footnotes", notes)]


class _Reader:
    def __init__(self, marks: dict[str, str], italic_is_raised: bool) -> None:
        self._marks, self._italic_is_raised = marks, italic_is_raised

    def nodes(self, blocks: Iterable[Any]) -> Iterator[Node]:
        for block in blocks:
            if block.kind == "heading":
                yield Paragraph(self._text(block.content), "heading", block.level)
            elif block.kind == "paragraph":
                is_bold = all(each.style.bold for each in block.content if each.kind == "text" and each.text.strip())
                yield Paragraph(self._text(block.content), bold=is_bold)
            elif block.kind == "list":
                yield from self._items(block.list)
            elif block.kind == "table":
                cells = ((slot.cell for slot in row if slot.cell) for row in block.table.grid)
                yield Table([[TableCell(list(self.nodes(c.blocks)), c.col_span, c.row_span) for c in r] for r in cells])
            elif block.kind == "block_quote":
                yield from self.nodes(block.blocks)
            else:
                yield from map(Paragraph, (block.text or "").splitlines())

    def _items(self, items: Any) -> Iterator[Node]:
        for number, item in enumerate(items.items, items.start):
            label = BULLET if items.marker == "bullet" else f"{numeral(number, _NUMERALS.get(items.marker, '1'))}."
            nodes = list(self.nodes(item.blocks))
            if nodes and item.blocks[0].kind != "list" and isinstance(first := nodes[0], Paragraph) and first.text:
                kind: Kind = "heading" if first.kind == "heading" else "item"
                nodes[0] = Paragraph(f"{item.marker_label or label} {first.text}", kind, first.level)
            yield from nodes

    def _text(self, inlines: Iterable[Any]) -> str:
        text = re.sub(rf"(?<=\d){_LOWERED}+(\d+)", r"_{\1}", join_runs(self._runs(inlines)))
        return one_line(text.replace(_LOWERED, ""))

    def _runs(self, inlines: Iterable[Any]) -> Iterator[Run]:
        for inline in inlines:
            if inline.kind == "text" and not inline.style.strike:
                yield inline.text, "raised" if self._italic_is_raised and inline.style.italic else ""
            elif inline.kind == "link":
                yield from self._runs(inline.content)
            elif inline.kind == "note_ref":
                yield self._marks.get(inline.note_id, "*"), "raised"
            elif inline.kind == "checkbox":
                yield "☒" if inline.checked else "☐", ""
            elif inline.kind in ("math", "line_break"):
                yield f" {inline.text or ''} ", ""
