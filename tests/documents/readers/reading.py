"""Reading a file in a test, and building the files that no library here writes."""

import io
import itertools
import struct
import zipfile

from depone.documents.readers.formats import read_blocks

PICTURE = bytes.fromhex("47494638396101000100800000000000ffffff2c00000000010001000002024401003b") + bytes(20)


def read(path, content=None):
    """Return a file's blocks and its warnings, after writing `content` to it."""
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    warnings = []
    return list(read_blocks(path, warnings.append)), warnings


def lines(path, content=None):
    return [line for block in read(path, content)[0] for line in block.text.split("\n") if line.strip()]


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def compound_file(tree):
    """Write a small OLE file ([MS-CFB]). A value of `tree` is a stream's bytes, or a dict for a storage."""
    free, end = 0xFFFFFFFF, 0xFFFFFFFE
    entries, small, small_chain = [], bytearray(), []

    def add(name, content, kind):
        entry = {"name": name, "kind": kind, "right": free, "child": free, "start": end, "size": 0}
        entries.append(entry)
        number = len(entries) - 1
        if isinstance(content, dict):
            children = [add(key, value, 1 if isinstance(value, dict) else 2) for key, value in content.items()]
            entry["child"] = children[0]
            for child, following in itertools.pairwise(children):
                entries[child]["right"] = following
        elif content:
            count = -(-len(content) // 64)
            entry.update(start=len(small_chain), size=len(content))
            small_chain.extend([*range(len(small_chain) + 1, len(small_chain) + count), end])
            small.extend(content.ljust(count * 64, b"\0"))
        return number

    add("Root Entry", tree, 5)
    entries[0].update(start=1, size=len(small))
    directory = b"".join(
        struct.pack(
            "<64sHBBIII36xIQ", e["name"].encode("utf-16-le"), 2 * len(e["name"]) + 2, e["kind"], 1,
            free, e["right"], e["child"], e["start"], e["size"],
        )
        for e in entries
    )  # fmt: skip
    chain, starts, body = [0xFFFFFFFD], [], b""
    for data in (bytes(small), struct.pack(f"<{len(small_chain)}I", *small_chain), directory):
        count = -(-len(data) // 512)
        starts.append((len(chain), count))
        chain += [*range(len(chain) + 1, len(chain) + count), end]
        body += data.ljust(count * 512, b"\0")
    header = struct.pack(
        "<8s16x5H6x10I", bytes.fromhex("d0cf11e0a1b11ae1"), 62, 3, 0xFFFE, 9, 6,
        0, 1, starts[2][0], 0, 4096, *starts[1], end, 0, 0,
    )  # fmt: skip
    return header.ljust(512, b"\xff") + struct.pack(f"<{len(chain)}I", *chain).ljust(512, b"\xff") + body
