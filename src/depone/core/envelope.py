"""The envelope of mail and events."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Generic, Literal, Self, TypeVar

from depone.core.encoding import Json, plain
from depone.core.errors import ConfigError

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Envelope(Generic[T_co]):
    """A message, reply or event, with its sender, its recipient and the ids that link it to its cause."""

    id: str
    kind: Literal["message", "reply", "event"]
    sender: str
    recipient: str
    """A mailbox or, for an event, its topic."""
    body: T_co
    correlation_id: str
    """The id of the envelope that began this exchange."""
    causation_id: str | None
    """The id of the envelope that caused this one."""
    idempotency_key: str
    timestamp: float
    schema_version: int = 1
    """The version of the body's schema, as its sender states it."""

    @classmethod
    def from_json(cls, data: Json) -> Self:
        """Read the fields that `to_json` writes, and ignore any others."""
        return cls(**{field.name: data[field.name] for field in fields(cls)})

    def to_json(self) -> Json:
        """Return every field, as it is stored."""
        return {field.name: plain(getattr(self, field.name)) for field in fields(self)}

    def __plain__(self) -> Json:
        """Return what an agent sees. Ids and times are left out, so that they do not affect the keys of effects."""
        return {"from": self.sender, "body": plain(self.body)}


def causal_chain(envelopes: Iterable[Envelope[Any]], id: str) -> list[Envelope[Any]]:
    """Return the envelope with this id, preceded by its chain of causes among `envelopes`, earliest first."""
    unvisited = {envelope.id: envelope for envelope in envelopes}
    if id not in unvisited:
        raise ConfigError(f'There is no message or event "{id}".')
    chain = [unvisited.pop(id)]
    while (cause := chain[-1].causation_id) in unvisited:
        chain.append(unvisited.pop(cause))
    return chain[::-1]
