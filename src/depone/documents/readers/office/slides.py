"""Slide decks. A slide's number is its page."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from depone.documents.blocks import Block, Warn
from depone.documents.headers import is_scale_note
from depone.documents.limits import UnreadableError
from depone.documents.readers.flow import PICTURES_ONLY, Node, Paragraph, Table, comment, flow_blocks, text_of
from depone.documents.readers.office.drawings import drawing_nodes, paragraphs, placeholder
from depone.documents.readers.office.package import Package

_MAX_NOTE_CHARS = 80


def slide_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    package = Package.open(path)
    deck = package.main_part()
    pictures: list[int] = []
    has_text = False
    for number, entry in enumerate(package.xml(deck).iterfind("sldIdLst/sldId"), 1):
        if (link := package.links(deck).get(entry.get("r:id", ""))) is None:
            warn(f"slide {number}, which is missing from the file")
            continue
        blocks = list(flow_blocks(_with_scale(list(_slide(package, link.part, warn))), number))
        if not blocks and package.related(link.part, "image"):
            pictures.append(number)
        has_text = has_text or bool(blocks)
        yield from blocks
    if pictures and not has_text:
        raise UnreadableError(PICTURES_ONLY)
    if pictures:
        warn(_picture_slides(pictures))


def _picture_slides(numbers: Sequence[int]) -> str:
    listed = ", ".join(map(str, numbers[:10])) + ", ..." * (len(numbers) > 10)
    return f"slides {listed}, which hold only pictures" if numbers[1:] else f"slide {listed}, which holds only pictures"


def _with_scale(nodes: list[Node]) -> list[Node]:
    """Give a slide's one note of scale to its tables. Shapes are stored in the order drawn, so it may come last."""
    texts = (node.text for node in nodes if isinstance(node, Paragraph) and len(node.text) < _MAX_NOTE_CHARS)
    if len(notes := set(filter(is_scale_note, texts))) == 1:
        (note,) = notes
        for node in itertools.takewhile(lambda node: isinstance(node, Table) or node.text != note, nodes):
            if isinstance(node, Table) and not node.caption:
                node.caption = note
    return nodes


def _slide(package: Package, part: str, warn: Warn) -> Iterator[Node]:
    slide = package.xml(part)
    for shape in slide.iter("sp"):
        if placeholder(shape) in ("title", "ctrTitle") and (body := shape.find("txBody")) is not None:
            yield Paragraph(text_of(paragraphs(body)), "heading", 1)
            shape.remove(body)
    yield from drawing_nodes(slide, package, part, warn)
    for notes in package.related(part, "notesSlide"):
        for shape in package.xml(notes).iter("sp"):
            if placeholder(shape) == "body":
                yield from drawing_nodes(shape, package, notes, warn)
    for comments in package.related(part, "comments"):
        for remark in package.xml(comments).iter("cm"):
            texts = [remark.findtext("text", ""), *(text_of(paragraphs(body)) for body in remark.iter("txBody"))]
            yield from (Paragraph(comment("", " ".join(text.split()))) for text in texts)
