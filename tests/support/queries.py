"""Counting the queries that a page makes."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

from marketplace.lib.database.lookup_cache import postgres_cache


def count_queries(client, path):
    """As on a first visit, because a later one is spared the rows that PostgreSQL says are unchanged."""
    postgres_cache._earlier_look_ups.clear()
    with CaptureQueriesContext(connection) as queries:
        assert client.get(path).status_code == 200, path
    return len(queries)
