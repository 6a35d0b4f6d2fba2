"""One topic of the event log, as effects. Mail and events are both built on it."""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, Literal

from depone.core.encoding import Json, compact, digest, plain
from depone.core.envelope import Envelope, causal_chain
from depone.core.errors import ConfigError
from depone.core.tasks import shielded
from depone.runtime.comms.hub import SHARED_POLL_SECONDS, Hub
from depone.runtime.definitions.schemas import typed
from depone.runtime.replay.node import Node
from depone.runtime.replay.old_paths import in_order
from depone.store.events import DeadLetter, Delivery

FOREVER = 10**9
"""The lease on a run's own events. A resumed run is the same consumer again, so the lease need never expire."""

_LONGEST_NAME = 500


class Channel:
    """Ids and times are made inside effects, and kept out of their keys, so that a fork asks for the same paths."""

    def __init__(
        self,
        node: Node,
        hub: Hub,
        family: Literal["mail", "events"],
        topic: str,
        shared: str | None = None,
        waker: str = "",
    ) -> None:
        self._node = node
        self._hub = hub
        self._family = family
        self.topic = f"{family}:{topic}"
        self._shared = shared
        self._space = hub.space(shared)
        self._log = hub.store.events(self._space)
        self._waker = f"{self._space} {waker or self.topic}"

    async def publish(self, body: Any, cause: Envelope[Any] | None, key: str | None, **fields: Any) -> Envelope[Any]:
        inputs = [self._shared, [fields, body]]
        self._node.journal.keep_attachments(body := plain(body))
        if key is not None:
            check_name("An idempotency key", key)

        async def publish(path: str) -> Json:
            id = digest([self._hub.origin, path], 24)
            envelope = Envelope(
                id=id,
                body=body,
                correlation_id=cause.correlation_id if cause else id,
                causation_id=cause.id if cause else None,
                idempotency_key=key or id,
                timestamp=time.time(),
                **fields,
            )
            if self._shared:
                await self._node.journal.share_attachments(body)
            published = await self._log.publish(self.topic, envelope)
            self._node.supervisor.wake(self._waker)
            return {**published.to_json(), **compact(shared=self._shared)}

        sent = await self._node.effect(f"{self._family}.send", inputs, publish, lambda: in_order(inputs))
        return Envelope.from_json(sent)

    @contextlib.asynccontextmanager
    async def claim(
        self, group: str, timeout: float | None, attempts: int = FOREVER, lease: float = FOREVER
    ) -> AsyncIterator[Delivery | None]:
        """Hold the group's next envelope, or yield None on a timeout. If the holder is cancelled, it is released."""
        node, supervisor = self._node, self._node.supervisor
        op = f"{self._family}.receive"
        path = node.key(op, [self._shared, self.topic, group, timeout])
        consumer = digest([self._hub.run_id, path], 24)
        lease = lease if self._shared else FOREVER
        # With this lock, a claim that is cancelled midway finishes, and is released, before the next one starts.
        lock = self._hub.locks[self._waker, group]

        async def look() -> Json | None:
            async with lock:
                found = await shielded(self._log.claim(self.topic, group, consumer, lease=lease, attempts=attempts))
            if found is None:
                return None
            held = {"offset": found.offset, "attempt": found.attempt, "envelope": found.envelope.to_json()}
            return {**held, **compact(shared=self._shared)}

        async def wait() -> Any:
            if self._shared and (inherited := self._hub.fork.release(path)):
                return inherited.get("value")
            poll = SHARED_POLL_SECONDS if self._shared else None
            return await supervisor.until(self._waker, look, timeout, poll)

        async def keep_lease() -> None:
            while True:
                await asyncio.sleep(lease / 3)
                await self._log.renew(self.topic, group, consumer, lease=lease)

        async def release() -> None:
            with supervisor.working():
                async with lock:
                    await self._log.renew(self.topic, group, consumer, lease=0)
                supervisor.wake(self._waker)

        heartbeat = supervisor.spawn(keep_lease()) if self._shared and node.journal.is_live else None
        try:
            held = await node.request(path, op, wait)
            yield held and Delivery(
                self.topic, group, consumer, held["offset"], held["attempt"], Envelope(**held["envelope"])
            )
        except asyncio.CancelledError:
            # A run that is stopping keeps what it holds, for its resume.
            if not supervisor.halted.done() and node.journal.is_live:
                supervisor.spawn(release())
            raise
        finally:
            if heartbeat:
                heartbeat.cancel()

    async def ack(self, delivery: Delivery) -> None:
        await self._effect("ack", [self.topic, delivery.group], lambda path: self._log.ack(delivery))

    async def fail(self, delivery: Delivery, error: str, attempts: int) -> None:
        async def fail(path: str) -> None:
            await self._log.fail(delivery, error, attempts=attempts)
            self._node.supervisor.wake(self._waker)

        await self._effect("fail", [self.topic, delivery.group], fail)

    async def first(self, timeout: float | None, also: Iterable["Channel"] = ()) -> Envelope[Any] | None:
        """Wait for an envelope here, or in other channels that have the same waker, and leave it there."""
        topics = [channel.topic for channel in (*also, self)]

        async def look() -> Json | None:
            for topic in topics:
                if envelopes := await self._log.history(topic):
                    return envelopes[0].to_json()
            return None

        until = self._node.supervisor.until
        found = await self._effect("collect", timeout, lambda path: until(self._waker, look, timeout))
        return found and Envelope(**found)

    async def history(self) -> list[Envelope[Any]]:
        async def read(path: str) -> list[Json]:
            return [envelope.to_json() for envelope in await self._log.history(self.topic)]

        return [with_body(Envelope(**fields), Any) for fields in await self._effect("history", self.topic, read)]

    async def chain(self, last: Envelope[Any]) -> list[Envelope[Any]]:
        """Return the envelope and its causes, from every topic of this space."""

        async def read(path: str) -> list[Json]:
            return [envelope.to_json() for envelope in causal_chain([last, *await self._log.history()], last.id)]

        return [with_body(Envelope(**fields), Any) for fields in await self._effect("chain", None, read)]

    async def dead_letters(self, group: str) -> list[DeadLetter]:
        async def read(path: str) -> list[Any]:
            letters = await self._log.dead_letters(self.topic, group)
            return [[letter.envelope.to_json(), letter.attempts, letter.error] for letter in letters]

        found = await self._effect("dead_letters", [self.topic, group], read)
        return [DeadLetter(with_body(Envelope(**fields), Any), *rest) for fields, *rest in found]

    def _effect(self, op: str, inputs: Any, work: Callable[[str], Awaitable[Any]]) -> Awaitable[Any]:
        return self._node.effect(f"{self._family}.{op}", [self._shared, inputs], work)


def with_body(envelope: Envelope[Any], type: Any) -> Envelope[Any]:
    """Raises ValidationError. The body is a fresh copy, so that team code cannot change the record."""
    return dataclasses.replace(envelope, body=typed(plain(envelope.body), type))


def as_body(body: Any, type: Any) -> Any:
    """Return the body to send. Raises ValidationError, before anything is sent, if it is not of this type."""
    return body if type is Any else typed(plain(body), type)


def check_name(what: str, name: object) -> str:
    if not isinstance(name, str) or not name.isprintable() or not 0 < len(name) <= _LONGEST_NAME:
        raise ConfigError(f"{what} must be printable text of 1 to {_LONGEST_NAME} characters, not {name!r:.80}.")
    return name
