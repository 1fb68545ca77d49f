"""Shares the CPU and the database threads fairly, so that a busy organization slows itself and no other.

Each has a share, which is charged the CPU that its work takes. Work goes round the shares in turn. And while a
lighter share is at work, a heavy one rests, because all of them also compete for one interpreter.
"""

import asyncio
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeVar

T = TypeVar("T")
_ALWAYS_ALLOWED = 0.12
"""A share that is charged less than this part of a core never rests."""
_MEMORY_SECONDS = 5
_LONG_SECONDS = 0.02
"""Work that holds the interpreter for longer than this is charged double."""
_ACTIVE_SECONDS = 0.04
_PAGES_AT_ONCE = 6
_BACKLOG = 4
"""A share with more jobs waiting than this is charged double, for all the requests that it keeps open meanwhile."""


@dataclass(eq=False)
class Share:
    running: int = 0
    pages: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_PAGES_AT_ONCE))
    """For requests that hold a thread and a database connection."""
    _used: float = 0
    _used_at: float = 0

    def load(self, now: float) -> float:
        """The part of a core that it has taken over the last few seconds."""
        return self._used * math.exp(min(0, self._used_at - now) / _MEMORY_SECONDS)

    def charge(self, seconds: float) -> None:
        now = time.monotonic()
        cost = seconds * (2 if seconds > _LONG_SECONDS else 1) / _MEMORY_SECONDS
        self._used, self._used_at = self.load(now) + cost, now

    def must_rest(self) -> bool:
        now = time.monotonic()
        if self is _ENGINE.share or (load := self.load(now)) < _ALWAYS_ALLOWED:
            return False
        for other, at in list(_active.items()):
            if now - at > _ACTIVE_SECONDS:
                _active.pop(other, None)
            elif other.load(now) * 1.2 < load:
                return True
        return False


@dataclass
class _Ticket:
    """A credential's share. It has its own until we know which organization it belongs to."""

    share: Share


_ENGINE = _Ticket(Share())
_ticket: ContextVar[_Ticket] = ContextVar("ticket", default=_ENGINE)
_active: dict[Share, float] = {}
_thread = threading.local()


@lru_cache(maxsize=10_000)
def _share_of(organization_id: int) -> Share:
    return Share()


@lru_cache(maxsize=10_000)
def _ticket_of(credential_hash: int) -> _Ticket:
    return _Ticket(Share())


def arrive(credential: bytes) -> Share:
    """Charges all that this task does from now on to whoever holds that credential."""
    _ticket.set(ticket := _ticket_of(hash(credential)))
    return ticket.share


def belongs_to(organization_id: int) -> None:
    if (ticket := _ticket.get()) is not _ENGINE and (share := _share_of(organization_id)) is not ticket.share:
        _active.pop(ticket.share, None)  # Or the organization would rest for the sake of its own new credential.
        ticket.share = share
        _note_activity(share)


def work_for(organization_id: int) -> None:
    _ticket.set(_Ticket(_share_of(organization_id)))


def is_background_work() -> bool:
    """Whether this is the site's own work, which is charged to no organization."""
    return _ticket.get() is _ENGINE


def _note_activity(share: Share) -> None:
    if share is not _ENGINE.share:
        if len(_active) > 1000:
            _active.clear()
        _active[share] = time.monotonic()


def _charge(times: int = 1) -> None:
    """Charges the CPU that this thread has taken since it was last charged."""
    now = time.thread_time()
    before, _thread.charged = getattr(_thread, "charged", now), now
    _ticket.get().share.charge((_thread.charged - before) * times)


def charge_for(work: Callable[[], T]) -> T:
    """Does work that may be long, on whichever thread this is."""
    began = time.thread_time()
    try:
        return work()
    finally:
        _ticket.get().share.charge(time.thread_time() - began)


def rest() -> None:
    """Pauses long work while others wait. Call it now and then inside `charged` or `Queue.aside`, while holding no
    lock.
    """
    _charge(2)
    while _ticket.get().share.must_rest():
        time.sleep(0.01)


@contextmanager
def charged() -> Iterator[None]:
    """For work on a thread of its own. It first waits for its turn."""
    _thread.charged = time.thread_time()
    rest()
    _note_activity(_ticket.get().share)
    try:
        yield
    finally:
        _charge()


class Queue:
    """Runs jobs on long-lived threads. No share takes more than half of them."""

    def __init__(self, threads: int, on_idle: Callable[[], None], on_exit: Callable[[], None]) -> None:
        """A thread calls `on_idle` whenever it finds no job that may run, and `on_exit` before it ends."""
        self._unstarted, self._each, self._idle = threads, max(1, threads // 2), 0
        self._on_idle, self._on_exit = on_idle, on_exit
        self._waiting: dict[Share, deque[tuple[_Ticket, Callable[[], None]]]] = {}
        self._changed = threading.Condition(threading.Lock())

    def submit(self, job: Callable[[], None]) -> None:
        ticket = _ticket.get()
        _note_activity(ticket.share)
        with self._changed:
            self._waiting.setdefault(ticket.share, deque()).append((ticket, job))
            if self._unstarted and not self._idle:
                self._unstarted -= 1
                threading.Thread(target=self._serve, name="db", daemon=True).start()
            self._changed.notify()

    def _next_share(self) -> Share | None:
        return next((each for each in self._waiting if each.running < self._each and not each.must_rest()), None)

    def _serve(self, dismissed: threading.Event | None = None) -> None:
        has_just_worked = False
        while True:
            with self._changed:
                while True:
                    share = None if dismissed and dismissed.is_set() else self._next_share()
                    if share or has_just_worked:
                        break
                    if dismissed and dismissed.is_set():
                        self._changed.notify()
                        return
                    self._idle += 1
                    self._changed.wait(0.01 if self._waiting else None)
                    self._idle -= 1
                if share:
                    jobs = self._waiting.pop(share)
                    ticket, job = jobs.popleft()
                    if jobs:
                        self._waiting[share] = jobs  # To the back of the line.
                    share.running += 1
            has_just_worked = share is not None
            if share is None:
                self._on_idle()
                continue
            _ticket.set(ticket)
            _thread.charged, _thread.queue = time.thread_time(), self
            job()
            _charge(2 if len(jobs) > _BACKLOG else 1)
            del job
            with self._changed:
                share.running -= 1

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For long work that needs no database. If it is inside a job, another thread takes its place meanwhile."""
        if getattr(_thread, "queue", None) is not self:
            with charged():
                yield
            return

        def stand_in() -> None:
            self._serve(dismissed)
            self._on_exit()

        dismissed, other = threading.Event(), threading.Thread(target=stand_in, name="db", daemon=True)
        other.start()
        try:
            yield
        finally:
            dismissed.set()
            with self._changed:
                self._changed.notify_all()
