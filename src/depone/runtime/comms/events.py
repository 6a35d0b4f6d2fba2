"""Topics: events that are published once, and handled by every group that subscribes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeAlias

from pydantic_core import ValidationError

from depone.core.envelope import Envelope
from depone.core.errors import ConfigError
from depone.core.outcome import Outcome, UnwrapError
from depone.core.status import RETRYABLE, Reason
from depone.runtime.comms.channel import Channel, as_body, check_name, with_body
from depone.runtime.comms.hub import Hub
from depone.runtime.definitions.schemas import explain
from depone.runtime.replay.node import Node
from depone.store.events import DeadLetter, Delivery

Handler: TypeAlias = Callable[[Any, Envelope[Any]], Awaitable[Any]]
"""Takes a Run and an event."""


class Subscriber(Protocol):
    """The part of a Run that handling an event needs."""

    async def team(self, team: Handler, task: Any) -> Outcome[Any]: ...

    async def sleep(self, seconds: float) -> None: ...


_OWN_LIMITS = (Reason.STEP_BUDGET, Reason.CONTEXT_LIMIT, Reason.DEADLINE)
"""Limits that one hard event can reach by itself."""
_LONGEST_BACKOFF = 60.0


class Events:
    """The topics of a run, or of a log that runs share."""

    def __init__(self, node: Node, hub: Hub, run: Subscriber, shared: str | None = None) -> None:
        self._node = node
        self._hub = hub
        self._run = run
        self._shared = shared

    def shared(self, name: str) -> Events:
        """Return the log of this name that all runs on the store share."""
        return Events(self._node, self._hub, self._run, check_name("A shared log's name", name))

    def topic(self, name: str, type: Any = Any) -> Topic:
        """Return the topic of this name. What is published to it, and what its handlers get, must be of `type`."""
        channel = Channel(self._node, self._hub, "events", check_name("A topic's name", name), self._shared)
        return Topic(name, type, channel, self._node.name, self._run)


class Topic:
    """One stream of events."""

    def __init__(self, name: str, type: Any, channel: Channel, sender: str, run: Subscriber) -> None:
        self.name = name
        self._type = type
        self._channel = channel
        self._sender = sender
        self._run = run

    async def publish(
        self,
        body: Any,
        *,
        sender: str | None = None,
        cause: Envelope[Any] | None = None,
        key: str | None = None,
        schema_version: int = 1,
    ) -> Envelope[Any]:
        """Raises ValidationError for a malformed body. A repeated idempotency `key` returns the first event."""
        sender = sender or self._sender
        fields = {"kind": "event", "sender": sender, "recipient": self.name, "schema_version": schema_version}
        return with_body(await self._channel.publish(as_body(body, self._type), cause, key, **fields), Any)

    async def subscribe(
        self,
        handler: Handler,
        *,
        group: str,
        limit: int | None = None,
        idle: float | None = None,
        attempts: int = 3,
        backoff: float = 1.0,
        lease: float = 60.0,
    ) -> list[Outcome[Any]]:
        """Run `handler(run, event)` as a nested team on each of the group's events, and return their last outcomes.

        It returns after `limit` events, or after `idle` seconds without one. An event is acknowledged once its
        handler completes, and is a dead letter after `attempts` failures. The second attempt waits `backoff` seconds,
        and each later one twice as long, up to a minute. On a shared log, an event whose run has died or parked goes
        to another of the group's subscribers `lease` seconds later.
        """
        if attempts < 1 or backoff < 0 or lease <= 0:
            raise ConfigError("subscribe needs attempts of 1 or more, a backoff of 0 or more, and a lease above 0.")
        check_name("A group's name", group)
        outcomes: list[Outcome[Any]] = []
        while limit is None or len(outcomes) < limit:
            async with self._channel.claim(group, idle, attempts, lease) as delivery:
                if delivery is None:
                    break
                if outcome := await self._handle(handler, delivery, attempts, backoff):
                    outcomes.append(outcome)
        return outcomes

    async def history(self) -> list[Envelope[Any]]:
        """Return every event so far, oldest first, with its body as JSON."""
        return await self._channel.history()

    async def dead_letters(self, group: str) -> list[DeadLetter]:
        """Return the events that this group has given up on, oldest first."""
        return await self._channel.dead_letters(group)

    async def _handle(self, handler: Handler, delivery: Delivery, attempts: int, backoff: float) -> Outcome[Any] | None:
        """Return the handler's outcome, or None if the event is to be tried again."""
        try:
            event = with_body(delivery.envelope, self._type)
        except ValidationError as error:
            await self._channel.fail(delivery, explain(error), attempts=1)
            return Outcome.ended(Reason.INVALID_INPUT, f'An event on "{self.name}" is malformed: {explain(error)}.')
        outcome = await self._run.team(handler, event)
        if outcome.reason is None:
            await self._channel.ack(delivery)
            return outcome
        if outcome.reason in RETRYABLE and outcome.reason not in _OWN_LIMITS:
            raise UnwrapError(outcome)  # an outage or an empty budget is not the event's fault, and a resume continues
        if backoff and delivery.attempt < attempts:
            # The event is held meanwhile, or another of the group's subscribers would try it at once.
            doubled = backoff * 2 ** min(delivery.attempt - 1, 32)
            await self._run.sleep(min(doubled, max(backoff, _LONGEST_BACKOFF)))
        await self._channel.fail(delivery, f"{outcome.reason}: {outcome.detail}", attempts)
        return outcome if delivery.attempt >= attempts else None
