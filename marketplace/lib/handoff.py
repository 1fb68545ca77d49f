"""Handing work from a database thread to the event loop.

The two share one interpreter, and a call costs a third more if they take turns after every job. So while an
organization has further jobs waiting, what its finished ones hand over is held, briefly, and goes over together.
"""

import threading
from asyncio import AbstractEventLoop
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from marketplace.lib import turns

_MOST_SECONDS = 0.02
_held: list[tuple[AbstractEventLoop, Callable[..., object], tuple[Any, ...]]] = []
_in_order = threading.Lock()


def call_soon(loop: AbstractEventLoop, callback: Callable[..., object], *args: Any) -> None:
    """Like `loop.call_soon_threadsafe`. Callbacks keep their order, and those of a closed loop are dropped."""
    with _in_order:
        _held.append((loop, callback, args))
        is_first = len(_held) == 1
    if not turns.has_more_waiting():
        _release()
    elif is_first:
        try:
            loop.call_soon_threadsafe(loop.call_later, _MOST_SECONDS, _release)
        except RuntimeError:
            _release()


def _release() -> None:
    with _in_order:
        for loop, callback, args in _held:
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(callback, *args)
        _held.clear()
