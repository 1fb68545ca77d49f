"""Every list, in REST and on the site, makes as many queries for 20 rows as for 2."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import get_resolver
from django.utils import timezone

from accounts.actions import keys
from accounts.models import ApiKey
from benchmarks.growing_site import FOUND, begin, desk_of, grow, organization
from delegation.actions import connections
from delegation.rules import rule_actions
from drivethru.actions import (
    bindings,
    customers,
    upstreams,
)
from drivethru.models import Upstream
from marketplace.manifest import export
from marketplace.manifest.apply import apply_as
from marketplace.manifest.spec import OrganizationSpec
from tests.support.queries import count_queries

pytestmark = pytest.mark.django_db
DESK = "/agents/acme/desk/"
PAGES = [
    "/settings/approvals/",
    "/settings/customers/?customer=other0",
    "/",
    "/?q=desk",
    "/agents/",
    "/calls/",
    "/calls/?q=hello",
    "/calls/{id}/",
    "/inbox/",
    "/inbox/closed/",
]
PAGES += [
    "/preferences/",
    "/clients/",
    "/agents/other0/desk/",
    "/agents/other0/desk/about-us/",
    "/agents/other0/desk/bind/",
]
PAGES += [f"/settings/{each}" for each in ("", "keys/", "audit/", "audit.csv", "manifest.yaml", "organization/delete/")]
PAGES += ["/spending/", "/spending/orders/", "/spending/statements/"]
TABS = ("", "capabilities/", "publishing/", "standing/", "preferences/", "activity/", "settings/", "settings/memories/")
TABS += ("editor/", "editor/revisions/", "automation/", "automation/schedules/s0/")
PAGES += ["/inbox/together/", "/inbox/overview/"]
PAGES += [DESK + each for each in (*TABS, "listing/", "playground", "playground?conversation={thread}", "connections/")]


def rest_lists(**ids):
    """Every route that can be read and names no single question, rule or key."""
    routes = [each for top in get_resolver().url_patterns if str(top.pattern) == "api/v1/" for each in top.url_patterns]
    for route in (each for each in routes if hasattr(getattr(each.callback, "view_class", None), "get")):
        path = str(route.pattern)
        names = {"org": "other0" if path.startswith("targets") else "acme", "agent": "desk", "customer": "other0"}
        names |= {"id": {"calls": ids["id"], "conversations": ids["thread"]}.get(path.partition("/")[0], "<>")}
        names |= {"month": f"{timezone.now():%Y-%m}"}
        for name, value in names.items():
            path = path.replace(f"<str:{name}>", str(value))
        if "<" not in path and path != "schema":
            yield f"/api/v1/{path}"


@pytest.mark.slow
@pytest.mark.once
def test_no_list_makes_a_query_for_each_row():
    acme, desk, root, first = begin()
    ids, browser = {"id": root.pk, "thread": first.conversation_id}, Client()
    browser.force_login(acme.user)
    person, agent = (
        Client(headers={"Authorization": f"Bearer {keys.create_key(acme, each, name='Test')[1]}"})
        for each in (acme.user.memberships.get(), desk)
    )
    walk = [(browser, each.format(**ids)) for each in PAGES] + [(person, each) for each in rest_lists(**ids)]
    walk += [(agent, f"/api/v1/{each}") for each in ("targets", "calls", "questions")]
    assert len(walk) > 50

    def counts():
        for number, (client, path) in enumerate(walk):
            ApiKey.objects.update(used_at=timezone.now())  # After a minute, a request would write that too.
            yield (number, path), count_queries(client, path)
        with CaptureQueriesContext(connection) as queries:
            upstreams.record_sync(Upstream.objects.get(agent=desk, name=""), FOUND)
        yield "a sync that changes nothing", len(queries)

    for n in range(2):
        grow(acme, desk, root, first.conversation_id, n)
    dict(counts())  # The first visit fills caches.
    few = dict(counts())
    for n in range(2, 20):
        grow(acme, desk, root, first.conversation_id, n)
    browser.get("/?q=desk")  # The first search reads the new listings, once.
    export.export(acme)  # The first export records the new permissions, once.
    assert not [(key, few[key], count) for key, count in counts() if count != few[key]]


def test_a_manifest_writes_only_what_has_changed():
    acme, other = organization("acme"), organization("other")
    desk, colleague = desk_of(acme), desk_of(acme, "colleague")
    connections.connect(acme, desk, colleague, guidance="When stuck.")
    bindings.bind(acme, desk, desk_of(other).address, capabilities=["chat", "order"], confirm=["order"])
    customers.set_customer(acme, desk, other.organization, reference="C-1")
    rule_actions.save_approval(acme, desk, capability="order", caller="other", limit={"per": "day", "calls": 3})
    Upstream.objects.update(online_until=timezone.now() + timedelta(1))

    def writes(entry):
        with CaptureQueriesContext(connection) as queries:
            apply_as(acme, OrganizationSpec.model_validate(entry))
        return [each["sql"] for each in queries if not each["sql"].startswith("SELECT")]

    exported = export.organization(acme)
    assert writes(exported) == []
    next(each for each in exported["agents"] if each["slug"] == "desk")["bindings"][0]["confirm"] = ["chat", "order"]
    assert writes(exported) and export.organization(acme) == exported
