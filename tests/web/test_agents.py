"""An agent's own pages: who may open what, what the forms keep and refuse, and what they cost."""

import json
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.contrib.sessions.models import Session
from django.db import transaction
from django.test import Client
from django.utils import timezone
from mcp.server import MCPServer

from accounts.actions import agents, organizations
from accounts.models import Agent, Membership, User, Webhook
from accounts.principals import Principal
from delegation.actions import connections
from delegation.automation import automations
from delegation.hosted import experiments, knowledge, setup
from delegation.models import Call, Conversation, Memory, Usage
from drivethru.actions import bindings, customers, listings, preferences
from drivethru.actions import upstreams as sources
from drivethru.kinds import KINDS
from drivethru.kinds.base import UpstreamSettings
from drivethru.kinds.offers import IMPORTED_CHAT, Found, ImportedCapability
from drivethru.models import Capability, Customer, CustomerInvitation, Preference, Upstream
from marketplace.lib.ids import new_id
from tests.support.queries import count_queries
from tests.support.services import free_port

pytestmark = pytest.mark.django_db
DESK = "/agents/northwind/desk/"
CLOSED = f"http://127.0.0.1:{free_port()}/v1"
SCHEMA = {"type": "object", "properties": {"account": {"type": "string"}, "branch": {"type": "integer"}}}
STOCK = UpstreamSettings(
    KINDS["mcp"], "stock", {"url": "http://127.0.0.1:9/mcp", "prefix": ""}, {"token": "fictional-token"}
)
TOOLS = (
    ImportedCapability("lookup", effect="read", input_schema=SCHEMA),
    ImportedCapability("order", effect="irreversible"),
)


def client_of(user):
    client = Client()
    if user:
        client.force_login(user)
    return client


def organization(slug):
    return organizations.create_organization(slug=slug, owner=User.objects.create_user(f"owner@{slug}.example"))


def submit(client, path, **changes):
    """Posts the form as it is drawn, with these changes."""
    return client.post(path, drawn(client, path) | changes)


def drawn(client, path):
    values = {field.html_name: field.value() for field in client.get(path).context["form"]}
    return {name: value for name, value in values.items() if value is not None and value is not False}


def errors(response):
    assert response.status_code == 400
    return {name: " ".join(each) for name, each in response.context["form"].errors.items()}


def served(agent, caller, *, seconds=1, **values):
    outside = caller.organization != agent.organization
    now = timezone.now()
    usual = {"target_org": agent.organization, "capability": "lookup", "status": "completed"}
    return Call.objects.create(
        conversation=Conversation.objects.create(target=agent),
        root_id=new_id(),
        root_conversation_id=new_id(),
        caller_org=caller.organization,
        target=agent,
        target_address=agent.address,
        verified=not outside,
        outsider=f"{caller.organization}/bot" if outside else "",
        outsider_org_id=caller.organization.pk if outside else None,
        created_at=now,
        finished_at=now + timedelta(seconds=seconds),
        **usual | values,
    )


@pytest.fixture
def north():
    actor, buyer = organization("northwind"), organization("acme")
    member = User.objects.create_user("member@northwind.example")
    Membership.objects.create(organization=actor.organization, user=member, role="member")
    desk, robot = (agents.create_agent(actor, slug=slug) for slug in ("desk", "robot"))
    model = UpstreamSettings(
        KINDS["model"], config={"name": "openai:fictional", "base_url": CLOSED}, secrets={"api_key": "fictional-key"}
    )
    sources.save_upstream(actor, desk, model, Found((IMPORTED_CHAT,)))
    sources.save_upstream(actor, desk, STOCK, Found(TOOLS))
    sources.save_upstream(actor, robot, UpstreamSettings(KINDS["connected"]), Found((IMPORTED_CHAT,)))
    listings.publish(actor, desk, live=True, capabilities=["lookup", "order"], access="on_request")
    connections.connect(actor, desk, robot)
    customers.request_access(buyer, desk.address)
    customers.invite_customer(actor, desk, email="new@globex.example")
    preferences.store(desk.pk, buyer.organization.pk, "currency", "EUR")
    knowledge.save(actor, desk, "returns", knowledge.from_text("returns", "Within 30 days."))
    setup.save_skill(actor, desk, name="refunds", description="For refunds.", instructions="Be kind.")
    setup.save_subagent(actor, desk, name="checker", description="Checks.", instructions="Check.", tools=["lookup"])
    automations.save(actor, desk, "schedule", name="daily", cron="0 6 * * *", message="Go.")
    automations.save(actor, desk, "hook", name="log", after=["*"], capability="order")
    experiments.save(actor, desk, name="shorter", share=0.5, instructions="Be brief.")
    ids = {
        "document": knowledge.of(desk).get().pk,
        "invitation": CustomerInvitation.objects.get().pk,
        "preference": Preference.objects.get().pk,
        "memory": Memory.objects.create(agent=desk, key="supplier", text="Prefers Tuesdays.").pk,
    }
    users = [actor.user, member, buyer.user]
    return SimpleNamespace(actor=actor, buyer=buyer, desk=desk, ids=ids, users=users, owner=client_of(actor.user))


# What an owner's GET and empty POST give. Only the pages in TABS are open to a member.
TABS = ["desk/", "desk/capabilities/", "desk/publishing/", "desk/activity/", "desk/settings/"]
TABS += [
    "desk/settings/memories/",
    "robot/process/",
    "desk/editor/",
    "desk/editor/revisions/",
    "desk/editor/revisions/1/",
]
TABS += ["desk/automation/", "desk/automation/schedules/daily/", "desk/automation/hooks/log/"]
TABS += ["desk/editor/experiment/"]
CHANGES = {
    "desk/connections/": (200, 400),
    "desk/connections/robot/": (200, 400),
    "desk/connections/robot/remove/": (200, 302),
    "desk/discovery/": (200, 400),
    "robot/process/": (None, 200),
    "desk/capabilities/": (None, 400),
    "robot/sync/": (None, 302),
    "desk/publish/": (200, 400),
    "desk/publish/review/": (200, 400),
    "desk/publishing/edit/": (200, 400),
    "desk/publishing/withdraw/": (200, 302),
    "desk/publishing/block/": (200, 400),
    "desk/publishing/customers/": (200, 400),
    "desk/publishing/customers/acme/": (200, 400),
    "desk/publishing/customers/acme/accept/": (None, 302),
    "desk/publishing/customers/acme/refuse/": (None, 302),
    "desk/publishing/customers/acme/remove/": (200, 400),
    "desk/publishing/invitations/": (200, 400),
    "desk/publishing/invitations/{invitation}/withdraw/": (None, 302),
    "desk/publishing/invitations/{invitation}/resend/": (None, 200),
    "desk/preferences/": (200, None),
    "desk/preferences/{preference}/": (200, 400),
    "desk/preferences/{preference}/remove/": (200, 302),
    "desk/editor/": (None, 400),
    "desk/editor/knowledge/upload/": (200, 400),
    "desk/editor/knowledge/new/": (200, 400),
    "desk/editor/knowledge/{document}/": (200, 400),
    "desk/editor/knowledge/{document}/remove/": (200, 302),
    "desk/editor/new-skill/": (200, 400),
    "desk/editor/upload-skill/": (200, 400),
    "desk/editor/skills/refunds/": (200, 400),
    "desk/editor/skills/refunds/remove/": (200, 302),
    "desk/editor/new-subagent/": (200, 400),
    "desk/editor/subagents/checker/": (200, 400),
    "desk/editor/subagents/checker/remove/": (200, 302),
    "desk/editor/revisions/1/restore/": (None, 302),
    "desk/automation/new-schedule/": (200, 400),
    "desk/automation/new-trigger/": (200, 400),
    "desk/automation/schedules/daily/edit/": (200, 400),
    "desk/automation/schedules/daily/run/": (None, 302),
    "desk/automation/schedules/daily/pause/": (None, 302),
    "desk/automation/schedules/daily/remove/": (200, 302),
    "desk/automation/new-hook/": (200, 400),
    "desk/automation/hooks/log/edit/": (200, 400),
    "desk/automation/hooks/log/pause/": (None, 302),
    "desk/automation/hooks/log/remove/": (200, 302),
    "desk/editor/experiment/edit/": (200, 400),
    "desk/editor/experiment/adopt/": (200, 400),
    "desk/editor/experiment/stop/": (200, 400),
    "desk/automation/hooks/log/runs/1/again/": (None, 404),
    "desk/settings/about/": (200, 400),
    "desk/settings/people/": (200, 400),
    "desk/settings/sandbox/": (200, 400),
    "desk/settings/runtime/": (200, 400),
    "desk/settings/runtime/remove/": (200, 302),
    "desk/settings/servers/": (200, 400),
    "desk/settings/servers/stock/": (200, 400),
    "desk/settings/servers/stock/remove/": (200, 302),
    "desk/settings/webhook/": (200, 400),
    "desk/settings/webhook/remove/": (200, 302),
    "desk/settings/memories/{memory}/remove/": (200, 302),
    "desk/settings/delete/": (200, 400),
}
# For an owner, a member and another organization's owner. A visitor is always sent to sign in.
PERMISSIONS = [
    ("GET", "/agents/", 200, 200, 200),
    ("GET", "/agents/new/", 200, 403, 200),
    ("POST", "/agents/new/?kind=caller", 400, 403, 400),
    *(("GET", f"/agents/northwind/{path}", 200, 200, 404) for path in TABS[1:]),
    *(
        (method, f"/agents/northwind/{path}", status, 403, 404)
        for path, statuses in CHANGES.items()
        for method, status in zip(("GET", "POST"), statuses, strict=True)
        if status
    ),
]


def test_who_may_open_what(north):
    clients = [client_of(user) for user in (*north.users, None)]
    for method, path, *expected in PERMISSIONS:
        responses = []
        for client in clients:
            with transaction.atomic():
                responses.append(client.generic(method, path.format(**north.ids)))
                transaction.set_rollback(True)
        assert [each.status_code for each in responses[:3]] == expected, (method, path)
        assert responses[3].url.startswith("/accounts/login/"), (method, path)


def test_a_get_changes_nothing_and_shows_no_secret(north):
    """A confirmation tries its change and takes it back, so it is the rows that are compared."""

    def rows():
        models = [each for each in apps.get_models(include_auto_created=True) if each is not Session]
        return {each: list(each._base_manager.order_by("pk").values()) for each in models}

    before = rows()
    for _, path, *_ in PERMISSIONS:
        page = north.owner.get(path.format(**north.ids)).content.decode()
        assert rows() == before, path
        assert "fictional-token" not in page and "fictional-key" not in page


def test_a_member_is_offered_no_change(north):
    member = client_of(north.users[1])
    for path in TABS:
        main = member.get(f"/agents/northwind/{path}").content.decode().partition("<main")[2]
        assert "csrfmiddlewaretoken" not in main, path
        assert not [word for word in ("Edit", "Change<", "Delete", "Remove", "Accept<") if word in main], path


def test_a_row_of_another_agent_is_missing(north):
    for path in ("preferences/{preference}/", "settings/memories/{memory}/remove/", "publishing/customers/acme/"):
        assert north.owner.get("/agents/northwind/robot/" + path.format(**north.ids)).status_code == 404


@pytest.mark.parametrize("effect", ["read", "irreversible"])
def test_query_counts_do_not_grow_with_rows(north, effect):
    def grow(names):
        for name in names:
            other, colleague = organization(name), agents.create_agent(north.actor, slug=name)
            theirs = agents.create_agent(other, slug="bot")
            sources.save_upstream(other, theirs, STOCK, Found(TOOLS))
            listings.publish(other, theirs, live=True, capabilities=["lookup"])
            bindings.bind(north.actor, north.desk, theirs.address, capabilities=["lookup"])
            bindings.bind(other, theirs, north.desk.address, capabilities=["lookup"])
            customers.set_customer(north.actor, north.desk, organization(f"{name}-too").organization, reference=name)
            customers.invite_customer(north.actor, north.desk, email=f"{name}@globex.example")
            connections.connect(north.actor, north.desk, colleague)
            connections.connect(north.actor, colleague, north.desk)
            server = sources.save_upstream(
                north.actor, north.desk, UpstreamSettings(KINDS["mcp"], name, STOCK.config), Found(TOOLS)
            )
            server.capabilities.filter(source_effect=effect).update(published=True)
            preferences.store(north.desk.pk, other.organization.pk, "currency", "EUR")
            Membership.objects.create(organization=north.actor.organization, user=other.user, role="admin")
            Memory.objects.create(agent=north.desk, key=name, text="A note.")
            Usage.objects.create(agent=north.desk, day=timezone.now().date(), outsider=name, tokens=5)
            served(north.desk, other, capability=name)

    def counts():
        paths = [DESK, *(path for method, path, *_ in PERMISSIONS if method == "GET")]
        return {path: count_queries(north.owner, path.format(**north.ids)) for path in paths}

    grow(["a"])
    north.owner.get(DESK)  # The first visit saves the organization in the session.
    few = counts()
    grow(["b", "c", "d"])
    assert counts() == few


def test_only_a_changed_setting_becomes_an_override(north):
    lookup, order = (Capability.objects.get(name=name) for name in ("lookup", "order"))
    path = f"{DESK}capabilities/"
    refused = submit(north.owner, path, **{f"approval-{order.pk}": "never", f"approval-{lookup.pk}": "always"})
    assert "cannot be undone" in errors(refused)[f"approval-{order.pk}"]
    assert not Capability.objects.exclude(overrides={})

    weaker = {f"effect-{order.pk}": "write", f"published-{lookup.pk}": ""}
    asked = submit(north.owner, path, **weaker)
    assert "so it is guarded less" in asked.text and not Capability.objects.exclude(overrides={})
    submit(north.owner, path, **weaker, accepted=asked.context["form"].acceptance)
    assert {each.name: (each.published, each.overrides) for each in Capability.objects.filter(agent=north.desk)} == {
        "chat": (False, {}),
        "lookup": (False, {}),
        "order": (True, {"effect": "write", "approval": "outsiders"}),
    }


def test_a_capability_imported_meanwhile_keeps_its_effect(north):
    path = f"{DESK}capabilities/"
    stale = drawn(north.owner, path)
    sources.save_upstream(
        north.actor, north.desk, STOCK, Found((*TOOLS[:1], ImportedCapability("wipe", effect="irreversible")))
    )
    assert north.owner.post(path, stale).status_code == 302
    wipe = Capability.objects.get(name="wipe")
    assert (wipe.effect, wipe.published, wipe.overrides) == ("irreversible", False, {})
    assert "Gone" in north.owner.get(path).text


def test_pinned_arguments_follow_their_schema(north):
    path = f"{DESK}publishing/customers/acme/"
    assert (
        "Did you mean 'account'"
        in errors(submit(north.owner, path, **{"argument-0": "acount", "value-0": "1"}))["argument-0"]
    )
    assert (
        "whole number" in errors(submit(north.owner, path, **{"argument-0": "branch", "value-0": "north"}))["value-0"]
    )
    assert "both" in errors(submit(north.owner, path, **{"argument-0": "branch"}))["value-0"]
    pins = {"argument-0": "account", "value-0": "1042", "argument-1": "branch", "value-1": "7"}
    submit(north.owner, path, scope="some", capabilities=["lookup"], **pins)
    entry = Customer.objects.get()
    assert (entry.standing, entry.capabilities) == ("requested", ["lookup"])
    assert entry.arguments == {"account": "1042", "branch": 7}
    asked = submit(north.owner, path, scope="all", **{"pin-account": ""})
    assert "The pin of account for acme at northwind/desk is dropped." in asked.text
    assert Customer.objects.get().arguments == {"account": "1042", "branch": 7}
    submit(north.owner, path, scope="all", accepted=asked.context["form"].acceptance, **{"pin-account": ""})
    entry.refresh_from_db()
    assert (entry.capabilities, entry.arguments) == (None, {"branch": 7})


def test_the_first_decision_on_a_request_stands(north):
    north.owner.post(f"{DESK}publishing/block/", {"organization": " ACME "})
    late = north.owner.post(f"{DESK}publishing/customers/acme/accept/", {"was": "requested"}, follow=True)
    assert b"Someone else decided first" in late.content
    added = submit(north.owner, f"{DESK}publishing/customers/", organization="acme")
    assert "blocked already" in errors(added)["organization"]
    assert Customer.objects.get().standing == "blocked"
    submit(north.owner, f"{DESK}publishing/customers/acme/remove/")
    assert not Customer.objects.exists()


def test_a_preference_keeps_its_type(north):
    preferences.store(north.desk.pk, north.buyer.organization.pk, "currency", {"code": "EUR"})
    path = f"{DESK}preferences/{north.ids['preference']}/"
    assert "JSON" in errors(submit(north.owner, path, value="GBP"))["value"]
    submit(north.owner, path, value='{"code": "GBP"}')
    assert Preference.objects.get().value == {"code": "GBP"}


def test_activity_counts_only_calls_that_reached_the_organization(north):
    served(north.desk, north.buyer, seconds=1)
    served(north.desk, north.buyer, seconds=3)
    served(north.desk, north.buyer, seconds=60, status="failed", error_code="upstream_error", capability="order")
    served(north.desk, north.actor, status="failed", error_code="approval_denied")
    served(north.desk, organization("undecided"), target_org=None)

    def rows(query, name):
        shown = north.owner.get(f"{DESK}activity/?{query}").context[name]
        return [(each["name"], each["calls"], each["failed"], each["faults"], each["time"]) for each in shown]

    assert rows("days=x", "customers") == [("acme", 3, 1, 1, "2.0 s"), ("northwind", 1, 1, 0, "")]
    assert rows("customer=acme", "capabilities") == [("lookup", 2, 0, 0, "2.0 s"), ("order", 1, 1, 1, "")]
    assert rows("customer=undecided", "capabilities") == []


def test_a_failed_lookup_creates_nothing_and_an_endpoint_can_be_given(north, upstreams):
    shop = upstreams.shop()
    own = shop.card["supportedInterfaces"][0]["url"]
    shop.card["supportedInterfaces"][0]["url"] = own.replace("127.0.0.1", "localhost")
    path, named = "/agents/new/?kind=a2a", {"url": shop.url, "agent-name": "Front shop"}
    assert "paste it here" in errors(submit(north.owner, path, **named))["endpoint"]
    assert "Name: value" in errors(submit(north.owner, path, **named, headers="no colon"))["headers"]
    assert "both" in errors(submit(north.owner, path, **named, client_id="fictional"))["token_url"]
    assert not Agent.objects.filter(slug="front-shop")

    taken = submit(north.owner, path, **named, endpoint=own, **{"agent-slug": "desk"})
    assert "never reused" in taken.context["identity"].errors["slug"][0]
    assert submit(north.owner, path, **named, endpoint=own, headers="X-Key: fictional\r\n").status_code == 302
    source = Upstream.objects.get(kind="a2a").source
    assert (source.config, source.secrets) == ({"url": shop.url, "endpoint": own}, {"headers": {"X-Key": "fictional"}})


def test_a_secret_is_kept_until_removed_or_its_origin_changes(north, upstreams):
    def secrets(**where):
        return json.loads(Upstream.objects.get(agent=north.desk, **where).secrets)

    path = f"{DESK}settings/runtime/"
    submit(north.owner, path, model="another", max_steps=5)
    assert secrets(name="") == {"api_key": "fictional-key"}
    assert Upstream.objects.get(kind="model").config == {"name": "openai:another", "base_url": CLOSED, "max_steps": 5}
    submit(north.owner, path, forget=["api_key"], max_steps="")
    assert (secrets(name=""), Upstream.objects.get(kind="model").config) == (
        {},
        {"name": "openai:another", "base_url": CLOSED},
    )

    submit(north.owner, f"{DESK}settings/servers/stock/", url=upstreams.mcp(MCPServer("Stock")))
    assert secrets(name="stock") == {}
    assert b"which clears the saved token" in north.owner.get(DESK).content
    assert "of that name" in errors(submit(north.owner, f"{DESK}settings/servers/", name="stock", url="x"))["name"]


def test_a_program_is_shown_but_cannot_be_changed(north):
    program = UpstreamSettings(
        KINDS["mcp"], "clock", {"command": "fictional-clock", "args": ["--utc"]}, {"env": {"PIN": "hush-hush"}}
    )
    sources.save_upstream(Principal.command_line(north.actor.organization), north.desk, program, Found(()))
    page = north.owner.get(f"{DESK}settings/").content.decode()
    assert "fictional-clock --utc" in page and "PIN" in page and "hush-hush" not in page
    assert set(north.owner.get(f"{DESK}settings/servers/clock/").context["form"].fields) == {
        "fingerprint",
        "tool_prefix",
        "callbacks",
        "shared",
    }


def test_settings_are_saved(north):
    submit(north.owner, f"{DESK}settings/about/", name="Vest desk")
    assert b"Vest desk" in north.owner.get("/?q=vest").content
    assert "30 days" in errors(submit(north.owner, f"{DESK}settings/people/", hold_seconds=-1))["hold_seconds"]
    submit(north.owner, f"{DESK}settings/people/", hold_seconds=0, contacts=["member@northwind.example"])
    north.desk.refresh_from_db()
    assert (north.desk.hold_seconds, north.desk.contacts.get().user) == (0, north.users[1])

    made = submit(north.owner, f"{DESK}settings/webhook/", url="https://hooks.northwind.example/desk")
    secret = Webhook.objects.get(agent=north.desk).secret.encode()
    assert secret in made.content and secret not in north.owner.get(f"{DESK}settings/webhook/").content
    north.owner.post(f"{DESK}settings/memories/{north.ids['memory']}/remove/")
    assert not Memory.objects.exists()
