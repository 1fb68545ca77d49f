"""Carries the bus between processes, over Redis. While Redis is away, listeners are told to read again."""

import asyncio
import json
import logging
from contextlib import suppress
from uuid import uuid4

from django.conf import settings

from marketplace.lib import bus

log = logging.getLogger(__name__)

_CHANNEL = "drivethru.bus"
_tasks: list[asyncio.Task[None]] = []


def start() -> None:
    from redis.asyncio import Redis
    from redis.exceptions import RedisError

    loop, me = asyncio.get_running_loop(), uuid4().hex
    redis = Redis.from_url(settings.REDIS_URL, socket_connect_timeout=2, socket_timeout=5, health_check_interval=10)
    outgoing: list[tuple[str, bus.Hint]] = []
    waiting = asyncio.Event()

    def queue(topic: str, hint: bus.Hint) -> None:
        outgoing.append((topic, hint))
        waiting.set()

    async def send() -> None:
        while await waiting.wait():
            waiting.clear()
            batch, outgoing[:] = outgoing[:], []
            with suppress(RedisError, OSError):
                await redis.publish(_CHANNEL, json.dumps([me, batch]))

    async def receive() -> None:
        while True:
            try:
                async with redis.pubsub() as subscription:
                    await subscription.subscribe(_CHANNEL)
                    while True:
                        message = await subscription.get_message(timeout=4)
                        if message and message["type"] == "subscribe":
                            bus.resync()
                        elif message and (sent := json.loads(message["data"]))[0] != me:
                            for topic, hint in sent[1]:
                                bus.deliver(topic, hint)
            except (RedisError, OSError):
                log.warning("Redis is away")
                bus.resync()
                await asyncio.sleep(1)

    def relay(topic: str, hint: bus.Hint) -> None:
        loop.call_soon_threadsafe(queue, topic, hint)

    bus.relay = relay
    _tasks.extend([loop.create_task(send()), loop.create_task(receive())])
