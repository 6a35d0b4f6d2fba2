"""Artifacts as an agent meets them: references in its messages, and a tool that reads the text behind them."""

import asyncio
import re
from collections.abc import Collection, Iterator
from typing import Any

from depone.core.attachments import Attachment
from depone.core.encoding import Json, as_text
from depone.core.errors import ToolError
from depone.runtime.definitions.tool import Tool
from depone.store.journal import Journal

READ_TOOL = "read_artifact"
SCHEME = "artifact://"


def references_in(value: Any) -> Iterator[str]:
    """The ids of the artifacts inside a plain value."""
    if isinstance(value, dict):
        if isinstance(id := value.get("id"), str) and value.get("uri") == SCHEME + id:
            yield id
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from references_in(item)


def shorten_result(journal: Journal, result: Json, max_chars: int, shown: int | None = None) -> Json:
    """A tool result as its agent gets it: if too long for the conversation, the opening and a reference."""
    text = as_text(result["value"])
    ids = list(references_in(result["value"]))
    if len(text) > max_chars:
        id, shown = journal.keep(text), shown or max_chars // 2
        note = f'[{shown:,} of {len(text):,} characters shown. Read on with {READ_TOOL}(id="{id}", start={shown}).]'
        result, ids = {**result, "value": f"{text[:shown]}\n{note}"}, [*ids, id]
    return {**result, "artifacts": ids} if ids else result


def read_tool(journal: Journal, known: Collection[str], max_chars: int) -> Tool:
    """Opens only the artifacts in `known`: those that the agent's conversation refers to."""
    longest = max_chars - 200

    def validate(arguments: Json) -> Json:
        id, start, length = arguments.get("id"), arguments.get("start") or 0, arguments.get("length") or longest
        if (
            not isinstance(id, str)
            or not isinstance(start, int)
            or not isinstance(length, int)
            or min(start, length) < 0
        ):
            raise ValueError("id must be text, and start and length whole numbers from 0")
        return {"id": re.sub(f"^{SCHEME}", "", id), "start": start, "length": min(length, longest)}

    async def read(id: str, start: int, length: int) -> str | Attachment:
        text = await journal.fetch(id) if id in known else None
        if id in known and not isinstance(text, str) and (data := await journal.fetch_attachment(id)):
            return await asyncio.to_thread(Attachment, data)
        if not isinstance(text, str):
            raise ToolError(f'You have not been given an artifact "{id}".')
        end = min(start + length, len(text))
        return f"{text[start:end]}\n[Characters {start:,} to {end:,} of {len(text):,}.]"

    fields = {"id": {"type": "string"}, "start": {"type": "integer"}, "length": {"type": "integer"}}
    parameters = {"type": "object", "properties": fields, "required": ["id"]}
    description = f"Read part of an artifact: `length` characters (at most {longest}) from position `start`."
    return Tool(READ_TOOL, description, parameters, read, validate, effect="read")
