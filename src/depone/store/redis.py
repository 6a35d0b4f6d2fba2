"""The blackboards and event streams that runs share, on Redis."""

import asyncio
import functools
import json
import time
from collections.abc import Sequence
from typing import Any

from redis import asyncio as redis
from redis import exceptions
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from depone.core.encoding import dumps
from depone.core.envelope import Envelope
from depone.core.errors import StoreError
from depone.store.blackboard import Blackboard, Entry
from depone.store.database import Database
from depone.store.events import LEASE_EXPIRED, DeadLetter, Delivery, EventLog, parse_envelope
from depone.store.schema import shared_space
from depone.store.store import Store
from depone.store.urls import without_secrets

_SHARED = shared_space("")
_CONNECTIONS = 8
_TIMEOUT_SECONDS = 10
_RETRY_SECONDS = 60
"""How long an operation waits for a server that has been reached before."""


class Redis:
    """Every operation is one Lua script that may be repeated without harm, so a lost reply is simply retried."""

    def __init__(self, url: str) -> None:
        self.location = without_secrets(url)
        self._reached = False
        try:
            pool = redis.BlockingConnectionPool.from_url(
                url,
                max_connections=_CONNECTIONS,
                timeout=None,
                decode_responses=True,
                socket_timeout=_TIMEOUT_SECONDS,
                socket_connect_timeout=_TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 0),
            )
        except ValueError:  # its text may quote the password
            raise StoreError(
                f"DEPONE_REDIS_URL ({self.location}) is not a valid URL. Write redis://:PASSWORD@HOST:PORT/0, "
                "or rediss:// for TLS, with any special character in the password percent-encoded."
            ) from None
        self._client = redis.Redis.from_pool(pool)

    async def run(self, script: str, keys: Sequence[str], *arguments: str | float) -> Any:
        deadline, pause = time.monotonic() + _RETRY_SECONDS, 0.02
        while True:
            try:
                # The client's own time-outs can swallow a cancellation, so it never sees one.
                result = await asyncio.shield(self._client.register_script(script)(keys, arguments))
            except exceptions.RedisError as error:
                is_transient = isinstance(error, exceptions.ConnectionError | exceptions.TimeoutError)
                if not is_transient or not self._reached or time.monotonic() > deadline:
                    cause = str(error).rstrip(".")
                    raise StoreError(f"Redis at {self.location} cannot be used: {cause}.") from None
            else:
                self._reached = True
                return result
            await asyncio.sleep(pause)
            pause = min(0.5, pause * 2)

    async def close(self) -> None:
        await self._client.aclose()


def _key_in(space: str, *parts: str) -> str:
    """Return a Redis key. Its names are quoted, so that two different lists of names never give the same key."""
    return f"depone:{{{dumps(space)}}}:" + ":".join([parts[0], *map(dumps, parts[1:])])


class RedisStore(Store):
    """A run's own board and events stay in the database, to be exported and deleted with it."""

    def __init__(self, database: Database, redis: Redis) -> None:
        super().__init__(database)
        self._redis = redis

    def board(self, space: str) -> Blackboard:
        return RedisBlackboard(self._redis, space) if space.startswith(_SHARED) else super().board(space)

    def events(self, space: str) -> EventLog:
        return RedisEventLog(self._redis, space) if space.startswith(_SHARED) else super().events(space)


_PRELUDE = """
local versions, entries, tokens = unpack(KEYS)
local function entry(key, version) return {key, version, redis.call('HGET', entries, version .. ' ' .. key)} end
local function current(key) return tonumber(redis.call('HGET', versions, key) or 0) end
"""

_WRITE = f"""{_PRELUDE}
local key, body, expect, token = unpack(ARGV)
local repeated = redis.call('HGET', tokens, token)
if repeated then
  local version, first_key = string.match(repeated, '^(%d+) (.*)$')
  return {{entry(first_key, tonumber(version))}}
end
if expect ~= '' and tonumber(expect) ~= current(key) then return {{}} end
local version = redis.call('HINCRBY', versions, key, 1)
redis.call('HSET', entries, version .. ' ' .. key, body)
redis.call('HSET', tokens, token, version .. ' ' .. key)
return {{entry(key, version)}}
"""

_READ = f"""{_PRELUDE}
local which, only = unpack(ARGV)
local found = {{}}
for _, key in ipairs(only and {{only}} or redis.call('HKEYS', versions)) do
  local last = current(key)
  for version = which == 'all' and 1 or math.max(last, 1), last do table.insert(found, entry(key, version)) end
end
return found
"""


class RedisBlackboard:
    """Three hashes hold each key's version, each version's entry, and each write's token."""

    def __init__(self, redis: Redis, space: str) -> None:
        self._redis = redis
        self._keys = [_key_in(space, name) for name in ("versions", "entries", "tokens")]

    async def read(self, key: str) -> Entry[Any]:
        found = await self._run(_READ, "current", dumps(key))
        return found[0] if found else Entry(key, None)

    async def write(self, key: str, value: Any, *, expect: int | None, author: str, token: str) -> Entry[Any] | None:
        body = dumps([value, author, time.time()])
        written = await self._run(_WRITE, dumps(key), body, "" if expect is None else expect, token)
        return written[0] if written else None

    async def entries(self) -> list[Entry[Any]]:
        return await self._run(_READ, "current")

    async def history(self, key: str | None = None) -> list[Entry[Any]]:
        return await self._run(_READ, "all", *([] if key is None else [dumps(key)]))

    async def _run(self, script: str, *arguments: str | int) -> list[Entry[Any]]:
        found = [_entry(*row) for row in await self._redis.run(script, self._keys, *arguments)]
        return sorted(found, key=lambda entry: (entry.key, entry.version))


def _entry(key: str, version: int, body: str) -> Entry[Any]:
    value, author, at = json.loads(body)
    return Entry(json.loads(key), value, version, author, at)


# Ids are `place-0`, with places counted over all topics, so that their order is the order of publication.
_PUBLISH = """
local stream, seen, places, topics = unpack(KEYS)
local topic, key, envelope = unpack(ARGV)
local id = redis.call('HGET', seen, key)
if id then return redis.call('XRANGE', stream, id, id)[1][2][2] end
id = redis.call('XADD', stream, redis.call('INCR', places) .. '-0', 'envelope', envelope)
redis.call('HSET', seen, key, id)
redis.call('SADD', topics, topic)
return envelope
"""

_IN_GROUP = """
local stream, due, dead = unpack(KEYS)
local group, consumer = ARGV[1], ARGV[2]
redis.pcall('XGROUP', 'CREATE', stream, group, 0, 'MKSTREAM')
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local function envelope(id) return redis.call('XRANGE', stream, id, id)[1][2][2] end
local function held() return redis.call('XPENDING', stream, group, '-', '+', 1, consumer)[1] end
local function pending(id) return redis.call('XPENDING', stream, group, id, id, 1)[1] end
local function place(id) return tonumber(string.match(id, '%d+')) end
local function leave(event)
  if event[2] ~= 'nobody' then redis.call('XGROUP', 'DELCONSUMER', stream, group, event[2]) end
end
local function pass(event, to, attempt)
  redis.call('XCLAIM', stream, group, to, 0, event[1], 'RETRYCOUNT', attempt, 'JUSTID')
  leave(event)
end
local function finish(event, error)
  redis.call('XACK', stream, group, event[1])
  redis.call('ZREM', due, event[1])
  leave(event)
  if error then redis.call('HSET', dead, event[1], '[' .. event[4] .. ',' .. error .. ']') end
end
"""

_CLAIM = f"""{_IN_GROUP}
local lease, attempts, expired = tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5]
local function deliver(id, attempt)
  redis.call('ZADD', due, now + lease, id)
  return {{id, attempt, envelope(id)}}
end
local own = held()
if own then return deliver(own[1], own[4]) end
local offered = redis.call('ZRANGEBYSCORE', due, '-inf', now)
table.sort(offered, function(a, b) return place(a) < place(b) end)
for _, id in ipairs(offered) do
  local event = pending(id)
  if event[4] < attempts then
    pass(event, consumer, event[4] + 1)
    return deliver(id, event[4] + 1)
  end
  finish(event, expired)
end
local new = redis.call('XREADGROUP', 'GROUP', group, consumer, 'COUNT', 1, 'STREAMS', stream, '>')
return new and deliver(new[1][2][1][1], 1)
"""

_RENEW = f"""{_IN_GROUP}
local own, lease = held(), tonumber(ARGV[3])
if own then redis.call('ZADD', due, lease > 0 and now + lease or 0, own[1]) end
"""

_ACK = f"""{_IN_GROUP}
local event = pending(ARGV[3])
if event then finish(event) else redis.call('HDEL', dead, ARGV[3]) end
"""

_FAIL = f"""{_IN_GROUP}
local event, attempt, attempts, error = pending(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6]
if not event or event[2] ~= consumer or event[4] ~= attempt then return end
if attempt >= attempts then return finish(event, error) end
pass(event, 'nobody', attempt)
redis.call('ZADD', due, 0, event[1])
"""

_DEAD_LETTERS = f"""{_IN_GROUP}
local letters = {{}}
for _, id in ipairs(redis.call('HKEYS', dead)) do
  table.insert(letters, {{place(id), envelope(id), redis.call('HGET', dead, id)}})
end
return letters
"""

_TOPICS = "return redis.call('SMEMBERS', KEYS[1])"
_EVENTS = "return redis.call('XRANGE', KEYS[1], '-', '+')"


class RedisEventLog:
    """A stream for each topic, and a consumer group for each group.

    An event is in its group's pending list until it is finished, and the list's delivery count is its attempt. A lease
    belongs to one claim, which a stream cannot express, so a sorted set holds when each pending event is due again.
    """

    def __init__(self, redis: Redis, space: str) -> None:
        self._redis = redis
        self._key = functools.partial(_key_in, space)

    async def publish(self, topic: str, envelope: Envelope[Any]) -> Envelope[Any]:
        keys = [self._key("stream", topic), self._key("seen", topic), self._key("places"), self._key("topics")]
        arguments = dumps(topic), dumps(envelope.idempotency_key), dumps(envelope.to_json())
        return parse_envelope(await self._redis.run(_PUBLISH, keys, *arguments))

    async def claim(self, topic: str, group: str, consumer: str, *, lease: float, attempts: int) -> Delivery | None:
        if found := await self._in_group(_CLAIM, topic, group, consumer, lease, attempts, dumps(LEASE_EXPIRED)):
            offset, attempt, stored = found
            return Delivery(topic, group, consumer, offset, attempt, parse_envelope(stored))
        return None

    async def renew(self, topic: str, group: str, consumer: str, *, lease: float) -> None:
        await self._in_group(_RENEW, topic, group, consumer, lease)

    async def ack(self, delivery: Delivery) -> None:
        await self._in_group(_ACK, delivery.topic, delivery.group, delivery.consumer, delivery.offset)

    async def fail(self, delivery: Delivery, error: str, *, attempts: int) -> None:
        verdict = delivery.offset, delivery.attempt, attempts, dumps(error)
        await self._in_group(_FAIL, delivery.topic, delivery.group, delivery.consumer, *verdict)

    async def dead_letters(self, topic: str, group: str) -> list[DeadLetter]:
        letters = sorted(await self._in_group(_DEAD_LETTERS, topic, group, ""))
        return [DeadLetter(parse_envelope(stored), *json.loads(verdict)) for _, stored, verdict in letters]

    async def history(self, topic: str | None = None) -> list[Envelope[Any]]:
        topics = map(json.loads, await self._redis.run(_TOPICS, [self._key("topics")])) if topic is None else [topic]
        events = [event for name in topics for event in await self._redis.run(_EVENTS, [self._key("stream", name)])]
        events.sort(key=lambda event: int(event[0].partition("-")[0]))
        return [parse_envelope(stored) for _, (_, stored) in events]

    async def _in_group(self, script: str, topic: str, group: str, consumer: str, *arguments: str | float) -> Any:
        keys = [self._key("stream", topic), self._key("due", topic, group), self._key("dead", topic, group)]
        # In quotes, no consumer can be taken for `nobody`, who holds the events that have failed.
        return await self._redis.run(script, keys, dumps(group), dumps(consumer), *arguments)
