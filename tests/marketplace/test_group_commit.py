"""Jobs that wait for SQLite's one thread share a commit. The scenario runs in a process of its own, on a real file."""

import asyncio
import json
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from tests.support.site import ROOT

pytestmark = pytest.mark.once


async def scenario(kind):
    """Queues three jobs behind a gate, of which the middle one is of this kind."""
    from django.conf import settings
    from django.db import connection, transaction

    from accounts.models import Membership, Organization
    from marketplace.lib.concurrency import fair_scheduler
    from marketplace.lib.database import async_db, group_commit

    group_commit._MOST_SECONDS = 600
    gate, events = threading.Event(), []

    def durable():
        with closing(sqlite3.connect(settings.DATABASES["default"]["NAME"])) as other:
            return sorted(
                slug for [slug] in other.execute(f"SELECT slug FROM accounts_organization WHERE name = '{kind}'")
            )

    def create(slug):
        with transaction.atomic():
            Organization.objects.create(slug=f"{kind}-{slug}", name=kind)
            transaction.on_commit(lambda: events.append([slug, len(durable())]))
            if slug == "b" and kind == "raises":
                raise ValueError
            if slug == "b" and kind == "dangles":
                Membership.objects.create(organization_id=-1, user_id=-1, role="member")
            if slug == "b" and kind == "disconnects":
                connection.close()
                Organization.objects.count()
        if slug == "b" and kind == "leaves":
            with async_db.outside_the_pool():
                pass

    async def job(slug):
        try:
            await async_db.run(create, slug)
        except Exception:
            return "failed"
        return f"{kind}-{slug}" in durable()

    fair_scheduler.work_for(1)
    jobs = asyncio.gather(async_db.run(gate.wait, 60), *map(job, "abc"))
    await asyncio.sleep(0.1)
    gate.set()
    return {"heard": (await jobs)[1:], "callbacks": events, "rows": len(durable())}


def test_each_job_is_durable_before_it_is_heard_of_and_no_failure_undoes_another(new_site):
    site = new_site(DATABASE_URL="")
    ran = subprocess.run([sys.executable, "-m", __name__], env=site.env, cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    alone = {"heard": [True, "failed", True], "callbacks": [["a", 1], ["c", 2]], "rows": 2}
    assert json.loads(ran.stdout) == {
        "works": {"heard": [True] * 3, "callbacks": [["a", 3], ["b", 3], ["c", 3]], "rows": 3},
        "raises": alone | {"callbacks": [["a", 2], ["c", 2]]},
        "dangles": alone,
        "disconnects": alone,
        "leaves": {"heard": [True] * 3, "callbacks": [["a", 2], ["b", 2], ["c", 3]], "rows": 3},
    }


def test_a_thread_that_writes_batch_after_batch_hands_the_lock_to_one_that_waits():
    from marketplace.lib.database.sqlite_backend import write_lock

    order = []

    def write(name):
        write_lock.acquire(60)
        order.append(name)
        write_lock.release()

    write_lock.acquire(60)
    waiting = threading.Thread(target=write, args=["waiting"])
    waiting.start()
    while not write_lock.is_wanted():
        waiting.join(0.01)
    write_lock.release()
    write("next batch")
    assert order == ["waiting", "next batch"]


if __name__ == "__main__":
    from marketplace.cli import setup

    setup.load_django()
    kinds = ("works", "raises", "dangles", "disconnects", "leaves")
    print(json.dumps({kind: asyncio.run(scenario(kind)) for kind in kinds}))
