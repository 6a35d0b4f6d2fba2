"""E-mail: who wrote what to whom, with the file's own lines wherever the body is not in base64."""

import binascii
import codecs
import contextlib
import email
import email.policy
import re
from collections.abc import Iterator
from dataclasses import replace
from email.message import MIMEPart
from pathlib import Path

from depone.documents.blocks import Block, Warn, one_line
from depone.documents.limits import read_bytes
from depone.documents.readers.html import html_blocks_of
from depone.documents.readers.text import decode

_SHOWN = {"from", "to", "cc", "date", "subject"}
_REST_OF_WORD = re.compile("[^\\s\u3000-\u9fff\uff00-\uffef]*")
_BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def mail_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    raw = read_bytes(path)
    raw = decode(raw).encode() if raw.startswith(_BOMS) else re.sub(rb"\r\n?", b"\n", raw)
    message = email.message_from_bytes(raw, policy=email.policy.default)
    subject = _clean(message.get("subject", ""))
    for block in _message(message, _Places(raw), warn):
        yield replace(block, heading=subject)


class _Places:
    """Finds the parts of a message in its file, in order."""

    def __init__(self, raw: bytes) -> None:
        self._raw = raw
        self._position = 0

    def header_lines(self, message: MIMEPart) -> list[int | None]:
        lines: list[int | None] = []
        for name, value in message.raw_items():
            text = (re.escape(part.encode(errors="surrogateescape")) for part in (name, value.partition("\n")[0]))
            lines.append(self._find(re.compile(b"^%s:[ \t]*%s" % tuple(text), re.MULTILINE)))
        return lines

    def _find(self, pattern: re.Pattern[bytes]) -> int | None:
        if (found := pattern.search(self._raw, self._position)) is None:
            return None
        self._position = found.end()
        return self._raw.count(b"\n", 0, found.start()) + 1

    def body_line(self, body: bytes) -> int | None:
        if (found := self._raw.find(b"\n\n" + body, self._position)) < 0:
            return None
        self._position = found + len(body)
        return self._raw.count(b"\n", 0, found) + 3


def _message(message: MIMEPart, places: _Places, warn: Warn) -> Iterator[Block]:
    lines: dict[int, str] = {}
    for (name, value), line in zip(message.raw_items(), places.header_lines(message), strict=True):
        if line and name.lower() in _SHOWN:
            # Encoded words may be folded anywhere, so a header with any is given whole, at the line where it starts.
            folds = [value] if "=?" in value else value.split("\n")
            text = "\n".join(_clean(message.policy.header_fetch_parse("subject", fold)) for fold in folds)
            lines.update(enumerate(f"{name}: {text}".split("\n"), line))
    if lines:
        yield Block("\n".join(lines.get(line, "") for line in range(min(lines), max(lines) + 1)), min(lines))
    yield from _parts(message, places, warn)


def _parts(part: MIMEPart, places: _Places, warn: Warn) -> Iterator[Block]:
    kind = part.get_content_type()
    if kind == "message/rfc822":
        yield from _message(part.get_content(), places, warn)
    elif kind == "multipart/alternative" and part.is_multipart():
        # The plain form is sometimes left blank.
        for form in sorted(part.iter_parts(), key=lambda form: form.get_content_type() != "text/plain"):
            if blocks := [block for block in _parts(form, places, warn) if block.text.strip()]:
                yield from blocks
                break
    elif part.is_multipart():
        for inner in part.iter_parts():
            yield from _parts(inner, places, warn)
    elif part.get_content_maintype() in ("text", "multipart"):
        text, line = _text(part, places)
        text = text.encode(errors="replace").decode()  # some charsets can spell half a character
        for block in html_blocks_of(text, line or 1) if kind == "text/html" else [Block(text.rstrip(), line)]:
            yield block if line else replace(block, line=None)
    elif part.is_attachment() or part.get_content_maintype() != "image":
        warn(f"its attachment {_clean(part.get_filename() or kind)}; save it beside the message")


def _text(part: MIMEPart, places: _Places) -> tuple[str, int | None]:
    """A text part, and the line where it starts if its lines are the file's."""
    content = bytes(part.get_payload(decode=True))
    transfer = str(part.get("content-transfer-encoding", "")).strip().lower()
    del part["content-transfer-encoding"]
    body = bytes(part.get_payload(decode=True))
    line = places.body_line(body)
    with contextlib.suppress(LookupError, UnicodeError):
        charset = part.get_content_charset("utf-8")
        charset = "cp1252" if charset == "iso-8859-1" else charset  # as every mail program takes it
        text = re.sub("\r\n?", "\n", content.decode(charset))
        if transfer == "quoted-printable":
            return _unquoted(body, charset), line
        return text, line if content == body else None
    return decode(content), line if content == body else None


def _unquoted(body: bytes, charset: str) -> str:
    """Line for line. A word that the encoding broke is put together on the line where it starts."""
    decoder = codecs.getincrementaldecoder(charset)("replace")
    lines: list[str] = []
    broken: int | None = None
    for raw in body.split(b"\n"):
        text = re.sub("[\r\n]", " ", decoder.decode(binascii.a2b_qp(raw)))
        if broken is not None and (rest := _REST_OF_WORD.match(text)):
            lines[broken], text = lines[broken] + rest[0], text[rest.end() :]
        if not raw.endswith(b"=") or text[-1:].isspace():
            broken = None
        elif text:
            broken = len(lines)
        lines.append(text)
    return "\n".join(lines)


def _clean(value: object) -> str:
    return one_line(str(value).encode(errors="replace").decode())
