"""Compressing JSON that is written once and seldom read: a conversation's messages, and a finished turn's records."""

import base64
import json
import zlib
from typing import Any

from depone.core.encoding import dumps

# Short values compress well only against words that they are known to hold. Changing this changes the stored format.
_DICTIONARY = (
    b'"evidence":[{"source":"","text":"","line":"call_id":"","calls":[{"id":"call_","name":"","arguments":"{}"}],'
    b'"session",{"rule":2,"name":"","model":"","objects":[""],"launch":{"team":""},"turn":{"conversation":"",'
    b'"position":}}],"agent",{"name":"","definition":"","opening":"reserve",{"agent":"","input":,"output":4096}],'
    b'"reply",{"message":"input":"","agent":"","usage":{"calls":1,"input_tokens":,"output_tokens":,"cost":}}],'
    b'"release",{"op":"ask"}],"outcome",{"output":"","needs_replay":true}],'
    b'{"run_id":"","status":"completed","reason":null,"output":"","approved":null,"claims":[],"usage":{"calls":1,'
    b'"input_tokens":,"output_tokens":,"cost":null,"by_agent":{"":{"calls":1,"input_tokens":'
    b'[{"role":"user","content":""},{"role":"assistant","content":"","model":""}]'
)


def pack(value: Any) -> str:
    """Return a plain value as compressed text, which fits the same columns in SQLite and PostgreSQL."""
    compressor = zlib.compressobj(9, wbits=-15, zdict=_DICTIONARY)
    return base64.b85encode(compressor.compress(dumps(value).encode()) + compressor.flush()).decode()


def unpack(text: str) -> Any:
    """Raise ValueError if the text is damaged."""
    try:
        return json.loads(zlib.decompressobj(-15, zdict=_DICTIONARY).decompress(base64.b85decode(text)))
    except zlib.error as error:
        raise ValueError(error) from error
