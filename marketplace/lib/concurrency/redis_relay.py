"""Carries the bus between processes, over Redis. While Redis is away, listeners are told to read again."""

import asyncio
import json
import logging
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any
from uuid import uuid4

from django.conf import settings

from marketplace.lib import outages
from marketplace.lib.concurrency import bus, loop_callbacks

log = logging.getLogger(__name__)
_UNANSWERED_PINGS = 2
_GATHERING_SECONDS = 0.01
"""Hints that come this soon after a message travel together in the next, since every process pays for each message."""
_tasks: list[asyncio.Task[None]] = []
site = ""
"""It starts every name that this site uses in Redis. It is empty until the relay has started."""


def start(site_name: Awaitable[str]) -> None:
    _tasks.append(asyncio.create_task(_run(site_name)))


async def _run(site_name: Awaitable[str]) -> None:
    from redis.asyncio import Redis
    from redis.asyncio.retry import Retry
    from redis.backoff import NoBackoff
    from redis.exceptions import RedisError

    global site
    site, loop, me = await site_name, asyncio.get_running_loop(), uuid4().hex
    redis = Redis.from_url(settings.REDIS_URL, socket_connect_timeout=2, socket_timeout=2, retry=Retry(NoBackoff(), 0))
    channel, waiting = f"{site}:bus", asyncio.Event()
    outgoing: list[tuple[str, bus.Hint]] = []

    def queue(topic: str, hint: bus.Hint) -> None:
        if not outages.redis_is_away:
            outgoing.append((topic, hint))
            waiting.set()

    def relay(topic: str, hint: bus.Hint) -> None:
        loop_callbacks.call_soon(loop, queue, topic, hint)

    async def send() -> None:
        while await waiting.wait():
            waiting.clear()
            batch, outgoing[:] = outgoing[:], []
            with suppress(RedisError, OSError):
                await redis.publish(channel, json.dumps([me, batch]))
            await asyncio.sleep(_GATHERING_SECONDS)

    bus.relay = relay
    _tasks.append(asyncio.create_task(send()))
    while True:
        with suppress(RedisError, OSError):
            async with redis.pubsub() as subscription:
                await subscription.subscribe(channel)
                await _receive(subscription, me)
        if not outages.redis_is_away:
            log.warning("Redis is away")
        outages.redis_is_away = True
        outages.note()
        bus.resync()
        await asyncio.sleep(1)


async def _receive(subscription: Any, me: str) -> None:
    """Returns when Redis has gone silent."""
    unanswered = 0
    while unanswered <= _UNANSWERED_PINGS:
        message = await subscription.get_message(timeout=1)
        unanswered = 0 if message else unanswered + 1
        if message is None:
            await subscription.ping()
        elif message["type"] == "subscribe":
            outages.redis_is_away = False
            bus.resync()
        elif message["type"] == "message" and (sent := json.loads(message["data"]))[0] != me:
            for topic, hint in sent[1]:
                bus.deliver(topic, hint)
