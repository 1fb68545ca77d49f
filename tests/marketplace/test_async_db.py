import asyncio
import threading

import pytest

from marketplace.lib.database import async_db

pytestmark = pytest.mark.once


async def test_the_result_of_background_work_is_not_held_for_as_long_as_the_job_behind_it_takes():
    is_queued, may_end = threading.Event(), threading.Event()
    first = asyncio.create_task(async_db.run(is_queued.wait, 60))
    second = asyncio.create_task(async_db.run(may_end.wait, 60))
    await asyncio.sleep(0)
    is_queued.set()
    assert await first and not second.done()
    may_end.set()
    assert await second
