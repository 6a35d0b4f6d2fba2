"""What an XLSX sheet shows besides its stored values: formulas without one, styled text, comments and drawings."""

from __future__ import annotations

import functools
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from depone.documents.blocks import Warn, one_line
from depone.documents.limits import MAX_CELLS, UnreadableError
from depone.documents.readers.flow import Node, Paragraph, Run, Shift, comment, join_runs
from depone.documents.readers.office.drawings import EMBEDDED, drawing_nodes
from depone.documents.readers.office.package import Package, integer, is_on, value, without_namespaces

Position: TypeAlias = tuple[int, int]

_SHIFTS: dict[str, Shift] = {"superscript": "raised", "subscript": "lowered"}
_REFERENCE = re.compile(r"([A-Z]{1,3})(\d{1,9})")
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c (?:[^<>]* )?r="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>(?!</)')
_EMPTY_RESULT = re.compile(rb"f>\s*(?:</|<(?:\w+:)?v ?/>|<(?:\w+:)?v></)")
_NONZERO_RESULT = re.compile(rb"f>\s*<(?:\w+:)?v>(?!0?<)")
_ODS_LEFT_OUT = {
    rb"<office:annotation": "comments",
    rb"<draw:(?:text-box|custom-shape|object)": "text boxes and charts",
    rb'text-position="(?:super|[1-9])': "superscripts (read as ordinary text)",
    rb'line-through-style="(?!none)': "striking out (read as ordinary text)",
}
_STYLED = re.compile(rb"vertAlign|strike")


@dataclass(slots=True)
class SheetParts:
    unsaved: dict[Position, str] = field(default_factory=dict)
    """The formulas that have no saved value."""
    restyled: dict[Position, str] = field(default_factory=dict)
    """The text of each cell that is struck out, has a superscript or shows an error, as a person reads it."""
    floating: list[Node] = field(default_factory=list)
    has_pictures: bool = False

    @staticmethod
    def reader(archive: io.BytesIO, warn: Warn) -> Callable[[str], SheetParts]:
        """Return a function that gives a sheet's parts by its name. Only XLSX files have any."""
        package = Package(io.BytesIO(archive.getvalue())) if zipfile.is_zipfile(archive) else None
        archive.seek(0)
        if package and "content.xml" in package:
            content = package.read("content.xml")
            if left_out := [name for mark, name in _ODS_LEFT_OUT.items() if re.search(mark, content)]:
                warn(f"its {', '.join(left_out)}; save the file as .xlsx")
        if package is None or not any(part.endswith(".xml") for part in package.related("", "officeDocument")):
            return lambda name: SheetParts()
        return _Workbook(package, warn).parts_of


class _Workbook:
    def __init__(self, package: Package, warn: Warn) -> None:
        self._package, self._warn = package, warn
        main = package.main_part()
        root, links = package.xml(main), package.links(main)
        self._sheets = {each.get("name"): links.get(each.get("r:id", "")) for each in root.iterfind("sheets/sheet")}
        self._is_uncalculated = root.find("calcPr[@fullCalcOnLoad]") is not None
        self._strings: dict[str, str] = {}
        self._struck_styles: set[str] = set()
        for part in package.related(main, "sharedStrings"):
            if _STYLED.search(package.read(part)):
                texts = enumerate(map(_styled_text, package.xml(part)))
                self._strings = {str(index): text for index, text in texts if text is not None}
        for styles in map(package.xml, package.related(main, "styles")):
            fonts = {str(at) for at, font in enumerate(styles.iterfind("fonts/font")) if is_on(font.find("strike"))}
            formats = enumerate(styles.iterfind("cellXfs/xf"))
            self._struck_styles = {str(at) for at, each in formats if each.get("fontId") in fonts}

    def parts_of(self, name: str) -> SheetParts:
        parts = SheetParts()
        if (link := self._sheets.get(name)) is None:
            return parts
        data = self._package.read(link.part)
        _refuse_vast_sheet(data)
        # XlsxWriter saves 0 for every formula, and asks the program that opens the file to calculate them all.
        zero_is_unsaved = self._is_uncalculated and b"f>" in data and not _NONZERO_RESULT.search(data)
        is_styled = (
            self._strings or self._struck_styles or any(mark in data for mark in (b"vertAlign", b"strike", b' t="e"'))
        )
        if zero_is_unsaved or is_styled or _EMPTY_RESULT.search(data):
            for position, cell in _cells(data):
                self._inspect(cell, position, parts, zero_is_unsaved)
        for part in self._package.related(link.part, "drawing"):
            parts.floating += drawing_nodes(self._package.xml(part), self._package, part, self._warn)
            parts.has_pictures |= bool(self._package.related(part, "image"))
        for comments in map(self._package.xml, self._package.related(link.part, "comments")):
            for each in comments.iter("comment"):
                text = one_line("".join(run.text or "" for run in each.iter("t")))
                parts.floating.append(Paragraph(comment("", text, f"cell {each.get('ref')}")))
        if self._package.related(link.part, "oleObject", "package"):
            self._warn(EMBEDDED)
        return parts

    def _inspect(self, cell: Element, position: Position, parts: SheetParts, zero_is_unsaved: bool) -> None:
        stored, kind, inline = cell.findtext("v"), cell.get("t"), cell.find("is")
        is_missing = stored is None or (not stored and kind != "str") or zero_is_unsaved
        if (formula := cell.findtext("f")) is not None and is_missing:
            parts.unsaved[position] = formula
        elif kind == "e" and stored:
            parts.restyled[position] = stored
        elif kind == "s" and stored in self._strings:
            parts.restyled[position] = self._strings[stored]
        elif inline is not None and (text := _styled_text(inline)) is not None:
            parts.restyled[position] = text
        elif cell.get("s") in self._struck_styles and (stored or inline is not None):
            parts.restyled[position] = ""


def _cells(data: bytes) -> Iterator[tuple[Position, Element]]:
    row = -1
    for _, element in ElementTree.iterparse(io.BytesIO(data)):
        if element.tag.endswith("}row"):
            row, column = integer(element.get("r"), row + 2) - 1, -1
            for cell in without_namespaces(element):
                reference = _REFERENCE.fullmatch(cell.get("r", ""))
                column = _column(reference[1].encode()) - 1 if reference else column + 1
                yield (row, column), cell
            element.clear()


def _styled_text(string: Element) -> str | None:
    """Return a string as it reads, or None if no part of it is struck, raised or lowered."""
    runs: list[Run] = [
        (run.findtext("t", ""), _SHIFTS.get(value(run, "rPr/vertAlign"), "")) for run in string.iterfind("r")
    ]
    kept = [
        run for run, element in zip(runs, string.iterfind("r"), strict=True) if not is_on(element.find("rPr/strike"))
    ]
    return join_runs(kept).strip() if kept != runs or any(shift for _, shift in runs) else None


def _refuse_vast_sheet(data: bytes) -> None:
    """calamine allots every cell up to the furthest, so one stray value in a far corner would exhaust memory."""
    width = max(map(_column, set(re.findall(rb' r="([A-Z]{1,3})\d', data))), default=0)
    if width * max(map(int, re.findall(rb' r="[A-Z]{1,3}(\d{3,9})', data)), default=0) <= MAX_CELLS:
        return
    width = height = 0
    for cell in _FILLED_CELL.finditer(data):  # This is slower, but passes over cells that have only a style.
        width, height = max(width, _column(cell[1])), max(height, int(cell[2]))
        if width * height > MAX_CELLS:
            raise UnreadableError(
                f"a sheet spans more than the limit of {MAX_CELLS:,} cells;"
                f" look for a stray value at {cell[1].decode()}{cell[2].decode()}"
            )


@functools.lru_cache(maxsize=1024)
def _column(letters: bytes) -> int:
    return functools.reduce(lambda total, letter: total * 26 + letter - 64, letters, 0)


def cell_name(row: int, column: int) -> str:
    """Return a name such as `D2`, for a row and a column counted from 0."""
    letters = ""
    while column >= 0:
        column, rest = column // 26 - 1, column % 26
        letters = chr(65 + rest) + letters
    return f"{letters}{row + 1}"
