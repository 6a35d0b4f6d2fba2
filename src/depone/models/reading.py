"""A reply's JSON, whole or from a stream, and its fields, of which none can be trusted to have the right type."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Protocol

from depone.core.encoding import Json
from depone.models import transport
from depone.models.failures import ServerError

if TYPE_CHECKING:
    import aiohttp

MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
"""What reading a document of the wrong shape raises."""
# A number too large for a float would be stored as infinity, which cannot be sent back.
_decode = json.JSONDecoder(
    strict=False, parse_constant=lambda name: None, parse_float=lambda text: max(-1e308, min(float(text), 1e308))
).decode


class Assembler(Protocol):
    """Builds, from a stream's events, the document that the server would have sent whole."""

    def add(self, event: Json) -> None: ...

    def document(self, *, saw_done: bool) -> Json | None:
        """None if the stream stopped early."""


def document_in(text: str) -> Json:
    document: Json = _decode(text)
    if isinstance(document, list):  # as Gemini wraps its errors
        document = document[0]
    if document.get("error") or document.get("type") == "error":
        raise ServerError.within(document.get("error") or document)
    return document


async def assemble(response: aiohttp.ClientResponse, assembler: Assembler) -> Json:
    stream, saw_done = transport.EventStream(), False

    def take(chunk: bytes) -> None:
        nonlocal saw_done
        for data in stream.feed(chunk):
            if data == "[DONE]":
                saw_done = True
            else:
                assembler.add(document_in(data))

    async for chunk in transport.chunks(response):
        take(chunk)
    take(b"\n\n")  # some servers close without ending their last event
    if (document := assembler.document(saw_done=saw_done)) is None:
        raise ConnectionResetError("the stream ended early")
    return document


def text_in(value: Any) -> str:
    """Null counts as no text; any other type makes the reply malformed."""
    if value is not None and not isinstance(value, str):
        raise TypeError("not text")
    return value or ""


def arguments_in(value: Any) -> str:
    """A call's arguments as text, whether they came as that or as an object."""
    return text_in(value) if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def count_in(usage: Any, *path: str) -> int:
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return int(usage) if isinstance(usage, int | float) and 0 < usage < 2**40 else 0
