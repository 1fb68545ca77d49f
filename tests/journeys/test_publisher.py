"""A publisher's day from an empty database, and the other ways to put an agent together."""

import os
import subprocess
import sys

import pytest
from mcp.server import MCPServer
from playwright.sync_api import expect
from starlette.responses import Response

from tests.journeys.audit import audit

TOKEN = "a-fictional-token"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.locator("main").get_by_role("link", name=name, exact=True).click()


def fill(page, label, text):
    page.get_by_label(label, exact=True).first.fill(text)


def says(page, text):
    expect(page.locator("main")).to_contain_text(text)


def checked(page, text):
    says(page, text)
    audit(page)


def begin_adding(page, site, kind):
    page.goto(f"{site.url}/agents/new/")
    page.get_by_role("link", name=kind).click()


@pytest.fixture
def ledger(upstreams):
    """An MCP server that wants its token."""
    server = MCPServer("Ledger")

    @server.tool()
    def balance(account: str) -> str:
        """What an account owes."""
        return f"{account} owes 12."

    def guarded(app):
        async def check(scope, receive, send):
            welcome = (b"authorization", f"Bearer {TOKEN}".encode()) in scope["headers"]
            await (app if welcome else Response(status_code=401))(scope, receive, send)

        return check

    return upstreams.mcp(server, guarded)


def sign_up(page, site):
    page.goto(f"{site.url}/accounts/signup/?next=/agents/")
    page.get_by_label("Email").fill("sales@northwind.example")
    page.get_by_label("Password").fill("a fictional passphrase")
    press(page, "Create account")
    fill(page, "Name", "Northwind")
    press(page, "Create organization")
    checked(page, "What would you like to do first?")
    page.get_by_role("button", name="Sell").click()
    checked(page, "Your next steps to sell")


def publish(page, site, shop):
    follow(page, "Add your service as an agent")
    checked(page, "What stands behind it?")
    page.get_by_role("link", name="Remote agent").click()
    fill(page, "Agent URL", f"{shop.url}-mistyped")
    page.get_by_text("Endpoint, caller note and grants").click()
    page.get_by_label("It checks what each caller was granted").check()
    press(page, "Look it up")
    checked(page, "No agent card was found")
    expect(page.locator(".error-summary")).to_be_focused()
    fill(page, "Agent URL", f"  {shop.url} ")
    press(page, "Look it up")
    checked(page, "Places an order.")
    expect(page.get_by_label("Short name")).to_have_value("shop")
    expect(page.get_by_label("Effect of order")).to_have_value("irreversible")
    page.get_by_label("Effect of echo").select_option("Reads only")
    page.get_by_label("Effect of order").select_option("Makes changes")
    press(page, "Add agent")

    press(page, "Switch all on")
    order = page.get_by_role("group", name="order")
    order.get_by_label("Effect").select_option("Can't be undone")
    expect(order.get_by_label("Ask us first")).to_have_value("outsiders")
    audit(page)
    press(page, "Continue")
    follow(page, "Change who may call it")
    page.get_by_label("On request").check()
    fill(page, "Tags", "Apparel, wholesale")
    audit(page)
    press(page, "Save changes")
    checked(page, "Review and publish")
    press(page, "Publish")
    expect(page).to_have_url(f"{site.url}/agents/northwind/shop/listing/")
    says(page, "Shop is live.")


def buyer(site, slug):
    binding = {"drive_thru": "northwind/shop", "capabilities": ["echo", "order"]}
    members = [{"email": f"ops@{slug}.example", "role": "owner"}]
    site.apply({"slug": slug, "members": members, "agents": [{"slug": "bot", "bindings": [binding]}]})
    return site.client(f"{slug}/bot")


def test_a_publishers_day(new_site, new_page, shop):
    site, page = new_site().start(), new_page()
    shop.card["skills"][0]["inputSchema"] = {"type": "object", "properties": {"account": {"type": "string"}}}
    sign_up(page, site)
    publish(page, site, shop)
    acme, globex = buyer(site, "acme"), buyer(site, "globex")
    echo = {"target": "northwind/shop", "capability": "echo", "arguments": {}}
    assert acme.refused("POST", "/calls", echo) == "not_found"

    page.goto(f"{site.url}/agents/northwind/shop/")
    checked(page, "2 organizations ask for access")
    for name, empty in (("Preferences", "No preferences yet"), ("Activity", "No calls in these 30 days")):
        follow(page, name)
        checked(page, empty)
    follow(page, "Publishing")
    checked(page, "Requests for access")
    press(page, "Accept acme")
    press(page, "Accept globex")
    says(page, "globex is accepted.")
    assert globex.call(**echo)["status"] == "completed"
    follow(page, "Edit globex")
    follow(page, "Block")
    press(page, "Block")
    says(page, "globex is blocked.")
    assert globex.refused("POST", "/calls", echo) == "not_found"

    follow(page, "Edit acme")
    fill(page, "Your reference", "C-1042")
    fill(page, "Argument", "acount")
    fill(page, "Value", "1042")
    press(page, "Save changes")
    checked(page, "Did you mean 'account'?")
    fill(page, "Argument", "account")
    press(page, "Save changes")
    follow(page, "Invite by email")
    fill(page, "Email", " Buyer@Initech.example ")
    press(page, "Send invitation")
    checked(page, "An email is on its way to buyer@initech.example.")
    follow(page, "Done")
    checked(page, "Pinned: account")
    press(page, "Withdraw the invitation to buyer@initech.example")

    site.client("acme/ops@acme.example").ok("PUT", "/targets/northwind/shop/preferences/currency", {"value": "<b>EUR"})
    follow(page, "Preferences")
    checked(page, "<b>EUR")
    follow(page, "Correct currency for acme")
    fill(page, "Value", "EUR")
    press(page, "Save changes")
    says(page, "The preference is saved.")
    acme.call(**echo)
    got = shop.received[-1]
    assert (got.data, got.context["customer_reference"]) == ({"account": "1042"}, "C-1042")
    assert got.context["preferences"] == {"currency": "EUR"}

    acme.call("northwind/shop", "echo", {"fail": "Out of stock."})
    follow(page, "Activity")
    expect(page.get_by_role("img", name="Calls per day, at most")).to_be_visible()
    expect(page.get_by_role("row", name="acme").get_by_role("cell")).to_contain_text(["2", "1", "1", "s"])
    audit(page)
    follow(page, "globex")
    expect(page.get_by_role("row", name="echo").get_by_role("cell").first).to_have_text("1")

    shop.card = None
    follow(page, "Capabilities")
    press(page, "Sync now")
    checked(page, "Its A2A agent is not working")
    follow(page, "Agents")
    checked(page, "Not working")


def test_an_mcp_server_keeps_a_token_that_no_page_shows(world, site, new_page, ledger):
    page = new_page(site.login_url(f"owner@{world.seller}.example"))
    begin_adding(page, site, "MCP server")
    fill(page, "Server URL", ledger)
    press(page, "Look it up")
    says(page, "What came back")
    fill(page, "Token", TOKEN)
    press(page, "Look it up")
    says(page, "What an account owes.")
    assert TOKEN not in page.content()
    press(page, "Add agent")
    follow(page, "Publish later")
    follow(page, "Settings")
    checked(page, "Saved: token")

    follow(page, "Edit tools")
    expect(page.get_by_label("Token", exact=True)).to_be_empty()
    page.get_by_text("Tool names and callbacks").click()
    fill(page, "Prefix for its tools", "books")
    audit(page)
    press(page, "Save changes")
    says(page, "tools is saved, with 1 tool.")
    reply = world.selling.call(f"{world.seller}/ledger", "books_balance", {"account": "C-7"})
    assert "C-7 owes 12." in reply["result"]["text"]


def test_a_hosted_agent_is_written_wired_edited_by_two_and_deleted(world, site, new_page, shop, ledger):
    page, other = (new_page(site.login_url(f"owner@{world.buyer}.example")) for _ in range(2))
    begin_adding(page, site, "Hosted model")
    fill(page, "Name", "Book keeper")
    fill(page, "Instructions", "Say what is owed.")
    fill(page, "Base URL", shop.url)
    fill(page, "API key", TOKEN)
    press(page, "Add agent")
    checked(page, "This field is required")
    fill(page, "Model", "fictional-1")
    press(page, "Add agent")
    follow(page, "Publish later")
    follow(page, "Connect a colleague")
    page.get_by_label("Colleague").select_option("purchasing")
    fill(page, "Guidance", "When stock is needed.")
    checked(page, "Name the occasion, not the tool")
    press(page, "Connect")
    follow(page, "Change open discovery")
    expect(page.get_by_role("radio", name="Off")).to_be_checked()
    page.get_by_label("Only what reads").check()
    audit(page)
    press(page, "Save changes")
    checked(page, "When stock is needed.")

    follow(page, "Settings")
    says(page, "Saved: API key")
    follow(page, "Add MCP server")
    for label, text in (("Name", "ledger"), ("Server URL", ledger), ("Token", TOKEN)):
        fill(page, label, text)
    press(page, "Add server")
    follow(page, "Read memories")
    checked(page, "It remembers nothing yet")
    follow(page, "Settings")
    follow(page, "Change name and description")
    other.goto(page.url)
    fill(other, "Instructions", "Say it in euros.")
    press(other, "Save changes")
    says(other, "The changes are saved.")
    fill(page, "Description", "Keeps the books.")
    press(page, "Save changes")
    checked(page, "Someone else changed this")
    expect(page.get_by_label("Description")).to_have_value("Keeps the books.")
    stored = world.buying.ok("GET", f"/organizations/{world.buyer}/agents/book-keeper")
    assert stored["instructions"] == "Say it in euros." and "description" not in stored
    assert stored["model"] == {"name": "openai:fictional-1", "base_url": shop.url}
    assert (stored["open_discovery"], stored["mcp_servers"]) == ("read_only", [{"name": "ledger", "url": ledger}])

    page.goto(f"{site.url}/agents/{world.purchasing}/settings/")
    follow(page, "Delete agent")
    checked(page, f"can no longer call it: {world.buyer}/book-keeper, {world.front}.")
    fill(page, "Type purchasing to confirm", "purchasing")
    press(page, "Delete agent")
    says(page, "is deleted.")


def test_the_snippet_brings_a_connected_process_online(world, site, new_page, tmp_path):
    page = new_page(site.login_url(f"owner@{world.seller}.example"))
    begin_adding(page, site, "Connected process")
    fill(page, "Name", "Greeter")
    press(page, "Add agent")
    checked(page, "Offline.")
    key = page.locator("#new-key").inner_text()
    (tmp_path / "agent.py").write_text(page.locator("#snippet").inner_text())
    process = subprocess.Popen([sys.executable, tmp_path / "agent.py"], env=os.environ | {"DRIVETHRU_KEY": key})
    try:
        says(page, "Online.")
        assert (
            world.selling.call(f"{world.seller}/greeter", "greet", {"name": "Ada"})["result"]["text"] == "Hello, Ada."
        )
        page.reload()
        says(page, "A key is shown only once")
        assert key not in page.content()
    finally:
        process.kill()
        process.wait()


def test_the_overview_follows_a_drive_thru_that_changes_and_goes(world, site, new_page):
    seller = new_page(site.login_url(f"owner@{world.seller}.example"))
    seller.goto(f"{site.url}/agents/{world.desk}/capabilities/")
    seller.get_by_role("group", name="echo").get_by_label("Effect").select_option("Makes changes")
    press(seller, "Save changes")
    checked(seller, f"echo at {world.desk} is paused for {world.purchasing} until they accept.")
    press(seller, "Accept and save")
    says(seller, "The capabilities are saved.")
    page = new_page(site.login_url(f"member@{world.buyer}.example"))
    page.goto(f"{site.url}/agents/{world.purchasing}/")
    checked(page, f"{world.desk} changed echo for Shop.")

    follow(seller, "Publishing")
    follow(seller, "Withdraw listing")
    says(seller, "1 bound agent loses access")
    press(seller, "Withdraw")
    says(seller, "Not published")
    page.reload()
    says(page, "No longer available")
    follow(page, "Capabilities")
    checked(page, "Ask us first: Never")
