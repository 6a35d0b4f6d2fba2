"""Files inside files: the members of a ZIP archive, and the attachments of an email."""

import functools
import gzip
import hashlib
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from depone.documents.blocks import Block, Warn, one_line
from depone.documents.limits import (
    ENCRYPTED,
    MAX_FILE_BYTES,
    MAX_UNPACKED_BYTES,
    MB,
    UnreadableError,
    format_of,
    read_bytes,
    reading,
)
from depone.documents.readers.mail import MAIL, attachments

MAX_MEMBERS = 10_000
MAX_NESTING = 3
_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
_SUFFIX = re.compile(r"(?:\.[A-Za-z0-9]{1,10})?(?:\.gz)?$", re.IGNORECASE)


class Member(NamedTuple):
    name: str
    """Its path within the container, such as `minutes/may.docx` or `inner.zip/a.pdf`. No two members share one."""
    path: Path
    """Where it was unpacked to."""


class _Entry(NamedTuple):
    name: str
    size: int
    read: Callable[[], bytes]


def is_container(path: Path) -> bool:
    return format_of(path) in (".zip", *MAIL)


def unpack(path: Path, folder: Path, warn: Warn) -> Iterator[Member]:
    """Write the files inside a container into `folder`, with those of containers inside it. Raises UnreadableError.

    The limits hold for all levels together. The names on disk are made here, so no member can choose where it goes.
    """
    with reading(path):
        folder.mkdir(parents=True, exist_ok=True)
        yield from _Unpacking(folder, warn).members(path, "", 1)


def zip_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    """Yield the list of an archive's files. Each of them is a source of its own."""
    names = [entry.name for entry in _zip_entries(path)]
    yield Block(f"A ZIP archive of {len(names)} file{'s' * (len(names) != 1)}.", line=1)
    if names:
        yield Block("\n".join(names), line=2, kind="item")


class _Unpacking:
    def __init__(self, folder: Path, warn: Warn) -> None:
        self._folder, self._warn = folder, warn
        self._names: set[str] = set()
        self._repeats: dict[str, int] = {}
        self._size = self._count = 0

    def members(self, path: Path, prefix: str, depth: int) -> Iterator[Member]:
        entries = _zip_entries(path) if format_of(path) == ".zip" else _mail_entries(path)
        size, count = self._size + sum(entry.size for entry in entries), self._count + len(entries)
        _check_limits(size, count)
        self._size, self._count = size, count
        for entry in entries:
            name = self._distinct(prefix + entry.name)
            try:
                with reading(path):
                    member = self._write(name, entry)
                    yield member
                    if is_container(member.path) and depth < MAX_NESTING:
                        yield from self.members(member.path, f"{name}/", depth + 1)
                    elif is_container(member.path) and (format_of(member.path) == ".zip" or attachments(member.path)):
                        self._warn(f"the files inside {name}, which lie more than {MAX_NESTING} containers deep")
            except UnreadableError as error:
                self._warn(f"{name}, because {error.cause}")

    def _write(self, name: str, entry: _Entry) -> Member:
        if entry.size > MAX_FILE_BYTES:
            raise UnreadableError(f"it is larger than the limit of {MAX_FILE_BYTES // MB} MB")
        data = entry.read()
        if name.lower().endswith(".gz"):  # Count what it holds, or each level could multiply the size.
            with gzip.open(io.BytesIO(data)) as stream:
                size = self._size + stream.seek(MAX_UNPACKED_BYTES - self._size + 1)
            self._size = min(size, MAX_UNPACKED_BYTES)
            _check_limits(size, self._count)
        target = self._folder / (hashlib.sha256(name.encode()).hexdigest()[:24] + _suffix(name))
        target.write_bytes(data)
        return Member(name, target)

    def _distinct(self, name: str) -> str:
        own, suffix = name, _suffix(name)
        while own in self._names:
            self._repeats[name] = self._repeats.get(name, 1) + 1
            own = f"{name.removesuffix(suffix)} ({self._repeats[name]}){suffix}"
        self._names.add(own)
        return own


def _check_limits(size: int, count: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise UnreadableError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // MB} MB")
    if count > MAX_MEMBERS:
        raise UnreadableError(f"it holds more than the limit of {MAX_MEMBERS:,} files")


def _zip_entries(path: Path) -> list[_Entry]:
    archive = zipfile.ZipFile(io.BytesIO(read_bytes(path)))

    def read(info: zipfile.ZipInfo) -> bytes:
        if info.flag_bits & _ENCRYPTED_FLAG:
            raise UnreadableError(ENCRYPTED)
        # With other methods, zipfile unpacks without bound before it checks the size that the archive declares.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise UnreadableError("it is compressed by an unusual method; unpack the archive first")
        with archive.open(info) as stream:
            return stream.read(info.file_size + 1)

    named = ((_safe(_zip_name(info)), info) for info in archive.infolist() if not info.filename.endswith(("/", "\\")))
    entries = [
        _Entry(name, info.file_size, functools.partial(read, info))
        for name, info in named
        if not any(part.startswith(".") or part == "__MACOSX" for part in name.split("/"))
    ]
    _check_limits(sum(entry.size for entry in entries), len(entries))
    return entries


def _zip_name(info: zipfile.ZipInfo) -> str:
    """macOS and Linux write names in UTF-8 without always setting the flag that says so."""
    try:
        return info.filename if info.flag_bits & _UTF8_FLAG else info.filename.encode("cp437").decode()
    except UnicodeError:
        return info.filename


def _mail_entries(path: Path) -> list[_Entry]:
    return [_Entry(_safe(name), len(data), functools.partial(bytes, data)) for name, data in attachments(path)]


def _safe(name: str) -> str:
    parts = PurePosixPath(one_line("".join(c if c.isprintable() else " " for c in name)).replace("\\", "/")).parts
    return "/".join(part for part in parts if part.strip("./")) or "unnamed"


def _suffix(name: str) -> str:
    found = _SUFFIX.search(name)
    return found[0] if found else ""
