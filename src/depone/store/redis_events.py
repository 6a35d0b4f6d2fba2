"""The event log on Redis: a stream for each topic, and a consumer group for each group.

An event is in its group's pending list until it is finished, and the list's delivery count is its attempt. A lease
belongs to one claim, which a stream cannot express, so a sorted set holds when each pending event is due again.
"""

import json
from typing import Any

from depone.core.encoding import dumps
from depone.core.envelope import Envelope
from depone.store.events import LEASE_EXPIRED, DeadLetter, Delivery
from depone.store.redis import Redis, key_in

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
    def __init__(self, redis: Redis, space: str) -> None:
        self._redis = redis
        self._space = space

    async def publish(self, topic: str, envelope: Envelope[Any]) -> Envelope[Any]:
        keys = [self._key("stream", topic), self._key("seen", topic), self._key("places"), self._key("topics")]
        arguments = dumps(topic), dumps(envelope.idempotency_key), dumps(envelope.to_json())
        return _envelope(await self._redis.run(_PUBLISH, keys, *arguments))

    async def claim(self, topic: str, group: str, consumer: str, *, lease: float, attempts: int) -> Delivery | None:
        if found := await self._in_group(_CLAIM, topic, group, consumer, lease, attempts, dumps(LEASE_EXPIRED)):
            offset, attempt, stored = found
            return Delivery(topic, group, consumer, offset, attempt, _envelope(stored))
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
        return [DeadLetter(_envelope(stored), *json.loads(verdict)) for _, stored, verdict in letters]

    async def history(self, topic: str | None = None) -> list[Envelope[Any]]:
        topics = map(json.loads, await self._redis.run(_TOPICS, [self._key("topics")])) if topic is None else [topic]
        events = [event for name in topics for event in await self._redis.run(_EVENTS, [self._key("stream", name)])]
        events.sort(key=lambda event: int(event[0].partition("-")[0]))
        return [_envelope(stored) for _, (_, stored) in events]

    async def _in_group(self, script: str, topic: str, group: str, consumer: str, *arguments: str | float) -> Any:
        keys = [self._key("stream", topic), self._key("due", topic, group), self._key("dead", topic, group)]
        # In quotes, no consumer can be taken for `nobody`, who holds the events that have failed.
        return await self._redis.run(script, keys, dumps(group), dumps(consumer), *arguments)

    def _key(self, *parts: str) -> str:
        return key_in(self._space, *parts)


def _envelope(stored: str) -> Envelope[Any]:
    return Envelope(**json.loads(stored))
