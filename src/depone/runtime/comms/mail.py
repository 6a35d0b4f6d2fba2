"""Mailboxes within one run: messages, and requests with their replies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

from pydantic_core import ValidationError

from depone.core.envelope import Envelope
from depone.core.errors import ConfigError
from depone.runtime.comms.channel import Channel, as_body, check_name, with_body
from depone.runtime.comms.hub import Hub
from depone.runtime.definitions.schemas import explain
from depone.runtime.replay.node import Node
from depone.store.events import DeadLetter

_READERS = "readers"


class Mail:
    """The mailboxes of a run."""

    def __init__(self, node: Node, hub: Hub) -> None:
        self._node = node
        self._hub = hub

    def box(self, name: str, type: Any = Any) -> Mailbox:
        """Return the run's mailbox of this name. What is sent to it, and what it receives, must be of `type`."""
        return Mailbox(self._node, self._hub, check_name("A mailbox's name", name), type)

    async def chain(self, envelope: Envelope[Any]) -> list[Envelope[Any]]:
        """Return this message or event of the run and all that led to it, first cause first."""
        return await Channel(self._node, self._hub, "mail", "").chain(envelope)


class Mailbox:
    """A body that does not fit its type raises pydantic's ValidationError, where it is sent or where it arrives."""

    def __init__(self, node: Node, hub: Hub, name: str, type: Any) -> None:
        self.name = name
        self._node = node
        self._hub = hub
        self.type = type
        self._inbox = Channel(node, hub, "mail", f"to {name}")

    async def send(
        self,
        to: Mailbox | str,
        body: Any,
        *,
        cause: Envelope[Any] | None = None,
        key: str | None = None,
        schema_version: int = 1,
    ) -> Envelope[Any]:
        """Send a message. Pass the result to `collect` for the reply. A repeated idempotency `key` is ignored."""
        box = to if isinstance(to, Mailbox) else Mail(self._node, self._hub).box(to)
        fields = {"kind": "message", "sender": self.name, "recipient": box.name, "schema_version": schema_version}
        inbox = Channel(self._node, self._hub, "mail", f"to {box.name}")
        return with_body(await inbox.publish(as_body(body, box.type), cause, key, **fields), Any)

    @overload
    async def receive(self) -> Envelope[Any]: ...
    @overload
    async def receive(self, *, timeout: float | None) -> Envelope[Any] | None: ...
    async def receive(self, *, timeout: float | None = None) -> Envelope[Any] | None:
        """Remove and return the oldest message, or return None on a timeout.

        A malformed one raises, and moves to the dead letters so that it does not block those behind it.
        """
        # The claim is never acknowledged and never expires. Receiving is one step, so a crash cannot lose a message.
        async with self._inbox.claim(_READERS, timeout) as delivery:
            if delivery is None:
                return None
            try:
                return with_body(delivery.envelope, self.type)
            except ValidationError as error:
                await self._inbox.fail(delivery, explain(error), attempts=1)
                raise

    async def reply(self, message: Envelope[Any], body: Any, *, type: Any = Any, schema_version: int = 1) -> None:
        """Answer a message. Only the first reply counts, and it goes to `collect`, not to the sender's mailbox."""
        fields = {"kind": "reply", "sender": self.name, "recipient": message.sender, "schema_version": schema_version}
        await self._replies(message).publish(as_body(body, type), message, message.id, **fields)

    @overload
    async def collect(self, sent: Envelope[Any], type: Any = Any) -> Envelope[Any]: ...
    @overload
    async def collect(self, sent: Envelope[Any], type: Any = Any, *, timeout: float | None) -> Envelope[Any] | None: ...
    async def collect(
        self, sent: Envelope[Any], type: Any = Any, *, timeout: float | None = None
    ) -> Envelope[Any] | None:
        """Return the reply to a message, or None on a timeout, after which it can still be collected."""
        reply = await self._replies(sent).first(timeout)
        return reply and with_body(reply, type)

    async def request(
        self,
        to: Mailbox | str,
        body: Any,
        *,
        reply: Any = Any,
        timeout: float | None = None,
        retries: int = 0,
        fallback: Mailbox | str | Sequence[Mailbox | str] = (),
        cause: Envelope[Any] | None = None,
    ) -> Envelope[Any]:
        """Send, and wait for a reply of type `reply`.

        Each time `timeout` passes, it is sent again: `retries` times, then once to each `fallback`. A late reply
        to any of these counts. At the end TimeoutError is raised, which is the place to escalate.
        """
        if retries < 0 or (timeout is None and (retries or fallback)):
            raise ConfigError("A request's retries are 0 or more, and retries and fallback need a timeout.")
        recipients = [to] * (retries + 1) + ([fallback] if isinstance(fallback, Mailbox | str) else list(fallback))
        sent: list[Envelope[Any]] = []
        for recipient in recipients:
            sent.append(await self.send(recipient, body, cause=sent[-1] if sent else cause))
            if answer := await self._replies(sent[-1]).first(timeout, also=map(self._replies, sent[:-1])):
                return with_body(answer, reply)
        names = ", ".join(dict.fromkeys(f'"{envelope.recipient}"' for envelope in sent))
        raise TimeoutError(f'"{self.name}" had no reply from {names} within {timeout:g} s, in {len(sent)} tries.')

    async def dead_letters(self) -> list[DeadLetter]:
        """Return the messages that did not fit this mailbox's type."""
        return await self._inbox.dead_letters(_READERS)

    def _replies(self, message: Envelope[Any]) -> Channel:
        """A topic for each message. A request's tries share a correlation id, so a reply to any wakes its sender."""
        return Channel(self._node, self._hub, "mail", f"re {message.id}", waker=message.correlation_id)
