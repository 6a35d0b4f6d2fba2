"""E-books: the chapters of an EPUB file, in reading order."""

from collections.abc import Iterator
from pathlib import Path

from depone.documents.blocks import Block, Warn
from depone.documents.limits import UnreadableError
from depone.documents.readers.flow import PICTURES_ONLY, Node, flow_blocks, text_of
from depone.documents.readers.html import decode_html, html_nodes
from depone.documents.readers.office.package import Package, resolve
from depone.documents.readers.text import decode

_ENCRYPTION = "META-INF/encryption.xml"


def epub_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    package = Package.open(path)
    contents = next(package.xml("META-INF/container.xml").iter("rootfile")).get("full-path", "")
    book = package.xml(contents)
    parts = {item.get("id"): resolve(contents, item.get("href", "")) for item in book.iter("item")}
    chapters = dict.fromkeys(parts.get(entry.get("idref"), "") for entry in book.iter("itemref"))
    # Fonts are often encrypted in a book whose text is not.
    locked = package.xml(_ENCRYPTION).iter("CipherReference") if _ENCRYPTION in package else ()
    if any(resolve("", entry.get("URI", "")) in chapters for entry in locked):
        raise UnreadableError("it is locked with DRM")
    sheets = dict.fromkeys(part for part in parts.values() if part.endswith(".css") and part in package)
    css = "\n".join(decode(package.read(part)) for part in sheets)
    nodes: list[Node] = []
    for chapter in chapters:
        if chapter in package:
            nodes += html_nodes(decode_html(package.read(chapter)), css=css, with_title=False)
        else:
            warn(f"its chapter {chapter}, which is missing from the file")
    if not text_of(nodes) and any(item.get("media-type", "").startswith("image/") for item in book.iter("item")):
        raise UnreadableError(PICTURES_ONLY)
    return flow_blocks(nodes)
