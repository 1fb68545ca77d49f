"""Grows a benchmark's database to that many ended calls and listings. Usage: CALLS LISTINGS."""

import os
import random
import sys
from datetime import timedelta

import django

_NUMBERS = "WITH RECURSIVE numbers(n) AS (SELECT CAST(%s AS bigint) UNION ALL SELECT n + 1 FROM numbers WHERE n < %s)"


def fill(calls: int, listings: int) -> None:
    from django.db import connection, transaction

    from accounts.models import Agent
    from delegation.models import Call, Conversation, Tally
    from delegation.reports import call_search
    from drivethru.models import Listing, ListingState, Passage, Searchable
    from marketplace.lib.ids import first_id_at

    while call_search.index_some():
        pass
    known = Call.objects.count() + 1
    # Its copies have the same time as it has, and earlier ids.
    model = Call.objects.filter(status="completed", target__slug="echo").earliest("created_at", "-id")
    chance = random.Random(1)
    minute_ago = first_id_at(model.created_at - timedelta(minutes=1)).hex[:12]
    number = f"'{minute_ago}' || printf('%%020x', n)"
    if connection.vendor == "postgresql":
        number = f"('{minute_ago}' || lpad(to_hex(n), 20, '0'))::uuid"
    columns = [str(each.column) for each in Call._meta.concrete_fields]
    own_values = dict.fromkeys(("id", "root_id", "conversation_id"), number) | {"idempotency_key": "NULL"}
    values = [own_values.get(each, f'"{each}"') for each in columns]
    with transaction.atomic(), connection.cursor() as cursor:
        kept = ", ".join(f'"{each.column}"' for each in Conversation._meta.concrete_fields if not each.primary_key)
        cursor.execute(
            f"{_NUMBERS} INSERT INTO delegation_conversation (id, {kept}) "
            f"SELECT {number}, {kept} FROM numbers, delegation_conversation WHERE id = %s",
            [known, calls, model.conversation_id.hex],
        )
        Tally.objects.filter(agent=model.target_id, capability="chat").update(calls=calls)
        cursor.execute(
            f"""{_NUMBERS} INSERT INTO delegation_call ("{'", "'.join(columns)}") """
            f"SELECT {', '.join(values)} FROM numbers, delegation_call WHERE id = %s",
            [known, calls, model.pk.hex],
        )
        # For search, each has the model's words, one of 10 colours, one of 1,000 items, and its own reference.
        own = "'colour' || (n %% 10)", "'item' || (n / 10 %% 1000)", "'ref' || n"
        for word, which in [("word", ""), *((each, "AND word = 'chat'") for each in own)]:
            cursor.execute(
                f"{_NUMBERS}, words AS MATERIALIZED (SELECT * FROM delegation_callword WHERE call_id = %s {which}) "
                "INSERT INTO delegation_callword (organization_id, word, call_id) "
                f"SELECT organization_id, {word}, {number} FROM numbers, words",
                [known, calls, model.pk.hex],
            )
        join = "group_concat" if connection.vendor == "sqlite" else "string_agg"
        cursor.execute(
            "INSERT INTO delegation_indexedwords (call_id, organization_id, words) "
            f"SELECT call_id, organization_id, {join}(word, ' ') FROM delegation_callword WHERE true "
            "GROUP BY call_id, organization_id ON CONFLICT DO NOTHING"
        )
        names = [f"listed{n}" for n in range(Listing.objects.count(), listings)]
        seller = Agent.objects.get(address="seller/echo").organization
        agents = Agent.objects.bulk_create(
            Agent(organization=seller, slug=n, name=n, address=f"seller/{n}") for n in names
        )
        made = Listing.objects.bulk_create(Listing(agent=agent, state=ListingState.LIVE) for agent in agents)
        # Each has 20 words out of 2,000, so ten times the listings means ten times the matches too.
        found = Searchable.objects.bulk_create(Searchable(listing=each) for each in made)
        words = ((each, [f"word{word:04}" for word in chance.sample(range(2000), 20)]) for each in found)
        Passage.objects.bulk_create(
            Passage(searchable=each, text=" ".join(terms), terms=dict.fromkeys(terms, 1)) for each, terms in words
        )
        if connection.vendor == "sqlite":
            cursor.execute("PRAGMA analysis_limit = 1000")
        cursor.execute("ANALYZE")  # A site that grew at a real pace would have done this by itself.


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "marketplace.settings"
    django.setup()
    fill(int(sys.argv[1]), int(sys.argv[2]))
