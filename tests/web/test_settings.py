"""An organization's settings: who may open what, and what the forms refuse."""

import csv
import io
from types import SimpleNamespace

import pytest
from django.db import transaction
from django.test import Client

from accounts import audit, notices
from accounts.actions import agents, keys, members, organizations
from accounts.models import AuditEntry, Membership, Notice, User, Webhook
from accounts.principals import Principal
from tests.support.queries import count_queries

pytestmark = pytest.mark.django_db
SLACK = "https://hooks.slack.example/services/T0/B0/fictional"


def client_of(user):
    client = Client()
    if user:
        client.force_login(user)
    return client


def join(actor, name, role):
    user = User.objects.create_user(f"{name}@acme.example")
    return Membership.objects.create(organization=actor.organization, user=user, role=role)


@pytest.fixture
def acme():
    actor = organizations.create_organization(slug="acme", owner=User.objects.create_user("owner@acme.example"))
    rival = organizations.create_organization(slug="rival", owner=User.objects.create_user("owner@rival.example"))
    admin, member, colleague = (join(actor, *each) for each in (("ad", "admin"), ("me", "member"), ("co", "member")))
    agent = agents.create_agent(actor, slug="bot")
    members.invite_member(actor, email="new@acme.example", role="member")
    notices.raise_notice(agent, "upgrade", "x", "Look at this.", "/")
    ids = {
        "owner": actor.user.memberships.get().pk,
        "member": member.pk,
        "colleague": colleague.pk,
        "key": keys.create_key(actor, agent)[0].prefix,
        "invitation": actor.organization.invitations.get().pk,
        "notice": Notice.objects.get().pk,
    }
    users = {"owner": actor.user, "admin": admin.user, "member": member.user, "rival": rival.user, "anonymous": None}
    return SimpleNamespace(actor=actor, agent=agent, ids=ids, users=users, owner=client_of(actor.user))


def submit(client, path, form="form", **data):
    drawn = client.get(path).context[form]
    return client.post(path, {"fingerprint": drawn["fingerprint"].value(), **data})


# For an owner, an admin, a member and another organization's owner. A visitor is always sent to sign in.
# A path without an id is the rival's own page. An empty form that is allowed gives 400, or else 302.
PERMISSIONS = [
    ("GET", "/organizations/new/", 200, 200, 200, 200),
    ("POST", "/organizations/new/", 400, 400, 400, 400),
    ("POST", "/organizations/switch/", 302, 302, 302, 404),
    ("POST", "/notices/{notice}/dismiss/", 302, 302, 404, 404),
    ("GET", "/settings/", 200, 200, 200, 200),
    ("GET", "/settings/members/{member}/", 200, 200, 200, 404),
    ("GET", "/settings/members/{colleague}/", 200, 200, 403, 404),
    ("POST", "/settings/members/{colleague}/", 400, 400, 403, 404),
    ("GET", "/settings/members/{colleague}/remove/", 200, 200, 403, 404),
    ("POST", "/settings/members/{colleague}/remove/", 302, 302, 403, 404),
    ("POST", "/settings/members/{member}/remove/", 302, 302, 302, 404),
    ("POST", "/settings/members/{owner}/remove/", 400, 403, 403, 404),
    ("GET", "/settings/invitations/new/", 200, 200, 403, 200),
    ("POST", "/settings/invitations/new/", 400, 400, 403, 400),
    ("POST", "/settings/invitations/{invitation}/withdraw/", 302, 302, 403, 404),
    ("GET", "/settings/keys/", 200, 200, 200, 200),
    ("GET", "/settings/keys/new/", 200, 200, 200, 200),
    ("POST", "/settings/keys/new/", 400, 400, 400, 400),
    ("GET", "/settings/keys/{key}/revoke/", 200, 200, 404, 404),
    ("POST", "/settings/keys/{key}/revoke/", 302, 302, 404, 404),
    ("GET", "/settings/webhook/", 200, 200, 403, 200),
    ("POST", "/settings/webhook/", 400, 400, 403, 400),
    ("GET", "/settings/webhook/remove/", 200, 200, 403, 200),
    ("POST", "/settings/webhook/remove/", 302, 302, 403, 302),
    ("GET", "/settings/audit/", 200, 200, 403, 200),
    ("GET", "/settings/audit.csv", 200, 200, 403, 200),
    ("GET", "/settings/manifest/", 200, 200, 403, 200),
    ("POST", "/settings/manifest/", 400, 400, 403, 400),
    ("GET", "/settings/manifest.yaml", 200, 200, 403, 200),
    ("GET", "/settings/organization/", 200, 200, 403, 200),
    ("POST", "/settings/organization/", 400, 400, 403, 400),
    ("GET", "/settings/organization/delete/", 200, 403, 403, 200),
    ("POST", "/settings/organization/delete/", 400, 403, 403, 400),
]


@pytest.mark.parametrize("reader", ["owner", "admin", "member", "rival", "anonymous"])
def test_permissions(acme, reader):
    client = client_of(acme.users[reader])
    for method, path, *statuses in PERMISSIONS:
        with transaction.atomic():
            send = client.get if method == "GET" else client.post
            response = send(path.format(**acme.ids), {"organization": "acme"})
            transaction.set_rollback(True)
        assert response.status_code == [*statuses, 302][list(acme.users).index(reader)], (method, path)
        assert response.get("Location", "").startswith("/accounts/login/") == (reader == "anonymous")
        assert reader != "rival" or b"acme.example" not in response.content


@pytest.mark.parametrize(
    "path", ["", "keys/", "keys/new/", "audit/", "audit.csv", "members/{member}/", "organization/delete/"]
)
def test_queries_do_not_grow_with_rows(acme, path):
    def count(batch):
        for number in range(batch * 2):
            name = f"n{batch}-{number}"
            person, agent = join(acme.actor, name, "member"), agents.create_agent(acme.actor, slug=name)
            Membership.objects.filter(pk=person.pk).update(away_until="2099-01-01", deputy=acme.ids["member"])
            keys.create_key(Principal.person(person), person)
            keys.create_key(acme.actor, agent)
            members.invite_member(acme.actor, email=f"{name}@new.example", role="admin")
            notices.raise_notice(agent, "upgrade", "x", "Look at this.", "/")
        return count_queries(acme.owner, "/settings/" + path.format(**acme.ids))

    assert count(1) == count(3)


@pytest.mark.parametrize(("reader", "role", "status"), [("member", "admin", 403), ("admin", "owner", 400)])
def test_nobody_promotes_themselves(acme, reader, role, status):
    own = acme.users[reader].memberships.get()
    response = submit(client_of(own.user), f"/settings/members/{own.pk}/", "role", set_role="", role=role)
    own.refresh_from_db()
    assert (response.status_code, own.role) == (status, reader)


def test_a_member_makes_no_key_for_an_agent(acme):
    response = client_of(acme.users["member"]).post("/settings/keys/new/", {"name": "Mine", "agent": "bot"})
    assert (response.status_code, acme.agent.keys.count()) == (400, 1)


def test_time_away_is_checked_and_can_be_ended(acme):
    path, member = f"/settings/members/{acme.ids['member']}/", client_of(acme.users["member"])
    for until, deputy, field in [
        ("", "co@acme.example", "until"),
        ("2001-01-01", "co@acme.example", "until"),
        ("2099-01-01", "", "deputy"),
        ("2099-01-01", "owner@rival.example", "deputy"),
    ]:
        assert list(submit(member, path, "away", until=until, deputy=deputy).context["away"].errors) == [field]
    submit(member, path, "away", until="2099-01-01", deputy="co@acme.example")
    assert Membership.objects.get(pk=acme.ids["member"]).is_away
    submit(member, path, "away", until="2099-01-01", deputy="co@acme.example", back="")
    assert not Membership.objects.get(pk=acme.ids["member"]).is_away


def test_a_stale_form_is_refused_once_and_keeps_what_was_typed(acme):
    path = "/settings/organization/"
    stale = acme.owner.get(path).context["form"]["fingerprint"].value()
    submit(client_of(acme.users["admin"]), path, name="Theirs")
    refused = acme.owner.post(path, {"fingerprint": stale, "name": "Mine"})
    assert "Someone else changed this" in refused.text and 'value="Mine"' in refused.text
    assert 'value="Theirs"' in acme.owner.get(path).text
    acme.owner.post(path, {"fingerprint": refused.context["form"]["fingerprint"].value(), "name": "Mine"})
    assert 'value="Mine"' in acme.owner.get(path).text


def test_a_webhooks_secret_is_shown_only_when_it_is_made(acme):
    path, fields = "/settings/webhook/", {"format": "standard", "url": "https://hooks.acme.example/in"}
    made = submit(acme.owner, path, **fields)
    first = Webhook.objects.get().secret
    assert first in made.text and "no-store" in made["Cache-Control"]
    assert submit(acme.owner, path, **fields).status_code == 302
    assert first not in acme.owner.get(path).text
    renewed = submit(acme.owner, path, **fields, renew="on")
    assert first != Webhook.objects.get().secret and Webhook.objects.get().secret in renewed.text


def test_a_slack_url_is_kept_and_never_shown(acme):
    path = "/settings/webhook/"
    submit(acme.owner, path, format="slack", url=SLACK)
    assert submit(acme.owner, path, format="slack", url="").status_code == 302
    assert submit(acme.owner, path, format="standard", url="").status_code == 400
    assert Webhook.objects.get().url == SLACK
    for page in (path, "/settings/manifest.yaml", "/settings/audit.csv"):
        assert "hooks.slack" not in acme.owner.get(page).text


def test_no_csv_cell_starts_a_formula(acme):
    subjects = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "  =1"]
    for subject in subjects:
        audit.record(acme.actor, "probe", subject)
    rows = csv.DictReader(io.StringIO(acme.owner.get("/settings/audit.csv?q=probe").text, newline=""))
    assert [row["subject"] for row in rows] == [f"'{each}" for each in reversed(subjects)]


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        ("a: [", "not valid YAML"),
        ("just words", "starts with"),
        ("organizations: [{slug: rival, name: Taken}]", "with the slug acme"),
        ("organizations: [{slug: acme, name: '${PATH}'}]", "PATH is not set"),
        (
            "organizations: [{slug: acme, name: Taken, agents: [{slug: a, mcp_servers: [{name: b, command: c}]}]}]",
            "command line",
        ),
    ],
)
def test_a_bad_manifest_changes_nothing(acme, manifest, words):
    before = AuditEntry.objects.count()
    response = acme.owner.post("/settings/manifest/", {"manifest": manifest})
    assert words in " ".join(response.context["form"].non_field_errors())
    assert (response.status_code, AuditEntry.objects.count()) == (400, before)


def test_deleting_needs_the_short_name(acme):
    assert acme.owner.post("/settings/organization/delete/", {"slug": "rival"}).status_code == 400
    assert acme.actor.organization.memberships.count() == 4
