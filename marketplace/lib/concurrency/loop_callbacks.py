"""Handing work from a database thread to the event loop.

While an organization has further jobs waiting, the results of its finished ones are held briefly, and handed over
together. This exists only for speed: the two threads share one interpreter, and a call costs a third more CPU if
they switch after every job.
"""

import threading
from asyncio import AbstractEventLoop
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Any

from marketplace.lib.concurrency import fair_scheduler

_MOST_SECONDS = 0.02
_Callback = tuple[AbstractEventLoop, Callable[..., object], tuple[Any, ...]]
_held: list[_Callback] = []
_in_order = threading.Lock()


def call_soon(loop: AbstractEventLoop, callback: Callable[..., object], *args: Any) -> None:
    """Like `loop.call_soon_threadsafe`. Callbacks keep their order, and those of a closed loop are dropped."""
    with _in_order:
        _held.append((loop, callback, args))
        is_first = len(_held) == 1
    if not fair_scheduler.has_more_waiting():
        _release()
    elif is_first:
        try:
            loop.call_soon_threadsafe(loop.call_later, _MOST_SECONDS, _release)
        except RuntimeError:
            _release()


def _release() -> None:
    with _in_order:
        for loop, callbacks in groupby(_held, key=itemgetter(0)):
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(_call_each, list(callbacks))  # Each of these is a write to wake the loop.
        _held.clear()


def _call_each(callbacks: list[_Callback]) -> None:
    for loop, callback, args in callbacks:
        loop.call_soon(callback, *args)
