"""Grows a benchmark's database to that many ended calls and listings. Usage: CALLS LISTINGS."""

import os
import random
import sys

import django


def fill(calls: int, listings: int) -> None:
    from django.db import connection, transaction

    from accounts.models import Agent
    from delegation.models import Call
    from drivethru.models import Listing, SearchTerm

    model, chance = Call.objects.filter(status="completed", depth=1).earliest("created_at"), random.Random(1)
    number = "printf('%%032x', n)" if connection.vendor == "sqlite" else "lpad(to_hex(n), 32, '0')::uuid"
    columns = [str(each.column) for each in Call._meta.concrete_fields]
    values = [number if each in ("id", "root_id") else f'"{each}"' for each in columns]
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(
            "WITH RECURSIVE numbers(n) AS (SELECT CAST(%s AS bigint) UNION ALL SELECT n + 1 FROM numbers WHERE n < %s) "
            f"""INSERT INTO delegation_call ("{'", "'.join(columns)}") """
            f"SELECT {', '.join(values)} FROM numbers, delegation_call WHERE id = %s",
            [Call.objects.count(), calls, model.pk.hex],
        )
        names = [f"listed{n}" for n in range(Listing.objects.count(), listings)]
        seller = Agent.objects.get(address="seller/echo").organization
        agents = Agent.objects.bulk_create(
            Agent(organization=seller, slug=n, name=n, address=f"seller/{n}") for n in names
        )
        made = Listing.objects.bulk_create(Listing(agent=agent, live=True) for agent in agents)
        # Each has 20 words out of 2,000, so ten times the listings means ten times the matches too.
        terms = ((each, word) for each in made for word in chance.sample(range(2000), 20))
        SearchTerm.objects.bulk_create(
            SearchTerm(listing=each, term=f"word{word:04}", weight=4) for each, word in terms
        )
        if connection.vendor == "postgresql":
            cursor.execute("ANALYZE")


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "marketplace.settings"
    django.setup()
    fill(int(sys.argv[1]), int(sys.argv[2]))
