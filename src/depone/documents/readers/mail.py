"""Email: who wrote what to whom, with the file's own lines wherever the body is not in base64."""

import binascii
import codecs
import contextlib
import email
import email.policy
import mimetypes
import re
from collections.abc import Iterator
from dataclasses import replace
from email.message import MIMEPart
from pathlib import Path

from depone.documents.blocks import Block, Warn, one_line
from depone.documents.cells import read_cells
from depone.documents.headers import has_figures
from depone.documents.limits import UnreadableError, format_of, read_bytes
from depone.documents.readers.flow import flow_blocks
from depone.documents.readers.html import html_nodes
from depone.documents.readers.outlook import outlook_as_email
from depone.documents.readers.text import BOMS, codec_of, decode

MAIL = (".eml", ".msg")
_AS_WRITTEN = email.policy.default.clone(refold_source="none")
_SHOWN = {"from", "to", "cc", "date", "subject"}
_SIGNATURES = ("application/pkcs7-signature", "application/x-pkcs7-signature", "application/pgp-signature")
_TEXT_FILES = (".txt", ".csv", ".tsv", ".md", ".log", ".html", ".htm")
_STRUCK = re.compile(rb"<(?:s|strike|del)[\s>]|line-through", re.IGNORECASE)
_REST_OF_WORD = re.compile("[^\\s\u3000-\u9fff\uff00-\uffef]*")
_ENCODED_WORD = re.compile(r"=\?([\w-]+)\?")


def mail_blocks(path: Path, warn: Warn) -> Iterator[Block]:
    """Yield the main headers, the body, and the name of each attachment. Attachments are sources of their own."""
    raw = _raw(path, warn)
    message = email.message_from_bytes(raw, policy=email.policy.default)
    subject = _header_text(next((value for name, value in message.raw_items() if name.lower() == "subject"), ""))
    for block in _message(message, _Places(raw)):
        block = replace(block, heading=subject, paragraph=None)
        # The lines of an Outlook file are only those of the email that it was rewritten as.
        yield replace(block, line=None, text=re.sub("\n{3,}", "\n\n", block.text)) if _is_outlook(path) else block


def attachments(path: Path) -> list[tuple[str, bytes]]:
    """Return the name and the content of each attachment."""
    return list(_attachments(email.message_from_bytes(_raw(path, lambda problem: None), policy=email.policy.default)))


def _is_outlook(path: Path) -> bool:
    return format_of(path) == ".msg"


def _raw(path: Path, warn: Warn) -> bytes:
    data = read_bytes(path)
    if _is_outlook(path):
        return outlook_as_email(data, warn).as_bytes(policy=_AS_WRITTEN)
    return decode(data).encode() if data.startswith(BOMS) else re.sub(rb"\r\n?", b"\n", data)


def _attachments(part: MIMEPart) -> Iterator[tuple[str, bytes]]:
    if name := _attachment_name(part):
        is_message = part.get_content_type() == "message/rfc822"
        yield name, part.get_content().as_bytes(policy=_AS_WRITTEN) if is_message else _content(part, name)
    elif part.get_content_type() == "message/rfc822":
        yield from _attachments(part.get_content())
    elif part.is_multipart():
        for inner in part.iter_parts():
            yield from _attachments(inner)


def _content(part: MIMEPart, name: str) -> bytes:
    """Return an attached file. Text is saved as UTF-8, since only the email says which charset it is in."""
    data, charset = bytes(part.get_payload(decode=True) or b""), part.get_content_charset("us-ascii")
    if name.lower().endswith(_TEXT_FILES) and charset not in ("us-ascii", "utf-8"):
        with contextlib.suppress(UnreadableError):  # It is named as unreadable when it is read.
            return decode(data, charset).encode("utf-8-sig")
    return data


def _attachment_name(part: MIMEPart) -> str:
    """Return an empty name for a part of the body, a signature, and a picture that the body shows, such as a logo."""
    kind, name = part.get_content_type(), _header_text(part.get_filename() or "")
    if kind == "message/rfc822":
        name = name or _header_text(str(part.get_content().get("subject", ""))).replace("/", "-") or "message"
        return name.removesuffix(".eml") + ".eml" if part.is_attachment() else ""
    if part.is_multipart() or kind.startswith("multipart/") or kind in _SIGNATURES:
        return ""
    is_in_body = not name if kind.startswith("text/") else kind.startswith("image/") and "content-id" in part
    if is_in_body and not part.is_attachment():
        return ""
    suffix = "" if "." in name else mimetypes.guess_extension(kind) or ""
    return (name or "attachment") + suffix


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


def _message(message: MIMEPart, places: _Places) -> Iterator[Block]:
    lines: dict[int, str] = {}
    for (name, value), line in zip(message.raw_items(), places.header_lines(message), strict=True):
        if line and name.lower() in _SHOWN:
            # Encoded words may be folded anywhere, so a header with any is given whole, at the line where it starts.
            text = "\n".join(map(_header_text, [value] if "=?" in value else value.split("\n")))
            lines.update(enumerate(f"{name}: {text}".split("\n"), line))
    if lines:
        yield Block("\n".join(lines.get(line, "") for line in range(min(lines), max(lines) + 1)), min(lines))
    yield from _parts(message, places)


def _parts(part: MIMEPart, places: _Places) -> Iterator[Block]:
    kind = part.get_content_type()
    if name := _attachment_name(part):
        yield Block(f"Attachment: {name}", next(filter(None, reversed(places.header_lines(part))), None), kind="item")
    elif kind == "message/rfc822":
        yield from _message(part.get_content(), places)
    elif kind == "multipart/alternative" and part.is_multipart():
        # The plain form shows struck text as if it still stood.
        parts = [form for form in part.iter_parts() if _has_struck_text(form)] or list(part.iter_parts())
        forms = [[block for block in _parts(form, places) if block.text.strip()] for form in parts]
        # The plain form comes first. It is sometimes left blank, and it loses a table's columns and any attachments.
        yield from max(forms, key=lambda form: (bool(form), any(map(_is_lost_in_plain_text, form))), default=[])
    elif part.is_multipart():
        for inner in part.iter_parts():
            yield from _parts(inner, places)
    elif part.get_content_maintype() in ("text", "multipart"):
        text, line = _text(part, places)
        text = text.encode(errors="replace").decode()  # Some charsets can spell half a character.
        yield from flow_blocks(html_nodes(text, line)) if kind == "text/html" else [Block(text.rstrip(), line)]


def _has_struck_text(form: MIMEPart) -> bool:
    pages = (part for part in form.walk() if part.get_content_type() == "text/html")
    return any(_STRUCK.search(bytes(page.get_payload(decode=True) or b"")) for page in pages)


def _is_lost_in_plain_text(block: Block) -> bool:
    is_table = block.kind == "rows" and any(has_figures(read_cells(line)) for line in block.text.split("\n"))
    return is_table or block.text.startswith("Attachment: ") or "^{" in block.text


def _text(part: MIMEPart, places: _Places) -> tuple[str, int | None]:
    """Return a text part, and the line where it starts if its lines are the file's."""
    content = bytes(part.get_payload(decode=True))
    transfer = str(part.get("content-transfer-encoding", "")).strip().lower()
    del part["content-transfer-encoding"]
    body = bytes(part.get_payload(decode=True))
    line = places.body_line(body)
    charset = part.get_content_charset("utf-8")
    charset = "utf-8" if charset == "us-ascii" else charset  # Many programs declare it whatever they send.
    with contextlib.suppress(LookupError, UnicodeError):
        codec = codec_of(charset) or charset
        text = re.sub("\r\n?", "\n", content.decode(codec))
        if transfer == "quoted-printable":
            return _unquoted(body, codec), line
        return text, line if content == body else None
    return decode(content), line if content == body else None


def _unquoted(body: bytes, charset: str) -> str:
    """Decode line for line. A word that the encoding broke is put together on the line where it starts."""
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


def _header_text(value: str) -> str:
    value = _ENCODED_WORD.sub(lambda word: f"=?{codec_of(word[1]) or word[1]}?", value)
    return one_line(str(email.policy.default.header_fetch_parse("subject", value)).encode(errors="replace").decode())
