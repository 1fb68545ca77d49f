"""Handing work from another thread to the event loop, with one wake-up for all that belongs together."""

import threading
from asyncio import AbstractEventLoop
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from operator import itemgetter
from typing import Any

_Callback = tuple[AbstractEventLoop, Callable[..., object], tuple[Any, ...]]


class _Thread(threading.local):
    collected: list[_Callback] | None = None


_thread = _Thread()


def call_soon(loop: AbstractEventLoop, callback: Callable[..., object], *args: Any) -> None:
    """Like `loop.call_soon_threadsafe`. Callbacks keep their order, and those of a closed loop are dropped."""
    if _thread.collected is None:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(callback, *args)
    else:
        _thread.collected.append((loop, callback, args))


@contextmanager
def together() -> Iterator[None]:
    """Hands over this block's callbacks when it ends. Each wake-up is a system call, and a switch of threads."""
    _thread.collected = collected = list[_Callback]()
    try:
        yield
    finally:
        _thread.collected = None
        for loop, callbacks in groupby(collected, key=itemgetter(0)):
            call_soon(loop, _call_each, list(callbacks))


def _call_each(callbacks: list[_Callback]) -> None:
    for loop, callback, args in callbacks:
        loop.call_soon(callback, *args)
