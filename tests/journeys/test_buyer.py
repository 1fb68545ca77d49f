"""A buyer's day from an empty database, and a customer who comes by invitation."""

import json
import os
import re
import subprocess
import sys

from mcp.server import MCPServer
from playwright.sync_api import expect

from tests.journeys.audit import audit
from tests.support import patient
from tests.support.services import until

PASSWORD, DESK = "a fictional passphrase", "northwind/desk"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("main").get_by_role("link", name=name, exact=True).click()


def says(page, text):
    expect(page.get_by_role("main")).to_contain_text(text)


def northwind(site, *agents):
    members = [{"email": "sam@northwind.example", "role": "owner"}]
    site.apply({"slug": "northwind", "name": "Northwind Supply", "members": members, "agents": list(agents)})


def sign_up(page, email):
    follow(page, "Create an account")
    page.get_by_label("Email").fill(email)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Create account")


def find(page, site):
    page.goto(site.url)
    audit(page)
    page.get_by_role("searchbox").fill("zeppelins")
    press(page, "Search")
    says(page, "No match for 'zeppelins'")
    audit(page)
    follow(page, "Clear")
    follow(page, "Open access")
    expect(page.locator(".offer h3")).to_have_text(["Order desk"])
    page.get_by_role("searchbox").fill("safety vest")
    press(page, "Search")
    expect(page).to_have_url(re.compile("q=safety.vest&access=open"))
    follow(page, "Order desk")
    says(page, "Needs the publisher's approval")
    audit(page)


def try_it(page, shop, seller):
    follow(page, "Try order")
    sign_up(page, "bea@acme.example")
    page.get_by_label("Name", exact=True).fill("Acme")
    press(page, "Create organization")
    page.get_by_label("Quantity").fill("3")
    press(page, "Send call")
    seller.answer(seller.question(), "approve")
    expect(page.locator("#thread")).to_contain_text("done")
    assert shop.orders == [{"quantity": 3}]


def bind(page, site):
    page.goto(f"{site.url}/agents/{DESK}/")
    follow(page, "Bind an agent")
    says(page, "Add an agent first")
    page.get_by_label("Name of the new agent").fill("Purchasing")
    page.get_by_label("Guidance").fill("When the warehouse runs low.")
    press(page, "Bind")
    expect(page.locator(".error-summary")).to_contain_text("Switch on at least one")
    for name in ("Echo", "Order", "Ask us first before order"):
        page.get_by_label(name, exact=True).check()
    says(page, "At Order desk, Purchasing may use echo without asking you, and order once you approve.")
    audit(page)
    press(page, "Bind")
    expect(page).to_have_url(f"{site.url}/agents/acme/purchasing/")
    says(page, "When the warehouse runs low.")


def run_snippets(page, site, bot):
    page.goto(f"{site.url}/agents/{DESK}/")
    curl, python, mcp = (page.locator(f"#snippet-{name}").text_content() for name in ("curl", "python", "mcp"))

    def run(*command):
        env = os.environ | {"DRIVETHRU_KEY": bot.key}
        ran = subprocess.run(command, env=env, capture_output=True, text=True, timeout=90)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    assert json.loads(run("sh", "-c", curl))["result"]["text"] == "done"
    assert run(sys.executable, "-c", python).startswith("completed done")
    headers = {"Authorization": f"Bearer {bot.key}", "Accept": "application/json, text/event-stream"}
    listed = patient.post(mcp, json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, headers=headers)
    assert '"echo"' in listed.text


def request_access(page, site):
    page.goto(site.url)
    follow(page, "Dock bookings")
    follow(page, "Request access")
    page.get_by_label("Note").fill("We ship two pallets a week.")
    audit(page)
    press(page, "Send request")
    says(page, "Access requested")
    follow(page, "Bind an agent")
    expect(page.get_by_label("Name of the new agent")).to_be_hidden()
    page.get_by_label("Agent", exact=True).select_option(label="A new agent")
    page.get_by_label("Name of the new agent").fill("Front desk")
    page.get_by_label("Chat", exact=True).check()
    press(page, "Bind")
    says(page, "It can call once Northwind Supply gives you access")


def wire(page, site):
    front = site.client("acme/front-desk")
    follow(page, "Connect a colleague")
    page.get_by_label("Colleague").select_option("purchasing")
    page.get_by_label("Guidance").fill("When someone needs stock.")
    press(page, "Connect")
    says(page, "Front desk can now call Purchasing")
    assert front.refused("GET", "/directory") == "discovery_disabled"
    follow(page, "Change open discovery")
    page.get_by_label("Only what reads").check()
    page.get_by_role("button", name="Save").click()
    says(page, "Open discovery is on")
    assert front.call(DESK, "echo", {})["status"] == "completed"


def accept_change(page, site, bot):
    northwind(site, {"slug": "desk", "capabilities": {"echo": {"effect": "write"}}})
    assert bot.refused("POST", "/calls", {"target": DESK, "capability": "echo"}) == "capability_disabled"
    page.goto(f"{site.url}/agents/acme/purchasing/")
    follow(page, "Review change")
    expect(page.locator("main").locator("del, ins")).to_have_text(["Reads only", "Makes changes"])
    audit(page)
    press(page, "Accept change")
    says(page, "The change is accepted")
    assert bot.call(DESK, "echo", {})["status"] == "completed"


def correct_preference(page, site, shop, bot):
    page.goto(f"{site.url}/preferences/")
    audit(page)
    site.client("acme/bea@acme.example").ok("PUT", f"/targets/{DESK}/preferences/currency", {"value": "USD"})
    page.goto(site.url)
    follow(page, "What publishers keep about us")
    audit(page)
    follow(page, "Order desk")
    audit(page)
    follow(page, "Correct currency")
    page.get_by_label("Value").fill("EUR")
    audit(page)
    press(page, "Save changes")
    says(page, "currency is corrected")
    bot.call(DESK, "echo", {})
    assert shop.received[-1].context["preferences"] == {"currency": "EUR"}
    follow(page, "Delete currency")
    audit(page)
    press(page, "Delete preference")
    says(page, "No publisher keeps any")


def unbind(page, site, bot):
    for arguments in ({}, {}, {}, {"fail": "Out of paper."}):
        bot.call(DESK, "echo", arguments)
    # The record is measured in the background.
    until(lambda: page.goto(f"{site.url}/agents/{DESK}/") and page.locator(".figures").count(), every=1)
    expect(page.locator(".figures")).to_contain_text("90%")
    audit(page)
    follow(page, "Edit the binding of Purchasing")
    follow(page, "Unbind")
    audit(page)
    press(page, "Unbind")
    says(page, "no longer bound")
    assert bot.all("/targets") == []


def test_a_buyers_day(new_site, new_page, shop):
    site = new_site().start()
    page = new_page(site.url)
    says(page, "Publish the first drive-thru")
    audit(page)
    desk = {
        "slug": "desk",
        "name": "Order desk",
        "description": "Safety vests and hard hats.",
        "capabilities": {"echo": {"effect": "read"}, "order": {"effect": "irreversible"}},
        "drive_thru": {"capabilities": ["chat", "echo", "order"], "tags": ["workwear"]},
    }
    docks = {"slug": "docks", "name": "Dock bookings", "drive_thru": {"capabilities": ["chat"], "access": "on_request"}}
    northwind(site, *(each | {"a2a": {"url": shop.url, "enforces_grants": True}} for each in (desk, docks)))
    find(page, site)
    try_it(page, shop, site.client("northwind/sam@northwind.example"))
    bind(page, site)
    bot = site.client("acme/purchasing")
    run_snippets(page, site, bot)
    request_access(page, site)
    wire(page, site)
    accept_change(page, site, bot)
    correct_preference(page, site, shop, bot)
    unbind(page, site, bot)


def test_an_invitation_leads_from_the_email_to_a_call_on_the_right_account(new_site, new_page, upstreams):
    ledger = MCPServer("ledger")

    @ledger.tool(annotations={"readOnlyHint": True})
    def statement(customer_id: str) -> str:
        """What a customer owes."""
        return f"{customer_id} owes nothing."

    site = new_site(SIGN_UP="invitation").start()
    servers = [{"name": "ledger", "url": upstreams.mcp(ledger), "prefix": ""}]
    listing = {"capabilities": ["statement"], "visibility": "private"}
    northwind(site, {"slug": "accounts", "name": "Customer accounts", "mcp_servers": servers, "drive_thru": listing})
    terms = {"email": "nia@initech.example", "arguments": {"customer_id": "C-7"}}
    seller = site.client("northwind/sam@northwind.example")
    seller.ok("POST", "/organizations/northwind/agents/accounts/invitations", terms)
    link = re.search(r"http\S+", until(lambda: site.mail("nia@initech.example"))[0].get_content())[0]

    page = new_page(site.login_url("sam@northwind.example"))
    page.goto(f"{site.url}/agents/northwind/accounts/listing/")
    audit(page)
    page.goto(link)
    says(page, "you are signed in as sam@northwind.example")
    audit(page)
    press(page, "Sign out to switch")
    says(page, "You will name your organization")
    audit(page)
    sign_up(page, "nia@initech.example")
    page.get_by_label("Your organization's name").fill("Initech")
    audit(page)
    press(page, "Accept invitation")
    says(page, "Purchasing may use statement without asking you")
    press(page, "Bind")
    says(page, "Purchasing is bound to Customer accounts")
    called = site.client("initech/purchasing").call("northwind/accounts", "statement", {})
    assert called["result"]["text"] == "C-7 owes nothing."
    page.goto(f"{site.url}/agents/northwind/accounts/about-us/")
    audit(page)
    page.goto(link)
    says(page, "used already")
