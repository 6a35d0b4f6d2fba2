"""One run for each event of a shared topic, and publishing to such a topic from outside any run."""

import asyncio
import contextlib
import dataclasses
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, Unpack

from depone import control
from depone.core.encoding import digest, plain
from depone.core.envelope import Envelope
from depone.core.errors import ConfigError, RunBusyError
from depone.core.events import log as logger
from depone.core.outcome import Outcome
from depone.core.status import Reason, Status
from depone.core.tasks import cancel_and_wait, run_all, shielded
from depone.distributed.fleet import Fleet
from depone.runtime.comms.channel import check_name
from depone.runtime.definitions.options import Options, RunOptions
from depone.runtime.definitions.runnable import Runnable, options_from
from depone.runtime.run import runner
from depone.store.connect import Location, open_store
from depone.store.events import DeadLetter, Delivery, EventLog
from depone.store.schema import shared_space

DEFAULT_ATTEMPTS = 3

_POLL_SECONDS = 0.2
_RENEWALS_PER_LEASE = 4
_RETRYABLE = (Reason.MODEL_ERROR, Reason.TEAM_ERROR, Reason.STORE_ERROR)

_RunTeam: TypeAlias = Callable[[str, Any], Awaitable[Outcome[Any]]]


async def publish(log: str, topic: str, body: Any, *, key: str | None = None, store: Location = None) -> Envelope[Any]:
    """Add an event to `run.events.shared(log).topic(topic)`. A repeated `key` returns the first event."""
    id = secrets.token_hex(16)
    key = id if key is None else check_name("An idempotency key", key)
    envelope = Envelope(id, "event", "outside", topic, plain(body), id, None, key, time.time())
    async with open_store(store) as opened:
        return await opened.events(_space(log)).publish(_stream(topic), envelope)


async def dead_letters(log: str, topic: str, group: str, *, store: Location = None) -> list[DeadLetter]:
    """Return the events that this group has given up on, oldest first."""
    async with open_store(store) as opened:
        return await opened.events(_space(log)).dead_letters(_stream(topic), group)


async def subscribe(
    team: Runnable[Any],
    log: str,
    topic: str,
    *,
    group: str | None = None,
    fleet: Fleet | None = None,
    at_once: int = 1,
    attempts: int = DEFAULT_ATTEMPTS,
    lease: float = 60.0,
    **options: Unpack[RunOptions],
) -> None:
    """Until cancelled, run the team on the body of each event, here or on `fleet`. The group defaults to its name.

    A run's id comes from its event, so an event that is delivered again resumes its run. The event is acknowledged
    once the run has completed, or is parked for a person. If its subscriber dies, it is delivered again after
    `lease` seconds.
    """
    subscription = Subscription(team, log, topic, group or team.name, options_from(options), fleet, attempts, lease)
    await subscription.serve(at_once)


@dataclass(frozen=True, slots=True)
class Subscription:
    team: Runnable[Any]
    log: str
    topic: str
    group: str
    options: Options
    fleet: Fleet | None = None
    attempts: int = DEFAULT_ATTEMPTS
    lease: float = 60.0

    async def serve(self, at_once: int) -> None:
        space = _space(self.log)
        check_name("A group's name", self.group)
        if min(at_once, self.attempts) < 1 or self.lease <= 0 or self.options.run_id:
            raise ConfigError("subscribe needs at_once and attempts of 1 or more, a lease above 0, and no run_id.")
        runner.preflight(self.team, self.options.over({}), here=not self.fleet)  # before any event is taken
        workers = control.workers_at(self.fleet.address) if self.fleet else None
        async with open_store(self.options.store) as store:
            events, looking = store.events(space), asyncio.Lock()

            async def run(run_id: str, task: Any) -> Outcome[Any]:
                options = dataclasses.replace(self.options, store=store, run_id=run_id, leaves_on_workers=True)
                while True:
                    with contextlib.suppress(RunBusyError):  # a subscriber whose lease expired is still running it
                        return await control.start(self.team, task, options, workers=workers)
                    await asyncio.sleep(1)

            await run_all(self._consume(events, looking, run) for _ in range(at_once))

    async def _consume(self, events: EventLog, looking: asyncio.Lock, run: _RunTeam) -> None:
        consumer = (_stream(self.topic), self.group, secrets.token_hex(8))

        async def keep_lease() -> None:
            while True:
                await asyncio.sleep(self.lease / _RENEWALS_PER_LEASE)
                await events.renew(*consumer, lease=self.lease)

        while True:
            async with looking:  # so that an idle subscriber polls once, and not once for each consumer
                while not (delivery := await events.claim(*consumer, lease=self.lease, attempts=self.attempts)):
                    await asyncio.sleep(_POLL_SECONDS)
            keeping = asyncio.create_task(keep_lease())
            try:
                await self._handle(events, delivery, run)
            except BaseException:
                await cancel_and_wait([keeping])
                await shielded(events.renew(*consumer, lease=0))
                raise
            await cancel_and_wait([keeping])

    async def _handle(self, events: EventLog, delivery: Delivery, run: _RunTeam) -> None:
        event = delivery.envelope
        try:
            task = runner.parse_task(self.team, event.body)
        except ConfigError as error:
            await self._fail(events, delivery, str(error), attempts=1)
            return
        run_id = f"event-{digest([self.log, self.topic, self.group, event.id], 16)}"
        outcome = await run(run_id, task)
        if outcome.status in (Status.COMPLETED, Status.WAITING):
            await events.ack(delivery)
            logger.info("event %s: run %s is %s", event.id, run_id, outcome.status)
            return
        attempts = self.attempts if outcome.reason in _RETRYABLE else 1
        if delivery.attempt < attempts:
            await asyncio.sleep(min(self.lease, 2**delivery.attempt) / 2)
        await self._fail(events, delivery, f"Run {run_id} ended as {outcome.reason}. {outcome.detail}", attempts)

    async def _fail(self, events: EventLog, delivery: Delivery, error: str, attempts: int) -> None:
        await events.fail(delivery, error, attempts=attempts)
        fate = "will be tried again" if delivery.attempt < attempts else "is a dead letter"
        logger.warning("event %s %s. %s", delivery.envelope.id, fate, error)


def _stream(topic: str) -> str:
    """The name under which `run.events` keeps the topic."""
    return "events:" + check_name("A topic's name", topic)


def _space(log: str) -> str:
    return shared_space(check_name("A shared log's name", log))
