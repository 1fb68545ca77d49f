"""Hearing SIGTERM, for any number of agents in one process."""

import asyncio
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_listeners: set[asyncio.Future[None]] = set()


def _tell_all() -> None:
    for each in _listeners:
        if not each.done():
            each.set_result(None)


@contextmanager
def termination() -> Iterator[asyncio.Future[None]]:
    """A future that SIGTERM completes, unless the program handles that signal itself."""
    loop = asyncio.get_running_loop()
    heard: asyncio.Future[None] = loop.create_future()
    is_ours = _listeners or signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if is_ours and threading.current_thread() is threading.main_thread():
        with suppress(NotImplementedError):
            loop.add_signal_handler(signal.SIGTERM, _tell_all)
            _listeners.add(heard)
    try:
        yield heard
    finally:
        if _listeners == {heard}:
            loop.remove_signal_handler(signal.SIGTERM)
        _listeners.discard(heard)
