"""Every form that creates something does so once, however often it is sent and whatever becomes of the reply."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from uuid import uuid4
from zoneinfo import ZoneInfo

import yaml

from tests.support.old_mcp import OldServer, tool


def send_and_hang_up(pages, path, data):
    """The server gets the whole request, and the sender reads one byte of the reply."""
    request = pages.build_request("POST", path, data=data)
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    with socket.create_connection((request.url.host, request.url.port)) as line:
        line.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n".encode() + request.read())
        line.recv(1)


def forms(world, server, tag):
    """The page, what is typed, the table that gains a row, and where the form posts if not to its own page."""
    front, desk, other = f"/agents/{world.front}/", f"/agents/{world.desk}/", world.stranger()
    gated, peer = f"{other.partition('/')[0]}/gated", f"{world.buyer}/peer-{tag}"
    world.change(gated, **world.runtime, drive_thru={"capabilities": ["echo"], "access": "on_request"})
    world.change(peer, connected=True)
    world.change(world.front, drive_thru={"capabilities": ["echo"]})
    email, slug = f"{tag}@guests.example", f"made-{tag}"
    rule = {
        "asked_by": world.seller,
        "topic": tag,
        "answers_path": "a",
        "answers_test": "selected",
        "answers_value": "b",
    }
    manifest = yaml.safe_dump({"organizations": [{"slug": world.buyer, "agents": [{"slug": f"pasted-{tag}"}]}]})
    return [
        ("/settings/keys/new/", {"name": tag}, "accounts_apikey"),
        (f"/agents/{peer}/process/", {}, "accounts_apikey"),
        ("/settings/invitations/new/", {"email": email, "role": "member"}, "accounts_invitation"),
        ("/settings/manifest/", {"manifest": manifest}, "accounts_agent"),
        ("/agents/new/?kind=caller", {"agent-name": slug}, "accounts_agent"),
        ("/agents/new/?kind=connected", {"agent-name": f"{slug}-2"}, "accounts_apikey"),
        (f"/agents/{peer}/settings/webhook/", {"format": "standard", "url": server.url}, "accounts_webhook"),
        (f"{front}settings/servers/", {"name": f"s{tag}", "url": server.url}, "drivethru_upstream"),
        (f"{front}capabilities/narrow/?from=echo", {"name": f"n{tag}"}, "drivethru_capability"),
        (
            "/spending/budgets/new/",
            {"name": tag, "amount": "1", "currency": "eur", "per": "day", "agents": f"peer-{tag}"},
            "delegation_budget",
        ),
        (
            f"{front}automation/new-hook/",
            {"name": tag, "stage": "after", "calls": "order", "on": "canceled", "call": ". echo"},
            "delegation_automation",
        ),
        (f"{front}connections/", {"colleague": f"peer-{tag}"}, "delegation_connection"),
        (f"{front}standing/answers/new/", rule, "delegation_standinganswer"),
        (
            f"/agents/{peer}/standing/approvals/new/?calls=outgoing",
            {"target": world.desk, "capability": "order", "per": "day", "calls": "3"},
            "delegation_standingapproval",
        ),
        (f"{front}publishing/invitations/", {"email": email, "scope": "all"}, "drivethru_customerinvitation"),
        (f"{front}publishing/customers/", {"organization": other.split("/")[0], "scope": "all"}, "drivethru_customer"),
        (f"{front}publishing/block/", {"organization": world.stranger().split("/")[0]}, "drivethru_customer"),
        (f"/agents/{gated}/request-access/", {"note": "Please"}, "drivethru_customer"),
        (f"{desk}bind/", {"agent": "+", "new_agent": f"new-{tag}", "capabilities": "echo"}, "drivethru_binding"),
        (f"{desk}use-from-another-site/", {"understood": "on"}, "accounts_apikey"),
        (
            "/suppliers/new/?kind=mcp",
            {"url": server.url, "token": tag, "agent-name": f"Outside {tag}"},
            "accounts_agent",
        ),
        (f"{desk}about-us/add/", {"key": tag, "value": "Tuesdays"}, "drivethru_preference"),
        (f"{front}playground?conversation=new", {"message": "Hello"}, "delegation_call"),
        (f"{desk}playground?conversation=new&capability=order", {"arg-quantity": "2"}, "delegation_call"),
        ("/organizations/new/", {"name": slug}, "accounts_organization"),
    ]


def said(reply):
    """Where the reply leads, and the keys and links that it shows."""
    onward = reply.headers.get("location", "").removesuffix("&first=went")
    return reply.status_code, onward, re.findall(r"<pre[^>]*>(.*?)</pre>", reply.text, re.DOTALL)


def test_every_creating_form_makes_one_thing_through_a_double_click_a_reload_and_a_cut_reply(world, upstreams):
    server, site = OldServer(upstreams, [tool("look")]), world.site

    def rows(table):
        by_people = "SELECT count(*) FROM accounts_auditentry WHERE action NOT LIKE 'notice.%'"  # Syncs raise notices.
        return site.execute(f"SELECT count(*), ({by_people}) FROM {table}")[0]

    for mishap in ("double click", "cut reply"):
        pages = site.signed_in(f"owner@{world.buyer}.example")
        for path, typed, table in forms(world, server, uuid4().hex[:6]):
            data, (before, _) = pages.hidden(path) | typed, rows(table)
            if mishap == "double click":
                with ThreadPoolExecutor() as pool:
                    replies = [each.result() for each in [pool.submit(pages.post, path, data=data) for _ in range(2)]]
            else:
                send_and_hang_up(pages, path, data)
                replies = [pages.post(path, data=data)]
            done = rows(table)
            replies.append(pages.post(path, data=data))
            assert replies[0].status_code < 400, (path, re.findall(r"<li>.*?</li>", replies[0].text))
            assert [said(each) for each in replies] == [said(replies[0])] * len(replies), (mishap, path)
            assert (done[0], rows(table)) == (before + 1, done), (mishap, path)


def test_what_is_said_about_an_order_is_posted_once(world):
    world.set_price("echo", "100")
    call = world.bot.call(world.desk, "echo")
    seller, buyer = (world.site.signed_in(f"owner@{each}.example") for each in (world.seller, world.buyer))
    sent = [
        (seller, "update", {}),
        (seller, "amount", {"charged": "120"}),
        (buyer, "problem", {"charged": "80"}),
        (buyer, "cancel-order", {}),
    ]
    for number, (pages, form, typed) in enumerate(sent, 1):
        data = pages.hidden(path := f"/calls/{call['id']}/{form}/") | {"text": "About it.", **typed}
        send_and_hang_up(pages, path, data)
        assert [pages.post(path, data=data).status_code for _ in range(2)] == [302, 302]
        assert len(world.bot.all(f"/calls/{call['id']}/updates")) == number


def test_an_invitation_is_accepted_once_and_its_repeat_leads_on(world):
    guest = f"owner@{world.seller}.example"
    invited = world.site.signed_in(f"owner@{world.buyer}.example")
    link = re.search(
        r"/invitations/[\w-]{20,}/", invited.submit("/settings/invitations/new/", email=guest, role="admin").text
    )[0]
    pages = world.site.signed_in(guest)
    data = pages.hidden(link)
    assert [pages.post(link, data=data).headers["location"] for _ in range(2)] == ["/agents/"] * 2
    assert pages.get("/agents/").text.count("You have joined") == 1


def test_a_reply_that_is_kept_cannot_be_read_without_its_form(world):
    pages = world.site.signed_in(f"owner@{world.buyer}.example")
    data = pages.hidden("/settings/keys/new/") | {"name": "Nightly"}
    key = said(pages.post("/settings/keys/new/", data=data))[2][0]
    assert key not in str(world.site.execute("SELECT * FROM accounts_formreply"))
    assert said(pages.post("/settings/keys/new/", data=data | {"name": "Weekly"}))[2][0] != key
    assert said(pages.submit("/settings/keys/new/", name="Nightly"))[2][0] != key


def test_signing_in_keeps_the_place_and_a_day_is_the_persons_own(world):
    pages, path = world.site.signed_in(f"owner@{world.buyer}.example"), f"/agents/{world.front}/standing/answers/new/"
    rule = {"asked_by": world.seller, "answers_path": "a", "answers_test": "selected", "answers_value": "b"}
    last_today = str(datetime.now(ZoneInfo("Pacific/Pago_Pago")).date())
    for zone, status in (("Pacific/Kiritimati", 400), ("Pacific/Pago_Pago", 302)):
        pages.cookies["time_zone"] = zone
        assert pages.submit(path, **rule, topic="t", until=last_today).status_code == status
    data = pages.hidden(path)
    del pages.cookies["sessionid"]
    reply = pages.post(path, data=data, headers={"Referer": f"{world.site.url}{path}?x=1"})
    assert reply.headers["location"] == f"/accounts/login/?next={path}%3Fx%3D1"
