"""Word documents, as they read with tracked changes accepted.

A Word file has no pages or lines until it is laid out, so a place in it is a heading and a paragraph.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from depone.documents.blocks import Block, Warn, one_line, superscript
from depone.documents.limits import UnreadableError
from depone.documents.readers.flow import (
    PICTURES_ONLY,
    Node,
    Paragraph,
    Run,
    Shift,
    Table,
    TableCell,
    appendix,
    comment,
    flow_blocks,
    join_runs,
    text_of,
)
from depone.documents.readers.office.drawings import EMBEDDED, drawing_nodes
from depone.documents.readers.office.equations import equation_text
from depone.documents.readers.office.numbering import Numbering, word_numeral
from depone.documents.readers.office.package import Package, integer, is_on, value

_NOT_SHOWN = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "rt"}
_CHARACTERS = {"tab": " ", "ptab": " ", "br": " ", "cr": " ", "noBreakHyphen": "-"}
_LENGTH = re.compile(r"(-?\d+(?:\.\d+)?)(pt)?")
_HEADING = re.compile(r"heading ([1-9])")
# The Symbol and Wingdings fonts put their signs at the codes of other characters.
_SYMBOL = dict(zip("-£³±´¸¹»°·¥®abdDelmpsSW", "−≤≥±×÷≠≈°•∞→αβδΔελμπσΣΩ", strict=True))
_WINGDINGS = dict(zip("üûþýxo¨q§àè", "✓✗☑☒☒☐☐☐•→→", strict=True))


def word_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    package = Package.open(path)
    document = _Document(package, warn)
    body = document.read_body()
    if not text_of(body) and package.related(package.main_part(), "image"):
        raise UnreadableError(PICTURES_ONLY)
    return flow_blocks([*body, *document.read_notes(), *document.read_comments(), *document.read_margins()])


class _Styles:
    def __init__(self, root: Element) -> None:
        self._styles = {style.get("styleId", ""): style for style in root.findall("style")}
        self._settings: dict[tuple[str, str], dict[str, Element]] = {}

    def chain(self, name: str) -> list[Element]:
        """Return a style and those that it is based on, nearest first."""
        chain: list[Element] = []
        while (style := self._styles.get(name)) is not None and style not in chain:
            chain.append(style)
            name = value(style, "basedOn")
        return chain

    def settings(self, name: str, group: str) -> dict[str, Element]:
        if (name, group) not in self._settings:
            found = (setting for style in reversed(self.chain(name)) for setting in style.iterfind(f"{group}/*"))
            self._settings[name, group] = {setting.tag: setting for setting in found}
        return self._settings[name, group]

    def heading_level(self, name: str, outline: Element | None) -> int | None:
        if outline is not None:
            return level + 1 if (level := integer(outline.get("val"), 9)) < 9 else None
        for style in self.chain(name):
            if (title := value(style, "name").lower()) == "title":
                return 0
            if numbered := _HEADING.fullmatch(title):
                return int(numbered[1])
        return None


class _Document:
    def __init__(self, package: Package, warn: Warn) -> None:
        self._package, self._warn = package, warn
        self._main = self._part = package.main_part()
        self._styles = _Styles(self._related("styles"))
        self._numbering = Numbering(self._related("numbering"))
        self._marks: dict[str, dict[str, str]] = {"footnote": {}, "endnote": {}}
        self._note_settings = Element("none")
        self._open_comments: set[str] = set()
        self._commented: dict[str, str] = {}

    def _related(self, kind: str) -> Element:
        parts = self._package.related(self._main, kind)
        return self._package.xml(parts[0]) if parts else Element(kind)

    def _read(self, *kinds: str) -> Iterator[Element]:
        """Yield other parts, each while it is the one against which references to charts are resolved."""
        for part in self._package.related(self._main, *kinds):
            self._part = part
            yield self._package.xml(part)

    def read_body(self) -> list[Node]:
        if (body := self._package.xml(self._main).find("body")) is None:
            raise UnreadableError("it is not a Word document, though its name says so")
        self._note_settings.extend([*body.findall("sectPr/*"), *self._related("settings")])
        nodes = list(self._nodes(body))
        self._open_comments.clear()
        return nodes

    def read_notes(self) -> Iterator[Node]:
        for kind, marks in self._marks.items():
            for root in self._read(f"{kind}s"):
                notes = {note.get("id"): note for note in root}
                used = [(mark, notes[name]) for name, mark in marks.items() if name in notes]
                texts = [f"{superscript(mark)} {text_of(self._nodes(note))}".strip() for mark, note in used]
                yield from appendix(f"{kind.title()}s", texts)

    def read_comments(self) -> Iterator[Node]:
        for root in self._read("comments"):
            texts = []
            for remark in root:
                subject = one_line(self._commented.get(remark.get("id", ""), ""))
                subject = subject if len(subject) < 80 else subject[:80].rpartition(" ")[0] + " ..."
                texts.append(
                    comment(remark.get("author", ""), text_of(self._nodes(remark)), subject and f'"{subject}"')
                )
            yield from appendix("Comments", texts)

    def read_margins(self) -> list[Node]:
        texts = dict.fromkeys(text_of(self._nodes(root)) for root in self._read("header", "footer"))
        return appendix("Headers and footers", (text for text in texts if not text.isdigit()))

    def _nodes(self, parent: Element) -> Iterator[Node]:
        for child in _children(parent, "p", "tbl", "altChunk"):
            if child.tag == "p":
                yield from self._paragraph(child)
            elif child.tag == "tbl":
                yield self._table(child)
            else:
                self._warn("a section that Word has yet to import; open the document in Word and save it")

    def _paragraph(self, paragraph: Element) -> Iterator[Node]:
        style = value(paragraph, "pPr/pStyle")
        settings = self._styles.settings(style, "pPr") | {each.tag: each for each in paragraph.iterfind("pPr/*")}
        floating: list[Node] = []
        runs = list(self._runs(paragraph, self._styles.settings(style, "rPr"), floating))
        text = one_line(join_runs(run for run, _ in runs))
        is_deleted = any(paragraph.find(f"pPr/rPr/{tag}") is not None for tag in ("del", "moveFrom"))
        label = "" if is_deleted and not text else self._label(paragraph, style)
        level = self._styles.heading_level(style, settings.get("outlineLvl"))
        text = one_line(f"{label} {text}") if text else ""
        if level is not None and len(text) < 300:  # Contracts often set whole clauses in a heading style.
            yield Paragraph(text, "heading", level)
        else:
            is_bold = all(bold for (words, _), bold in runs if words.strip())
            yield Paragraph(text, "item" if label else "paragraph", bold=is_bold)
        yield from floating

    def _label(self, paragraph: Element, style: str) -> str:
        owners = [paragraph, *self._styles.chain(style)]
        owner = next((owner for owner in owners if value(owner, "pPr/numPr/numId")), paragraph)
        if not (name := value(owner, "pPr/numPr/numId")):
            return ""
        depth = next(filter(None, (value(each, "pPr/numPr/ilvl") for each in owners)), None)
        return self._numbering.next_label(name, integer(depth, self._numbering.level_of_style(name, style)))

    def _runs(self, parent: Element, style: dict[str, Element], floating: list[Node]) -> Iterator[tuple[Run, bool]]:
        """Yield each run, and whether it is bold. Text boxes and charts are added to `floating`."""
        for child in _children(parent, "r", "oMath", "oMathPara", "commentRangeStart", "commentRangeEnd"):
            if child.tag == "commentRangeStart":
                self._open_comments.add(child.get("id", ""))
            elif child.tag == "commentRangeEnd":
                self._open_comments.discard(child.get("id", ""))
            elif child.tag != "r":
                yield (equation_text(child), ""), False
            else:
                settings = style | self._styles.settings(value(child, "rPr/rStyle"), "rPr")
                settings |= {each.tag: each for each in child.iterfind("rPr/*")}
                if not any(is_on(settings.get(tag)) for tag in ("strike", "dstrike", "vanish")):
                    for run in self._content(child, settings, floating):
                        self._note_commented(run[0] if not run[1] else " ")
                        yield run, is_on(settings.get("b"))

    def _note_commented(self, text: str) -> None:
        for name in list(self._open_comments):
            self._commented[name] = self._commented.get(name, "") + text
            if len(self._commented[name]) > 100:
                self._open_comments.discard(name)

    def _content(self, run: Element, settings: dict[str, Element], floating: list[Node]) -> Iterator[Run]:
        shift = _shift(settings)
        for child in run:
            if child.tag == "t":
                font = settings["rFonts"].get("ascii", "") if "rFonts" in settings else ""
                yield _in_font(child.text or "", font), shift
            elif child.tag in _CHARACTERS:
                yield _CHARACTERS[child.tag], shift
            elif child.tag == "sym":
                yield _in_font(chr(int(child.get("char", "FFFD"), 16)), child.get("font", "")), shift
            elif child.tag in ("footnoteReference", "endnoteReference"):
                yield self._mark(child), "raised"
            elif child.tag == "fldChar":
                yield _form_field(child), ""
            elif child.tag == "ruby":
                yield from (each for each, _ in self._runs(child, settings, floating))
            elif child.tag in ("drawing", "pict", "object", "AlternateContent"):
                floating += self._floating(child)

    def _mark(self, reference: Element) -> str:
        kind = reference.tag.removesuffix("Reference")
        marks = self._marks[kind]
        number = integer(value(self._note_settings, f"{kind}Pr/numStart"), 1) + sum(map(bool, marks.values()))
        style = value(self._note_settings, f"{kind}Pr/numFmt", "decimal" if kind == "footnote" else "lowerRoman")
        is_custom = reference.get("customMarkFollows") in ("1", "true")
        return marks.setdefault(reference.get("id", ""), "" if is_custom else word_numeral(number, style))

    def _floating(self, drawing: Element) -> Iterator[Node]:
        for child in _children(drawing, "txbxContent", "chart", "relIds", "OLEObject", "textpath"):
            if child.tag == "txbxContent":
                yield from self._nodes(child)
            elif child.tag == "textpath":  # A watermark
                yield Paragraph(one_line(child.get("string", "")))
            elif child.tag == "OLEObject":
                self._warn(EMBEDDED)
            else:
                yield from drawing_nodes(child, self._package, self._part, self._warn)

    def _table(self, element: Element) -> Table:
        table = Table([], value(element, "tblPr/tblCaption"))
        merging: dict[int, TableCell] = {}
        for row in _children(element, "tr"):
            if row.find("trPr/del") is not None:
                continue
            column = integer(value(row, "trPr/gridBefore"))
            cells = [TableCell([], column)] if column else []
            above, merging = merging, {}
            for each in _children(row, "tc"):
                cell = TableCell(list(self._nodes(each)), integer(value(each, "tcPr/gridSpan"), 1))
                merge = each.find("tcPr/vMerge")
                if merge is not None and merge.get("val") != "restart" and column in above:
                    merging[column] = above[column]
                    above[column].down += 1
                elif cells and each.find("tcPr/hMerge") is not None and value(each, "tcPr/hMerge") != "restart":
                    cells[-1].across += cell.across
                else:
                    cells.append(cell)
                    merging |= {column: cell} if merge is not None else {}
                column += cell.across
            table.header_rows += table.header_rows == len(table.rows) and is_on(row.find("trPr/tblHeader"))
            table.rows.append(cells)
        return table


def _children(parent: Element, *tags: str) -> Iterator[Element]:
    """Find elements also inside links, insertions and content controls, but not a control's prompt to fill it in."""
    for child in parent[:1] if parent.tag == "AlternateContent" else parent:
        if child.tag in tags:
            yield child
        elif child.tag == "sdt" and child.find("sdtPr/showingPlcHdr") is not None and "tc" not in tags:
            continue
        elif child.tag not in _NOT_SHOWN:
            yield from _children(child, *tags)


def _shift(settings: dict[str, Element]) -> Shift:
    align = settings["vertAlign"].get("val") if "vertAlign" in settings else None
    height, size = _points(settings.get("position")), _points(settings.get("sz"))
    # Converters nudge ordinary text up by a point or two, so a slight rise counts only for small text.
    is_raised = align == "superscript" or height >= 2.5 or (height >= 1.5 and 0 < size <= 8)
    return "raised" if is_raised else "lowered" if align == "subscript" else ""


def _points(setting: Element | None) -> float:
    """Read a length, which is in half points unless it ends in "pt"."""
    found = _LENGTH.fullmatch("" if setting is None else setting.get("val", ""))
    return float(found[1]) / (1 if found[2] else 2) if found else 0


def _in_font(text: str, font: str) -> str:
    if font not in ("Symbol", "Wingdings"):
        return text
    plain = (chr(ord(each) - 0xF000) if "\uf000" <= each <= "\uf0ff" else each for each in text)
    if font == "Symbol":
        return "".join(_SYMBOL.get(each, "\ufffd" if each.isalpha() and each <= "\xff" else each) for each in plain)
    return "".join(_WINGDINGS.get(each, each if each.isspace() else "\ufffd") for each in plain)


def _form_field(field: Element) -> str:
    """Return the state of a tick box or a drop-down list. What was typed in a field is ordinary text."""
    if (box := field.find("ffData/checkBox")) is not None:
        state = box.find("checked")
        return "☒" if is_on(box.find("default") if state is None else state) else "☐"
    entries = [entry.get("val", "") for entry in field.iterfind("ffData/ddList/listEntry")]
    chosen = integer(value(field, "ffData/ddList/result", value(field, "ffData/ddList/default")))
    return "".join(entries[chosen : chosen + 1])
