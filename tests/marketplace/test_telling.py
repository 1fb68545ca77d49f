"""Whoever a change affects gets a notice, an audit entry and a letter, and finds the state in words."""

import html
from datetime import datetime
from unittest.mock import ANY

import pytest
import yaml

from tests.support.old_mcp import OldServer, tool
from tests.support.services import until
from tests.support.upstreams import SHORTAGE
from tests.support.world import ALL


def notices(world, side):
    return {each["kind"]: each["text"] for each in world.person(side).all(f"/organizations/{side}/notices")}


def told(world, side, kind):
    """The notice's text, once the audit log and the owner's mail are seen to hold it too."""
    text = notices(world, side)[kind]
    details = [each["detail"] for each in world.person(side).all(f"/organizations/{side}/audit")]
    assert {"text": text, "about": ANY} in details
    letters = until(lambda: [each for each in world.site.mail(f"owner@{side}.example") if text in each.get_content()])
    assert len(letters) == 1
    return text


def page(world, side, path):
    return html.unescape(world.site.signed_in(f"owner@{side}.example").get(path, follow_redirects=True).text)


def delete_organization(world, slug):
    pages = world.site.signed_in(f"owner@{slug}.example")
    assert pages.submit("/settings/organization/delete/", slug=slug).status_code == 302


LOSSES = {
    "deleted": lambda world: world.selling.ok("DELETE", f"/organizations/{world.seller}/agents/desk"),
    "organization deleted": lambda world: delete_organization(world, world.seller),
    "withdrawn": lambda world: world.change(world.desk, drive_thru={"live": False}),
    "blocked": lambda world: world.change(world.desk, drive_thru={"blocked": [world.buyer]}),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_buyer_is_told_when_its_supplier_goes_and_keeps_its_guidance(world, loss):
    binding = {"drive_thru": world.desk, "capabilities": ALL, "guidance": "When vests run low."}
    world.change(world.purchasing, bindings=[binding])
    waiting = world.bot.call(world.desk, "order", {"quantity": 1}, wait=0)
    LOSSES[loss](world)
    assert f"{world.desk} is no longer available" in told(world, world.buyer, "unavailable")
    overview = page(world, world.buyer, f"/agents/{world.purchasing}/")
    assert "No longer available" in overview and "When vests run low." in overview
    ended = world.bot.ended(waiting)
    assert "no longer available" in (ended.get("stopped_because") or ended["error"]["message"])
    assert "no longer available" in page(world, world.buyer, f"/calls/{waiting['id']}/")
    (path := world.site.folder / f"{world.tag}.yaml").write_text(world.site.command("export", world.buyer))
    world.site.command("apply", path)


def test_a_capability_that_is_switched_off_is_told_apart_from_a_pause_and_the_notice_ends_with_it(world):
    world.change(world.desk, drive_thru={"capabilities": ["chat", "order"]})
    assert "no longer offers echo" in told(world, world.buyer, "unavailable")
    world.change(world.desk, accept=True, drive_thru={"capabilities": ALL})
    assert notices(world, world.buyer) == {}
    world.change(world.desk, capabilities={"echo": {"effect": "irreversible"}})
    assert "echo is paused, because its effect went from read to irreversible" in told(world, world.buyer, "paused")


def test_a_sync_names_what_changed_and_whom_it_pauses_even_for_a_nested_field(world, upstreams):
    def order(*needed):
        line = {"type": "object", "properties": {"sku": {}, "size": {}}, "required": list(needed)}
        return tool("order", {"type": "object", "properties": {"line": line}})

    server, erp = OldServer(upstreams, [order("sku"), tool("old")]), f"{world.seller}/erp"
    world.change(erp, mcp_servers=[{"name": "e", "url": server.url}], drive_thru={"capabilities": ["e_order"]})
    world.change(world.purchasing, bindings=[{"drive_thru": erp, "capabilities": ["e_order"]}])
    pages = world.site.signed_in(f"owner@{world.seller}.example")

    def sync():
        token = pages.hidden(f"/agents/{erp}/capabilities/")["csrfmiddlewaretoken"]
        shown = pages.post(f"/agents/{erp}/sync/", data={"csrfmiddlewaretoken": token}, follow_redirects=True).text
        return shown.partition("Synced the")[2].partition("</p>")[0]

    assert "Nothing" in sync()
    server.pages[0][:] = [order("sku", "size"), tool("fresh")]
    news = sync()
    assert all(each in news for each in ("e_fresh", "e_order", "e_old", world.purchasing)), news
    assert "e_order" in told(world, world.buyer, "paused")


def test_a_buyer_hears_each_decision_on_its_request_and_may_ask_again(world):
    gated = f"{world.seller}/gated"
    world.change(gated, **world.runtime, drive_thru={"capabilities": ["echo"], "access": "on_request"})
    buyer, seller = (world.site.signed_in(f"owner@{each}.example") for each in (world.buyer, world.seller))
    for decision, words, state in (
        ("refuse", "refused", "Your request was refused"),
        ("accept", "given you access", "Bind an"),
    ):
        assert buyer.submit(f"/agents/{gated}/request-access/", note="Please").status_code == 302
        assert "access_requested" in notices(world, world.seller)
        token = seller.hidden(f"/agents/{gated}/publishing/")
        seller.post(f"/agents/{gated}/publishing/customers/{world.buyer}/{decision}/", data=token)
        assert words in told(world, world.buyer, "access_decided") and state in buyer.get(f"/agents/{gated}/").text


def test_a_supplier_is_told_when_a_customer_goes_and_can_release_its_pin(world):
    world.change(world.desk, drive_thru={"customers": [{"organization": world.buyer, "arguments": {"quantity": 7}}]})
    delete_organization(world, world.buyer)
    assert "has deleted its organization" in told(world, world.seller, "customer_gone")
    pages, path = world.site.signed_in(f"owner@{world.seller}.example"), f"/agents/{world.desk}/publishing/"
    assert "Gone" in pages.get(path).text
    assert pages.submit(f"{path}customers/{world.buyer}/remove/").status_code == 302
    assert pages.submit(f"{path}pins/release/?name=quantity").status_code == 302
    other = world.stranger(bindings=[{"drive_thru": world.desk, "capabilities": ["order"]}])
    assert world.as_(other).call(world.desk, "order", {"quantity": 2}, wait=0)["waiting_on"] == "approval"


def test_a_removed_members_question_moves_on_at_once(world):
    member, address = world.person(world.buyer, "member"), f"member@{world.buyer}.example"
    member.call(world.front, "echo", {"ask": SHORTAGE}, wait=0)
    asked = member.question()
    world.buying.ok("DELETE", f"/organizations/{world.buyer}/members/{address}")
    assert world.buying.question()["id"] == asked["id"]
    assert until(lambda: [each for each in world.site.mail(address) if "You were removed" in each["Subject"]])


def test_an_approval_expires_with_its_call(world):
    call = world.bot.call(world.desk, "order", {"quantity": 1}, wait=0, expires_in=600)
    left = datetime.fromisoformat(world.selling.question()["expires_at"]) - datetime.fromisoformat(call["created_at"])
    assert abs(left.total_seconds() - 600) < 5


def test_an_export_rebuilds_a_deleted_organization_and_applying_it_twice_mails_nobody_again(world):
    exported = yaml.safe_load(world.site.command("export", world.buyer))
    delete_organization(world, world.buyer)
    pages, slug = world.site.signed_in(f"owner@{world.buyer}.example"), f"again-{world.tag}"
    pages.submit("/organizations/new/", name=slug)
    for _ in range(2):
        assert pages.submit("/settings/manifest/", manifest=yaml.safe_dump(exported)).status_code == 302
    assert world.as_(f"{slug}/purchasing").call(world.desk, "echo", {})["status"] == "completed"
    until(lambda: not world.site.execute("SELECT 1 FROM accounts_queuedemail"))
    assert (
        len(
            [each for each in world.site.mail(f"member@{world.buyer}.example") if "/invitations/" in each.get_content()]
        )
        == 1
    )


def test_the_audit_log_has_names_and_old_values_and_opens_in_a_spreadsheet(world):
    world.change(world.front, name="Zoë's desk")
    pages = world.site.signed_in(f"owner@{world.buyer}.example")
    found = html.unescape(pages.get("/settings/audit/", params={"q": "zoë"}).text)
    assert "Zoë's desk" in found and world.front in found and world.purchasing not in found
    sheet = pages.get("/settings/audit.csv").content
    assert sheet.startswith(b"\xef\xbb\xbf") and "Zoë".encode() in sheet
