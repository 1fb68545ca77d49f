"""Sessions, error pages, the demo's switcher and the admin's limits."""

import pytest
from django.db import OperationalError
from django.template import Context, Template
from django.test import Client

from accounts.actions import agents, keys, organizations
from accounts.models import Membership, Organization, User
from drivethru.actions import listings
from marketplace import demo

pytestmark = pytest.mark.django_db


@pytest.fixture
def acme(client):
    actor = organizations.create_organization(slug="acme", owner=User.objects.create_user("buyer@acme.example"))
    client.force_login(actor.user)
    return actor


def test_a_login_link_works_once(acme):
    link, first, second = keys.create_login_link(acme.user), Client(), Client()
    assert first.get(link)["Location"] == "/"
    assert first.get("/settings/").status_code == 200
    assert "was used already" in second.get(link).text
    assert second.get("/settings/").status_code == 302


def test_a_link_into_another_of_my_organizations_switches_to_it(client, acme):
    second = organizations.create_organization(slug="second", owner=acme.user)
    assert client.get(f"/settings/members/{second.organization.memberships.get().pk}/").status_code == 200
    assert client.get("/settings/").context["shell"].actor.organization.slug == "second"


def test_a_form_for_an_organization_that_i_left_changes_no_other(client, acme):
    assert client.post("/settings/keys/new/", {"name": "Key", "acting_for": "former"}).status_code == 403
    assert not acme.organization.keys.exists()


def test_someone_with_no_organization_is_led_to_create_one(client, acme):
    Organization.objects.update(suspended=True)
    assert "acme is suspended" in client.get("/settings/keys/", follow=True).text
    assert "is taken" in client.post("/organizations/new/", {"name": "Acme"}).text
    assert client.post("/organizations/new/?next=//elsewhere.example/", {"name": "Acme Två"})["Location"] == "/agents/"
    assert Membership.objects.filter(organization__slug="acme-tva", role="owner").exists()


def test_the_switcher_exists_only_in_the_demo(client, settings, acme):
    email, visitor = acme.user.email, Client()
    assert visitor.post("/demo/people/", {"email": email}).status_code == 404
    assert visitor.get("/demo/people/").status_code == 404
    assert "rule-based" not in client.get("/settings/").text
    settings.DEMO = True
    assert visitor.post("/demo/people/", {"email": User.objects.create_user("x@acme.example").email}).status_code == 404
    visitor.post("/demo/people/", {"email": email})
    assert demo.PEOPLE[email] in visitor.get("/settings/").text
    visitor.cookies["sessionid"] = "from-before-a-switch"
    assert "sessionid" not in visitor.get("/demo/people/").cookies


@pytest.mark.parametrize(("error", "status", "retry"), [(OperationalError, 503, "2"), (ValueError, 500, None)])
def test_a_failure_gets_our_page(client, acme, monkeypatch, error, status, retry):
    def fail(*args):
        raise error

    monkeypatch.setattr("accounts.access.memberships", fail)
    client.raise_request_exception = False
    response = client.get("/settings/")
    assert (response.status_code, response.get("Retry-After")) == (status, retry)
    assert "Go to the directory" in response.text


def test_other_error_pages_are_ours(client, acme, settings):
    expired = Client(enforce_csrf_checks=True).post("/accounts/login/")
    assert expired.status_code == 403 and "This page has expired" in expired.text
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 100
    large = client.post("/settings/manifest/", {"manifest": "x" * 200})
    assert large.status_code == 400 and "too large" in large.text
    toast = client.post("/notices/1/dismiss/", headers={"HX-Request": "true"})
    assert (toast.status_code, toast["HX-Retarget"]) == (404, "#toasts")


def test_fields_show_everything_as_text():
    deep = {"<b>": [{"note": "<i>" + "x" * 5000, "count": 0, "rush": False}]}
    for _ in range(10):
        deep = {"inner": deep, "<u>": "<s>", "zero": 0}
    html = Template("{% fields value %}").render(Context({"value": deep}))
    assert "x" * 5000 in html and '<span class="value">0</span>' in html
    assert not any(tag in html for tag in ("<b>", "<i>", "<u>", "<s>"))


def test_the_admin_is_for_staff_and_only_reads(client, acme):
    assert Client().get("/admin/", follow=True).redirect_chain[-1][0].startswith("/accounts/login/")
    assert client.get("/admin/", follow=True).status_code == 403
    User.objects.update(is_staff=True, is_superuser=True)
    shown = [model["object_name"] for app in client.get("/admin/").context["app_list"] for model in app["models"]]
    assert shown == ["Organization", "Listing", "Report"]
    listing = listings.publish(acme, agents.create_agent(acme, slug="desk"), live=True)
    for row in (f"accounts/organization/{acme.organization.pk}", f"drivethru/listing/{listing.pk}"):
        assert client.get(f"/admin/{row}/change/").status_code == 200
        assert client.post(f"/admin/{row}/change/").status_code == 403
        assert client.post(f"/admin/{row}/delete/").status_code == 403
