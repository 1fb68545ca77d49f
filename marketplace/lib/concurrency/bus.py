"""Passes hints, which say that something has changed.

One may be lost, so a listener reads the truth from the database.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.db import transaction

from marketplace.lib.concurrency import loop_callbacks

Hint = dict[str, Any]
RESYNC: Hint = {"type": "resync"}
"""Hints may have been lost, so read everything again."""

_BACKLOG = 5000
_listeners: dict[str, set["Listener"]] = {}
relay: Callable[[str, Hint], None] | None = None
"""Carries hints to the other processes, when there are any."""


is_leaving = False
"""This process is stopping, so whoever waits here should be given what there is."""


class HintWithPayload(Hint):
    """A hint with the thing that it is about, which spares a listener in the same process from reading it."""

    def __init__(self, hint: Hint, thing: Any) -> None:
        super().__init__(hint)
        self.thing = thing


class Listener:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._hints: deque[Hint] = deque()
        self._arrived = asyncio.Event()

    def put(self, hint: Hint) -> None:
        if len(self._hints) >= _BACKLOG:
            self._hints.clear()
            self._hints.append(RESYNC)
        self._hints.append(hint)
        self._arrived.set()

    def clear(self) -> list[Hint]:
        """Returns the hints that were waiting."""
        waiting = list(self._hints)
        self._hints.clear()
        return waiting

    async def next(self, seconds: float | None = None) -> Hint | None:
        """The next hint, or None if that long passes without one."""
        if not self._hints:
            self._arrived.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._arrived.wait()
        return self._hints.popleft() if self._hints else None


@contextmanager
def listen(*topics: str) -> Iterator[Listener]:
    listener = Listener()
    for topic in topics:
        _listeners.setdefault(topic, set()).add(listener)
    try:
        yield listener
    finally:
        for topic in set(topics):
            _listeners[topic].discard(listener)
            if not _listeners[topic]:
                del _listeners[topic]


def deliver(topic: str, hint: Hint) -> None:
    """Hands a hint to this process's listeners, from any thread."""
    for listener in tuple(_listeners.get(topic, ())):
        loop_callbacks.call_soon(listener._loop, listener.put, hint)


def resync() -> None:
    for listener in {each for group in tuple(_listeners.values()) for each in tuple(group)}:
        listener._loop.call_soon_threadsafe(listener.put, RESYNC)


def leave() -> None:
    global is_leaving
    is_leaving = True
    resync()


def publish(topic: str, hint: Hint) -> None:
    deliver(topic, hint)
    if relay:
        relay(topic, hint)


def publish_on_commit(topic: str, hint: Hint) -> None:
    transaction.on_commit(lambda: publish(topic, hint))
