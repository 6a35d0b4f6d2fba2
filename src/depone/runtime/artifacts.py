"""Artifacts: texts that are stored once and passed by reference."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from depone.core.encoding import Json, as_text, plain
from depone.core.errors import ToolError
from depone.core.tokens import estimate_tokens
from depone.runtime.node import Node
from depone.runtime.tool import Tool
from depone.store.journal import Journal

READ_TOOL = "read_artifact"
_SCHEME = "artifact://"
_SUMMARY_CHARS = 200


@dataclass(frozen=True, slots=True)
class Artifact:
    """A reference. An agent that is given one sees these fields, and gets a tool to read the text in ranges."""

    id: str
    summary: str
    uri: str
    tokens: int


class Artifacts:
    def __init__(self, node: Node) -> None:
        self._node = node

    async def put(self, content: Any, *, summary: str | None = None) -> Artifact:
        """Store a text, or any other value as JSON. The summary defaults to its opening words."""
        text = as_text(plain(content))
        id = self._node.execution.journal.keep(text)
        opening = " ".join(text[:_SUMMARY_CHARS].split())
        artifact = Artifact(id, opening if summary is None else summary, _SCHEME + id, estimate_tokens(text))

        async def note(path: str) -> Any:
            return plain(artifact)

        await self._node.effect("artifact.put", id, note)
        return artifact

    async def read(self, artifact: Artifact | str, start: int = 0, end: int | None = None) -> str:
        """Characters `start` to `end`. Raises KeyError for an id that this run does not hold."""
        id = artifact.id if isinstance(artifact, Artifact) else artifact.removeprefix(_SCHEME)
        execution = self._node.execution
        texts: list[Any] = []

        async def look(path: str) -> bool:
            texts.append(await execution.journal.fetch(id))
            return isinstance(texts[0], str)

        # Only the moment of reading is recorded: the text behind an id never changes.
        if not await self._node.effect("artifact.read", id, look):
            raise KeyError(f'There is no artifact "{id}" in this run.')
        return str(texts[0] if texts else await execution.journal.fetch(id))[start:end]


def references_in(value: Any) -> Iterator[str]:
    """The ids of the artifacts inside a plain value."""
    if isinstance(value, dict):
        if isinstance(id := value.get("id"), str) and value.get("uri") == _SCHEME + id:
            yield id
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from references_in(item)


def set_aside(journal: Journal, result: Json, max_chars: int) -> Json:
    """A tool result as its agent gets it: if too long for the conversation, the opening and a reference."""
    text = as_text(result["value"])
    ids = list(references_in(result["value"]))
    if len(text) > max_chars:
        id, shown = journal.keep(text), max_chars // 2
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
        return {"id": re.sub(f"^{_SCHEME}", "", id), "start": start, "length": min(length, longest)}

    async def read(id: str, start: int, length: int) -> str:
        text = await journal.fetch(id) if id in known else None
        if not isinstance(text, str):
            raise ToolError(f'You have not been given an artifact "{id}".')
        end = min(start + length, len(text))
        return f"{text[start:end]}\n[Characters {start:,} to {end:,} of {len(text):,}.]"

    fields = {"id": {"type": "string"}, "start": {"type": "integer"}, "length": {"type": "integer"}}
    parameters = {"type": "object", "properties": fields, "required": ["id"]}
    description = f"Read part of an artifact: `length` characters (at most {longest}) from position `start`."
    return Tool(READ_TOOL, description, parameters, read, validate, effect="read")
