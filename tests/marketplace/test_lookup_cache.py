"""The cache of authorization rows is never out of date, whoever writes to the database."""

import pytest

from accounts.models import Organization
from marketplace.lib.database import fast_queries
from marketplace.lib.database.lookup_cache import postgres_cache, sqlite_cache


def test_a_change_by_another_connection_holds_for_the_very_next_call(world):
    def outcomes():
        """Several, so that each of the server's threads has the rows in its cache."""
        body = {"target": world.desk, "capability": "echo", "wait": 30}
        return {world.bot.post("/calls", json=body).json().get("code", "accepted") for _ in range(6)}

    desk = f"(SELECT id FROM accounts_agent WHERE address = '{world.desk}')"
    assert outcomes() == {"accepted"}
    for table, key, off, on, code in [
        ("drivethru_capability", "agent_id", "published = false", "published = true", "capability_disabled"),
        ("drivethru_listing", "agent_id", "state = 'withdrawn'", "state = 'live'", "not_found"),
    ]:
        world.site.execute(f"UPDATE {table} SET {off} WHERE {key} = {desk}")
        assert outcomes() == {code}
        world.site.execute(f"UPDATE {table} SET {on} WHERE {key} = {desk}")
        assert outcomes() == {"accepted"}


@pytest.mark.django_db
def test_a_change_by_the_same_connection_holds_at_once():
    organization = Organization.objects.create(slug="acme", name="Before")

    def name():
        with postgres_cache.checked_at_once("test"):
            return fast_queries.one(Organization, pk=organization.pk).name

    def in_a_job():
        sqlite_cache.for_this_thread.begin()
        return name()

    try:
        assert [in_a_job() for _ in range(3)] == ["Before"] * 3
        Organization.objects.update(name="After")
        assert [name(), in_a_job(), in_a_job()] == ["After"] * 3
    finally:
        sqlite_cache.for_this_thread.__init__()
