"""Keys that expire, required two-factor, the auditor's role, and reports."""

import base64
import re
import time

import pytest
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from websockets.exceptions import ConnectionClosed

from tests.support.services import until
from tests.support.site import Client


def test_a_key_expires_with_its_socket_and_makes_none_that_outlives_it(world):
    path = f"/organizations/{world.seller}/keys"
    for slip in (0, -1, 1e300, "soon"):
        assert world.selling.refused("POST", path, {"expires_in": slip}) == "invalid_request"
    made = world.selling.ok("POST", path, {"expires_in": 3600})
    maker = Client(world.site, made["key"])
    assert maker.refused("POST", path, {"agent": "desk", "expires_in": 7200}) == "forbidden"
    child = maker.ok("POST", path, {"agent": "desk"})
    assert (child["expires_at"], child["made_by"]) == (made["expires_at"], f"owner@{world.seller}.example")
    brief = Client(world.site, maker.ok("POST", path, {"expires_in": 5})["key"])
    with brief.socket() as socket:
        assert "snapshot" in socket.recv(20)
        assert "unauthenticated" in socket.recv(20)
        with pytest.raises(ConnectionClosed):
            socket.recv(20)
    assert brief.refused("GET", "/calls") == "unauthenticated"


def test_required_two_factor_closes_only_that_organizations_pages_until_it_is_set_up(world):
    email, set_up = f"member@{world.seller}.example", "/accounts/2fa/totp/activate/"
    world.site.apply({"slug": world.buyer, "members": [{"email": email}]})
    pages, call = world.site.signed_in(email), world.selling.call(world.desk, "echo")
    owner = world.site.signed_in(f"owner@{world.seller}.example")
    assert "your own two-factor" in owner.submit("/settings/organization/", name="A", require_two_factor="on").text
    world.selling.ok("PATCH", f"/organizations/{world.seller}", {"require_two_factor": True})
    until(lambda: "Set up two-factor sign-in" in [each["Subject"] for each in world.site.mail(email)])
    for path in (f"/calls/?as={world.seller}", f"/agents/{world.desk}/", f"/agents/{world.desk}/activity/"):
        assert pages.get(path).headers["location"].startswith(f"{set_up}?next="), path
    assert (pages.get(f"/calls/{call['id']}/").status_code, pages.get("/calls/").status_code) == (404, 200)
    world.person(world.seller, "member").ok("GET", "/calls")
    secret = base64.b32decode(re.search(r'value="([A-Z2-7]{32})"', pages.get(set_up).text)[1])
    code = TOTP(secret, 6, SHA1(), 30).generate(time.time()).decode()
    pages.post(set_up, data={"csrfmiddlewaretoken": pages.cookies["csrftoken"], "code": code})
    assert pages.get(f"/calls/{call['id']}/").status_code == 200
    assert "require_two_factor: true" in world.site.command("export", world.seller)


def test_an_auditor_reads_the_pages_posts_nothing_and_has_no_duties(world):
    email, own = f"member@{world.seller}.example", f"/organizations/{world.seller}"
    world.change(world.desk, contacts=[email])
    assert "a contact of" in world.selling.patch(f"{own}/members/{email}", json={"role": "auditor"}).text
    world.change(world.desk, contacts=[])
    world.selling.ok("PATCH", f"{own}/members/{email}", {"role": "auditor"})
    for duty in ("contacts", "operators"):
        assert "is an auditor" in world.selling.patch(f"{own}/agents/desk", json={duty: [email]}).text
    pages = world.site.signed_in(email)
    for path in ("/settings/audit/", "/settings/audit.csv", "/settings/approvals/", "/spending/statements/", "/calls/"):
        assert pages.get(path).status_code == 200, path
    assert pages.get("/settings/customers/").status_code == 403
    sent = pages.post(f"/agents/{world.desk}/playground", data=pages.hidden("/inbox/") | {"message": "Hello"})
    assert (sent.status_code, "An auditor can read" in sent.text, world.selling.all("/calls")) == (403, True, [])
    pages.submit("/settings/keys/new/", name="Audit")
    assert [each["read_only"] for each in world.selling.all(f"{own}/keys") if each["name"] == "Audit"] == [True]


def test_a_report_reaches_the_staffs_queue_and_never_the_publisher(world):
    staff, queue = f"member@{world.buyer}.example", "/admin/drivethru/report/"
    world.site.command("staff", staff)
    pages, path = world.site.signed_in(f"owner@{world.buyer}.example"), f"/agents/{world.desk}/report/"
    assert pages.submit(path).status_code == 400
    for details in ("First", "<b>Not them</b>"):
        assert pages.submit(path, reason="impersonation", details=details).status_code == 302
    until(lambda: "A listing was reported" in [each["Subject"] for each in world.site.mail(staff)])
    assert pages.get(queue).status_code != 200
    admin = world.site.signed_in(staff)
    listed = admin.get(queue, params={"q": world.desk}).text
    [report] = re.findall(r'name="_selected_action" value="(\d+)"', listed)
    assert "First\n\n&lt;b&gt;Not them" in listed and 'value="dismiss"' in admin.get(f"{queue}{report}/change/").text
    admin.submit(queue, action="take_down", _selected_action=report)
    assert world.bot.refused("POST", "/calls", {"target": world.desk, "capability": "echo"}) == "not_found"
    assert "owner@" + world.buyer not in world.selling.get(f"/organizations/{world.seller}/audit").text


def test_one_person_makes_only_so_many_organizations(world):
    pages = world.site.signed_in(f"member@{world.buyer}.example")
    token = {"csrfmiddlewaretoken": pages.hidden("/organizations/new/")["csrfmiddlewaretoken"]}
    replies = [pages.post("/organizations/new/", data=token | {"name": f"{world.tag} {n}"}) for n in range(21)]
    assert [each.status_code for each in replies] == [302] * 20 + [400] and "can make 20" in replies[-1].text
