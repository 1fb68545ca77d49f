"""Who may sign up, and when an email address counts."""

import re
from urllib.parse import urlsplit

import pytest
from django.core.cache import cache

from accounts.actions import agents, keys, members, organizations
from accounts.models import User
from drivethru.actions import customers, listings

pytestmark = pytest.mark.django_db
INVITEE, PASSWORD = "new@buyer.example", "a fictional passphrase"


@pytest.fixture
def acme():
    cache.clear()  # allauth's rate limits
    return organizations.create_organization(slug="acme", owner=User.objects.create_user("owner@acme.example"))


@pytest.fixture
def invitations(acme):
    desk = agents.create_agent(acme, slug="desk")
    listings.publish(acme, desk, live=True)
    return {
        "member": urlsplit(members.invite_member(acme, email=INVITEE, role="admin")).path,
        "customer": urlsplit(customers.invite_customer(acme, desk, email=INVITEE)).path,
        "made up": "/invitations/made-up/",
        "none": "",
    }


@pytest.fixture
def public(settings):
    settings.PUBLIC_URL, settings.ACCOUNT_EMAIL_VERIFICATION = "http://testserver", "mandatory"


def sign_up(client, email, next=""):
    client.post("/accounts/signup/", {"email": email, "password1": PASSWORD, "next": next})
    return User.objects.filter(email=email).exists()


def ask_for(client, email):
    client.post("/accounts/reauthenticate/", {"password": PASSWORD})
    client.post("/accounts/email/", {"email": email, "action_add": ""})


def confirm(client, letter):
    return client.post(re.search(r"/accounts/confirm-email/\S+", letter.body)[0])


@pytest.mark.parametrize(
    ("mode", "invitation", "email", "admitted"),
    [
        ("open", "none", INVITEE, True),
        ("invitation", "member", INVITEE, True),
        ("invitation", "customer", INVITEE, True),
        ("invitation", "member", "other@buyer.example", False),
        ("invitation", "made up", INVITEE, False),
        ("invitation", "none", INVITEE, False),
        ("closed", "member", INVITEE, False),
        ("closed", "none", INVITEE, False),
    ],
)
def test_modes(client, settings, invitations, mode, invitation, email, admitted):
    settings.SIGN_UP = mode
    assert sign_up(client, email, invitations[invitation]) == admitted


def test_an_invitation_is_accepted_only_by_its_invitee_and_not_by_looking(client, acme, invitations):
    path = invitations["member"]
    assert client.post(path).status_code == 200
    sign_up(client, "other@buyer.example")
    assert "You are signed in as other@buyer.example" in client.get(path).text
    assert client.post(path).status_code == 403
    client.logout()
    sign_up(client, INVITEE)
    client.get(path)
    assert acme.organization.memberships.count() == 1
    client.post(path)
    assert acme.organization.memberships.get(user__email=INVITEE).role == "admin"


def test_an_unconfirmed_address_gives_no_membership(client, public, invitations):
    assert sign_up(client, INVITEE, invitations["member"])
    client.post(invitations["member"])
    client.post("/organizations/new/", {"name": "Early"})
    assert not User.objects.get(email=INVITEE).memberships.exists()


def test_a_new_address_counts_only_once_it_is_confirmed(client, public, invitations, mailoutbox):
    sign_up(client, "other@buyer.example")
    confirm(client, mailoutbox[-1])
    ask_for(client, INVITEE)
    client.post("/accounts/email/", {"email": INVITEE, "action_primary": ""})
    assert f"{INVITEE} is not confirmed yet" in client.get("/accounts/email/").text
    assert client.post(invitations["member"]).status_code == 403
    confirm(client, mailoutbox[-1])
    assert client.post(invitations["member"]).status_code == 302


def test_an_address_that_another_account_has_cannot_be_taken(client, acme, mailoutbox):
    sign_up(client, INVITEE)
    ask_for(client, acme.user.email)
    confirm(client, mailoutbox[-1])
    assert "belongs to another account" in client.get("/accounts/email/").text
    assert User.objects.filter(email=INVITEE).exists()


@pytest.mark.parametrize("confirmed", [True, False])
def test_a_login_link_keeps_a_password_only_if_its_address_was_confirmed(client, public, acme, mailoutbox, confirmed):
    sign_up(client, INVITEE)
    if confirmed:
        confirm(client, mailoutbox[-1])
    link = keys.create_login_link(User.objects.get(email=INVITEE))
    assert [client.get(link).status_code, client.get(link).status_code, client.post(link).status_code] == [
        200,
        200,
        302,
    ]
    assert User.objects.get(email=INVITEE).check_password(PASSWORD) == confirmed
