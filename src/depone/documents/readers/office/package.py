"""A ZIP of XML parts, as Office files and e-books are."""

import functools
import posixpath
import zipfile
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from depone.documents.limits import UnreadableError, read_archive


class Link(NamedTuple):
    kind: str
    """The last word of the relationship's type, such as "chart"."""
    part: str


class Package:
    """Parts are parsed without namespaces, so that the strict and the usual form of a format read alike."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._archive = zipfile.ZipFile(stream)
        self.names = {name.lower().replace("\\", "/"): name for name in self._archive.namelist()}
        self._links: dict[str, dict[str, Link]] = {}

    @classmethod
    def open(cls, path: Path) -> "Package":
        return cls(read_archive(path))

    def __contains__(self, part: str) -> bool:
        return part.lower() in self.names

    def read(self, part: str) -> bytes:
        if part not in self:
            raise UnreadableError(f"it is damaged (its part {part} is missing)")
        return self._archive.read(self.names[part.lower()])

    def xml(self, part: str) -> Element:
        return without_namespaces(ElementTree.fromstring(self.read(part)))

    def links(self, part: str) -> dict[str, Link]:
        """Return the parts that a part refers to, by the id of the relationship."""
        if part not in self._links:
            folder, name = posixpath.split(part)
            listing = posixpath.join(folder, "_rels", f"{name}.rels")
            self._links[part] = {
                link.get("Id", ""): Link(link.get("Type", "").rpartition("/")[2], target)
                for link in (self.xml(listing) if listing in self else ())
                if (target := resolve(part, link.get("Target", ""))) in self
            }
        return self._links[part]

    def related(self, part: str, *kinds: str) -> list[str]:
        return [link.part for link in self.links(part).values() if link.kind in kinds]

    def main_part(self) -> str:
        if not (found := self.related("", "officeDocument")):
            raise UnreadableError("it is damaged (it is a ZIP file with no document in it)")
        return found[0]


def resolve(part: str, reference: str) -> str:
    """Return the name of the part that `reference` means, as seen from `part`."""
    return posixpath.normpath(posixpath.join("/", posixpath.dirname(part), unquote(reference))).lstrip("/")


def without_namespaces(root: Element) -> Element:
    for element in root.iter():
        element.tag = _local(element.tag)
        if element.attrib:
            element.attrib = {_local(name): value for name, value in element.attrib.items()}
    return root


@functools.lru_cache(maxsize=4096)
def _local(name: str) -> str:
    namespace, _, local = name.rpartition("}")
    return f"r:{local}" if namespace.endswith("/relationships") and local.islower() else local


def value(parent: Element | None, path: str, default: str = "") -> str:
    """Return the `val` of the element at `path`, which is how Office stores most settings."""
    found = None if parent is None else parent.find(path)
    return default if found is None else found.get("val", default)


def is_on(setting: Element | None) -> bool:
    return setting is not None and setting.get("val") not in ("0", "false", "off", "none")


def integer(text: str | None, default: int = 0) -> int:
    try:
        return int(text or "")
    except ValueError:
        return default
