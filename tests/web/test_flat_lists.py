"""Every list, in REST and on the site, makes as many queries for 20 rows as for 2."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import get_resolver
from django.utils import timezone

from accounts import notices
from accounts.actions import agents, domains, keys, members, organizations
from accounts.models import Agent, ApiKey, ClientGrant, Membership, User
from accounts.principals import Principal
from delegation.actions import budgets, connections
from delegation.automation import automations, firing
from delegation.engine import answering, calls, orders, questions, transitions
from delegation.engine.locking import locked
from delegation.engine.requests import AnswerRequest, CallRequest, UpdateRequest
from delegation.hosted import knowledge, setup
from delegation.models import Call, Memory
from delegation.reports import call_search
from delegation.rules import rule_actions
from drivethru import grants, kinds
from drivethru.actions import (
    accepting_terms,
    bindings,
    customers,
    listings,
    narrow_capabilities,
    preferences,
    prices,
    upstreams,
)
from drivethru.kinds.base import UpstreamSettings
from drivethru.kinds.offers import IMPORTED_CHAT, Found, ImportedCapability
from drivethru.models import Binding, Upstream
from drivethru.protocol.questions import QuestionSpec
from marketplace.manifest import export
from marketplace.manifest.apply import apply_as
from marketplace.manifest.spec import OrganizationSpec
from tests.support.queries import count_queries
from tests.support.upstreams import SHORTAGE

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
FOUND = Found((IMPORTED_CHAT, ImportedCapability("order", effect="irreversible")))


def organization(slug):
    return organizations.create_organization(slug=slug, owner=User.objects.create_user(f"owner@{slug}.example"))


def desk_of(actor, slug="desk"):
    agent = agents.create_agent(actor, slug=slug)
    upstreams.save_upstream(actor, agent, UpstreamSettings(kinds.of("connected")), FOUND)
    listings.update_agent(actor, agent, hold_seconds=0, contacts=[actor.user.email], operators=[actor.user.email])
    listings.publish(actor, agent, live=True, capabilities=["chat", "order"])
    return agent


def start(caller, target, **request):
    return calls.start(caller, CallRequest(target=target.address, message="Hello", **request), calls.Arrival("web"))[0]


def change(call, transition, *args):
    with locked(call.root_id) as chain:
        return transition(chain, chain.call(call.pk), *args)


def grow(acme, desk, root, thread, n):
    """One more of everything that can be listed."""
    other, colleague = organization(f"other{n}"), desk_of(acme, f"agent{n}")
    theirs = desk_of(other)
    member = members.add_member(Principal.command_line(acme.organization), email=f"m{n}@acme.example", role="admin")
    Membership.objects.filter(pk=member.pk).update(
        away_until=timezone.now() + timedelta(9), deputy=acme.user.memberships.get()
    )
    members.invite_member(acme, email=f"guest{n}@acme.example", role="member")
    keys.create_key(acme, colleague, name=f"key{n}"), keys.create_key(Principal.person(member), member, name=f"own{n}")
    ClientGrant.objects.create(membership=member, agent=colleague, client_id=f"c{n}", grant_id=f"g{n}")
    source = UpstreamSettings(kinds.of("mcp"), f"s{n}", {"url": "http://127.0.0.1:9/mcp"})
    upstreams.save_upstream(acme, desk, source, Found((ImportedCapability("look", effect="read"),)))
    connections.connect(acme, desk, colleague), connections.connect(acme, colleague, desk)
    bindings.bind(acme, desk, theirs.address, capabilities=["chat"])
    bindings.bind(acme, colleague, "other0/desk", capabilities=["chat"])
    bindings.bind(other, theirs, desk.address, capabilities=["chat", "order"])
    customers.set_customer(acme, desk, other.organization, reference=f"C-{n}")
    customers.invite_customer(acme, desk, email=f"buyer{n}@guests.example")
    for keeper, about in ((desk, other), (theirs, acme), (Agent.objects.get(address="other0/desk"), acme)):
        preferences.store(keeper.pk, about.organization.pk, f"key{n}", n)
    preferences.store(desk.pk, Agent.objects.get(address="other0/desk").organization_id, f"more{n}", n)
    Memory.objects.create(agent=desk, key=f"key{n}", text="Tuesdays")
    automations.save(acme, desk, "schedule", name=f"s{n}", cron="0 6 * * *", message="Go.")
    for name in ("s0", f"s{n}"):
        firing.run_now(acme, automations.named(desk, "schedule", name), None)
    for each in (desk, colleague):
        knowledge.save(acme, each, f"notes{n}", knowledge.from_text("notes", "Tuesdays"))
        setup.save_skill(acme, each, name=f"skill{n}", description="When asked.", instructions="Do it.")
    notices.raise_notice(colleague, "synced", n, "Look", "/")
    rule_actions.save_answer(acme, desk, asked_by=theirs.address, topic="t", answers={"a": {"selected": ["b"]}})
    rule_actions.save_approval(
        acme, desk, capability="order", caller=theirs.address, when={"n": {"max": 1}}, limit={"per": "day", "calls": 3}
    )
    start(Principal.of_agent(theirs), desk, capability="order")
    budgets.save_budget(acme, f"b{n}", amount="100", currency="EUR", per="month", per_call="1", agents=[desk.slug])
    for price in ("1", "2"):  # The second is past the budget.
        prices.set_price(other, theirs, "chat", {"fixed": price, "currency": "EUR"})
        binding = Binding.objects.get(agent=desk, target=theirs)
        accepting_terms.accept_changes(
            acme, binding, grants.offer_to(theirs, acme.organization.pk).digests(binding.toggles)
        )
        order = start(Principal.of_agent(Agent.objects.get(pk=desk.pk)), theirs, reference=f"PO-{n}-{price}")
        if price == "1":
            change(order, transitions.complete, [])
            orders.post_update(other, order.pk, UpdateRequest(text="Sent.", charged="9"), None)
    prices.set_price(acme, desk, "order", {"fixed": str(n + 1), "currency": "EUR"})
    narrow_capabilities.define(acme, desk, f"narrow{n}", broad="order")
    operated = Principal(acme.organization, colleague, acme.user)
    change(start(operated, desk), questions.ask, QuestionSpec.model_validate(SHORTAGE))
    serving = Principal(acme.organization, desk, call_id=root.pk, scope=root.conversation_id)
    asked = change(start(serving, colleague), questions.ask, QuestionSpec.model_validate(SHORTAGE))
    answering.answer(acme, asked.pk, AnswerRequest(decline=True))
    change(start(acme, desk, conversation_id=str(thread)), transitions.complete, [{"text": "Done"}])
    while call_search.index_some(of=acme.organization):
        pass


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
    acme = organization("acme")
    desk = desk_of(acme)
    domains.claim(acme, "acme.example")
    root, first = start(acme, desk), start(acme, desk)
    change(first, transitions.complete, [])
    Call.objects.filter(pk=root.pk).update(send_state="sent")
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
