"""An account belongs to whoever proved its address, and what a person set in motion ends with their rights."""

import re
from urllib.parse import urlsplit

import pytest
from django.core.cache import cache
from django.test import Client

from accounts import access
from accounts.actions import agents, keys, members, organizations
from accounts.models import User
from accounts.principals import Principal, from_key
from marketplace.lib.errors import Refusal
from tests.web.test_sign_up import INVITEE, PASSWORD, ask_for, confirm, sign_up

pytestmark = pytest.mark.django_db


@pytest.fixture
def acme():
    cache.clear()  # allauth's rate limits
    return organizations.create_organization(slug="acme", owner=User.objects.create_user("owner@acme.example"))


@pytest.fixture
def public(settings, acme):
    settings.PUBLIC_URL, settings.ACCOUNT_EMAIL_VERIFICATION = "http://testserver", "mandatory"


def colleague(acme, role):
    return members.add_member(Principal.command_line(acme.organization), email=f"other-{role}@acme.example", role=role)


def test_a_strangers_password_does_not_survive_the_owners_confirmation(client, public, acme, mailoutbox):
    invitation = urlsplit(members.invite_member(acme, email=INVITEE, role="member")).path
    sign_up(Client(), INVITEE, next=invitation)
    onward = confirm(client, mailoutbox[-1])["Location"]
    assert not User.objects.get(email=INVITEE).check_password(PASSWORD)
    assert (
        client.post(onward, {"password1": "my own passphrase", "password2": "my own passphrase"})["Location"]
        == invitation
    )


def test_a_new_password_ends_a_pending_change_of_address_and_the_old_address_hears_of_one(client, public, mailoutbox):
    sign_up(client, INVITEE)
    confirm(client, mailoutbox[-1])
    ask_for(client, "thief@else.example")
    pending, link = mailoutbox[-1], keys.create_login_link(User.objects.get(email=INVITEE))
    client.post(
        "/accounts/password/change/",
        {"oldpassword": PASSWORD, "password1": f"{PASSWORD}!", "password2": f"{PASSWORD}!"},
    )
    confirm(client, pending)
    assert (User.objects.filter(email=INVITEE).exists(), client.get(link).status_code) == (True, 404)

    client.post("/accounts/email/", {"email": "next@buyer.example", "action_add": ""})
    confirm(Client(), letter := mailoutbox[-1])
    assert User.objects.filter(email=INVITEE).exists()
    confirm(client, letter)
    assert (mailoutbox[-1].to, "next@buyer.example" in mailoutbox[-1].body) == ([INVITEE], True)


def test_adding_an_address_that_was_taken_on_trust_voids_its_password(client, acme):
    sign_up(client, INVITEE)
    members.add_member(Principal.command_line(acme.organization), email=INVITEE, role="owner")
    assert (User.objects.get(email=INVITEE).has_usable_password(), client.get("/settings/").status_code) == (False, 302)


@pytest.mark.parametrize("becomes", ["admin", None])
def test_an_invitation_ends_with_its_senders_right_to_send_it(acme, becomes):
    sender = colleague(acme, "owner")
    token = members.invite_member(Principal.person(sender), email=INVITEE, role="owner").split("/")[-2]
    if becomes:
        members.set_role(acme, sender, role=becomes)
    else:
        members.remove_member(acme, sender)
    with pytest.raises(Refusal, match="was withdrawn"):
        members.open_invitation(token)


@pytest.mark.parametrize("decided", [True, False])
def test_removing_a_member_asks_about_their_agent_keys_and_the_agents_only_they_operate(client, acme, decided):
    leaver, heir, desk = colleague(acme, "admin"), colleague(acme, "member"), agents.create_agent(acme, slug="desk")
    agents.update_agent(acme, desk, operators=[leaver.user.email])
    _, key = keys.create_key(Principal.person(leaver), desk, name="Nightly")
    client.force_login(acme.user)
    path = f"/settings/members/{leaver.pk}/remove/"
    assert re.search(r"“Nightly” for acme/desk.*Who operates desk", client.get(path).text, re.DOTALL)
    assert "Say whether to revoke or keep" in client.post(path, {"successor": heir.pk}).text
    client.post(path, {"revoke_agent_keys": "yes", "successor": heir.pk} if decided else {"revoke_agent_keys": "no"})
    assert (list(access.operated(acme)), list(access.operated(Principal.person(heir)))) == ([], [desk] * decided)
    if decided:
        with pytest.raises(Refusal):
            from_key(key)
    else:
        assert set(acme.organization.notices.values_list("kind", flat=True)) == {"keys_left", "no_operator"}


def test_a_link_acts_for_the_organization_that_it_names(client, acme):
    organizations.create_organization(slug="second", owner=acme.user)
    client.force_login(acme.user)
    client.post("/organizations/switch/", {"organization": "second"})
    assert "In acme" in client.get("/settings/webhook/remove/?as=acme").text
    assert "acme.yaml" in client.get("/settings/manifest.yaml?as=acme")["Content-Disposition"]
