"""One topic of the event log, as effects. Mail and events are both built on it."""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, Literal

from depone.core.encoding import Json, digest, plain
from depone.core.envelope import Envelope, causal_chain
from depone.core.errors import ConfigError
from depone.runtime.activity import shielded
from depone.runtime.node import Node
from depone.runtime.old_paths import in_order
from depone.runtime.schemas import typed
from depone.store.events import DeadLetter, Delivery
from depone.store.schema import run_space, shared_space

FOREVER = 10**9
"""As a lease in a run's own space: a resume comes back as the same consumer, so there is no need to take one over."""

_SHARED_POLL_SECONDS = 0.2
_LONGEST_NAME = 500


class Channel:
    """Ids and times are made inside effects, and kept out of their keys, so that a fork asks for the same paths."""

    def __init__(
        self, node: Node, family: Literal["mail", "events"], topic: str, shared: str | None = None, waker: str = ""
    ) -> None:
        self._node = node
        self._execution = execution = node.execution
        self._family = family
        self._topic = f"{family}:{topic}"
        self._shared = shared
        self._space = shared_space(shared) if shared else run_space(execution.run_id)
        self._log = execution.store.events(self._space)
        self._waker = f"{self._space} {waker or self._topic}"

    async def publish(self, body: Any, cause: Envelope[Any] | None, key: str | None, **fields: Any) -> Envelope[Any]:
        inputs = [self._shared, [fields, body]]
        body = plain(body)
        if key is not None:
            check_name("An idempotency key", key)
        execution = self._execution

        async def publish(path: str) -> Json:
            # A shared topic outlives the run, so a fork's unchanged event must count as the same event.
            id = digest([execution.family.origin, path], 24)
            envelope = Envelope(
                id=id,
                body=body,
                correlation_id=cause.correlation_id if cause else id,
                causation_id=cause.id if cause else None,
                idempotency_key=key or id,
                timestamp=time.time(),
                **fields,
            )
            published = await self._log.publish(self._topic, envelope)
            execution.activity.wake(self._waker)
            return published.to_json()

        return Envelope(**await self._node.effect(f"{self._family}.send", inputs, publish, lambda: in_order(inputs)))

    @contextlib.asynccontextmanager
    async def claim(
        self, group: str, timeout: float | None, attempts: int = FOREVER, lease: float = FOREVER
    ) -> AsyncIterator[Delivery | None]:
        """Hold the group's next envelope, or give None if time runs out. If the holder is cancelled, it goes back."""
        node, execution = self._node, self._execution
        op = f"{self._family}.receive"
        path = node.key(op, [self._shared, self._topic, group, timeout])
        consumer = digest([execution.run_id, path], 24)
        lease = lease if self._shared else FOREVER
        # A claim that was under way at a cancellation ends before it is undone, and is undone before the next.
        turn = execution.locks.setdefault((self._waker, group), asyncio.Lock())

        async def look() -> Json | None:
            async with turn:
                found = await shielded(self._log.claim(self._topic, group, consumer, lease=lease, attempts=attempts))
            if found is None:
                return None
            return {"offset": found.offset, "attempt": found.attempt, "envelope": found.envelope.to_json()}

        async def wait() -> Any:
            if self._shared and (inherited := execution.inheritance.value(path)):
                return inherited.get("value")
            poll = _SHARED_POLL_SECONDS if self._shared else None
            return await execution.activity.until(self._waker, look, timeout, poll)

        async def keep_lease() -> None:
            while True:
                await asyncio.sleep(lease / 3)
                await self._log.renew(self._topic, group, consumer, lease=lease)

        async def give_back() -> None:
            with execution.activity.working():
                async with turn:
                    await self._log.renew(self._topic, group, consumer, lease=0)
                execution.activity.wake(self._waker)

        heartbeat = execution.spawn(keep_lease()) if self._shared and execution.is_live else None
        try:
            held = await node.request(path, op, wait)
            yield held and Delivery(self._topic, group, consumer, **held | {"envelope": Envelope(**held["envelope"])})
        except asyncio.CancelledError:
            # A run that is stopping keeps what it holds, for its resume.
            if not execution.halted.done() and execution.is_live:
                execution.spawn(give_back())
            raise
        finally:
            if heartbeat:
                heartbeat.cancel()

    async def ack(self, delivery: Delivery) -> None:
        await self._effect("ack", [self._topic, delivery.group], lambda path: self._log.ack(delivery))

    async def fail(self, delivery: Delivery, error: str, attempts: int) -> None:
        async def fail(path: str) -> None:
            await self._log.fail(delivery, error, attempts=attempts)
            self._execution.activity.wake(self._waker)

        await self._effect("fail", [self._topic, delivery.group], fail)

    async def first(self, timeout: float | None, also: Iterable["Channel"] = ()) -> Envelope[Any] | None:
        """Wait for an envelope here, or in other channels that have the same waker, and leave it there."""
        topics = [channel._topic for channel in (*also, self)]

        async def look() -> Json | None:
            for topic in topics:
                if envelopes := await self._log.history(topic):
                    return envelopes[0].to_json()
            return None

        def wait(path: str) -> Awaitable[Json | None]:
            return self._execution.activity.until(self._waker, look, timeout)

        found = await self._effect("collect", timeout, wait)
        return found and Envelope(**found)

    async def history(self) -> list[Envelope[Any]]:
        async def read(path: str) -> list[Json]:
            return [envelope.to_json() for envelope in await self._log.history(self._topic)]

        return [with_body(Envelope(**fields), Any) for fields in await self._effect("history", self._topic, read)]

    async def chain(self, last: Envelope[Any]) -> list[Envelope[Any]]:
        """Across every topic of this space."""

        async def read(path: str) -> list[Json]:
            return [envelope.to_json() for envelope in causal_chain([last, *await self._log.history()], last.id)]

        return [with_body(Envelope(**fields), Any) for fields in await self._effect("chain", None, read)]

    async def dead_letters(self, group: str) -> list[DeadLetter]:
        async def read(path: str) -> list[Any]:
            letters = await self._log.dead_letters(self._topic, group)
            return [[letter.envelope.to_json(), letter.attempts, letter.error] for letter in letters]

        found = await self._effect("dead_letters", [self._topic, group], read)
        return [DeadLetter(with_body(Envelope(**fields), Any), *rest) for fields, *rest in found]

    def _effect(self, op: str, inputs: Any, work: Callable[[str], Awaitable[Any]]) -> Awaitable[Any]:
        return self._node.effect(f"{self._family}.{op}", [self._shared, inputs], work)


def with_body(envelope: Envelope[Any], type: Any) -> Envelope[Any]:
    """Raises ValidationError. The body is a fresh copy, so that team code cannot change the record."""
    return dataclasses.replace(envelope, body=typed(plain(envelope.body), type))


def as_body(body: Any, type: Any) -> Any:
    """What to send. Raises ValidationError, before anything is sent, if it is not of this type."""
    return body if type is Any else typed(plain(body), type)


def check_name(what: str, name: object) -> str:
    if not isinstance(name, str) or not name.isprintable() or not 0 < len(name) <= _LONGEST_NAME:
        raise ConfigError(f"{what} must be printable text of 1 to {_LONGEST_NAME} characters, not {name!r:.80}.")
    return name
