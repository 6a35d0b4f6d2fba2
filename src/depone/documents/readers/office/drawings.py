"""Shapes, tables, charts and SmartArt, which slides, Word documents and workbooks all store in the same way."""

import datetime
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from depone.documents.blocks import Warn, one_line
from depone.documents.readers.flow import (
    BULLET,
    Node,
    Paragraph,
    Run,
    Table,
    TableCell,
    grid_table,
    join_runs,
    numeral,
    text_of,
)
from depone.documents.readers.office.equations import equation_text
from depone.documents.readers.office.package import Package, integer

EMBEDDED = "an embedded file or object; save it beside the document"
_NUMERALS = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}


def drawing_nodes(element: Element, package: Package, part: str, warn: Warn) -> Iterator[Node]:
    """Yield the text of every shape in `element`, which is in `part`."""
    link = package.links(part).get(element.get("r:id") or element.get("r:dm") or "")
    match element.tag:
        case "txBody":
            yield from paragraphs(element)
        case "tbl":
            yield _table(element)
        case "chart" if link:
            yield from _chart(package.xml(link.part), warn)
        case "relIds" if link:  # SmartArt
            for text in package.xml(link.part).iterfind("ptLst/pt/t"):
                yield Paragraph(text_of(paragraphs(text)), "item")
        case "oleObj":
            warn(EMBEDDED)
        case "sp" if placeholder(element) == "sldNum":
            pass
        case _:
            for child in element[:1] if element.tag == "AlternateContent" else element:
                yield from drawing_nodes(child, package, part, warn)


def placeholder(shape: Element) -> str:
    found = shape.find("nvSpPr/nvPr/ph")
    return "" if found is None else found.get("type", "body")


def paragraphs(body: Element) -> Iterator[Paragraph]:
    counts: dict[int, int] = {}
    for paragraph in body.findall("p"):
        if not (text := one_line(join_runs(_runs(paragraph)))):
            continue
        settings = paragraph.find("pPr")
        level = 0 if settings is None else integer(settings.get("lvl"))
        numbering = paragraph.find("pPr/buAutoNum")
        counts = {above: count for above, count in counts.items() if above < level + (numbering is not None)}
        if numbering is not None:
            counts[level] = counts.get(level, integer(numbering.get("startAt"), 1) - 1) + 1
            style = numbering.get("type", "")
            number = numeral(counts[level], _NUMERALS.get(style[:7], "1"))
            label = f"({number})" if style.endswith("Both") else f"{number})" if "Paren" in style else f"{number}."
            yield Paragraph(f"{label} {text}", "item")
        elif paragraph.find("pPr/buChar") is not None:
            yield Paragraph(f"{BULLET} {text}", "item")
        else:
            yield Paragraph(text)


def _runs(parent: Element) -> Iterator[Run]:
    for child in parent[:1] if parent.tag == "AlternateContent" else parent:
        if child.tag in ("r", "fld"):
            style = {} if (settings := child.find("rPr")) is None else settings.attrib
            height = integer(style.get("baseline", "").removesuffix("%"))
            if style.get("strike", "noStrike") == "noStrike":
                yield child.findtext("t", ""), "raised" if height > 0 else "lowered" if height < 0 else ""
        elif child.tag == "br":
            yield " ", ""
        elif child.tag in ("oMath", "oMathPara"):
            yield equation_text(child), ""
        else:
            yield from _runs(child)


def _table(table: Element) -> Table:
    def cell(element: Element) -> TableCell:
        content: list[Node] = [paragraph for body in element.findall("txBody") for paragraph in paragraphs(body)]
        return TableCell(content, integer(element.get("gridSpan"), 1), integer(element.get("rowSpan"), 1))

    def is_covered(element: Element) -> bool:
        return not {element.get("hMerge"), element.get("vMerge")}.isdisjoint(("1", "true"))

    return Table([[cell(each) for each in row.findall("tc") if not is_covered(each)] for row in table.findall("tr")])


def _chart(chart: Element, warn: Warn) -> Iterator[Node]:
    """Yield the values that the chart last showed, with a row for each category and a column for each series."""
    titles = [
        text_of(paragraph for body in title.iter("rich") for paragraph in paragraphs(body)) or _name(title)
        for title in chart.iter("title")
    ]
    caption = ": ".join(filter(None, ["Chart", "; ".join(filter(None, titles))]))
    groups: dict[tuple[tuple[int, str], ...], list[tuple[str, dict[int, str]]]] = {}
    for number, series in enumerate(chart.iter("ser"), 1):
        if values := _points(series, "val", "yVal"):
            categories = tuple(_points(series, "cat", "xVal").items())
            groups.setdefault(categories, []).append((_name(series) or f"Series {number}", values))
    yield Paragraph(caption)
    if not groups:
        warn("the data of a chart, which are not saved with it in a form that can be read")
    for categories, columns in groups.items():
        labels = dict(categories)
        indexes = sorted({index for _, values in columns for index in values})
        rows = [[labels.get(at, str(at + 1)), *(values.get(at, "") for _, values in columns)] for at in indexes]
        yield grid_table([["Category", *(name for name, _ in columns)], *rows], caption, header_rows=1)


def _name(element: Element) -> str:
    return " ".join(found.text or "" for found in element.iterfind("tx//v"))


def _points(series: Element, *tags: str) -> dict[int, str]:
    points: dict[int, str] = {}
    for data in (child for child in series if child.tag in tags):
        inner, *outer = list(data.iter("lvl")) or [data]
        code = data.findtext(".//formatCode", "")
        points = {integer(point.get("idx")): _shown(point.findtext("v", ""), code) for point in inner.iter("pt")}
        for level in outer:  # A group of categories, such as a year of quarters, is named at its first one.
            names, name = {integer(point.get("idx")): point.findtext("v", "") for point in level}, ""
            for index in sorted(points):
                name = names.get(index, name)
                points[index] = f"{name} {points[index]}"
    return points


def _shown(text: str, code: str) -> str:
    try:
        number = float(text) if code else None
    except ValueError:
        number = None
    if number is None:
        return text
    if "yy" in code.lower() and 0 < number < 2_000_000:
        return str(datetime.date(1899, 12, 30) + datetime.timedelta(int(number)))
    return f"{number * 100:.13g}%" if code.endswith("%") else f"{number:.15g}"
