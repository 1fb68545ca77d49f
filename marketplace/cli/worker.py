"""A worker of the scaled-out mode: steps on this process's event loop, and Celery in processes beside it."""

import asyncio
import multiprocessing
import os
import signal
import threading
from contextlib import suppress
from typing import Any

import click

_BACKGROUND_JOBS_AT_ONCE = 3
_CELERY_STOP_SECONDS = 20


def _run_celery(site: str, beat: bool) -> None:
    from marketplace.celery import app_for

    def end_with_parent() -> None:
        parent: Any = multiprocessing.parent_process()
        parent.join()
        os.killpg(0, signal.SIGKILL)

    os.setpgrp()
    threading.Thread(target=end_with_parent, daemon=True).start()
    options = ["--without-gossip", "--without-mingle", "--without-heartbeat", *(["--beat"] if beat else [])]
    app_for(site).worker_main(["--quiet", "worker", f"--concurrency={_BACKGROUND_JOBS_AT_ONCE}", *options])


async def _steps(celery_process: Any) -> bool:
    """Runs until it is told to stop, or Celery has stopped. Returns whether it was told."""
    from delegation.runner.worker import Worker

    loop, stopping, worker = asyncio.get_running_loop(), asyncio.Event(), Worker("worker")
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    while celery_process.is_alive() and not stopping.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), 1)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C stops it at once.
    celery_process.terminate()
    await worker.close()
    return stopping.is_set()


def run(beat: bool) -> None:
    from django.db import connection

    from accounts.models import Canary
    from delegation.runner import backend_loader

    celery_process = multiprocessing.get_context("fork").Process(target=_run_celery, args=(Canary.site_name(), beat))
    backend_loader.warm_up()
    connection.close()
    connection.close_pool()  # type: ignore[attr-defined]
    celery_process.start()  # Before this process has any thread or connection.
    try:
        was_told = asyncio.run(_steps(celery_process))
        celery_process.join(_CELERY_STOP_SECONDS)
    finally:
        assert celery_process.pid is not None
        with suppress(ProcessLookupError):
            os.killpg(celery_process.pid, signal.SIGKILL)
    if not was_told:
        raise click.ClickException("Celery stopped, so this worker has too. The lines above say why.")
