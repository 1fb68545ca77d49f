"""Runs database work from the event loop on a pool of threads, and deals with a database that is failing."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from typing import Any, ParamSpec, TypeVar

from django.conf import settings
from django.db import InterfaceError, InternalError, OperationalError, connection, transaction
from tenacity import (
    AsyncRetrying,
    Retrying,
    retry_if_exception,
    retry_if_exception_type,
    stop_after_attempt,
    wait_fixed,
)

from marketplace.lib import outages
from marketplace.lib.concurrency import fair_scheduler, loop_callbacks
from marketplace.lib.database import group_commit, raw_sql
from marketplace.lib.database.lookup_cache import sqlite_cache

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")
CONNECTION_ERRORS = (OperationalError, InterfaceError, InternalError)
_DEADLOCK, _LOCK_TIMEOUT, _CANCELED = "40P01", "55P03", "57014"
_CANNOT_WRITE = ("53100", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY")
_WRONG_QUERY = ("54", "SQLITE_ERROR")
_LIMITS = b"SET LOCAL lock_timeout = '3s'; SET LOCAL idle_in_transaction_session_timeout = '5s'"
_thread = threading.local()
_losses = 0
"""How often a connection was found dead. The others are then likely to be dead too."""
_logged_at = float("-inf")


@cache
def _queue() -> fair_scheduler.Queue:
    threads = settings.DATABASE_THREADS
    return fair_scheduler.Queue(threads, on_idle=group_commit.commit, on_exit=lambda: connection.close())


@cache
def _own_threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(2, thread_name_prefix="urgent")


def _code(error: BaseException) -> str:
    return str(getattr(error.__cause__, "sqlstate", None) or getattr(error.__cause__, "sqlite_errorname", ""))


def _is_deadlock(error: BaseException) -> bool:
    return _code(error) == _DEADLOCK


def _may_work_at_once(error: BaseException) -> bool:
    return _code(error) in (_DEADLOCK, raw_sql.STALE_STATEMENT)


def is_outage(error: BaseException) -> bool:
    """Whether the database is away or overloaded. Its drivers raise the same classes for some wrong queries."""
    return isinstance(error, CONNECTION_ERRORS) and not _code(error).startswith(_WRONG_QUERY)


def note_failure(error: BaseException) -> None:
    """Logs the cause, at most every few seconds, and gives up the connections that went with this one."""
    global _losses, _logged_at
    if _is_deadlock(error) or hasattr(error, "is_noted"):
        return
    vars(error)["is_noted"], cause = True, str(error).partition("\n")[0][:200]
    if _code(error).startswith(_CANNOT_WRITE):
        outages.note_unwritable(cause)
    if time.monotonic() - _logged_at > 5:
        _logged_at = time.monotonic()
        log.warning("The database failed: %s", cause)
    if connection.vendor == "postgresql" and _code(error) not in (_LOCK_TIMEOUT, _CANCELED):
        _losses += 1
        pool: Any = connection.pool  # type: ignore[attr-defined]
        if pool.get_stats().get("pool_available") and not pool.closed:
            pool.drain()


def limit_waits() -> None:
    """Limits how long this transaction may wait or idle on PostgreSQL, so that a frozen process loses its locks."""
    if (db := raw_sql.database()).vendor == "postgresql":
        raw_sql.set_for_transaction(db, _LIMITS)


def release_connection() -> None:
    """Gives this thread's connection back, before a wait on the network."""
    if connection.vendor == "postgresql" and not connection.in_atomic_block:
        connection.close()


def empty_write_ahead_log() -> None:
    """SQLite keeps earlier versions of pages in its log, so an erasure ends by emptying it, once it has committed."""

    def checkpoint() -> None:
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    if connection.vendor == "sqlite":
        transaction.on_commit(checkpoint)


def outside_the_pool() -> AbstractContextManager[None]:
    """For slow work inside a job. Another thread serves the other jobs meanwhile."""
    group_commit.commit_so_far()
    return _queue().aside()


def _attempt(work: Callable[[], T]) -> T:
    if getattr(_thread, "losses", _losses) != _losses:
        connection.close()
    _thread.losses = _losses
    sqlite_cache.for_this_thread.begin()
    try:
        return work()
    except CONNECTION_ERRORS as error:
        connection.close()
        note_failure(error)
        raise


def _run_on_thread(work: Callable[[], T]) -> Awaitable[T]:
    loop = asyncio.get_running_loop()
    done: asyncio.Future[T] = loop.create_future()

    def settle(job: group_commit.Job) -> None:
        if done.cancelled():
            return
        if job.error is None:
            done.set_result(job.result)
        else:
            done.set_exception(job.error)

    def start() -> None:
        if not done.cancelled():
            # Background work can be long, and no caller's commit should wait for it.
            running = group_commit.run_alone if fair_scheduler.is_background_work() else group_commit.run
            running(group_commit.Job(work, partial(loop_callbacks.call_soon, loop, settle)))

    _queue().submit(start)
    return done


async def run(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs `work`, in its organization's turn, on a thread that keeps its connection. So no waiter ever holds one."""
    attempt = partial(_attempt, partial(work, *args, **kwargs))
    try:
        return await _run_on_thread(attempt)
    except CONNECTION_ERRORS as error:
        if not _may_work_at_once(error):
            raise
    again = Retrying(retry=retry_if_exception(_may_work_at_once), stop=stop_after_attempt(3), reraise=True)
    return await _run_on_thread(partial(again, attempt))


async def run_at_once(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `run`, but on threads of its own. It is for leases and probes, which must never queue behind callers."""
    return await asyncio.get_running_loop().run_in_executor(_own_threads(), _attempt, partial(work, *args, **kwargs))


async def run_until_it_succeeds(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `run`, but keeps trying while the database is away. Use it for what must not be lost."""
    with suppress(*CONNECTION_ERRORS):
        return await run(work, *args, **kwargs)
    return await AsyncRetrying(retry=retry_if_exception_type(CONNECTION_ERRORS), wait=wait_fixed(0.5))(
        run, work, *args, **kwargs
    )
