"""The conversation so far, for a run that is one of its turns."""

from collections.abc import Sequence

from depone.core.claims import Evidence
from depone.core.encoding import Json
from depone.core.messages import Message
from depone.store.conversations import Conversation
from depone.store.store import Store


class History:
    def __init__(self, store: Store, turn: Json) -> None:
        self.turn = turn
        """The conversation's id and this turn's position in it. Empty for a run that is no turn."""
        self.messages: list[Message] = []
        """The messages from the last compaction on."""
        self._conversation = Conversation(store.database, turn["conversation"]) if turn else None

    async def load(self) -> None:
        if self._conversation:
            self.messages = await self._conversation.messages(self.turn["position"])

    def shared_with(self, messages: Sequence[Message]) -> int:
        """Return how many leading messages are the conversation's own, and so need not be stored with the agent."""
        count = len(self.messages)
        pairs = zip(self.messages, messages, strict=False)
        return count if len(messages) >= count and all(own is other or own == other for own, other in pairs) else 0

    async def older_evidence(self) -> list[Evidence]:
        """Return the evidence from before the last compaction. It is read only when a claim needs it."""
        if not self._conversation or not self.messages or self.messages[0].view is None:
            return []
        whole = await self._conversation.messages(self.turn["position"], whole=True)
        return [passage for message in whole[: -len(self.messages)] for passage in message.evidence]
