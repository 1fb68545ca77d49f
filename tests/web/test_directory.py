"""The directory, listings, bindings, preferences and customers' invitations: who may do what, and what is refused."""

import ast
import json
import shlex
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import transaction
from django.test import Client
from django.utils import timezone

from accounts.actions import agents, organizations
from accounts.models import Agent, Membership, Notice, Organization, User
from benchmarks.growing_site import desk_of
from delegation.models import Call, Conversation
from delegation.reports import reliability
from drivethru import grants
from drivethru.actions import bindings, customers, listings, offer_changes, preferences
from drivethru.models import Binding, Capability, Customer, CustomerInvitation, Upstream
from tests.support.queries import count_queries

pytestmark = pytest.mark.django_db
DESK = "/agents/northwind/desk/"
EDIT = f"{DESK}bind/?agent=bot"


def schema(*names):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": list(names)}


def client_of(user):
    client = Client()
    if user:
        client.force_login(user)
    return client


def organization(slug):
    return organizations.create_organization(slug=slug, owner=User.objects.create_user(f"owner@{slug}.example"))


def publish(actor, slug, effects, **terms):
    agent = agents.create_agent(actor, slug=slug)
    Agent.objects.filter(pk=agent.pk).update(runtime="a2a")
    config = {"url": "https://inside.northwind.example", "enforces_grants": True}
    upstream = Upstream.objects.create(agent=agent, kind="a2a", config=config)
    for name, effect in effects.items():
        Capability.objects.create(
            agent=agent,
            upstream=upstream,
            name=name,
            source_name=name,
            source_effect=effect,
            input_schema=schema("sku"),
        )
    listings.publish(actor, agent, live=True, capabilities=list(effects), **terms)
    return agent


def change(agent, name, /, **fields):
    Capability.objects.filter(agent=agent, name=name).update(**fields)
    offer_changes.announce(agent)


@pytest.fixture
def market():
    seller, buyer, rival = map(organization, ("northwind", "acme", "rival"))
    desk = publish(seller, "desk", {"quote": "read", "order": "write", "chat": "write"}, tags=["workwear"])
    bot = agents.create_agent(buyer, slug="bot")
    bindings.bind(buyer, bot, desk.address, capabilities=["quote", "order"])
    preferences.store(desk.pk, buyer.organization.pk, "currency", "EUR")
    member = User.objects.create_user("member@acme.example")
    Membership.objects.create(organization=buyer.organization, user=member, role="member")
    clients = {name: client_of(user) for name, user in (("owner", buyer.user), ("member", member), ("visitor", None))}
    others = {"rival": client_of(rival.user), "publisher": client_of(seller.user)}
    return SimpleNamespace(seller=seller, buyer=buyer, desk=desk, bot=bot, **clients, **others)


def submit(client, path, drawn=None, **data):
    drawn = drawn or client.get(path)
    hidden = {each.name: each.value() for each in drawn.context["form"].hidden_fields()}
    return client.post(path, hidden | data)


def paused(market):
    return grants.offer_to(market.desk, market.buyer.organization.pk).paused(Binding.objects.get(agent=market.bot))


def invite(market, email, **terms):
    return (
        "/customer-"
        + customers.invite_customer(market.seller, market.desk, email=email, **terms).partition("/customer-")[2]
    )


IN = "sign in"
# For the buyer's owner, its member, another organization's owner and a visitor. An allowed empty form gives 400.
PERMISSIONS = [
    ("GET", "/", 200, 200, 200, 200),
    ("POST", "/", 405, 405, 405, 405),
    ("GET", DESK, 200, 200, 200, 200),
    ("GET", "/agents/northwind/private/", 404, 404, 404, 404),
    ("GET", "/agents/northwind/missing/", 404, 404, 404, 404),
    ("GET", "/agents/acme/bot/", 200, 200, 404, 404),
    ("GET", "/agents/acme/bot/listing/", 200, 200, 404, IN),
    ("GET", f"{DESK}listing/", 200, 200, 200, IN),
    ("GET", "/agents/northwind/private/listing/", 404, 404, 404, IN),
    ("GET", "/agents/northwind/gated/request-access/", 200, 403, 200, IN),
    ("POST", "/agents/northwind/gated/request-access/", 302, 403, 302, IN),
    ("POST", "/agents/northwind/private/request-access/", 404, 403, 404, IN),
    ("GET", f"{DESK}bind/", 200, 403, 200, IN),
    ("POST", f"{DESK}bind/", 400, 403, 400, IN),
    ("GET", EDIT, 200, 403, 404, IN),
    ("POST", EDIT, 400, 403, 404, IN),
    ("GET", "/agents/northwind/private/bind/", 404, 403, 404, IN),
    ("POST", f"{DESK}bind/summary/?agent=bot", 200, 403, 404, IN),
    ("GET", f"{DESK}unbind/?agent=bot", 200, 403, 404, IN),
    ("POST", f"{DESK}unbind/?agent=bot", 302, 403, 404, IN),
    ("GET", f"{DESK}changes/?agent=bot", 200, 200, 404, IN),
    ("POST", f"{DESK}changes/?agent=bot", 302, 403, 404, IN),
    ("GET", "/preferences/", 200, 200, 200, IN),
    ("GET", f"{DESK}about-us/", 200, 200, 200, IN),
    ("GET", "/agents/northwind/private/about-us/", 404, 404, 404, IN),
    ("GET", f"{DESK}about-us/correct/?key=currency", 200, 403, 404, IN),
    ("POST", f"{DESK}about-us/correct/?key=currency", 400, 403, 404, IN),
    ("GET", f"{DESK}about-us/delete/?key=currency", 200, 403, 404, IN),
    ("POST", f"{DESK}about-us/delete/?key=currency", 302, 403, 404, IN),
    ("GET", "{invitation}", 200, 403, 403, 200),
    ("POST", "{invitation}", 400, 403, 403, 403),
    ("GET", "/customer-invitations/unknown/", 404, 404, 404, 404),
]


def test_permissions(market):
    publish(market.seller, "private", {"quote": "read"}, visibility="private")
    publish(market.seller, "gated", {"quote": "read"}, access="on_request")
    invitation = invite(market, "owner@acme.example")

    def outcome(client, method, path):
        with transaction.atomic():
            path = path.format(invitation=invitation)
            response = client.get(path) if method == "GET" else client.post(path, {"agent": "bot"})
            transaction.set_rollback(True)
        return IN if response.get("Location", "").startswith("/accounts/login/") else response.status_code

    readers = (market.owner, market.member, market.rival, market.visitor)
    assert [(*row[:2], *(outcome(each, *row[:2]) for each in readers)) for row in PERMISSIONS] == PERMISSIONS


def test_queries_do_not_grow_with_rows(market):
    def counts():
        for path in ("/", "/?q=quote&effect=read", DESK, EDIT, f"{DESK}bind/", "/preferences/", f"{DESK}about-us/"):
            yield path, count_queries(market.owner, path)

    def grow(n):
        other = publish(organization(f"seller{n}"), "desk", {"quote": "read"}, tags=[f"tag{n}"])
        upstream = Upstream.objects.create(agent=market.desk, kind="mcp", name=f"server{n}")
        Capability.objects.create(
            agent=market.desk, upstream=upstream, name=f"c{n}", source_effect="read", published=True
        )
        bindings.bind(market.buyer, market.bot, other.address, capabilities=["quote"])
        bindings.bind(market.buyer, agents.create_agent(market.buyer, slug=f"bot{n}"), market.desk.address)
        agents.create_agent(market.buyer, slug=f"free{n}")
        preferences.store(other.pk, market.buyer.organization.pk, "size", n)
        preferences.store(market.desk.pk, market.buyer.organization.pk, f"key{n}", n)

    grow(0), grow(1)
    few = dict(counts())
    for n in range(2, 10):
        grow(n)
    assert dict(counts()) == few
    assert "That makes 11 targets for bot" in market.owner.get(EDIT).text


def test_search_filters_and_paging(market):
    def found(query):
        return [card["agent"].slug for card in market.visitor.get(f"/?{query}").context["cards"]]

    gated = publish(market.seller, "gated", {"book": "read"}, access="on_request")
    listings.set_capability(market.seller, gated, "book", effect="irreversible")
    assert found("q=+Booking+") == found("effect=irreversible") == ["gated"]
    assert found("tag=Workwear") == found("access=open") == found("q=desk&effect=write") == ["desk"]
    assert found("effect=read") == []  # Neither only reads.
    assert found("effect=nonsense&page=x") == ["desk", "gated"]
    assert found("q=%00&tag=%00") == []
    assert "No match for 'vests'" in market.visitor.get("/?q=vests").text
    for n in range(23):
        publish(market.seller, f"stall{n:02}", {"book": "read"})
    assert found("page=2") == ["stall22"]
    assert "?q=northwind&amp;page=2" in market.visitor.get("/?q=northwind").text


def test_a_preview_hides_pinned_arguments_and_works_before_publishing(market):
    change(market.desk, "order", input_schema=schema("sku", "customer_id"))
    customers.set_customer(market.seller, market.desk, market.buyer.organization, arguments={"customer_id": "C-1042"})
    for client, path in ((market.owner, DESK), (market.visitor, DESK), (market.publisher, f"{DESK}listing/")):
        text = client.get(path).text
        assert "customer_id" not in text and "C-1042" not in text
        assert ("Only for customers" in text) == (client is not market.owner)
    listings.publish(market.seller, market.desk, live=False)
    assert "It is not published yet" in market.publisher.get(f"{DESK}listing/").text


def test_a_member_of_both_organizations_can_still_buy(market):
    Membership.objects.create(organization=market.seller.organization, user=market.buyer.user, role="member")
    href = market.owner.get("/").context["cards"][0]["href"]
    assert f"{DESK}bind/?agent=bot" in market.owner.get(href).text


def test_a_listing_tells_health_but_not_the_upstream(market):
    change(market.desk, "quote", gone=True, description="Withdrawn words")
    Upstream.objects.update(down_since=timezone.now(), last_error="inside.northwind.example refused")
    text = market.visitor.get(DESK).text
    assert "A service behind it is down" in text and "not offered at present: <code>quote</code>" in text
    assert "inside.northwind" not in text
    Upstream.objects.update(kind="connected")
    assert "Its process is offline" in market.visitor.get(DESK).text
    Upstream.objects.update(online_until=timezone.now() + timedelta(minutes=1))
    assert "Online" in market.visitor.get(DESK).text


def test_reliability_counts_only_what_the_publisher_answers_for(market):
    conversation = Conversation.objects.create(target=market.desk)

    def ended(count, status, code="", by=market.buyer, **more):
        now = timezone.now()
        fields = {
            "verified": False,
            "capability": "quote",
            "send_state": "sent",
            "busy": False,
            "error_code": code,
        } | more
        where = {"conversation": conversation, "root_id": conversation.pk, "root_conversation_id": conversation.pk}
        who = {"caller_org": by.organization, "target": market.desk, "target_org": market.desk.organization}
        times = {"created_at": now - timedelta(seconds=2), "finished_at": now}
        made = Call.objects.bulk_create(Call(status=status, **fields, **where, **who, **times) for _ in range(count))
        reliability.note_changes([each.pk for each in made])
        reliability.measure_some()

    ended(8, "completed")
    ended(5, "completed", verified=True)
    ended(5, "canceled")
    ended(5, "failed", "approval_denied")
    ended(5, "failed", "timeout", send_state="unsent")
    text = market.visitor.get(DESK).text
    assert "Too few calls" in text and "8 calls from other organizations in the last 30 days" in text
    ended(1, "failed", "upstream_error")
    ended(1, "failed", "timeout")
    text = market.visitor.get(DESK).text
    assert "80%" in text and "2.0 s" in text and "Measured on 10 calls" in text

    busy = organization("busy")
    Organization.objects.filter(slug="busy").update(domain="busy.example")
    ended(80, "failed", "upstream_error", by=busy)
    listings.publish(busy, desk_of(busy, "a"), live=True, capabilities=["chat"])
    best, *_, last = market.visitor.get("/api/v1/directory?sort=success").json()["results"]
    figures = {"customers": 2, "proved_customers": 1, "calls": 90, "success": 0.4, "median_ms": 2000}
    assert (best["record"], last["record"]) == (figures | {"orders": 0, "disputed": 0}, None)
    page = market.visitor.get("/?sort=speed").text
    assert page.index("40% succeeded") < page.index("No record yet")


def test_a_strangers_words_stay_text_in_the_page_and_the_snippets(market):
    odd = """it's "$(odd)" <b>\\ {x}\n"""
    nested = {"type": "array", "items": {"$ref": "#"}}
    properties = {odd: {"enum": [odd]}, "more": nested, "broken": True, "worse": {"anyOf": 3, "$ref": "#/none"}}
    change(
        market.desk,
        "quote",
        name=odd,
        input_schema={"type": "object", "properties": properties, "required": [odd, "more"]},
    )
    Agent.objects.filter(pk=market.desk.pk).update(name="<b>Desk", description="<b>Hello</b> ![x](https://x.example/x)")
    response = market.visitor.get(DESK)
    for text in (response.text, market.visitor.get("/").text, market.owner.get(EDIT).text):
        assert "<b>" not in text and 'src="https://x.example' not in text
    body = json.loads(shlex.split(response.context["snippets"]["curl"])[-1])
    assert body["capability"] == body["arguments"][odd] == odd
    calls = [each for each in ast.walk(ast.parse(response.context["snippets"]["python"])) if isinstance(each, ast.Call)]
    invoked = next(each for each in calls if getattr(each.func, "attr", "") == "invoke_capability")
    assert [ast.literal_eval(each) for each in invoked.args] == [odd, body["arguments"]]


def test_a_request_for_access_carries_its_note_and_waits(market):
    gated = publish(market.seller, "gated", {"book": "read"}, access="on_request")
    path = gated.get_absolute_url()
    assert "playground" not in market.owner.get(path).text
    assert "Access requested" in market.owner.post(f"{path}request-access/", {"note": "We are C-7."}, follow=True).text
    assert Customer.objects.get().request_note == "We are C-7."
    customers.set_customer(market.seller, gated, market.buyer.organization, standing="refused")
    text = market.owner.get(path).text
    assert "Your request was refused" in text and "Bind an agent" not in text


def test_binding_refuses_bad_input_and_leaves_no_agent_behind(market):
    path, new = f"{DESK}bind/", {"agent": "+", "guidance": "When short."}
    for data, field in (
        ({"new_agent": "Helper"}, "capabilities"),
        ({"new_agent": "Helper", "capabilities": "unknown"}, "capabilities"),
        ({"new_agent": " ", "capabilities": "quote"}, "new_agent"),
        ({"new_agent": "Bot", "capabilities": "quote"}, "new_agent"),
        ({"agent": "bot", "capabilities": "chat"}, "agent"),
    ):
        response = submit(market.owner, path, **new | data)
        assert list(response.context["form"].errors) == [field] and "When short." in response.text
    assert Agent.objects.filter(organization=market.buyer.organization).count() == 1
    assert list(Binding.objects.get().toggles) == ["quote", "order"]


def test_a_stale_form_neither_overwrites_an_edit_nor_accepts_unseen_terms(market):
    drawn = market.owner.get(EDIT)
    bindings.bind(market.buyer, market.bot, market.desk.address, guidance="A colleague's words.")
    assert submit(market.owner, EDIT, drawn, capabilities="quote").status_code == 400
    drawn = market.owner.get(EDIT)
    change(market.desk, "chat", source_effect="irreversible")
    assert submit(market.owner, EDIT, drawn, capabilities="chat").status_code == 400
    assert list(Binding.objects.get().toggles) == ["quote", "order"]


def test_only_the_change_that_was_seen_is_accepted(market):
    page = f"{DESK}changes/?agent=bot"

    def accept(seen, client=market.owner, **only):
        return client.post(page, {"seen": seen, **only}, follow=True).text

    change(market.desk, "quote", source_effect="write")
    change(market.desk, "order", source_effect="irreversible")
    assert submit(market.owner, EDIT, capabilities=["quote", "order"], guidance="New words.").status_code == 302
    seen = market.owner.get(page).context["seen"]
    assert "The change is accepted" not in accept(seen, market.member)
    change(market.desk, "quote", input_schema=schema("sku", "card"))
    assert "changed again" in accept(seen)
    assert list(paused(market)) == ["quote", "order"]
    assert "The change is accepted" in accept(seen, only="order")
    assert list(paused(market)) == ["quote"] and Notice.objects.exists()
    accept(market.owner.get(page).context["seen"])
    assert not paused(market) and not Notice.objects.exists()


def test_a_binding_and_preferences_can_be_removed_after_a_block(market):
    customers.set_customer(market.seller, market.desk, market.buyer.organization, standing="blocked")
    assert market.owner.get(DESK).status_code == 404
    market.owner.post(market.owner.get(EDIT)["Location"])
    assert not Binding.objects.exists()
    assert "EUR" in market.owner.get(f"{DESK}about-us/").text
    assert "No publisher keeps" in market.owner.post(f"{DESK}about-us/delete/?key=currency", follow=True).text


def test_a_corrected_preference_keeps_its_type(market):
    ids, path = (market.desk.pk, market.buyer.organization.pk), f"{DESK}about-us/correct/?key="
    preferences.store(*ids, "dock", {"door": 4})
    for bad in ("{door", "null", "NaN", json.dumps("x" * 2001)):
        assert list(submit(market.owner, path + "dock", value=bad).context["form"].errors) == ["value"]
    submit(market.owner, path + "dock", value='{"door": 5}')
    drawn = market.owner.get(path + "currency")
    submit(market.owner, path + "currency", value="978")
    assert submit(market.owner, path + "currency", drawn, value="GBP").status_code == 400
    assert preferences.read(*ids) == {"currency": "978", "dock": {"door": 5}}
    assert market.rival.get(f"{DESK}about-us/").context["kept"] == []


def test_an_invitation_serves_an_existing_organization_once(market):
    path = invite(market, "owner@acme.example", reference="C-7", capabilities=["quote"])
    assert [each.name for each in market.visitor.get(path).context["offered"]] == ["quote"]
    assert "you are signed in as owner@rival.example" in market.rival.post(path, {"organization": "rival"}).text
    for data, field in (({"organization": "rival"}, "organization"), ({"organization": "+", "name": "Rival"}, "slug")):
        assert list(market.owner.post(path, data).context["form"].errors) == [field]
    assert not Customer.objects.exists() and Organization.objects.count() == 3
    assert market.owner.post(path, {"organization": "acme"}, follow=True).status_code == 200
    assert Customer.objects.get(organization=market.buyer.organization, standing="accepted").reference == "C-7"
    assert "used already" in market.owner.get(path).text


def test_an_expired_invitation_says_so(market):
    path = invite(market, "owner@acme.example")
    CustomerInvitation.objects.update(expires_at=timezone.now())
    assert "has expired" in market.owner.post(path, {"organization": "acme"}).text
    assert not Customer.objects.exists()
