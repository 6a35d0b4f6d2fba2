"""A page as a Word file, with real footnotes.

python-docx has no API for footnotes, so their part is written here. A source that is cited again gets a NOTEREF
field, which is how Word refers to an existing footnote.
"""

import io
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH, WD_COLOR_INDEX
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import XmlPart
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt, RGBColor
from docx.text.paragraph import Paragraph

from depone.core.document import Block, Sentence
from depone.evidence.document.layout import SIGNS, Page
from depone.evidence.verification import SYMBOLS, Statement

_INK, _ACCENT, _QUIET = RGBColor(0x1D, 0x20, 0x24), RGBColor(0x2C, 0x58, 0xC4), RGBColor(0x5F, 0x65, 0x6D)
_TEXT_WIDTH = Inches(6.5)
_MAX_LIST_DEPTH = 3
_MARK, _NOTE = "footnote reference", "footnote text"


def to_word(page: Page, title: str) -> bytes:
    file = io.BytesIO()
    _Writer(page).write(title).save(file)
    return file.getvalue()


def _element(tag: str, *children: Any, **attributes: object) -> Any:
    element = OxmlElement(f"w:{tag}", {qn(f"w:{name}"): str(value) for name, value in attributes.items()})
    element.extend(children)
    return element


def _new_document() -> Any:
    document: Any = docx.Document()
    section, styles = document.sections[0], document.styles
    section.left_margin = section.right_margin = Inches(1)
    for fonts in styles.element.iter(qn("w:rFonts")):
        fonts.attrib.clear()
        fonts.attrib.update({qn("w:ascii"): "Calibri", qn("w:hAnsi"): "Calibri"})
    for name, size, before in (("Title", 18, 0), ("Heading 1", 14, 14), ("Heading 2", 12, 10), ("Heading 3", 11, 10)):
        font, spacing = styles[name].font, styles[name].paragraph_format
        font.size, font.bold, font.color.rgb = Pt(size), True, _INK
        spacing.space_before, spacing.space_after = Pt(before), Pt(4 if before else 12)
    styles["Normal"].paragraph_format.space_after = Pt(8)
    styles["Normal"].paragraph_format.line_spacing = 1.1
    for name, size, before, after in ((_NOTE, 8, 0, 2), ("Table Text", 10, 3, 3), ("Note", 9, 0, 4)):
        style = styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH, builtin=name == _NOTE)
        style.base_style, style.font.size, spacing = styles["Normal"], Pt(size), style.paragraph_format
        spacing.space_before, spacing.space_after, spacing.line_spacing = Pt(before), Pt(after), 1
    mark = styles.add_style(_MARK, WD_STYLE_TYPE.CHARACTER, builtin=True).font
    mark.superscript, mark.color.rgb = True, _ACCENT
    properties = document.core_properties
    properties.author = properties.comments = ""
    properties.created = properties.modified = datetime.now(UTC)
    return document


class _Writer:
    def __init__(self, page: Page) -> None:
        self._page = page
        self._sources = list(page.sources)
        self._document = _new_document()
        self._noted: dict[int, int] = {}
        """The footnote of each source. They differ where a source is quoted only in a comment."""
        self._footnotes = _element("footnotes")
        for number, kind in ((-1, "separator"), (0, "continuationSeparator")):
            self._footnotes.append(
                _element("footnote", _element("p", _element("r", _element(kind))), type=kind, id=number)
            )
        # Looking a style up by name is slow, and a table has many cells.
        self._ids = {style.name: style.style_id for style in self._document.styles}

    def write(self, title: str) -> Any:
        document, page = self._document, self._page
        if title:
            document.core_properties.title = title[:255]
            self._paragraph("Title").add_run(title)
        if page.warning:
            self._paragraph().add_run(page.warning).bold = True
        self._blocks(page.blocks)
        for name, lines in page.notes.items():
            self._paragraph("Heading 3").add_run(name)
            for line in lines:
                self._paragraph("Note").add_run(line)
        closing = self._paragraph("Note")
        closing.paragraph_format.space_before = Pt(14)
        closing.add_run(page.closing).font.color.rgb = _QUIET
        part = XmlPart(
            PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, self._footnotes, document.part.package
        )
        document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
        separators = _element("footnotePr", _element("footnote", id=-1), _element("footnote", id=0))
        document.settings.element.find(qn("w:compat")).addprevious(separators)
        return document

    def _paragraph(self, style: str = "Normal", paragraph: Any = None) -> Any:
        paragraph = self._document.add_paragraph() if paragraph is None else paragraph
        paragraph.paragraph_format.element.style = self._ids[style]
        return paragraph

    def _blocks(self, blocks: Iterable[Block], style: str = "Normal", depth: int = 0) -> None:
        follows_table = False
        for block in blocks:
            if block.kind == "table":
                if follows_table:  # Word joins tables that touch.
                    self._paragraph()
                self._table(block)
            elif block.kind == "list":
                self._list(block, depth + 1)
            elif block.children:
                self._blocks(block.children, "Quote", depth)
            else:
                paragraph = self._paragraph(f"Heading {self._page.depth(block)}" if block.level else style)
                if follows_table:
                    paragraph.paragraph_format.space_before = Pt(12)
                self._text(paragraph, block.sentences)
            follows_table = block.kind == "table"

    def _list(self, block: Block, depth: int) -> None:
        suffix = f" {min(depth, _MAX_LIST_DEPTH)}" if depth > 1 else ""
        style = f"List {'Bullet' if block.start is None else 'Number'}{suffix}"
        numbering = None if block.start is None else self._restart(style, block.start)
        for item in block.children:
            paragraph, rest = self._paragraph(style), item.children
            if numbering is not None:
                paragraph.paragraph_format.element.get_or_add_pPr().get_or_add_numPr().get_or_add_numId().val = (
                    numbering
                )
            if rest and rest[0].sentences:
                self._text(paragraph, rest[0].sentences)
                rest = rest[1:]
            self._blocks(rest, f"List Continue{suffix}", depth)

    def _restart(self, style: str, start: int) -> Any:
        """Return the id of a new numbering, since lists of one style would otherwise count on from each other."""
        numbering = self._document.part.numbering_part.element
        shared = numbering.num_having_numId(self._document.styles[style].element.pPr.numPr.numId.val)
        own = numbering.add_num(shared.abstractNumId.val)
        own.add_lvlOverride(ilvl=0).add_startOverride(start)
        return own.numId

    def _table(self, block: Block) -> None:
        columns = list(zip(*(row.children for row in block.children), strict=True))
        table = self._document.add_table(len(block.children), len(columns))
        lines = (_element(side, val="single", sz=4, color="C8C8C4") for side in ("top", "bottom", "insideH"))
        table.autofit = False
        element = self._document.element.body.findall(qn("w:tbl"))[-1]
        layout = element.tblPr.find(qn("w:tblLayout"))
        layout.addprevious(_element("tblBorders", *lines))
        lengths = [max(sum(len(s.text) for s in cell.sentences) for cell in cells) for cells in columns]
        weights = [min(max(length, 8), 40) ** 0.6 for length in lengths]
        widths = [int(_TEXT_WIDTH * weight / sum(weights)) for weight in weights]
        for column, width in zip(table.columns, widths, strict=True):
            column.width = width
        row_elements = iter(element.tr_lst)
        for number, (row, written) in enumerate(zip(table.rows, block.children, strict=True)):
            next(row_elements).get_or_add_trPr().extend(
                [_element("cantSplit"), *([] if number else [_element("tblHeader")])]
            )
            for cell, content, width in zip(row.cells, written.children, widths, strict=True):
                cell.width = width
                paragraph = self._paragraph("Table Text", cell.paragraphs[0])
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if content.numeric else None
                if not number:
                    paragraph.paragraph_format.keep_with_next = True
                    shading = _element("shd", val="clear", color="auto", fill="EEF1F6")
                    paragraph.paragraph_format.element.getparent().get_or_add_tcPr().append(shading)
                self._text(paragraph, content.sentences, bold=not number)

    def _text(self, paragraph: Any, sentences: list[Sentence], *, bold: bool = False) -> None:
        for index, sentence in enumerate(sentences):
            if index and sentence.separator:
                paragraph.add_run(sentence.separator)
            runs = [paragraph.add_run(span.text) for span in sentence.spans]
            for span, run in zip(sentence.spans, runs, strict=True):
                run.bold, run.italic = bold or span.bold or None, span.italic or None
                if span.code:
                    run.font.name = "Consolas"
            if statement := self._page.statement(sentence):
                paragraph.add_run(f"\u00a0{SYMBOLS[statement.verdict]}").font.color.rgb = _QUIET
                if statement.needs_attention and runs:
                    self._comment(runs, statement, self._page.numbers(sentence))
                    continue
            if sentence.flag:
                self._mark(paragraph, SIGNS[sentence.flag])
            for position, number in enumerate(self._page.numbers(sentence)):
                # After a digit, a mark with no space before it would read as an exponent.
                if position or sentence.text[-1:].isdigit():
                    self._mark(paragraph, "," if position else "\u00a0")
                self._cite(paragraph, number)

    def _comment(self, runs: list[Any], statement: Statement, numbers: list[int]) -> None:
        """Highlight a claim of a checked draft, and put the reason and the source's words in a Word comment."""
        for run in runs:
            run.font.highlight_color = WD_COLOR_INDEX.YELLOW
        comment = self._document.add_comment(runs, author="Depone", initials="D")
        comment.paragraphs[0].add_run(f"{statement.label}. ").bold = True
        comment.paragraphs[0].add_run(" ".join(self._page.remarks(statement)))
        for source in (self._sources[number - 1] for number in numbers):
            comment.add_paragraph(f"{source.quoted} ({source.where})")

    def _mark(self, paragraph: Any, text: str = "") -> Any:
        run = paragraph.add_run(text).element
        run.style = self._ids[_MARK]
        return run

    def _cite(self, paragraph: Any, number: int) -> None:
        bookmark = f"_Ref{900_000_000 + number}"
        if number in self._noted:
            run, field = (
                self._mark(paragraph, str(self._noted[number])),
                _element("fldSimple", instr=rf" NOTEREF {bookmark} \f \h "),
            )
            run.addprevious(field)
            field.append(run)
            return
        self._noted[number] = len(self._noted) + 1
        run = self._mark(paragraph)
        run.append(_element("footnoteReference", id=number))
        run.addprevious(_element("bookmarkStart", id=number, name=bookmark))
        run.addnext(_element("bookmarkEnd", id=number))
        source, element = self._sources[number - 1], _element("p")
        note = self._paragraph(_NOTE, Paragraph(element, self._document))
        self._mark(note).append(_element("footnoteRef"))
        note.add_run(f" {source.place}: ").bold = True
        note.add_run(source.quoted)
        if source.context:
            is_repeated = (
                source.is_row
                and list(self._noted)[-2:-1] == [number - 1]
                and source.table == self._sources[number - 2].table
            )
            context = "same table" if is_repeated else source.context
            note.add_run(f" ({context})").font.color.rgb = _QUIET
        self._footnotes.append(_element("footnote", element, id=number))
