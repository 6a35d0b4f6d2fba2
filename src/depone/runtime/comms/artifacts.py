"""Artifacts: texts that are stored once and passed by reference."""

from dataclasses import dataclass
from typing import Any

from depone.core.encoding import as_text, plain
from depone.core.tokens import estimate_tokens
from depone.runtime.agent.artifacts import SCHEME
from depone.runtime.replay.node import Node

_SUMMARY_CHARS = 200


@dataclass(frozen=True, slots=True)
class Artifact:
    """A reference. An agent that is given one sees these fields, and gets a tool to read the text in ranges."""

    id: str
    summary: str
    uri: str
    tokens: int


class Artifacts:
    """The texts that a run stores once and passes by reference."""

    def __init__(self, node: Node) -> None:
        self._node = node

    async def put(self, content: Any, *, summary: str | None = None) -> Artifact:
        """Store a text, or any other value as JSON. The summary defaults to its opening words."""
        text = as_text(plain(content))
        id = self._node.journal.keep(text)
        opening = " ".join(text[:_SUMMARY_CHARS].split())
        artifact = Artifact(id, opening if summary is None else summary, SCHEME + id, estimate_tokens(text))

        async def note(path: str) -> Any:
            return plain(artifact)

        await self._node.effect("artifact.put", id, note)
        return artifact

    async def read(self, artifact: Artifact | str, start: int = 0, end: int | None = None) -> str:
        """Return characters `start` to `end`. Raises KeyError for an id that this run does not hold."""
        id = artifact.id if isinstance(artifact, Artifact) else artifact.removeprefix(SCHEME)
        journal = self._node.journal
        texts: list[Any] = []

        async def look(path: str) -> bool:
            texts.append(await journal.fetch(id))
            return isinstance(texts[0], str)

        # Only the moment of reading is recorded: the text behind an id never changes.
        if not await self._node.effect("artifact.read", id, look):
            raise KeyError(f'There is no artifact "{id}" in this run.')
        return str(texts[0] if texts else await journal.fetch(id))[start:end]
