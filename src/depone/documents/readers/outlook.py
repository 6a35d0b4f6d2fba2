"""Outlook's MSG files, rewritten as ordinary email so that one reader serves both."""

import email.utils
from dataclasses import replace
from email.message import EmailMessage
from typing import Any

from depone.core.errors import require
from depone.documents.blocks import Warn, one_line
from depone.documents.limits import UnreadableError

# Property ids and names, from [MS-OXPROPS] and [MS-OXMSG].
_RECIPIENT_TYPE, _DISPLAY_NAME, _SHORT_FILE_NAME, _RTF_BODY, _DELIVERY_TIME = 0x0C15, 0x3001, 0x3704, 0x1009, 0x0E06
_HTML_BODY, _HIDDEN_BY_REFERENCE, _ATTACH_FLAGS = 0x1013, 0x4, 0x3714
_INNER_MESSAGE, _PROPERTIES = "__substg1.0_3701000D", "__properties_version1.0"


def outlook_as_email(data: bytes, warn: Warn) -> EmailMessage:
    olefile, storages = require("olefile", "docs"), require("oxmsg.storage", "docs")
    if not data.startswith(olefile.MAGIC):
        raise UnreadableError("it is not an Outlook message")
    with olefile.OleFileIO(data) as ole:
        return _email(storages.Storage.from_ole(ole), warn)


def _email(storage: Any, warn: Warn) -> EmailMessage:
    source = require("oxmsg", "docs").Message(storage)
    message = EmailMessage()
    sent = source.sent_date or source.properties.date_prop_value(_DELIVERY_TIME)
    headers = {
        "From": source.sender,
        "To": _recipients(source, 1),
        "Cc": _recipients(source, 2),
        "Date": sent and email.utils.format_datetime(sent),
        "Subject": source.subject,
    }
    for name, text in headers.items():
        if text:
            message.set_raw(name, _clean(text).encode(errors="replace").decode("ascii", "surrogateescape"))
    message.set_content(_clean(source.body or "", lines=True), cte="base64")
    if html := source.properties.binary_prop_value(_HTML_BODY):
        charset = {"charset": source.properties.body_encoding}
        message.add_alternative(html, "text", "html", params=charset)
    elif not source.body and source.properties.binary_prop_value(_RTF_BODY):
        warn("its body, which is saved only as rich text; save the message as .eml")
    for attachment, inner in zip(source.attachments, storage.iter_attachment_storages(), strict=True):
        _attach(message, attachment, inner, warn)
    return message


def _attach(message: EmailMessage, attachment: Any, storage: Any, warn: Warn) -> None:
    names = [attachment.file_name, *map(attachment.properties.str_prop_value, (_SHORT_FILE_NAME, _DISPLAY_NAME))]
    name = _clean(next(filter(None, names), "attachment"))
    inner = next((each for each in storage.storages if each.name == _INNER_MESSAGE), None)
    if (attachment.properties.int_prop_value(_ATTACH_FLAGS) or 0) & _HIDDEN_BY_REFERENCE:
        return  # A picture within the body, such as a logo.
    if attachment.file_bytes is not None:
        message.add_attachment(attachment.file_bytes, "application", "octet-stream", filename=name)
    elif inner and any(stream.name == _PROPERTIES for stream in inner.streams):
        # The properties of an attached message have a header that is eight bytes shorter than that of a file.
        streams = [replace(s, bytes_=bytes(8) + s.bytes_) if s.name == _PROPERTIES else s for s in inner.streams]
        attached = _email(replace(inner, streams=tuple(streams)), warn)
        message.add_attachment(attached, filename=name.removesuffix(".msg") + ".eml")
    else:
        warn(f"its attachment {name}, which is a link or an object rather than a file")


def _recipients(source: Any, kind: int) -> str:
    people = (each for each in source.recipients if each.properties.int_prop_value(_RECIPIENT_TYPE) == kind)
    return ", ".join(f"{each.name} <{each.email_address}>" if each.email_address else each.name for each in people)


def _clean(text: str, *, lines: bool = False) -> str:
    text = text.replace("\0", "")
    return text if lines else one_line(text)
